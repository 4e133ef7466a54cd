// The map: a row for each node, with a cell for each GPU.

import { h } from "./dom.js";
import { amount, sum, units } from "./format.js";
import { lookOf } from "./palette.js";

const MOST_CELLS = 16;
const MOST_ROOMY_NODES = 256;

/** Many causes of idleness share a look. Each look has its own pattern and sign. */
export const LOOKS = {
  idle: { sign: "", label: "Idle" },
  wanted: { sign: "◔", label: "Wanted by a waiting job" },
  reserved: { sign: "R", label: "Reserved for a job" },
  stranded: { sign: "S", label: "Stranded" },
  booked: { sign: "B", label: "Booked" },
  maintenance: { sign: "M", label: "Maintenance" },
  suspect: { sign: "!", label: "Suspect" },
  down: { sign: "✕", label: "Cordoned or down" },
};
const ALIKE = {
  cordoned: "down",
  fragmented: "stranded",
  unsuitable: "idle",
  starting: "reserved",
};
export const lookOfCause = (cause) => (cause in LOOKS ? cause : (ALIKE[cause] ?? "wanted"));
export const causeSwatch = (look) =>
  h("span.swatch.free", { class: look, "aria-hidden": "true" }, LOOKS[look].sign);

/** The replay's causes can be a moment older than the map, so they take no more than is free. */
export function freeRuns(node, causes = {}) {
  let left = Math.max(node.total - sum(node.uses, (each) => each.amount), 0);
  const runs = [];
  for (const [cause, count] of [
    ...Object.entries(causes),
    [Object.keys(node.marks)[0] ?? "idle", left],
  ]) {
    const taken = Math.min(count, left);
    left -= taken;
    if (taken) runs.push({ cause, amount: taken });
  }
  return runs;
}

/** `causes` maps a node's name to those of its idle units. With `only`, other work is dimmed. */
export function drawMap(map, { causes = new Map(), hrefOf, chosen, only }) {
  const count = sum(map.racks, (rack) => rack.nodes.length);
  const context = { resource: map.resource, causes, hrefOf, chosen, only };
  const racks = map.racks.map((rack) => drawRack(rack, context));
  return h(".racks", { class: count > MOST_ROOMY_NODES && "dense" }, racks);
}

const stamps = new Map();
let lastStamp = 0;

/** Of thousands of nodes few change at a time, so a rack is built only if it is not on the page. */
function drawRack(rack, context) {
  const { resource, causes, chosen, only } = context;
  const key = rack.nodes[0].name;
  const own = rack.nodes.map((node) => [causes.get(node.name), node.name === chosen]);
  const content = JSON.stringify([rack, own, resource, only]);
  if (stamps.get(key)?.content !== content)
    stamps.set(key, { content, stamp: `rack-${++lastStamp}` });
  const { stamp } = stamps.get(key);
  const attributes = {
    id: stamp,
    "data-key": key,
    "data-stamp": stamp,
    style: { "--rows": rack.nodes.length },
  };
  if (document.getElementById(stamp)) return h("section.rack", attributes);
  const total = sum(rack.nodes, (node) => node.total);
  const used = sum(rack.nodes, (node) => sum(node.uses, (each) => each.amount));
  const name = rack.name.split("/").pop() || `${key} …`;
  return h(
    "section.rack",
    attributes,
    h(
      "h3",
      h("span", { title: rack.name }, name),
      h("span.muted", `${amount(resource, used)}/${amount(resource, total)}`),
    ),
    rack.nodes.map((node, row) => drawNode(node, row, context)),
  );
}

function drawNode(node, row, { resource, causes, hrefOf, chosen, only }) {
  const free = freeRuns(node, causes.get(node.name));
  const marks = Object.keys(node.marks);
  const told = [
    ...node.uses.map(
      (each) => `${amount(resource, each.amount)} ${each.name} (${each.queue || "no queue"})`,
    ),
    ...free.map((each) => `${amount(resource, each.amount)} free (${each.cause})`),
    ...marks,
  ];
  const run = (look, size, text) => h("span", { class: look, style: { "--size": size } }, text);
  const held = (use) => {
    const { colour, code } = lookOf(use.queue);
    return only && use.name !== only
      ? run("dimmed", use.amount, "")
      : run(colour, use.amount, code);
  };
  const left = ({ cause, amount }) =>
    run(`free ${lookOfCause(cause)}`, amount, LOOKS[lookOfCause(cause)].sign);
  return h(
    "a.node",
    {
      href: hrefOf(node),
      title: `${node.name}, ${amount(resource, node.total)} ${units(resource)}: ${told.join(", ")}`,
      tabindex: row ? -1 : null,
      "aria-current": node.name === chosen && "true",
      style: { "--cells": node.total > MOST_CELLS ? 1 : node.total, "--total": node.total },
    },
    h("span.name", node.name),
    h("span.cells", { "aria-hidden": "true" }, node.uses.map(held), free.map(left)),
    h("span.mark", { class: marks[0] }, marks.length ? LOOKS[lookOfCause(marks[0])].sign : ""),
  );
}
