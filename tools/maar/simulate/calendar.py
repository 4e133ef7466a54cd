"""Virtual time."""

import heapq
import math
from collections.abc import Callable
from itertools import count


class Calendar:
    """What is due at one moment happens in the order in which it was asked for."""

    def __init__(self, now: float) -> None:
        self.now = now
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._tickets = count()

    @property
    def next(self) -> float:
        return self._due[0][0] if self._due else math.inf

    def at(self, moment: float, action: Callable[[], None]) -> None:
        if moment < math.inf:
            heapq.heappush(self._due, (moment, next(self._tickets), action))

    def advance(self, moment: float) -> None:
        self.now = max(self.now, moment)
        while self.next <= self.now:
            heapq.heappop(self._due)[2]()
