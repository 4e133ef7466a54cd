// The pieces that views share.

import { here, jobAddress, jobsAddress } from "./address.js";
import { h } from "./dom.js";
import { capital } from "./format.js";
import { lookOf } from "./palette.js";

const SIGNS = { waiting: "◔", running: "▶", completed: "✓", failed: "✕", suspended: "‖" };

export const sign = (text) => h("span.sign", { "aria-hidden": "true" }, text);
export const badge = (state, text) => h("span.badge", { class: state }, sign(SIGNS[state]), text);

export function swatch(queue) {
  const { code, colour } = lookOf(queue);
  return h("span.swatch", { class: colour, "aria-hidden": "true" }, code);
}

export const queueLink = (queue) =>
  queue
    ? h("a.queue", { href: jobsAddress({ queue }) }, swatch(queue), queue)
    : h("span.queue", swatch(queue), "no queue");

/** Of a Job, or of another gang, which has no page. */
export function workLink({ name, isJob = true }) {
  const slash = name.indexOf("/") + 1;
  const text = [h("span.muted", name.slice(0, slash)), name.slice(slash)];
  return isJob ? h("a.work", { href: jobAddress(name) }, text) : h("span.work", text);
}

export const heading = (title, about, ...controls) =>
  h(
    "header.heading",
    h("div", h("h1", title), about && h("p.muted", about)),
    h(".controls", controls),
  );

export const card = (title, ...content) =>
  h("section.card", { "data-key": title }, h("h2", title), content);

export const stat = (label, value, detail) =>
  h(".stat", h("dt", label), h("dd", h("strong", value), detail && h("span.muted", detail)));

export const command = (text) => h("pre.command", { tabindex: 0 }, h("code", text));

export const notice = (title, ...content) => h(".notice", h("h3", title), content);

export const notes = (lines = []) => lines.map((line) => h("p.note", capital(line)));

/** What an answer from the scheduler's core says of its own limits. */
export function replayNotes({ warning, leftOut = [], notes: said = [] }) {
  const parts = leftOut.map(({ part, why }) => `${part} (${why})`).join("; ");
  return notes(warning ? [`${warning}: ${parts}.`, ...said] : said);
}

export const tenantNote = (namespace) =>
  namespace ? `Only namespace ${namespace}: you may not read the others.` : "";

/** Links that set one parameter of the address. `options` are pairs of a value and a label. */
export function tabs(label, parameter, chosen, options) {
  const link = ([value, text]) => {
    const href = here({ [parameter]: value, page: "" });
    return h("a", { href, "aria-current": value === chosen && "true" }, text);
  };
  return h("nav.tabs", { "aria-label": label }, options.map(link));
}

export function select(label, parameter, chosen, options) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { "aria-label": label, "data-parameter": parameter }, options.map(option));
}

export const resourceChoice = (chosen, resources) =>
  resources.length > 1 &&
  select(
    "Resource",
    "resource",
    chosen,
    resources.map((each) => [each, each]),
  );

/** A column has a `title`, a `cell(row)`, and may have a `head` and a `class`. */
export function table(columns, rows, keyOf = () => null) {
  const head = (each) =>
    h("th", { scope: "col", class: each.class, "aria-sort": each.sorted }, each.head ?? each.title);
  const cell = (row) => (each) =>
    h("td", { class: each.class, "data-title": each.title }, each.cell(row));
  const line = (row) => h("tr", { "data-key": keyOf(row) }, columns.map(cell(row)));
  return h(
    ".scroll",
    h("table", h("thead", h("tr", columns.map(head))), h("tbody", rows.map(line))),
  );
}

/** `draw(part)` once it has come, and else what to wait for or to do. */
export function loaded(part, what, draw, { ifForbidden } = {}) {
  if (!part) return h("p.loading", `Reading ${what}…`);
  if (!part.problem) return draw(part);
  const [title, advice] = {
    forbidden: [
      `You may not see ${what}`,
      ifForbidden ??
        "Ask an administrator for the role maar-view, or start maar ui with -n and your namespace.",
    ],
    missing: ["Not found", "It may have been deleted."],
    invalid: ["This address is not valid", "Choose a view above to start again."],
    failed: [
      `Cannot read ${what}`,
      "The page keeps trying. To check the install, run maar doctor.",
    ],
  }[part.problem];
  return notice(title, h("p", advice), h("p.muted.small", capital(part.message)));
}
