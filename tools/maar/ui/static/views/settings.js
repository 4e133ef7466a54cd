// Settings: each value and its source. A change is previewed before it can be applied.

import { act } from "../api.js";
import { ask, report } from "../dialogs.js";
import { h } from "../dom.js";
import { card, heading, loaded, notes, table } from "../widgets.js";

export const title = "Settings";
export const parts = ["settings"];

const SOURCES = {
  default: "Default",
  resource: "SchedulerConfig",
  deleted: "A deleted SchedulerConfig",
  file: "The scheduler's file",
  flag: "A flag",
  socket: "The log socket",
};
const NO_SETTINGS =
  "They belong to no namespace. Ask an administrator for the role maar-view in the whole cluster.";
const MOST_LINES = 3;

/** While the user edits: the `text`, the `revision` that it began from, and its `preview`. */
let draft;

export const actions = {
  edit({ parts: { settings }, draw }) {
    draft = { text: settings.spec, revision: settings.revision };
    draw();
    document.querySelector("textarea").focus();
  },
  discard({ draw }) {
    draft = null;
    draw();
  },
  type({ draw }, { value }) {
    draft = { text: value, revision: draft.revision };
    draw();
  },
  async preview({ draw }) {
    const previewed = Object.assign(draft, { isAsked: true, preview: null });
    draw();
    previewed.preview = await act("preview", { text: draft.text, revision: draft.revision });
    draw();
  },
  async apply({ draw }) {
    const { text, revision } = draft;
    const effect = h("p", "The scheduler takes them at once, for every tenant.");
    if (!(await ask("Apply these settings?", effect, { verb: "Apply" }))) return;
    const answer = await act("apply", { text, revision });
    if (!answer.problem) draft = null;
    report(answer);
    draw();
  },
};

export function render({ parts: { settings } }) {
  const drawn = () =>
    h(".with-side.wider", h("section.card.flush", values(settings)), h("aside", editor(settings)));
  return [
    heading(title, "Each value in effect in the scheduler, and where it comes from."),
    settings && !settings.problem
      ? drawn()
      : h("section.card", loaded(settings, "the settings", drawn, { ifForbidden: NO_SETTINGS })),
  ];
}

function values({ settings, notes: said }) {
  const columns = [
    {
      title: "Setting",
      class: "first",
      cell: (each) => [h("strong", each.name), h("p.muted.small.lines", each.about)],
    },
    { title: "Value", class: "wide", cell: value },
    { title: "Source", cell: source },
  ];
  const rows = settings.toSorted((a, b) => (a.source === "default") - (b.source === "default"));
  const silent = settings.length
    ? []
    : ["The scheduler has not reported its settings. Run maar doctor."];
  return [notes([...said, ...silent]), table(columns, rows, (each) => each.name)];
}

function value(each) {
  const count = each.value.split("\n").length;
  const text = h("pre", each.value);
  return count > MOST_LINES ? h("details", h("summary", `${count} lines`), text) : text;
}

const source = (each) => [
  h("span.badge", { class: each.source !== "default" && "set" }, SOURCES[each.source]),
  each.until && h("p.muted.small", `until ${each.until}`),
  each.overrides.map((text) => h("p.muted.small.clamp.lines", `overrides ${text}`)),
];

const button = (action, text, attributes) =>
  h("button", { type: "button", "data-key": action, "data-action": action, ...attributes }, text);

function editor({ spec }) {
  if (!draft) {
    const text = spec ? h("pre.command", { tabindex: 0 }, spec) : h("p.muted", "It sets nothing.");
    return card("The SchedulerConfig", text, h(".controls", button("edit", "Change it")));
  }
  const { preview, isAsked } = draft;
  const mayApply = preview?.lines && !preview.refusal;
  const attributes = {
    "aria-label": "The SchedulerConfig's spec, as YAML",
    "data-input": "type",
    rows: 12,
    spellcheck: "false",
  };
  return [
    card(
      "The SchedulerConfig",
      h("textarea", { ...attributes, placeholder: "preemption: true" }, draft.text),
      h(
        ".controls",
        button("preview", "Preview", { class: !mayApply && "primary" }),
        button("apply", "Apply", { class: mayApply && "primary", disabled: !mayApply }),
        button("discard", "Discard"),
      ),
    ),
    isAsked && card("What it would do right now", h("div", { role: "status" }, previewed(preview))),
  ];
}

function previewed(preview) {
  if (!preview) return h("p.loading", "Running the scheduler's core on the live cluster…");
  if (preview.problem) return h("p.lines.fault", preview.message);
  const line = (text) =>
    h("span", { class: { "  +": "added", "  -": "removed" }[text.slice(0, 3)] }, `${text}\n`);
  return [
    preview.refusal && h("p.fault", `The cluster would refuse it: ${preview.refusal}`),
    h("pre.preview", { tabindex: 0 }, preview.lines.map(line)),
  ];
}
