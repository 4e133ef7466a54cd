"""The gangs that are due for a scheduling cycle, in the order in which they get it."""

import heapq
from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, TypeAlias

from maar.scheduler.actions.namespace_shares import turn_rank
from maar.scheduler.actions.shares import share_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.framework import Framework

_Heap: TypeAlias = list[tuple[tuple[Any, ...], int, Gang]]


class ActiveQueue:
    """Nominated gangs go first, then repairs, and then each queue by its priority and share."""

    def __init__(self, cache: Cache, framework: Framework) -> None:
        self.gangs: dict[Gang, int] = {}
        """With the number of each one's latest entry. Older entries are skipped."""
        self._cache = cache
        self._framework = framework
        self._numbers = count()
        self._heaps: dict[Queue | None, dict[Queue | None, _Heap]] = {}
        """By Queue, with None for those that go first, and then by NamespaceQueue."""
        self._queue_ranks: dict[Queue, tuple[object, tuple[Any, ...]]] = {}

    def push(self, gang: Gang) -> None:
        number = self.gangs[gang] = next(self._numbers)
        if gang.nominated or gang.is_broken:
            queue, own, rank = None, None, (not gang.nominated, *gang.rank)
        else:
            queue, own, rank = gang.queue, gang.namespace_queue, gang.rank
        heap = self._heaps.setdefault(queue, {}).setdefault(own, [])
        heapq.heappush(heap, (rank, number, gang))

    def pop(self, queue: Queue | None) -> Gang | None:
        """The first gang of that queue, or with None of those that go before all queues."""
        while heaps := self._heaps.get(queue):
            own = self._first_of(heaps) if len(heaps) > 1 else next(iter(heaps))
            _, number, gang = heapq.heappop(heaps[own])
            if not heaps[own]:
                del heaps[own]
            if not heaps:
                del self._heaps[queue]
            if self.gangs.get(gang) == number:
                del self.gangs[gang]
                return gang
        return None

    def _first_of(self, heaps: dict[Queue | None, _Heap]) -> Queue | None:
        """NamespaceQueues pick their namespace's next gang, which then goes by its own rank."""
        total = self._cache.nodes.total
        by_namespace: dict[str, list[Queue]] = {}
        for own, heap in heaps.items():
            _, number, gang = heap[0]
            if self.gangs.get(gang) != number:
                return own  # To be skipped.
            if own:
                by_namespace.setdefault(gang.namespace, []).append(own)
        picked: list[Queue | None] = [None] if None in heaps else []
        for queues in by_namespace.values():
            if len(queues) > 1:
                queues.sort(key=lambda own: (turn_rank(own, total), heaps[own][0]))
            picked.append(queues[0])
        return min(picked, key=lambda own: heaps[own][0])

    def in_order(self, others: Collection[Queue]) -> Iterator[Queue | None]:
        """The queues that have active gangs, and these others."""
        yield None
        if len(self._queue_ranks) > len(self._cache.queues.by_name):
            self._queue_ranks.clear()
        queues = {*self._heaps, *others} - {None}
        yield from sorted(filter(None, queues), key=self._queue_rank) if len(queues) > 1 else queues

    def _queue_rank(self, queue: Queue) -> tuple[Any, ...]:
        generation = self._cache.usage_generation, queue.top_level.revision
        known = self._queue_ranks.get(queue)
        if known is None or known[0] != generation:
            shares, total = self._framework.order_shares, self._cache.nodes.total
            parts = [share_of(shares, each, total) for each in queue.path[-2::-1] if shares]
            rank = -queue.spec.priority, parts, queue.created, queue.name
            known = self._queue_ranks[queue] = generation, rank
        return known[1]
