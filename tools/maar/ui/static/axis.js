// Labels for an axis of time.

import { clock, day } from "./format.js";

const STEPS = [
  60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800,
  1_209_600,
];

/** At most `most` round times of the local day within the period, each with its label. */
export function ticks(from, to, most) {
  const step = STEPS.find((each) => (to - from) / each <= most) ?? STEPS.at(-1);
  const offset = new Date(from * 1000).getTimezoneOffset() * 60;
  const found = [];
  for (let at = Math.ceil((from - offset) / step) * step + offset; at < to; at += step) {
    found.push({ at, label: step >= 86_400 || clock(at) === "00:00" ? day(at) : clock(at) });
  }
  return found;
}

export const SPANS = ["10m", "1h", "6h", "24h", "7d", "30d"].map((span) => [span, span]);
