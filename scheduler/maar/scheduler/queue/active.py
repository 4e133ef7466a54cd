"""The gangs that are due for a scheduling cycle, in the order in which they get it."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import count
from typing import Any

from maar.scheduler.actions.fair_order import FairOrder
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.framework import Framework
from maar.scheduler.queue.line import Line


class ActiveQueue:
    """Nominated gangs go first, then repairs, and then each queue by its priority and share."""

    def __init__(self, cache: Cache, framework: Framework, fair_order: FairOrder) -> None:
        self.gangs: dict[Gang, int] = {}
        """With the number of each one's latest entry. Older entries are skipped."""
        self._cache = cache
        self._framework = framework
        self._fair_order = fair_order
        self._numbers = count()
        self._lines: dict[Queue | None, Line] = {}
        """The one under None is for those that go first."""
        self._queue_ranks: dict[Queue, tuple[object, tuple[Any, ...]]] = {}

    def push(self, gang: Gang) -> None:
        number = self.gangs[gang] = next(self._numbers)
        if gang.nominated or gang.is_broken:
            queue, own, rank = None, None, (not gang.nominated, *gang.rank)
        else:
            queue, own, rank = gang.queue, gang.namespace_queue, gang.rank
        if queue not in self._lines:
            turn = partial(self._framework.turn, gang.queue)
            self._lines[queue] = Line(self.gangs, turn, self._cache.nodes)
        self._lines[queue].push(gang.namespace if queue else "", own, rank, number, gang)

    def pop(self, queue: Queue | None) -> Gang | None:
        """The first gang of that queue, or with None of those that go before all queues."""
        if (line := self._lines.get(queue)) is None:
            return None
        if queue and line.has_several_namespaces:
            line.reorder(queue.account.changed, self._framework.fair_share.generation)
            queue.account.changed.clear()
        if gang := line.pop():
            del self.gangs[gang]
        if not line:
            del self._lines[queue]
        return gang

    def in_order(
        self, others: Collection[Queue], key: Callable[[Queue], Any] | None = None
    ) -> Iterator[Queue | None]:
        """The queues that have active gangs, and these others. `key` replaces their ranks."""
        yield None
        if len(self._queue_ranks) > len(self._cache.queues.by_name):
            self._queue_ranks.clear()
        queues = list(filter(None, {*self._lines, *others}))
        yield from sorted(queues, key=key or self._queue_rank) if len(queues) > 1 else queues

    def _queue_rank(self, queue: Queue) -> tuple[Any, ...]:
        cache = self._cache
        generation = cache.usage_generation, queue.top_level.revision, cache.now // 1
        known = self._queue_ranks.get(queue)
        if known is None or known[0] != generation:
            known = self._queue_ranks[queue] = generation, self._fair_order.queue_rank(queue)
        return known[1]
