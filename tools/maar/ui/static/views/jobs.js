// Jobs: a list to search, filter and sort. The server does all three.

import { here } from "../address.js";
import { h } from "../dom.js";
import { ago, capital, number, reason, sum, until } from "../format.js";
import {
  badge,
  command,
  heading,
  loaded,
  notice,
  queueLink,
  select,
  table,
  tabs,
  tenantNote,
  workLink,
} from "../widgets.js";

export const title = "Jobs";
export const parts = ["jobs"];

const given = (cell) => (cell && cell !== "<none>" ? cell : h("span.muted", "–"));

const COLUMNS = [
  {
    title: "Job",
    sort: "name",
    class: "first",
    cell: (job) => workLink({ name: `${job.namespace}/${job.name}` }),
  },
  { title: "Status", sort: "status", cell: (job) => badge(job.state, job.status) },
  { title: "Queue", sort: "queue", cell: (job) => queueLink(job.queue) },
  { title: "GPUs", sort: "gpus", class: "number", cell: (job) => job.gpus },
  { title: "Pods", class: "number minor", cell: (job) => job.running },
  { title: "Submitter", sort: "submitter", class: "minor", cell: (job) => given(job.submitter) },
  { title: "Created", sort: "created", class: "minor", cell: (job) => ago(job.created) },
  { title: "Ran for", class: "minor", cell: (job) => given(job.duration) },
  { title: "Starts", sort: "start", cell: (job) => given(until(job.start)) },
  {
    title: "Reason",
    class: "wide reason",
    cell: (job) => h("span.muted", { title: job.reason }, reason(job.reason)),
  },
];

export function render({ parts: { jobs }, parameters }) {
  const { search = "", state = "", queue = "", sort = "status" } = parameters;
  const queues = [...new Set([...(jobs?.queues ?? []), queue])].filter(Boolean);
  const drawn = () =>
    jobs.rows.length
      ? [
          table(
            COLUMNS.map((column) => sortable(column, sort)),
            jobs.rows,
            (job) => job.uid,
          ),
          pager(jobs),
        ]
      : empty(jobs);
  return [
    heading(title, tenantNote(jobs?.tenant)),
    h(
      ".controls.filters",
      h("input", {
        type: "search",
        value: search,
        placeholder: "Search names, labels, submitters, reasons",
        "aria-label": "Search",
        "data-parameter": "search",
      }),
      select("Queue", "queue", queue, [["", "All queues"], ...queues.map((each) => [each, each])]),
      jobs?.counts && states(jobs.counts, state),
    ),
    h("section.card.flush", loaded(jobs, "the Jobs", drawn)),
  ];
}

function states(counts, chosen) {
  const label = (name, count) => [name, h("span.muted", number(count))];
  const each = Object.entries(counts).map(([state, count]) => [
    state,
    label(capital(state), count),
  ]);
  return tabs("Status", "state", chosen, [["", label("All", sum(Object.values(counts)))], ...each]);
}

function sortable(column, sort) {
  if (!column.sort) return column;
  const sorted = { [column.sort]: "ascending", [`-${column.sort}`]: "descending" }[sort];
  const href = here({ sort: (sorted === "ascending" ? "-" : "") + column.sort, page: "" });
  return { ...column, sorted, head: h("a", { href }, column.title) };
}

function pager({ page, pages }) {
  const link = (text, to) =>
    to >= 1 && to <= pages ? h("a", { href: here({ page: to }) }, text) : h("span.muted", text);
  const position = h("span", `Page ${page} of ${number(pages)}`);
  return (
    pages > 1 &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      link("Previous", page - 1),
      position,
      link("Next", page + 1),
    )
  );
}

const empty = ({ total }) =>
  total
    ? notice("No Job matches", h("p", h("a", { href: "/jobs" }, "Clear the filters")))
    : notice(
        "There are no Jobs yet",
        h("p", "Submit one, and it appears here:"),
        command("maar job run hello --image busybox --gpus 1 -- sleep 60"),
      );
