"""Preferences that are scaled by the highest count among the nodes that the pod fits on."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, NodeScorer, Score, ScorePlugin
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.predicates.node_affinity import node_affinity_of
from maar.scheduler.plugins.predicates.taints import Taints

_CACHED_SHAPES = 128


class _Relative(NodeScorer, ScorePlugin):
    """With one count beside zero, the scale cannot change the outcome and the score is cached.

    With several it changes as the best nodes fill up, so each pod is scored by itself.
    """

    def __init__(self, nodes: Nodes, weight: int) -> None:
        self._nodes = nodes
        self._weight = weight
        self._known = Memo(self._count, lambda: nodes.generations.predicates, _CACHED_SHAPES)

    def score_nodes(self, shape: Shape, allowed: Mask) -> Score:
        counts, is_graded = self._counts(shape)
        return 0.0 if is_graded else self._scaled(counts, allowed)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def score_key(self, pod: Pod) -> bool | None:
        return self._counts(pod.shape)[1] or None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        return self._scaled(self._counts(pod.shape)[0], feasible)

    @abstractmethod
    def _points(self, shape: Shape) -> Iterator[tuple[Mask | list[int], int]]:
        """Sets of nodes, each with what it adds to their counts."""

    def _scaled(self, counts: Floats | None, among: Mask) -> Score:
        if counts is None or not (highest := float((counts * among).max())):
            return 0.0
        return counts * (MAX_SCORE * self._weight / highest)

    def _counts(self, shape: Shape) -> tuple[Floats | None, bool]:
        return self._known(shape, key=shape.node_terms)

    def _count(self, shape: Shape) -> tuple[Floats | None, bool]:
        counts = np.zeros(self._nodes.size)
        for nodes, points in self._points(shape):
            counts[nodes] += points
        if not len(levels := counts[counts > 0]):
            return None, False
        return counts, bool(levels.min() < levels.max())


class PreferredNodes(_Relative):
    def _points(self, shape: Shape) -> Iterator[tuple[Mask | list[int], int]]:
        affinity = node_affinity_of(shape)
        for term in affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield self._nodes.matching_any([term.get("preference") or {}]), term.get("weight", 0)


class SoftTaints(_Relative):
    def __init__(self, nodes: Nodes, weight: int) -> None:
        super().__init__(nodes, -weight)
        self._taints = Taints(nodes)

    def _points(self, shape: Shape) -> Iterator[tuple[Mask | list[int], int]]:
        for _, indexes in self._taints.untolerated(shape, "PreferNoSchedule"):
            yield indexes, 1
