"""Cordons, taints and tolerations."""

from collections.abc import Iterator

import numpy as np

from maar.api.selectors import tolerates
from maar.api.views import Taint
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import NodeFilter
from maar.scheduler.plugins.memo import Memo

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class Cordons(NodeFilter):
    reads = "taints"

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def filter_nodes(self, shape: Shape) -> Iterator[Verdict]:
        if not tolerates(shape.spec.tolerations, _CORDON):
            yield Verdict(~self._nodes.cordoned, "cordoned")


class Taints(NodeFilter):
    reads = "taints"

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._tainted = Memo(self._index, lambda: nodes.generations.taints)

    def filter_nodes(self, shape: Shape) -> Iterator[Verdict]:
        # By key, since every node may have a value of its own.
        by_key: dict[str, Mask] = {}
        for taint, indexes in self.untolerated(shape, "NoSchedule", "NoExecute"):
            if taint.key not in by_key:
                by_key[taint.key] = np.ones(self._nodes.size, np.bool_)
            by_key[taint.key][indexes] = False
        for key in sorted(by_key):
            yield Verdict(by_key[key], f"untolerated taint {key}")

    def untolerated(self, shape: Shape, *effects: str) -> Iterator[tuple[Taint, list[int]]]:
        """Each such taint, with the nodes that have it."""
        for taint, indexes in self._tainted().items():
            if taint.effect in effects and not tolerates(shape.spec.tolerations, taint):
                yield taint, indexes

    def _index(self) -> dict[Taint, list[int]]:
        tainted: dict[Taint, list[int]] = {}
        for index, view in self._nodes.views():
            for taint in view.spec.taints:
                tainted.setdefault(taint, []).append(index)
        return tainted
