// The map: a row for each node, with a cell for each GPU.

import { h } from "./dom.js";
import { amount, sum, units } from "./format.js";
import { lookOf } from "./palette.js";

const MOST_CELLS = 16;
const MOST_ROOMY_NODES = 256;
const NODES_AT_ONCE = 540;
const PAUSE_MS = 50;

const stamps = new Map();
let lastStamp = 0;
let nextDraw;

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

/**
 * `causes` maps a node's name to those of its idle units. With `only`, other work is dimmed.
 * It builds only the racks that changed, and only so many: `draw` is called later for the rest.
 */
export function drawMap(map, { draw, causes = new Map(), hrefOf, chosen, only }) {
  const context = { resource: map.resource, causes, hrefOf, chosen, only };
  const built = document.querySelectorAll(".rack:not(:empty)");
  const shown = new Map([...built].map(({ dataset }) => [dataset.key, dataset.stamp]));
  let allowance = NODES_AT_ONCE;
  const racks = map.racks.map((rack) => {
    const key = rack.nodes[0].name;
    const stamp = allowance > 0 ? stampOf(rack, context) : shown.get(key);
    const attributes = {
      "data-key": key,
      "data-stamp": stamp,
      style: { "--rows": rack.nodes.length },
    };
    if (stamp === shown.get(key)) return h("section.rack", attributes);
    allowance -= rack.nodes.length;
    return drawRack(rack, attributes, context);
  });
  clearTimeout(nextDraw);
  if (allowance <= 0) nextDraw = setTimeout(draw, PAUSE_MS);
  const count = sum(map.racks, (rack) => rack.nodes.length);
  return h(".racks", { class: count > MOST_ROOMY_NODES && "dense" }, racks);
}

/** It changes whenever the rack must be built again. */
function stampOf(rack, { resource, causes, chosen, only }) {
  const own = rack.nodes.map((node) => [causes.get(node.name), node.name === chosen]);
  const [key, content] = [rack.nodes[0].name, JSON.stringify([rack, own, resource, only])];
  if (stamps.get(key)?.content !== content) stamps.set(key, { content, stamp: `${++lastStamp}` });
  return stamps.get(key).stamp;
}

function drawRack(rack, attributes, context) {
  const { resource } = context;
  const total = sum(rack.nodes, (node) => node.total);
  const used = sum(rack.nodes, (node) => sum(node.uses, (each) => each.amount));
  const name = rack.name.split("/").pop() || `${rack.nodes[0].name} …`;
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
