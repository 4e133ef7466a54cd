// Questions, and reports of what came of them.

import { h } from "./dom.js";

const TOAST_MS = 6000;
let toastTimer;

/** Resolves to whether the user chose `verb`. Without a verb it only informs. */
export function ask(title, content, { verb, isDangerous } = {}) {
  const dialog = document.getElementById("dialog");
  const button = (text, attributes, answer) => {
    const element = h("button", { type: "button", ...attributes }, text);
    element.addEventListener("click", () => dialog.close(answer));
    return element;
  };
  const buttons = [
    button(verb ? "Cancel" : "Close", { autofocus: true }, ""),
    verb && button(verb, { class: isDangerous ? "danger" : "primary" }, "yes"),
  ];
  dialog.replaceChildren(h("h2", { id: "dialog-title" }, title), content, h(".controls", buttons));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

export function tell(text) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), TOAST_MS);
}

/** A failure stays until it is dismissed. */
export function report(answer) {
  if (answer.problem) ask("That did not work", h("p.lines", answer.message));
  else tell(answer.message);
}
