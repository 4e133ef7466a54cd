"""The rules about devices. No setting turns them off, since a pod cannot start without its own."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import NODE_NAME
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.claims.request import ClaimsRequest
from maar.scheduler.framework.interfaces import (
    MAX_SCORE,
    FilterPlugin,
    Load,
    LoadScorer,
    NodeFilter,
    Score,
)

# A request's earlier alternative outweighs the other preferences at their usual weights.
_PER_ALTERNATIVE = 100 * MAX_SCORE


class Devices(NodeFilter, FilterPlugin, LoadScorer):
    """The inventory tells which devices are free. These are the rules that it does not word."""

    reads = "labels"
    hints = EventType.FREED | EventType.NODES

    def __init__(self, cache: Cache, others: Sequence[NodeFilter]) -> None:
        self._nodes = cache.nodes
        self._others = tuple(others)

    def filter_nodes(self, shape: Shape) -> Iterator[Verdict]:
        for request in shape.devices:
            if failure := request.failure():
                verdicts = (v.allowed for each in self._others for v in each.filter_nodes(shape))
                if np.logical_and.reduce([~failure.allowed, self._nodes.present, *verdicts]).any():
                    yield failure._replace(allowed=np.zeros_like(failure.allowed))
            yield from request.filter_nodes()

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def filter_key(self, pod: Pod) -> Hashable | None:
        return tuple(pod.shape.shared) or None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        for request in pod.shape.devices:
            if isinstance(request, ClaimsRequest):
                yield from request.reach_of_shared()

    def shared_labels(self, pods: Sequence[Pod]) -> Iterable[str]:
        """The first pod's node may be the only one that reaches what they share."""
        return (NODE_NAME,) if any(pod.shape.shared for pod in pods) else ()

    def score_load(self, shape: Shape, load: Load) -> Score:
        score: Score = 0.0
        for request in shape.devices:
            preference = request.preference(load.inventory, load.at)
            score = score + _PER_ALTERNATIVE * np.reshape(preference, (-1, 1))
        return score
