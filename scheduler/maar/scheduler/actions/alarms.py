"""When each gang must be looked at again, even if nothing changes."""

import heapq
import math
from collections.abc import Iterator
from itertools import count

from maar.scheduler.cluster.gangs import Gang


class Alarms:
    def __init__(self) -> None:
        self._due: dict[Gang, float] = {}
        self._heap: list[tuple[float, int, Gang]] = []
        """Entries that disagree with `_due` are skipped."""
        self._order = count()

    @property
    def next(self) -> float:
        while self._heap and self._due.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def set(self, gang: Gang, at: float) -> None:
        """Replaces the gang's alarm. Infinity clears it."""
        if at == math.inf:
            self._due.pop(gang, None)
        elif self._due.get(gang) != at:
            self._due[gang] = at
            heapq.heappush(self._heap, (at, next(self._order), gang))

    def ring(self, now: float) -> Iterator[Gang]:
        while self.next <= now:
            gang = heapq.heappop(self._heap)[2]
            del self._due[gang]
            yield gang
