// Shows the view that the address names, and keeps it current.
//
// A view exports its `title`, the `parts` that it needs from the server, and `render(page)`. It may
// export `actions`, which elements name in `data-action`, and `leave()`.

import { here } from "./address.js";
import { follow, keepToken, LockedError } from "./api.js";
import { h, update } from "./dom.js";
import { capital, clock, now } from "./format.js";
import { listenForKeys, showKeys } from "./keys.js";
import { lookOf } from "./palette.js";
import * as cluster from "./views/cluster.js";
import * as job from "./views/job.js";
import * as jobs from "./views/jobs.js";
import * as queues from "./views/queues.js";
import * as settings from "./views/settings.js";
import * as timeline from "./views/timeline.js";
import * as usage from "./views/usage.js";

const VIEWS = { "": cluster, queues, jobs, timeline, usage, settings };
const THEME = "maar-theme";
const TYPING_MS = 150;
const byId = (id) => document.getElementById(id);

const page = { parts: {}, parameters: {}, draw, go };
let view, path, following, typingTimer;
let currentAt = now();

function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  route();
}

function route() {
  const [, first, namespace, name] = location.pathname.split("/");
  page.parameters = Object.fromEntries(new URLSearchParams(location.search));
  if (name) Object.assign(page.parameters, { namespace, name });
  if (path !== location.pathname) {
    view?.leave?.();
    if (path) byId("view").focus({ preventScroll: true });
    view = name ? job : VIEWS[first];
    path = location.pathname;
    page.parts = {};
    document.title = `${name ?? view.title} · Maar`;
    byId("view").replaceChildren();
    scrollTo(0, 0);
    for (const link of document.querySelectorAll(".top nav a")) {
      link.ariaCurrent = link.pathname === `/${first}` ? "page" : null;
    }
  }
  connect();
  draw();
}

/** A hidden tab follows nothing, so it costs nothing. */
function connect() {
  following?.abort();
  following = new AbortController();
  if (document.hidden) return view.leave?.();
  const parts = ["session", ...view.parts];
  follow({ ...page.parameters, parts }, following.signal, onMessage, onLost);
}

function onMessage({ parts, outage }) {
  parts.session?.queues?.forEach(lookOf);
  Object.assign(page.parts, parts);
  if (!outage) currentAt = now();
  showOutage(outage && `${capital(outage)}. Check your network and your login. It keeps trying.`);
  draw();
}

function onLost(error) {
  showOutage(
    error instanceof LockedError
      ? "maar ui has been restarted. Open the new address that it printed."
      : "maar ui does not answer. If it has stopped, run it again and open the address that it prints.",
  );
}

function showOutage(advice) {
  const live = advice ? "Disconnected" : "Live";
  if (byId("live").textContent !== live) byId("live").textContent = live;
  document.body.classList.toggle("stale", Boolean(advice));
  byId("outage").hidden = !advice;
  const since = h("strong", `Not updated since ${clock(currentAt)}. `);
  update(byId("outage"), advice ? [h("p", since, advice)] : []);
}

function draw() {
  update(byId("view"), [h(".view", view.render(page))]);
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).colorScheme === "dark";
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme);
}

addEventListener("click", (event) => {
  const action = event.target.closest("[data-action]");
  const link = event.target.closest("a[href^='/']");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (action) view.actions[action.dataset.action](page, action);
  else if (link && isPlain) {
    event.preventDefault();
    go(link.href);
  }
});
addEventListener("input", ({ target }) => {
  const { parameter, input } = target.dataset;
  if (input) view.actions[input](page, target);
  if (!parameter) return;
  const from = path;
  const set = () =>
    from === path && go(here({ [parameter]: target.value, page: "" }), { replace: true });
  clearTimeout(typingTimer);
  if (target.type === "search") typingTimer = setTimeout(set, TYPING_MS);
  else set();
});
addEventListener("popstate", route);
document.addEventListener("visibilitychange", connect);
byId("theme").addEventListener("click", toggleTheme);
byId("help").addEventListener("click", showKeys);
listenForKeys({ go, toggleTheme });

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";
keepToken();
route();
