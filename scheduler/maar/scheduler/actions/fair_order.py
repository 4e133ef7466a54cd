"""How recent use orders queues."""

from typing import Any

from maar.scheduler.actions.shares import is_within_share, share_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.framework import Framework


class FairOrder:
    """Where a queue can reclaim its share, or has one in its spec, past use orders the borrowers.

    If it put a borrower ahead of a gang that is within its share, that gang would evict it.
    """

    def __init__(self, cache: Cache, framework: Framework) -> None:
        self._cache = cache
        self._framework = framework
        self._plugin = framework.fair_share
        self._shares = framework.order_shares if framework.orders_queues_by_use else None
        self._reclaim_shares = framework.reclaim_shares if framework.reclaiming else None
        by_spec = self._shares if self._shares and not self._shares.by_weight else None
        self._entitling = self._shares and (self._reclaim_shares or by_spec)
        self._entitled: dict[Queue, tuple[object, bool]] = {}
        cache.accounting.follows_needs = self._entitling is not None

    @property
    def follows_demand(self) -> bool:
        """Whether what other queues want or hold can change a queue's `standing`."""
        return bool(self._entitling or (self._shares and self._shares.weights_follow_demand))

    def queue_rank(self, queue: Queue) -> tuple[Any, ...]:
        """Lower goes first. At each level, what it holds of its share and what it has held."""
        shares, total = self._framework.order_shares, self._cache.nodes.total
        levels = queue.path[-2::-1]
        parts = [share_of(shares, each, total) for each in levels if shares]
        is_entitled = self._is_entitled(queue)
        if self._counts_past_use(is_entitled):
            parts = [now + self.past_share(q) for now, q in zip(parts, levels, strict=True)]
        return -queue.spec.priority, not is_entitled, parts, queue.created, queue.name

    def past_share(self, queue: Queue) -> float:
        return self._plugin.past_share(queue, self._shares) if self._shares else 0

    def standing(self, queue: Queue) -> tuple[float, ...]:
        """Its part of how its gangs stand when they want to reserve room. Lower is stronger."""
        is_entitled = self._is_entitled(queue)
        levels = queue.path[-2::-1] if self._counts_past_use(is_entitled) else ()
        scores = (self._plugin.queue_score(each, self._shares) for each in levels if self._shares)
        return not is_entitled, *scores

    def _counts_past_use(self, is_entitled: bool) -> bool:
        return self._shares is not None and not (is_entitled and self._reclaim_shares)

    def _is_entitled(self, queue: Queue) -> bool:
        """Whether one of its waiting gangs would stay within its share."""
        if (shares := self._entitling) is None:
            return False
        needs = [n for each in self._cache.accounting.waiting.get(queue, {}).values() for n in each]
        basis = needs, queue.revision, dict(shares.deserved(queue))
        if (known := self._entitled.get(queue)) is None or known[0] != basis:
            if len(self._entitled) > len(self._cache.queues.by_name):
                self._entitled.clear()
            answer = any(is_within_share(shares, queue, need, need) for need in map(dict, needs))
            known = self._entitled[queue] = basis, answer
        return known[1]
