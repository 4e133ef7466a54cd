"""Keeps pods off reserved nodes, and draws a booking's own queues onto them."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.node_reservations import Window
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import MAX_SCORE, FilterPlugin, Score, ScorePlugin

# Above what packing can add up to: nobody else can use booked nodes, and all can use the others.
_BOOKED_SCORE = 20 * MAX_SCORE


class ReservedNodes(FilterPlugin, ScorePlugin):
    hints = EventType.NODES

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._reservations = cache.node_reservations

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return bool(self._reservations.current)

    def filter_key(self, pod: Pod) -> Hashable | None:
        return (self._reservations.current and self._reservations.against(pod)) or None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        for each in self._reservations.against(pod):
            yield Verdict(~self._reservations.nodes_of(each), self._cause(each, pod))

    def pre_filter_result(self, pod: Pod) -> Mask:
        return self._reservations.open_nodes(self._reservations.against(pod))

    def score_key(self, pod: Pod) -> Hashable | None:
        return (self._reservations.current and self._booked_for(pod)) or None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        return np.where(self._reservations.open_nodes(self._booked_for(pod)), 0.0, _BOOKED_SCORE)

    def _booked_for(self, pod: Pod) -> tuple[Window, ...]:
        active = self._reservations.active()
        return tuple(each for each in active if pod.gang and each.admits(pod.gang.queue))

    def _cause(self, window: Window, pod: Pod) -> str:
        if self._cache.now >= window.start:
            return str(window)
        return f"{window}, and no time limit or estimate says that the gang ends before then"
