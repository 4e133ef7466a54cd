// Each queue has a colour and a short code. The code goes wherever the colour does.

const COLOURS = 8;
const known = new Map([["", { code: "··", colour: "other" }]]);

/** Queues get their colours in the order in which they are first named. */
export function lookOf(queue) {
  if (!known.has(queue)) {
    known.set(queue, { code: freeCode(queue), colour: `q${(known.size - 1) % COLOURS}` });
  }
  return known.get(queue);
}

function freeCode(queue) {
  const [first, ...rest] =
    queue
      .split("/")
      .pop()
      .replace(/[^a-z0-9]/g, "") || "q";
  const taken = new Set([...known.values()].map((each) => each.code));
  const codes = [...rest, known.size].map((each) => first.toUpperCase() + each);
  return codes.find((code) => !taken.has(code));
}
