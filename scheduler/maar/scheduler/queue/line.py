"""The active gangs of one queue, in order. Its namespaces take turns by their recent use."""

import heapq
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from maar.scheduler.actions.namespace_shares import turn_rank
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.queues import Queue

Rank: TypeAlias = tuple[Any, ...]
_Heaps: TypeAlias = dict[Queue | None, list[tuple[Rank, int, Gang]]]
"""One namespace's, by NamespaceQueue."""


class Line:
    """Heaps for each namespace, and one of their first gangs. A new score moves only one entry."""

    def __init__(
        self, numbers: Mapping[Gang, int], turn: Callable[[str, Rank], Rank], nodes: Nodes
    ) -> None:
        """An entry counts while its gang has its number. `turn` adds the namespace's score."""
        self.generation: object = None
        """Of the scores by which the namespaces are in order."""
        self._numbers = numbers
        self._turn = turn
        self._nodes = nodes
        self._heaps: dict[str, _Heaps] = {}
        self._firsts: list[tuple[Rank, str]] = []
        self._listed: dict[str, Rank] = {}
        """Entries of `_firsts` that disagree with it are skipped."""
        self._unlisted: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._heaps)

    @property
    def has_several_namespaces(self) -> bool:
        return len(self._heaps) > 1

    def push(self, namespace: str, own: Queue | None, rank: Rank, number: int, gang: Gang) -> None:
        heap = self._heaps.setdefault(namespace, {}).setdefault(own, [])
        heapq.heappush(heap, (rank, number, gang))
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
            heaps = self._heaps[namespace]
            own = self._first_of(heaps)
            _, number, gang = heapq.heappop(heaps[own])
            self._listed.pop(namespace, None)
            self._unlisted.add(namespace)
            if not heaps[own]:
                del heaps[own]
            if not heaps:
                del self._heaps[namespace]
            if self._numbers.get(gang) == number:
                return gang
        return None

    def _first_of(self, heaps: _Heaps) -> Queue | None:
        """NamespaceQueues pick their namespace's next gang, which then goes by its own rank."""
        if len(heaps) == 1:
            return next(iter(heaps))
        for own, heap in heaps.items():
            _, number, gang = heap[0]
            if self._numbers.get(gang) != number:
                return own  # To be skipped.
        total = self._nodes.total
        picked = min(filter(None, heaps), key=lambda own: (turn_rank(own, total), heaps[own][0]))
        return None if None in heaps and heaps[None][0] < heaps[picked][0] else picked

    def _first_namespace(self) -> str:
        if len(self._heaps) == 1:
            return next(iter(self._heaps))
        for namespace in self._unlisted:
            if heaps := self._heaps.get(namespace):
                turn = self._turn(namespace, heaps[self._first_of(heaps)][0][0])
                if turn != self._listed.get(namespace):
                    self._listed[namespace] = turn
                    heapq.heappush(self._firsts, (turn, namespace))
        self._unlisted.clear()
        while True:
            turn, namespace = heapq.heappop(self._firsts)
            if self._listed.get(namespace) is turn:
                return namespace
