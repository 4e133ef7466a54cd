// Queues: use against guarantee, share and cap, and who waits.

import { jobsAddress } from "../address.js";
import { h } from "../dom.js";
import {
  amount,
  duration,
  isInBytes,
  now,
  number,
  percent,
  reason,
  sum,
  unit,
  units,
  until,
} from "../format.js";
import { lookOf } from "../palette.js";
import {
  badge,
  heading,
  loaded,
  notes,
  notice,
  queueLink,
  resourceChoice,
  table,
  workLink,
} from "../widgets.js";

export const title = "Queues";
export const parts = ["queues", "lines"];

const MARKS = { guarantee: "▲", share: "◆", cap: "■" };
const SHOWN_WAITING = 5;
const nameOf = (queue) => queue.path.at(-1);

export function render({ parts: { queues: tree, lines }, parameters }) {
  const resource =
    tree?.resources?.find((each) => each === parameters.resource) ?? tree?.resources?.[0];
  const about = tree?.tenant
    ? `Those that namespace ${tree.tenant} may use.`
    : "What each uses, beside what it is guaranteed, its present share and its cap.";
  const drawn = ({ queues }) =>
    queues.length
      ? table(columns(queues, resource, lines), queues, nameOf)
      : notice(
          "No queue is open to you",
          h("p", "Ask an administrator to allow your namespace in one."),
        );
  return [
    heading(title, about, resource && resourceChoice(resource, tree.resources)),
    h("section.card.flush.queues", loaded(tree, "the queues", drawn)),
    h("h2.section", "Who is waiting, in order"),
    loaded(lines, "the waiting jobs", waiting),
  ];
}

function columns(queues, resource, lines) {
  const figures = (queue) => ({
    used: queue.used[resource] ?? 0,
    guarantee: queue.guarantee[resource],
    share:
      queue.path.length > 1
        ? (lines?.shares?.[nameOf(queue)]?.[resource] ?? queue.deserved[resource])
        : undefined,
    cap: queue.cap[resource],
    limit: queue.cap[resource] ?? queue.inherited[resource],
  });
  const hours = (value = 0) => number(value / (isInBytes(resource) ? 2 ** 30 : 1));
  const isParent = (queue) => queues.some((other) => other.path.at(-2) === nameOf(queue));
  const limit = (name, title) => ({
    title,
    head: [h("span.sign", { "aria-hidden": "true" }, MARKS[name]), title],
    class: "number",
    cell: (queue) =>
      figures(queue)[name] == null ? none() : amount(resource, figures(queue)[name]),
  });
  const jobs = (state, title) => ({
    title,
    class: "number",
    cell: (queue) =>
      queue[state] && !isParent(queue)
        ? h("a", { href: jobsAddress({ queue: nameOf(queue), state }) }, number(queue[state]))
        : queue[state]
          ? number(queue[state])
          : none(),
  });
  return [
    { title: "Queue", class: "first", cell: (queue) => name(queue, isParent(queue)) },
    {
      title: "Use",
      head: `${units(resource)} in use`,
      class: "wide",
      cell: (queue) => gauge(queue, figures(queue), resource, isParent(queue)),
    },
    limit("guarantee", "Guarantee"),
    limit("share", "Share"),
    limit("cap", "Cap"),
    jobs("running", "Running"),
    jobs("waiting", "Waiting"),
    {
      title: `Recent ${unit(resource)}-hours`,
      class: "number",
      cell: (queue) => hours(queue.recentHours[resource]),
    },
    { title: "Budget", cell: (queue) => budget(queue, resource, hours) },
  ];
}

const none = () => h("span.muted", "–");

const name = (queue, isParent) =>
  h(
    ".branch",
    { style: { "--depth": queue.path.length - 1 } },
    isParent ? h("strong", nameOf(queue)) : queueLink(nameOf(queue)),
    queue.state !== "Open" && badge("suspended", queue.state),
  );

/** The track is as long as the most that the queue may use. */
function gauge(queue, figures, resource, isParent) {
  const scale = Math.max(...Object.values(figures).filter(Boolean), 1);
  const mark = ([name, sign]) =>
    figures[name] > 0 &&
    h("i", { class: name, style: { left: percent(figures[name], scale) } }, sign);
  const colour = isParent ? "other" : lookOf(nameOf(queue)).colour;
  const fill = h("span.fill", { class: colour, style: { width: percent(figures.used, scale) } });
  return h(
    ".gauge",
    h("b", amount(resource, figures.used)),
    h(".track", { "aria-hidden": "true" }, fill, Object.entries(MARKS).map(mark)),
  );
}

function budget(queue, resource, hours) {
  const [spent, whole] = [queue.spentHours[resource] ?? 0, queue.budgetHours[resource]];
  if (whole == null) return none();
  const renewal = h("span.muted", `· renews in ${duration(queue.renews - now())} `);
  return h(
    ".budget",
    h(
      "span",
      `${hours(spent)} of ${hours(whole)} h `,
      renewal,
      spent >= whole && badge("failed", "Spent"),
    ),
    h(".track", h("span.fill", { style: { width: percent(Math.min(spent, whole), whole) } })),
  );
}

function waiting({ lines, counts, isOwn }) {
  const busy = Object.keys(lines)
    .filter((queue) => counts[queue])
    .sort();
  if (!sum(Object.values(counts))) return h("section.card", h("p.muted", "Nobody waits."));
  const entry = (work) =>
    h(
      "li",
      { "data-key": work.name },
      h(".spread", workLink({ isJob: false, ...work }), h("b", until(work.start))),
      h("p.muted.small.clamp", reason(work.reason)),
    );
  const line = (queue) => {
    const [first, rest] = [lines[queue].slice(0, SHOWN_WAITING), lines[queue].slice(SHOWN_WAITING)];
    return h(
      "section.card",
      { "data-key": queue },
      h("h3.spread", queueLink(queue), h("span.muted", `${number(counts[queue])} waiting`)),
      h("ol.line", first.map(entry)),
      rest.length > 0 &&
        h(
          "details",
          h("summary", `The next ${rest.length}`),
          h("ol.line", { start: SHOWN_WAITING + 1 }, rest.map(entry)),
        ),
    );
  };
  const own =
    "These are your namespace's Jobs, by predicted start. A Job's page has its place among all.";
  return [notes(isOwn ? [own] : []), h(".cards", busy.map(line))];
}
