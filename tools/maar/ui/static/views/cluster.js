// Cluster: who holds the GPUs, and why the rest are idle.

import { here, jobsAddress } from "../address.js";
import { h } from "../dom.js";
import { amount, capital, counted, number, sum, unit, units, until } from "../format.js";
import { causeSwatch, drawMap, freeRuns, lookOfCause, LOOKS } from "../map.js";
import {
  card,
  command,
  loaded,
  notes,
  notice,
  queueLink,
  replayNotes,
  resourceChoice,
  stat,
  swatch,
  workLink,
} from "../widgets.js";

export const title = "Cluster";
export const parts = ["map", "summary", "idle"];

const MOST_CAUSES = 4;
/** For the causes whose names do not say enough. */
const BRIEFLY = {
  starting: "about to be taken",
  reserved: "reserved for a job",
  quota: "beyond a queue's quota",
  guaranteed: "guaranteed to other queues",
  budget: "beyond a queue's budget",
  turn: "awaiting a job's turn",
  gang: "too few for a whole job",
  blocked: "wanted by blocked jobs",
  maintenance: "kept for maintenance",
  suspect: "on suspect nodes",
  idle: "not asked for",
};
const NO_MAP =
  "The map takes the right to list and watch nodes, and pods in every namespace. Your own work is under Jobs.";

export function render({ parts: { map, summary, idle }, parameters, draw }) {
  const report = idle?.resources?.find((each) => !map?.resource || each.resource === map.resource);
  const causes = new Map(report?.nodes?.map((node) => [node.name, node.causes]));
  const nodes = map?.racks?.flatMap((rack) => rack.nodes);
  const chosen = nodes?.find((node) => node.name === parameters.node);
  const hrefOf = (node) => here({ node: node === chosen ? "" : node.name });
  const drawn = () =>
    nodes.length
      ? [legend(map, nodes, causes), drawMap(map, { draw, causes, hrefOf, chosen: chosen?.name })]
      : notice(
          "There are no nodes",
          h("p", "Add some, or try Maar on simulated ones:"),
          command("maar up --demo"),
        );
  return [
    h("h1.unseen", title),
    h("section.card.lead", h("p.answer", answer(idle, report)), stats(map, nodes, report, summary)),
    h(
      ".with-side",
      h(
        "section.card",
        { "aria-label": "Nodes" },
        loaded(map, "the nodes", drawn, { ifForbidden: NO_MAP }),
      ),
      h(
        "aside",
        chosen && nodeCard(chosen, map.resource, causes.get(chosen.name)),
        card(
          "Why they are idle",
          loaded(idle, "the causes", () => whyIdle(idle, report)),
        ),
        card("Next to start", loaded(summary, "the Jobs", nextToStart)),
      ),
    ),
  ];
}

function answer(idle, report) {
  if (!report)
    return idle
      ? h("strong", "The cluster now")
      : h("span.muted", "Working out why GPUs are idle…");
  const { resource, waitingGangs, causes } = report;
  const few = amount(resource, report.idle);
  const are = few === "1" ? `1 ${unit(resource)} is` : `${few} ${units(resource)} are`;
  const wait = `${counted(waitingGangs, "job")} wait${waitingGangs === 1 ? "s" : ""}`;
  if (!report.idle)
    return h(
      "strong",
      `Every ${unit(resource)} is in use, and ${waitingGangs ? wait : "no job waits"}.`,
    );
  if (!waitingGangs) return h("strong", `${are} idle, and no job waits for any.`);
  const told = causes
    .slice(0, MOST_CAUSES)
    .map((each) => `${amount(resource, each.amount)} ${BRIEFLY[each.cause] ?? each.cause}`);
  const rest = sum(causes.slice(MOST_CAUSES), (each) => each.amount);
  if (rest) told.push(`${amount(resource, rest)} for other reasons`);
  return [h("strong", `${are} idle while ${wait}: `), h("span.muted", `${told.join(", ")}.`)];
}

function stats(map, nodes, report, summary) {
  const resource = map?.resource ?? report?.resource ?? "gpu";
  const total = nodes ? sum(nodes, (node) => node.total) : report?.total;
  const used = nodes
    ? sum(nodes, (node) => sum(node.uses, (use) => use.amount))
    : total - report?.idle;
  const jobs = (state) => (summary?.counts ? number(summary.counts[state] ?? 0) : "–");
  const where = summary?.tenant && `in ${summary.tenant}`;
  const wanted = report?.wanted > 0 && `for ${amount(resource, report.wanted)} ${units(resource)}`;
  return h(
    "dl.stats",
    stat(
      `${units(resource)} in use`,
      total ? `${Math.floor((100 * used) / total)}%` : "–",
      total > 0 && `${amount(resource, used)} of ${amount(resource, total)}`,
    ),
    stat("Jobs running", jobs("running"), where),
    stat("Jobs waiting", jobs("waiting"), where || wanted),
    nodes && stat("Nodes", number(nodes.length), troubled(nodes)),
  );
}

function troubled(nodes) {
  const count = nodes.filter(
    ({ marks }) => "down" in marks || "cordoned" in marks || "suspect" in marks,
  ).length;
  return count ? `${number(count)} out or suspect` : "";
}

function legend({ resource, resources }, nodes, causes) {
  const [held, free] = [new Map(), new Map()];
  const add = (totals, key, value) => totals.set(key, (totals.get(key) ?? 0) + value);
  for (const node of nodes) {
    for (const use of node.uses) add(held, use.queue, use.amount);
    for (const run of freeRuns(node, causes.get(node.name)))
      add(free, lookOfCause(run.cause), run.amount);
    for (const mark of Object.keys(node.marks)) add(free, lookOfCause(mark), 0);
  }
  const entry = (label, value) => h("li", label, h("b", value ? amount(resource, value) : ""));
  const looks = Object.keys(LOOKS).filter((look) => free.has(look));
  return h(
    ".legend",
    h(
      "ul",
      { "aria-label": "In use, by queue" },
      [...held.keys()].sort().map((queue) => entry(queueLink(queue), held.get(queue))),
    ),
    h(
      "ul",
      { "aria-label": "Free" },
      looks.map((look) => entry([causeSwatch(look), LOOKS[look].label], free.get(look))),
    ),
    resourceChoice(resource, resources),
  );
}

function whyIdle(idle, report) {
  const row = ({ cause, amount: count, summary, gangs = [], moreGangs = 0 }) => {
    const all = gangs.length + moreGangs;
    const named = gangs.length
      ? gangs[0] + (all > 1 ? ` and ${number(all - 1)} more` : "")
      : counted(all, "other job");
    const whose = all > 0 && h("p.muted.small", `Waiting: ${named}`);
    const figure = h("b", amount(report.resource, count));
    return h(
      "li",
      { "data-key": cause },
      causeSwatch(lookOfCause(cause)),
      figure,
      h("div", capital(summary), whose),
    );
  };
  return [
    report?.causes.length ? h("ul.causes", report.causes.map(row)) : h("p.muted", "None is idle."),
    replayNotes(idle),
  ];
}

function nextToStart({ next, waitingJobs }) {
  if (!next.length) return h("p.muted", "No Job waits. Other gangs that do are under Queues.");
  const row = (job) =>
    h(
      "li",
      { "data-key": job.uid },
      swatch(job.queue),
      workLink({ name: `${job.namespace}/${job.name}` }),
      h("span.muted", until(job.start) || "not predicted"),
    );
  const all = h(
    "a.more",
    { href: jobsAddress({ state: "waiting" }) },
    `All ${number(waitingJobs)} that wait`,
  );
  return [h("ul.rows", next.map(row)), all];
}

function nodeCard(node, resource, causes) {
  const figure = (value) => h("b", amount(resource, value));
  return h(
    "section.card.chosen",
    { "data-key": "node" },
    h("h2", node.name, h("a", { href: here({ node: "" }) }, "Close")),
    h(
      "ul.rows",
      node.uses.map((use) => h("li", swatch(use.queue), workLink(use), figure(use.amount))),
      freeRuns(node, causes).map((run) =>
        h(
          "li",
          causeSwatch(lookOfCause(run.cause)),
          h("span.work", `Free: ${run.cause}`),
          figure(run.amount),
        ),
      ),
    ),
    notes(Object.entries(node.marks).map(([mark, why]) => `${mark}: ${why}`)),
  );
}
