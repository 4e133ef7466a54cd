// One Job: why it waits, or where it runs, with its attempts, pods, log and Events.

import { here } from "../address.js";
import { act } from "../api.js";
import { ask, report, tell } from "../dialogs.js";
import { h } from "../dom.js";
import { ago, capital, counted, number } from "../format.js";
import { Log } from "../logs.js";
import { drawMap } from "../map.js";
import { badge, card, loaded, queueLink, select, stat, table } from "../widgets.js";
import { explanation } from "./explanation.js";

export const title = "Job";
export const parts = ["job", "map", "explanation"];

const CHANGES = {
  suspend: {
    states: ["waiting", "running"],
    effect: "Its pods are stopped, and lose what they have not saved. You can resume it later.",
  },
  resume: {
    states: ["suspended"],
    effect: "It waits in its queue again, and then starts from the beginning.",
  },
  retry: {
    states: ["failed", "completed"],
    effect:
      "It runs again as a new Job. This one keeps its logs, and its claims, which the new one mounts.",
  },
  delete: {
    states: ["waiting", "running", "suspended", "failed", "completed"],
    effect: "The Job, its pods and their logs are deleted. This cannot be undone.",
  },
};
const POD_STATES = {
  Running: "running",
  Succeeded: "completed",
  Failed: "failed",
  Terminating: "suspended",
};
const NO_LOGS = "Ask an administrator for the right to get pods/log, which the role view has.";

let log;

export function leave() {
  log?.close();
  log = null;
}

export const actions = {
  async change({ parts: { job }, go }, { value: action }) {
    const { namespace, name, uid } = job;
    const [verb, from] = [capital(action), location.pathname];
    const options = { verb, isDangerous: action === "delete" };
    if (!(await ask(`${verb} ${namespace}/${name}?`, h("p", CHANGES[action].effect), options)))
      return;
    tell(`Asking to ${action} it…`);
    const answer = await act(action, { namespace, name, uid });
    report(answer);
    if (action === "delete" && !answer.problem && location.pathname === from) go("/jobs");
  },
};

export function render(page) {
  const { job, explanation: answer, map } = page.parts;
  const { namespace, name } = page.parameters;
  const buttons = Object.keys(CHANGES)
    .filter((action) => CHANGES[action].states.includes(job?.state))
    .map((action) =>
      h(
        "button",
        { type: "button", "data-key": action, "data-action": "change", value: action },
        capital(action),
      ),
    );
  const drawn = () => [
    job.status === "Pending" || answer?.state === "Growing" ? explanation(job, answer) : null,
    facts(job),
    h(
      ".columns",
      { "data-key": "columns" },
      h(
        ".stack",
        card("Pods", pods(job)),
        Object.entries(job.tables).map(([name, rows]) => card(name, plainTable(rows))),
        card("Events", events(job.events)),
      ),
      h(".stack", placement(map, page.draw, `${namespace}/${name}`), logCard(job, page)),
    ),
  ];
  return [
    h(
      "header.heading",
      h(
        "div",
        h("p.muted", h("a", { href: "/jobs" }, "Jobs"), ` / ${namespace}`),
        h("h1", name, job?.state && badge(job.state, job.status)),
      ),
      h(".controls", buttons),
    ),
    loaded(job, "this Job", drawn),
  ];
}

function facts(job) {
  const optional = (label, value) => (value && value !== "<none>" ? stat(label, value) : null);
  return h(
    "section.card",
    { "data-key": "facts" },
    job.reason && job.status !== "Pending" ? h("p.answer", capital(job.reason)) : null,
    h(
      "dl.stats.small",
      stat("Queue", queueLink(job.queue)),
      stat("GPUs", job.gpus),
      stat("Pods running", job.running),
      stat("Created", ago(job.created)),
      optional("Ran for", job.duration),
      optional("Time limit", job.timeLimit),
      optional("Priority", job.priority),
      optional("Submitter", job.submitter),
    ),
  );
}

const nodeAddress = (name) => `/?${new URLSearchParams({ node: name })}`;

function pods({ pods, morePods, state }) {
  if (!pods)
    return h(
      "p.muted",
      "You may not list pods. Ask an administrator for the role view in this namespace.",
    );
  if (!pods.length)
    return h(
      "p.muted",
      state === "waiting" ? "It gets its pods once its queue admits it." : "None is left.",
    );
  const trouble = (pod) =>
    [
      pod.cause,
      pod.exitCode && `exit code ${pod.exitCode}`,
      pod.restarts && counted(pod.restarts, "restart"),
    ]
      .filter(Boolean)
      .join(", ");
  const columns = [
    {
      title: "Pod",
      class: "first",
      cell: (pod) =>
        pod.logs.length
          ? h("a", { href: here({ log: `${pod.name}/${pod.logs[0]}` }) }, pod.name)
          : pod.name,
    },
    {
      title: "Status",
      cell: (pod) => [badge(POD_STATES[pod.phase] ?? "waiting", pod.phase), " ", trouble(pod)],
    },
    { title: "Node", cell: (pod) => pod.node && h("a", { href: nodeAddress(pod.node) }, pod.node) },
  ];
  return [
    table(columns, pods, (pod) => pod.uid),
    morePods > 0 && h("p.muted", `And ${number(morePods)} more.`),
  ];
}

/** Of rows as the command line prints them. */
function plainTable(rows) {
  const column = (name) => ({
    title: capital(name.toLowerCase().replace("-", " ")),
    cell: ({ [name]: value }) =>
      value === "<none>" ? "–" : name === "ENDED" ? ago(Date.parse(value) / 1000) : String(value),
  });
  return table(Object.keys(rows[0]).map(column), rows);
}

function events(found) {
  if (!found)
    return h(
      "p.muted",
      "You may not list Events. Ask an administrator for the role view in this namespace.",
    );
  if (!found.length) return h("p.muted", "None lately.");
  const event = ({ type, reason, message, at, count }) =>
    h(
      "li",
      h(
        ".spread",
        h("strong", type === "Warning" && "Warning: ", reason, count > 1 && ` ×${count}`),
        h("span.muted.small", ago(at)),
      ),
      h("p.muted", message),
    );
  return h("ul.events", found.map(event));
}

function placement(map, draw, key) {
  const holds = (node) => node.uses.some((use) => use.isJob && use.name === key);
  const racks = map?.racks?.filter((rack) => rack.nodes.some(holds)) ?? [];
  const hrefOf = (node) => nodeAddress(node.name);
  return (
    racks.length > 0 &&
    card("Place on the map", drawMap({ ...map, racks }, { draw, hrefOf, only: key }))
  );
}

function logCard(job, { parameters, draw }) {
  const sources = (job.pods ?? []).flatMap((pod) =>
    pod.logs.map((container) => ({ pod, container, name: `${pod.name}/${container}` })),
  );
  const source =
    sources.find((each) => each.name === parameters.log) ??
    sources.find((each) => each.pod.exitCode) ??
    sources[0];
  if (!source) {
    leave();
    return card("Log", h("p.muted", job.pods ? "No container has a log now." : NO_LOGS));
  }
  const { pod, container } = source;
  const id = [pod.uid, container, pod.restarts].join();
  if (log?.id !== id) {
    leave();
    log = new Log(id, { namespace: job.namespace, name: pod.name, container }, draw);
  }
  log.isOpen = pod.phase === "Running";
  // The box is laid out from its end, so it follows new lines unless the user has scrolled.
  const text = () =>
    h(".log", { tabindex: 0, role: "region", "aria-label": "Log" }, h("pre", log.lines.join("\n")));
  return card(
    "Log",
    select(
      "Pod and container",
      "log",
      source.name,
      sources.map((each) => [each.name, each.name]),
    ),
    loaded(log.problem ?? {}, "this log", text, { ifForbidden: NO_LOGS }),
  );
}
