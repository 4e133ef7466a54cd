"""How recent use orders queues, and the reservations of their gangs."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

from maar.api.quantity import Amounts, add_to, raise_to
from maar.scheduler.actions.shares import is_within_share, share_of
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.framework.framework import Framework
from maar.scheduler.placement.quota import headroom_of

_Tenant: TypeAlias = tuple[Queue, str]
"""With a namespace."""


class FairOrder:
    """Where a queue can reclaim its share, or has one in its spec, past use orders the borrowers.

    If it put a borrower ahead of a gang that is within its share, that gang would evict it.
    """

    def __init__(self, cache: Cache, framework: Framework) -> None:
        self._cache = cache
        self._framework = framework
        self._plugin = framework.fair_share
        self._shares = framework.order_shares if framework.orders_queues_by_use else None
        reclaims = any(each.endswith("reclaim") for each in framework.actions)
        self._reclaim_shares = framework.reclaim_shares if reclaims else None
        by_spec = self._shares if self._shares and not self._shares.by_weight else None
        self._entitling = self._shares and (self._reclaim_shares or by_spec)
        self._seen: object = None
        self._ahead: dict[Gang, set[_Tenant]] = {}
        """For each holder, those that stand at least as well."""
        self._level: dict[Gang, set[_Tenant]] = {}
        """Those of them that stand just as well."""
        self._tenants: set[_Tenant] = set()
        cache.accounting.follows_needs = self._entitling is not None

    @property
    def next_timer(self) -> float:
        return self._plugin.next_interval if self._ahead and len(self._tenants) > 1 else math.inf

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

    def follow(self) -> None:
        """Before a cycle: renews the standings, which matter only while room is reserved."""
        cache, accounting = self._cache, self._cache.accounting
        if not (cache.reservations.by_gang or self._ahead):
            return
        holders = list(blocked_holders(cache))
        since = cache.now - self._framework.timing.reservation_wait_seconds
        overdue = [each for each in holders if each.blocked and each.blocked.since <= since]
        seen = (
            holders,
            overdue,
            accounting.revision,
            cache.usage_generation,
            self._plugin.generation,
        )
        if seen == self._seen or not (holders or self._ahead):
            return
        self._seen = seen
        tenants = {(queue, name) for queue, names in accounting.waiting.items() for name in names}
        tenants.update((each.queue, each.namespace) for each in holders)
        queues = {queue: self._standing(queue) for queue in {queue for queue, _ in tenants}}
        for queue, _ in self._tenants | tenants:
            queue.standings.clear()
        for queue, name in tenants:
            queue.standings[name] = (*queues[queue], self._plugin.namespace_score(queue, name))
        self._keep_first_borrowers(overdue, tenants)
        before, self._ahead, self._tenants = self._ahead, {}, tenants
        for holder in holders:
            own = holder.queue.standings[holder.namespace]
            # Among equals age decides, so a tie that begins or ends can change the order too.
            self._ahead[holder] = {(q, n) for q, n in tenants if q.standings[n] <= own}
            level = {(q, n) for q, n in self._ahead[holder] if q.standings[n] == own}
            passed = self._ahead[holder] - before.get(holder, tenants)
            passed |= (self._level.get(holder, set()) - level) & self._ahead[holder]
            self._level[holder] = level
            if passed:
                cache.notify(EventType.FREED)
        self._level = {holder: self._level[holder] for holder in holders}

    def _keep_first_borrowers(self, overdue: list[Gang], tenants: set[_Tenant]) -> None:
        """Gangs within their shares pass at any use, so they could pass a borrower for ever."""
        standings = [queue.standings[name] for queue, name in tenants]
        if overdue and not all(borrows for borrows, *_ in standings):
            first = min((each for each in standings if each[0]), default=None)
            for gang in overdue:
                if standing(gang) == first:
                    lifecycle.keep_place(gang, self._cache.now)
                    self._cache.notify(EventType.FREED)

    def _standing(self, queue: Queue) -> tuple[float, ...]:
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
        by_namespace = self._cache.accounting.waiting.get(queue, {})
        needs = (dict(need) for needs in by_namespace.values() for need in needs)
        return any(is_within_share(shares, queue, need, need) for need in needs)


def standing(gang: Gang) -> tuple[float, ...]:
    """Among the gangs of its priority that want to reserve room. Lower is stronger."""
    if gang.blocked and gang.blocked.keeps_place:
        return ()
    return gang.queue.standings.get(gang.namespace, (math.inf,))


def blocked_holders(cache: Cache) -> Iterator[Gang]:
    reservations = cache.reservations.by_gang.values()
    return (each.gang for each in reservations if each.purpose is Purpose.BLOCKED_GANG)


def has_gathered(cache: Cache, framework: Framework, reservation: Reservation, part: float) -> bool:
    """Whether over this part of each thing that it needs is free, on its nodes and in its quota."""
    short: Amounts = {}
    for node, amounts in reservation.by_node.items():
        add_to(short, cache.nodes.inventory.shortage(node, amounts))
    needed = reservation.quota.items()
    # Until a gang has its pods, its reservation names no nodes.
    raise_to(short, {name: amount - cache.nodes.idle(name) for name, amount in needed})
    if any(short.get(name, 0) >= (1 - part) * amount for name, amount in needed):
        return False
    room = headroom_of(cache, framework, reservation.gang).room
    return all(room.get(name, amount) > part * amount for name, amount in needed)
