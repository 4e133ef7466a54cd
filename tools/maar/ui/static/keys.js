// The keyboard. Tab and Enter reach everything; these are short cuts.

import { ask } from "./dialogs.js";
import { h } from "./dom.js";

const HELP = [
  ["1 – 6", "Go to a view"],
  ["/", "Search the Jobs"],
  ["Arrows", "Move among the nodes of the map"],
  ["t", "Switch between light and dark"],
  ["?", "Show this list"],
];
const STEPS = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -1, ArrowRight: 1 };

export function showKeys() {
  const rows = HELP.map(([key, what]) => [h("dt", h("kbd", key)), h("dd", what)]);
  ask("Keys", h("dl.keys", rows));
}

export function listenForKeys({ go, toggleTheme }) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest?.("input, textarea, select, dialog");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const link = document.querySelectorAll(".top nav a")[event.key - 1];
    if (link) go(link.href);
    else if (event.key === "/") search(go);
    else if (event.key === "t") toggleTheme();
    else if (event.key === "?") showKeys();
    else if (event.key in STEPS && event.target.matches(".node")) moveOnMap(event);
    else return;
    event.preventDefault();
  });
}

function search(go) {
  if (location.pathname !== "/jobs") go("/jobs");
  document.querySelector("input[type=search]").focus();
}

function moveOnMap({ key, target }) {
  const rack = target.closest(".rack");
  const nodesOf = (element) => [...(element?.querySelectorAll(".node") ?? [])];
  const beside = nodesOf(STEPS[key] < 0 ? rack.previousElementSibling : rack.nextElementSibling);
  const row = nodesOf(rack).indexOf(target);
  const next = ["ArrowLeft", "ArrowRight"].includes(key)
    ? (beside[row] ?? beside.at(-1))
    : (nodesOf(rack)[row + STEPS[key]] ?? beside.at(Math.min(STEPS[key], 0)));
  next?.focus();
}
