// Timeline: what ran, what runs and what is predicted to, with reservations and maintenance.

import { jobAddress } from "../address.js";
import { SPANS, ticks } from "../axis.js";
import { h } from "../dom.js";
import { counted, moment, now, percent } from "../format.js";
import { lookOf } from "../palette.js";
import { heading, loaded, notes, notice, queueLink, tabs, tenantNote } from "../widgets.js";

export const title = "Timeline";
export const parts = ["timeline", "attempts"];

// As parts of the width.
const OPEN_END = 0.06;
const NOW_WIDTH = 0.05;
const LEAST_WIDTH = 0.004;

export function render({ parts: { timeline, attempts } }) {
  const about =
    tenantNote(timeline?.tenant) ||
    "What ran, and what is predicted to run. A prediction is no promise.";
  return [
    heading(
      title,
      about,
      timeline?.span && tabs("How far back and ahead", "span", timeline.span, SPANS),
    ),
    h(
      "section.card",
      loaded(timeline, "the Jobs", () => chart(timeline, attempts)),
    ),
  ];
}

function chart(timeline, attempts) {
  const present = now();
  const [from, to] = [present - timeline.seconds, present + timeline.seconds];
  const scale = { present, from, to, part: (seconds) => percent(seconds, to - from) };
  const bars = merged(timeline.bars, attempts?.bars ?? []).filter(
    (bar) => bar.kind !== "ran" || bar.end > from,
  );
  const reserved = timeline.reservations
    .filter((each) => each.end > from && each.start < to)
    .map(reservation);
  const told = notes(caveats(timeline, attempts));
  if (!bars.length && !reserved.length) {
    return [
      notice(
        "Nothing ran or is due in this period",
        h("p", "Choose a longer one, or submit a Job."),
      ),
      told,
    ];
  }
  const queues = [...new Set(bars.map((bar) => bar.queue))].sort();
  const isClear = (at) => Math.abs(at - present) > NOW_WIDTH * (to - from);
  const tick = ({ at, label }) =>
    h("span.tick", { style: { left: scale.part(at - from) } }, isClear(at) && label);
  return [
    legend(),
    h(
      ".scroll",
      h(
        ".timeline",
        h(".grid", ticks(from, to, 10).map(tick), h("span.now", "now")),
        reserved.length > 0 && lane("nodes", h("strong", "Nodes"), reserved, scale),
        queues.map((queue) =>
          lane(
            `queue ${queue}`,
            queueLink(queue),
            bars.filter((bar) => bar.queue === queue).map(work),
            scale,
          ),
        ),
      ),
    ),
    told,
  ];
}

/** The history has every attempt, but a Job's latest run shows before the history is asked again. */
function merged(live, recorded) {
  const existing = new Set(live.map((bar) => bar.uid));
  const lastEnds = new Map();
  for (const bar of recorded) lastEnds.set(bar.uid, Math.max(bar.end, lastEnds.get(bar.uid) ?? 0));
  const isNews = (bar) => bar.kind !== "ran" || !(lastEnds.get(bar.uid) > bar.start);
  return [
    ...recorded.map((bar) => ({ ...bar, isJob: existing.has(bar.uid) })),
    ...live.filter(isNews),
  ];
}

function work(bar) {
  const hasFailed = bar.kind === "ran" && bar.outcome !== "Completed";
  const state = {
    ran: bar.outcome,
    running: "running",
    predicted: bar.isGuess ? "roughly predicted" : "predicted",
  }[bar.kind];
  return {
    ...bar,
    href: bar.isJob && jobAddress(bar.name),
    class: `${lookOf(bar.queue).colour} ${bar.kind}`,
    label: `${hasFailed ? "✕ " : bar.isReserved ? "R " : ""}${bar.name.split("/").pop()}`,
    about: `${bar.name}, ${counted(bar.gpus, "GPU")}: ${state}${bar.isReserved ? ", with room reserved" : ""}`,
  };
}

function reservation(each) {
  const purpose = each.queues.length ? `booked for ${each.queues.join(", ")}` : "maintenance";
  const label = `${each.name}: ${counted(each.nodes, "node")}, ${purpose}`;
  return {
    ...each,
    class: `free ${each.queues.length ? "booked" : "maintenance"}`,
    label,
    about: label,
  };
}

function lane(key, label, bars, { present, from, to, part }) {
  const rowEnds = [];
  const draw = (bar) => {
    const isOpen = !bar.end || (bar.kind === "running" && bar.end < present);
    const start = Math.max(bar.start, from);
    const wanted = isOpen ? Math.max(start, present) + OPEN_END * (to - from) : bar.end;
    const end = Math.min(Math.max(wanted, start + LEAST_WIDTH * (to - from)), to);
    const free = rowEnds.findIndex((each) => each <= start);
    const row = free < 0 ? rowEnds.length : free;
    rowEnds[row] = end;
    const about = `${bar.about}, ${moment(bar.start)} to ${isOpen ? "an unknown end" : moment(bar.end)}`;
    const attributes = {
      class: `bar ${bar.class}${isOpen ? " open" : ""}`,
      href: bar.href,
      role: !bar.href && "img",
      title: about,
      "aria-label": about,
      "data-key": `${bar.name} ${bar.kind === "predicted" || bar.start}`,
      style: { left: part(start - from), width: part(end - start), "--row": row },
    };
    return h(bar.href ? "a" : "span", attributes, h("span", bar.label));
  };
  const drawn = bars.toSorted((a, b) => a.start - b.start).map(draw);
  return h(
    ".lane",
    { "data-key": key },
    h(".label", label),
    h(".bars", { style: { "--rows": rowEnds.length } }, drawn),
  );
}

function legend() {
  const sample = (look, text, label) =>
    h("li", h("span.bar.other", { class: look, "aria-hidden": "true" }, text), label);
  return h(
    ".legend",
    h(
      "ul",
      sample("ran", "", "Ran"),
      sample("ran", "✕", "Did not complete"),
      sample("running", "", "Running, to its expected end"),
      sample("predicted", "", "Predicted"),
      sample("predicted", "R", "Room is reserved"),
      sample("running open", "", "End unknown"),
    ),
  );
}

const caveats = ({ moreBars, unpredicted }, attempts) =>
  [
    unpredicted > 0 &&
      `Without a predicted start, and so not drawn: ${counted(unpredicted, "waiting Job")}.`,
    moreBars > 0 && `Only the largest Jobs are drawn. ${counted(moreBars, "other")} would not fit.`,
    attempts?.isCut && "Only the latest attempts are drawn. maar job history lists all.",
    attempts?.problem &&
      `Without the history, only Jobs that still exist are drawn: ${attempts.message}`,
    ...(attempts?.warnings ?? []),
  ].filter(Boolean);
