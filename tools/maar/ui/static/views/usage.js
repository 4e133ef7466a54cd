// Usage: resource-hours and waits by queue over time. Each queue has its own row of charts.

import { SPANS, ticks } from "../axis.js";
import { h } from "../dom.js";
import { duration, moment, number, percent, sum, unit } from "../format.js";
import { lookOf } from "../palette.js";
import {
  heading,
  loaded,
  notes,
  notice,
  queueLink,
  resourceChoice,
  stat,
  tabs,
  tenantNote,
} from "../widgets.js";

export const title = "Usage";
export const parts = ["usage"];

export function render({ parts: { usage }, parameters }) {
  const resource =
    usage?.resources?.find((each) => each === parameters.resource) ??
    usage?.resources?.[0] ??
    "gpu";
  return [
    heading(
      title,
      tenantNote(usage?.tenant) ||
        "What each queue used, and how long its jobs waited, from the history.",
      usage?.resources && resourceChoice(resource, usage.resources),
      tabs("Period", "span", usage?.span ?? parameters.span, SPANS),
    ),
    usage && !usage.problem
      ? drawn(usage, resource)
      : h("section.card", loaded(usage, "the history")),
  ];
}

function drawn(usage, resource) {
  const queues = Object.entries(usage.queues);
  if (!queues.length) {
    const advice = h("p", "Choose a longer one, or submit a Job.");
    return h("section.card", notice("Nothing ran in this period", advice), notes(usage.warnings));
  }
  const label = `${unit(resource)}-hours`;
  const hoursOf = (step) => step.resourceHours[resource] ?? 0;
  const waitOf = (step) => step.meanWaitSeconds ?? 0;
  const all = queues.flatMap(([, steps]) => steps);
  const total = sum(all, hoursOf);
  const charts = [
    { title: label, of: hoursOf, text: number, whole: (steps) => sum(steps, hoursOf) },
    { title: "Mean wait", of: waitOf, text: duration, whole: meanWait },
  ].map((chart) => ({
    ...chart,
    most: all.reduce((most, step) => Math.max(most, chart.of(step)), 0),
  }));
  const row = ([queue, steps]) =>
    h(
      ".series",
      { "data-key": queue },
      h(
        "div",
        queueLink(queue),
        h(
          "p.muted.small",
          `${number(total ? (100 * sum(steps, hoursOf)) / total : 0)}% of the use`,
        ),
      ),
      charts.map((chart) => columns(chart, queue, steps, usage)),
    );
  const head = (chart) =>
    h(
      "h2",
      chart.title,
      h(
        "span.muted.small",
        `for each ${duration(usage.stepSeconds)}, up to ${chart.text(chart.most)}`,
      ),
    );
  return [
    h(
      "section.card",
      h(
        "dl.stats",
        stat(label, number(total)),
        stat("Attempts started", number(sum(all, (step) => step.attemptsStarted))),
        stat("Mean wait", duration(meanWait(all))),
        stat("Queues at work", number(queues.length)),
      ),
    ),
    h(
      "section.card",
      h(".series.head", h("h2", "Queue"), charts.map(head)),
      queues.toSorted((a, b) => sum(b[1], hoursOf) - sum(a[1], hoursOf)).map(row),
      h(
        ".series.foot",
        h("div"),
        charts.map(() => axis(usage)),
      ),
      notes(usage.warnings),
    ),
  ];
}

function meanWait(steps) {
  const waited = sum(steps, (step) => step.attemptsStarted * step.meanWaitSeconds);
  return waited / (sum(steps, (step) => step.attemptsStarted) || 1);
}

function columns(chart, queue, steps, { since, stepSeconds }) {
  const column = (step, index) => {
    const about = `${moment(since + index * stepSeconds)}: ${chart.text(chart.of(step))}`;
    const style = { height: percent(chart.of(step), chart.most) };
    return h("span", { title: about }, h("i", { class: lookOf(queue).colour, style }));
  };
  const about = `${chart.title} of ${queue} at each step: ${steps.map((step) => chart.text(chart.of(step))).join(", ")}`;
  return h(
    ".chart",
    h("b", { "data-title": chart.title }, chart.text(chart.whole(steps))),
    h(".steps", { role: "img", "aria-label": about }, steps.map(column)),
  );
}

function axis({ since, steps, stepSeconds }) {
  const length = steps * stepSeconds;
  const tick = ({ at, label }) =>
    h("span", { style: { left: percent(at - since, length) } }, label);
  return h(".chart", h("b"), h(".axis", ticks(since, since + length, 5).map(tick)));
}
