"""The active gangs of one queue, in order. Its namespaces take turns by their recent use."""

import heapq
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from maar.scheduler.cache.gangs import Gang

Rank: TypeAlias = tuple[Any, ...]


class Line:
    """A heap for each namespace, and one of their first gangs. A new score moves only one entry."""

    def __init__(self, numbers: Mapping[Gang, int], turn: Callable[[str, Rank], Rank]) -> None:
        """An entry counts while its gang has its number. `turn` adds the namespace's score."""
        self.generation: object = None
        """Of the scores by which the namespaces are in order."""
        self._numbers = numbers
        self._turn = turn
        self._heaps: dict[str, list[tuple[Rank, int, Gang]]] = {}
        self._firsts: list[tuple[Rank, str]] = []
        self._listed: dict[str, Rank] = {}
        """Entries of `_firsts` that disagree with it are skipped."""
        self._unlisted: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._heaps)

    @property
    def has_several_namespaces(self) -> bool:
        return len(self._heaps) > 1

    def push(self, namespace: str, rank: Rank, number: int, gang: Gang) -> None:
        heapq.heappush(self._heaps.setdefault(namespace, []), (rank, number, gang))
        self._unlisted.add(namespace)

    def reorder(self, changed: set[str], generation: object) -> None:
        """These namespaces have new scores, and with a new generation all do."""
        self._unlisted |= changed
        if generation != self.generation or len(self._firsts) > 4 * len(self._heaps):
            self.generation, self._firsts, self._listed = generation, [], {}
            self._unlisted.update(self._heaps)

    def pop(self) -> Gang | None:
        while self._heaps:
            namespace = self._first_namespace()
            heap = self._heaps[namespace]
            _, number, gang = heapq.heappop(heap)
            self._listed.pop(namespace, None)
            self._unlisted.add(namespace)
            if not heap:
                del self._heaps[namespace]
            if self._numbers.get(gang) == number:
                return gang
        return None

    def _first_namespace(self) -> str:
        if len(self._heaps) == 1:
            return next(iter(self._heaps))
        for namespace in self._unlisted:
            if heap := self._heaps.get(namespace):
                turn = self._turn(namespace, heap[0][0])
                if turn != self._listed.get(namespace):
                    self._listed[namespace] = turn
                    heapq.heappush(self._firsts, (turn, namespace))
        self._unlisted.clear()
        while True:
            turn, namespace = heapq.heappop(self._firsts)
            if self._listed.get(namespace) is turn:
                return namespace
