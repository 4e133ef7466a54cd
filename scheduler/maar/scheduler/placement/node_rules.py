"""What the plugins say of pods and nodes. Nothing here places a pod."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import (
    FilterPlugin,
    LoadScorer,
    NodeFilter,
    NodeScorer,
    ScorePlugin,
)
from maar.scheduler.placement.members import by_shape_and_task, grouped
from maar.scheduler.placement.ranking import Ranking, Suitability

_CACHED_SHAPES = 128


class NodeRules:
    def __init__(self, cache: Cache, framework: Framework) -> None:
        self.cache = cache
        self.nodes = cache.nodes
        self._framework = framework
        self._filters = framework.plugins(FilterPlugin)
        self._scoring = framework.plugins(ScorePlugin)
        self._generation = -1
        self._suitabilities: dict[bytes, tuple[Suitability, int]] = {}
        """Each with the generation of the images that it was scored by."""
        usual = partial(Ranking, cache.nodes, scorers=framework.plugins(LoadScorer))
        self._usual_ranking = lru_cache(_CACHED_SHAPES)(usual)

    def pod_sets(self, pods: Iterable[Pod]) -> list[list[Pod]]:
        """Groups those of one gang's pods that are interchangeable, keeping their order."""
        pods = list(pods)
        if len(pods) < 2:
            return [pods] if pods else []
        keys: list[Callable[[Pod], Hashable]] = [
            *(each.filter_key for each in self._filters if each.tells_apart(pods)),
            *(each.score_key for each in self._scoring if each.tells_apart(pods)),
        ]
        if not keys:
            return by_shape_and_task(pods)
        return grouped(pods, lambda pod: (pod.shape, pod.task, *[key(pod) for key in keys]))

    def equivalence(self, pod: Pod) -> Hashable:
        """Equal for pods that the same nodes suit equally well."""
        concerns = [each.filter_key(pod) for each in self._filters]
        return pod.shape, *concerns, *[each.score_key(pod) for each in self._scoring]

    def are_plain(self, pods: Iterable[Pod]) -> bool:
        """Whether counting tells exactly how many of them fit."""
        return not any(pod.shape.devices or self.constraints(pod) for pod in pods)

    def fits(self, pod: Pod, node: Node) -> bool:
        """Whether it could be placed there now."""
        if node.view is None or not self.suitability(pod.shape).allowed[node.index]:
            return False
        inventory = self.nodes.inventory
        if inventory.shortage(node, pod.shape.requests):
            return False
        if pod.shape.devices and not inventory.slots(pod.shape, np.array([node.index]))[0]:
            return False
        return all(verdict.allowed[node.index] for verdict in self.verdicts(pod))

    def shared_labels(self, pod_sets: Iterable[Sequence[Pod]]) -> list[str]:
        pods = [pod_set[0] for pod_set in pod_sets]
        filters = self._framework.plugins(FilterPlugin)
        return sorted({label for each in filters for label in each.shared_labels(pods)})

    def constraints(self, pod: Pod) -> list[FilterPlugin]:
        return [
            each
            for each in self._framework.plugins(FilterPlugin)
            if each.filter_key(pod) is not None
        ]

    def verdicts(self, pod: Pod) -> Iterator[Verdict]:
        for constraint in self.constraints(pod):
            yield from constraint.filter(pod)

    def suitability(self, shape: Shape) -> Suitability:
        generations = self.nodes.generations
        if self._generation != generations.predicates:
            self._generation = generations.predicates
            self._suitabilities.clear()
            self._usual_ranking.cache_clear()
        known, images = self._suitabilities.get(shape.node_terms, (None, None))
        if known is None or images != generations.images:
            if known is None and len(self._suitabilities) >= _CACHED_SHAPES:
                del self._suitabilities[next(iter(self._suitabilities))]
            known = self._judge(shape, known)
            self._suitabilities[shape.node_terms] = known, generations.images
        return known

    def suitable(self, shape: Shape, within: Mask | None) -> Mask:
        allowed = self.suitability(shape).allowed
        return allowed if within is None else allowed & within

    def _judge(self, shape: Shape, old: Suitability | None) -> Suitability:
        """`old` was judged by other images, which bear only on scores, and seldom on its own."""
        filters = self._framework.plugins(NodeFilter)
        verdicts = (
            old.verdicts if old else [v for each in filters for v in each.filter_nodes(shape)]
        )
        allowed = np.logical_and.reduce([self.nodes.present, *(v.allowed for v in verdicts)])
        score = np.zeros(self.nodes.size)
        for plugin in self._framework.plugins(NodeScorer):
            score += plugin.score_nodes(shape, allowed)
        return old if old and (old.score == score).all() else Suitability(verdicts, allowed, score)
