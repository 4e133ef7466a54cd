"""Turns what storage objects say of nodes, by name or by label, into arrays."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from maar.api.selectors import Requirement, Selector, matches
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.shapes import LARGEST_AMOUNT
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.volumes.objects import ZONE_LABELS, Topology

_CACHED_TOPOLOGIES = 16_384


class Reach:
    """Local storage has a topology for each node, so none may cost a pass over all nodes."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.indexes = Memo(self._find, lambda: nodes.generations.labels, _CACHED_TOPOLOGIES)
        self._by_value = Memo(self._index, lambda: nodes.generations.labels)

    def mask(self, topology: Topology) -> Mask:
        mask = self.nowhere()
        mask[self.indexes(topology)] = True
        return mask

    def named(self, names: Iterable[str]) -> Mask:
        mask, known = self.nowhere(), self.nodes.by_name
        mask[[known[name].index for name in names if name in known]] = True
        return mask

    def nowhere(self) -> Mask:
        return np.zeros(self.nodes.size, np.bool_)

    def in_zones(self, zones: Iterable[Requirement]) -> Mask:
        """A node without any zone or region label is taken to be in them all."""
        mask = self.nodes.present.copy()
        for zone in zones:
            absent = Requirement(zone.key, "DoesNotExist")
            mask &= self.mask(((zone,), (absent, zone._replace(key=ZONE_LABELS[zone.key]))))
        return mask | self.mask((tuple(Requirement(key, "DoesNotExist") for key in ZONE_LABELS),))

    def _find(self, topology: Topology) -> Ints:
        found = {
            index
            for selector in topology
            for index in self._candidates(selector)
            if (view := self.nodes.by_index[index].view) and matches(selector, view.metadata.labels)
        }
        return np.array(sorted(found), np.int64)

    def _candidates(self, selector: Selector) -> Iterable[int]:
        narrowed = (
            [index for value in each.values for index in self._by_value(each.key).get(value, ())]
            for each in selector
            if each.operator == "In"
        )
        return min(narrowed, key=len, default=self.nodes.by_index)

    def _index(self, label: str) -> dict[str, list[int]]:
        by_value: dict[str, list[int]] = {}
        for index, view in self.nodes.views():
            if (value := view.metadata.labels.get(label)) is not None:
                by_value.setdefault(value, []).append(index)
        return by_value


class NodeAmounts:
    """An amount for each node. It goes by name, since storage can name a node that is not here."""

    def __init__(self, nodes: Nodes) -> None:
        self.by_name: dict[str, int] = {}
        self._nodes = nodes
        self._generation = -1
        self._column: Ints = np.zeros(0, np.int64)

    def add(self, name: str, amount: int) -> None:
        self.put(name, self.by_name.get(name, 0) + amount)

    def put(self, name: str, amount: int) -> None:
        if amount:
            self.by_name[name] = amount
        else:
            self.by_name.pop(name, None)
        if self._generation == self._nodes.generations.labels:
            self._write(name, amount)

    @property
    def column(self) -> Ints:
        if self._generation != self._nodes.generations.labels:
            self._generation = self._nodes.generations.labels
            self._column = np.zeros(self._nodes.size, np.int64)
            for name, amount in self.by_name.items():
                self._write(name, amount)
        return self._column

    def _write(self, name: str, amount: int) -> None:
        node = self._nodes.by_name.get(name)
        if node and node.view:
            self._column[node.index] = min(amount, LARGEST_AMOUNT)


def amounts_by_key(nodes: Nodes) -> defaultdict[Any, NodeAmounts]:
    return defaultdict(lambda: NodeAmounts(nodes))
