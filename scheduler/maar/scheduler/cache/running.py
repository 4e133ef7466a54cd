"""The gangs that have a pod on a node, indexed so that no decision must look at them all."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from operator import itemgetter

from maar.scheduler.cache.durations import expected_end
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue


class Running:
    def __init__(self) -> None:
        self.by_queue: dict[Queue, dict[int, dict[Gang, None]]] = {}
        """Then by priority."""
        self.by_end: list[tuple[float, str, Gang]] = []
        """Those with an expected end, in order, as of their last `note_end`."""
        self._places: dict[Gang, tuple[Queue, int]] = {}
        self._ends: dict[Gang, float] = {}

    def __iter__(self) -> Iterator[Gang]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, gang: object) -> bool:
        return gang in self._places

    def add(self, gang: Gang) -> None:
        """Also after a change of its queue or priority."""
        self.discard(gang)
        self._places[gang] = gang.queue, gang.priority
        self.by_queue.setdefault(gang.queue, {}).setdefault(gang.priority, {})[gang] = None

    def discard(self, gang: Gang) -> None:
        if place := self._places.pop(gang, None):
            queue, priority = place
            levels = self.by_queue[queue]
            del levels[priority][gang]
            if not levels[priority]:
                del levels[priority]
            if not levels:
                del self.by_queue[queue]

    def next_end(self, now: float) -> float:
        place = bisect_right(self.by_end, now, key=itemgetter(0))
        return self.by_end[place][0] if place < len(self.by_end) else math.inf

    def note_end(self, gang: Gang) -> None:
        """Not for changes that a Statement may undo."""
        new = expected_end(gang)
        if new == self._ends.get(gang, math.inf):
            return
        if gang in self._ends:
            del self.by_end[bisect_left(self.by_end, (self._ends.pop(gang), gang.key))]
        if new < math.inf:
            self._ends[gang] = new
            insort(self.by_end, (new, gang.key, gang))
