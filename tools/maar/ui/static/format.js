// Numbers and times for people. Times are in seconds since 1970, and amounts in Maar's base units.

export const now = () => Date.now() / 1000;
export const sum = (items, of = (each) => each) => items.reduce((n, each) => n + of(each), 0);
export const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Without the opening that Volcano's clients look for. */
export const reason = (text) =>
  capital(text.replace(/^\d+\/\d+ tasks in gang unschedulable: /, ""));

const NUMBERS = [0, 1, 2].map((n) => new Intl.NumberFormat("en", { maximumFractionDigits: n }));
export const number = (value) => NUMBERS[value >= 100 ? 0 : value >= 1 ? 1 : 2].format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const isInBytes = (resource) => /^(memory|ephemeral-storage|hugepages-)/.test(resource);
export const amount = (resource, value) =>
  number(value / (resource === "cpu" ? 1000 : isInBytes(resource) ? 2 ** 30 : 1));

export function unit(resource) {
  if (resource === "cpu") return "CPU";
  if (isInBytes(resource)) return "GiB";
  return /gpu/.test(resource) && !/memory|cores/.test(resource) ? "GPU" : "unit";
}
export const units = (resource) => unit(resource) + (isInBytes(resource) ? "" : "s");

export function duration(seconds) {
  const s = Math.max(Math.round(seconds), 0);
  const pair = (big, a, small, b) =>
    `${Math.floor(big)}${a}${small >= 1 ? ` ${Math.floor(small)}${b}` : ""}`;
  if (s < 60) return `${s}s`;
  if (s < 3600) return pair(s / 60, "m", s < 600 ? s % 60 : 0, "s");
  if (s < 86_400) return pair(s / 3600, "h", (s % 3600) / 60, "m");
  return pair(s / 86_400, "d", (s % 86_400) / 3600, "h");
}

export const ago = (at) => `${duration(now() - at)} ago`;

/** Of a predicted start. */
export function until(start) {
  if (!start) return "";
  const wait = start.at - now();
  return wait < 1 ? "due" : `in ${start.isGuess ? "about " : ""}${duration(wait)}`;
}

const TIME = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
export const clock = (at) => TIME.format(at * 1000);
export const day = (at) => DATE.format(at * 1000);
export const moment = (at) => `${day(at)} ${clock(at)}`;
