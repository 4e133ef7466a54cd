// The lead of a waiting Job's page: what `maar explain` says.

import { h } from "../dom.js";
import { capital, reason, until } from "../format.js";
import { command, loaded, notes, replayNotes } from "../widgets.js";

export function explanation(job, answer) {
  const known = answer && !answer.problem ? answer : {};
  const start = known.start?.time
    ? { ...job.start, at: Date.parse(known.start.time) / 1000 }
    : job.start;
  const when = start
    ? `It should start ${until(start).replace("due", "now")}`
    : "No start is predicted";
  return h(
    "section.card.why",
    { "data-key": "why" },
    h(
      ".columns",
      h(
        "div",
        h("h2", "Why it waits"),
        why(known.reason || job.reason || "No reason is recorded yet."),
      ),
      h(
        "div",
        h("h2", "When"),
        h("p.answer", when),
        known.start && h("p.muted", capital(known.start.summary)),
        known.placeText && h("p.muted", `It is number ${known.placeText}.`),
      ),
    ),
    loaded(answer, "what would start it", remedies),
  );
}

/** The first sentence leads, and the other clauses follow as a list. */
function why(text) {
  const [first, ...rest] = reason(text).split(/[.;] /);
  return [
    h("p.answer", first),
    h(
      "ul.clauses",
      rest.map((each) => h("li", capital(each))),
    ),
  ];
}

function remedies(answer) {
  const { suggestions = [], details, warning, replayedReason } = answer;
  const lead = warning
    ? "Any one of these may start it now"
    : "Any one of these would start it now";
  const change = (each, index) => [
    h(
      "p",
      capital(
        `${index ? "and " : ""}${each.needsAdministrator ? "ask an administrator to " : ""}${each.summary}`,
      ),
    ),
    each.commands?.map(command),
  ];
  const remedy = (each, index) =>
    h("li", each.changes.map(change), h("p.muted.small", capital(answer.asides[index])));
  return [
    suggestions.length > 0 && [
      h("h2", lead, h("span.muted.small", "Each is checked by running the scheduler's core")),
      h("ol.remedies", suggestions.map(remedy)),
    ],
    replayedReason && notes([`The replay finds: ${replayedReason}`]),
    replayNotes(answer),
    details.length > 0 &&
      h(
        "details",
        { "data-key": "details" },
        h("summary", "Which nodes suit it, and who holds what it needs"),
        h("pre", { tabindex: 0 }, details.map((lines) => lines.join("\n")).join("\n\n")),
      ),
  ];
}
