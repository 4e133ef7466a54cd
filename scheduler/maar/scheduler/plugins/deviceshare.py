"""Packs pods onto shared cards, or spreads them. The cards' rules need no plugin."""

import numpy as np

from maar.config.deviceshare import DeviceShareArguments
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.devices import DeviceCosts, DeviceRequest
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Node, Nodes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.cards.cards import Table
from maar.scheduler.devices.cards.request import CardsRequest
from maar.scheduler.framework.interfaces import MAX_SCORE, DeviceOrder, Load, LoadScorer, Score


class DeviceShare(DeviceOrder, LoadScorer):
    def __init__(self, nodes: Nodes, arguments: DeviceShareArguments) -> None:
        self._nodes = nodes
        self._packs = arguments.policy == "binpack"
        self._scale = MAX_SCORE * arguments.weight

    def device_costs(self, shape: Shape, request: DeviceRequest, node: Node) -> DeviceCosts | None:
        if not isinstance(request, CardsRequest):
            return None
        [costs] = self._costs(request.table, self._nodes.inventory, np.array([node.index]))
        by_counter = dict(zip(request.table.memory[node.index].tolist(), costs, strict=True))
        return lambda counters: np.array([by_counter.get(n, 0.0) for n in counters.tolist()])

    def score_load(self, shape: Shape, load: Load) -> Score:
        """The mean over the cards that the pod would get."""
        request = next((each for each in shape.devices if isinstance(each, CardsRequest)), None)
        if not (request and self._scale):
            return 0.0
        costs = self._costs(request.table, load.inventory, load.at)
        sizes = np.maximum(request.table.memory_mib[load.at], 1)
        points = -costs / sizes if self._packs else costs == 0
        total, count = np.zeros(len(load.at)), 0
        for ask in (each for each in request.asks.by_container if each.number):
            fits = request.times(ask, load.inventory, load.at) > 0
            first = np.where(fits, costs, np.inf).argsort(axis=1, kind="stable")[:, : ask.number]
            total += np.take_along_axis(points * fits, first, axis=1).sum(axis=1)
            count += ask.number
        score: Score = self._scale * total[:, None] / max(count, 1)
        return score

    def _costs(self, table: Table, inventory: Inventory, at: Ints) -> Floats:
        """By node and card: less for more memory in use, or else more for more users."""
        counters = (table.memory if self._packs else table.slots)[at]
        taken = inventory.allocatable.devices.at(counters) - inventory.spare(counters)
        costs: Floats = taken * (-1.0 if self._packs else 1.0)
        return costs
