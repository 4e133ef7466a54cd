"""Follows who ranks before the holders of reservations, and wakes gangs that have overtaken one.

Recent use or a share can change that at any arrival or placement, though neither frees anything.
"""

import math
from collections.abc import Iterator
from typing import TypeAlias

from maar.api.quantity import Amounts
from maar.scheduler.actions.fair_order import FairOrder
from maar.scheduler.actions.shares import is_within_share
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.reservations import Purpose
from maar.scheduler.framework.framework import Framework

_Tenant: TypeAlias = tuple[Queue, str]
"""A queue and one of its namespaces."""


class ReservationOrder:
    def __init__(self, cache: Cache, framework: Framework, fair_order: FairOrder) -> None:
        self._cache = cache
        self._framework = framework
        self._fair_order = fair_order
        self._seen: object = None
        self._generation: object = None
        """While it stays the same, a standing changes only with its own meters."""
        self._standings: dict[_Tenant, tuple[float, ...]] = {}
        self._ahead: dict[Gang, set[_Tenant]] = {}
        """For each holder, those that stand at least as well."""
        self._level: dict[Gang, set[_Tenant]] = {}
        """Those of them that stand just as well."""
        self._entitled: set[Gang] = set()
        """The holders that were within their shares at the last look."""
        self._deserved: dict[Queue, Amounts] | None = {}
        """The shares at the last look. None if a look was skipped since."""

    @property
    def next_timer(self) -> float:
        is_contested = self._ahead and len(self._standings) > 1
        return self._framework.fair_share.next_interval if is_contested else math.inf

    def follow_use(self) -> None:
        """Before a cycle: renews the standings, which matter only while room is reserved."""
        cache = self._cache
        if not (cache.reservations.by_gang or self._ahead):
            return
        holders = list(blocked_holders(cache))
        since = cache.now - self._framework.timing.reservation_wait_seconds
        overdue = [each for each in holders if each.blocked and each.blocked.since <= since]
        scores = self._framework.fair_share.generation
        demand = cache.accounting.revision, cache.usage_generation
        seen = holders, overdue, scores, demand
        if seen == self._seen or not (holders or self._ahead):
            return
        self._seen, before = seen, self._standings
        self._renew_standings(holders, (scores, self._fair_order.follows_demand and demand))
        self._keep_first_borrowers(overdue)
        if self._standings is not before or list(self._ahead) != holders:
            self._compare(holders)

    def follow_shares(self) -> bool:
        """When no gang is active. Whether it woke any: a holder borrows, or a share has grown."""
        shares, holders = self._framework.quota_shares, list(blocked_holders(self._cache))
        entitled, old = self._entitled, self._deserved
        self._entitled = {each for each in holders if is_entitled(self._framework, each)}
        queues = self._cache.queues.by_name.values() if holders else ()
        self._deserved = {q: shares.deserved(q) for q in queues if shares and q.usages}
        has_grown = old is None or any(
            amount > old[queue].get(name, 0)
            for queue, amounts in self._deserved.items()
            if old.get(queue, amounts) is not amounts
            for name, amount in amounts.items()
        )
        if has_changed := has_grown or not (entitled - self._entitled).isdisjoint(holders):
            self._cache.notify(EventType.SHARES)
        return has_changed

    def lose_track_of_shares(self) -> None:
        """In place of `follow_shares`, whose next call then takes them to have grown."""
        self._deserved = None

    def _renew_standings(self, holders: list[Gang], generation: object) -> None:
        accounting, old = self._cache.accounting, self._standings
        tenants = {(queue, name) for queue, names in accounting.waiting.items() for name in names}
        tenants.update((each.queue, each.namespace) for each in holders)
        is_new, self._generation = generation != self._generation, generation
        queues = {queue for queue, _ in tenants ^ old.keys()}
        if is_new or accounting.changed:
            queues.update(q for q, _ in tenants if is_new or q.top_level in accounting.changed)
            accounting.changed.clear()
        if not queues:
            return
        by_queue = {queue: self._fair_order.standing(queue) for queue in queues}
        for queue in queues:
            queue.standings.clear()
        for queue, name in tenants:
            if queue in queues:
                score = self._framework.fair_share.namespace_score(queue, name)
                queue.standings[name] = (*by_queue[queue], score)
        self._standings = {each: each[0].standings[each[1]] for each in tenants}

    def _compare(self, holders: list[Gang]) -> None:
        standings, were_ahead, were_level = self._standings, self._ahead, self._level
        self._ahead, self._level = {}, {}
        for holder in holders:
            own = standings[holder.queue, holder.namespace]
            ahead = self._ahead[holder] = {t for t, each in standings.items() if each <= own}
            # Among equals age decides, so a tie that begins or ends can change the order too.
            level = self._level[holder] = {each for each in ahead if standings[each] == own}
            if holder in were_ahead and (
                ahead - were_ahead[holder] or (were_level[holder] - level) & ahead
            ):
                self._cache.notify(EventType.FREED)

    def _keep_first_borrowers(self, overdue: list[Gang]) -> None:
        """Or gangs within their shares, whatever their past use, would overtake it for ever."""
        standings = self._standings.values()
        if overdue and not all(each[0] for each in standings):
            first = min((each for each in standings if each[0]), default=None)
            for gang in overdue:
                if standing(gang) == first:
                    lifecycle.keep_place(gang, self._cache.now)
                    self._cache.notify(EventType.FREED)


def is_entitled(framework: Framework, gang: Gang) -> bool:
    """Whether its queue's share has room for what it would take next."""
    shares, need = framework.quota_shares, gang.next_need
    return shares is not None and is_within_share(shares, gang.queue, need, need)


def standing(gang: Gang) -> tuple[float, ...]:
    """Among the gangs of its priority that want to reserve room. Lower is stronger."""
    if gang.blocked and gang.blocked.keeps_place:
        return ()
    return gang.queue.standings.get(gang.namespace, (math.inf,))


def blocked_holders(cache: Cache) -> Iterator[Gang]:
    reservations = cache.reservations.by_gang.values()
    return (each.gang for each in reservations if each.purpose is Purpose.BLOCKED_GANG)
