"""How much more a gang's queue, and the queues above it, may take."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from maar.api.quantity import Amounts, format_amount
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue, promised
from maar.scheduler.cache.reservations import Reservation
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import Shares
from maar.scheduler.placement.shortfall import reserved_for
from maar.scheduler.plugins.pools import Pools


class Limit(NamedTuple):
    resource: str
    room: int
    queue: Queue
    """Pods that leave this queue, or one below it, make more room."""
    rule: str
    """The cap, guarantee or share, in words."""
    ceiling: int | None = None
    """Of a cap."""
    counts_others: bool = False
    """Whether a part of the cap is only kept for other gangs, and not in use."""
    reserved: int = 0
    """What reservations keep of the cap. `holder` tells of the largest."""
    holder: str = ""
    hints: EventType = CAPACITY_EVENTS
    most: float = math.inf
    """What other queues' guarantees would leave if nothing ran."""
    is_tenants: bool = False
    """It comes from a NamespaceQueue."""

    @property
    def is_guarantee(self) -> bool:
        return self.most < math.inf


@dataclass(frozen=True)
class OverQuota(Cause):
    limit: Limit
    need: int
    behind_unschedulable: bool

    @property
    def exceeds_cap(self) -> bool:
        return self.limit.ceiling is not None and self.need > self.limit.ceiling

    @property
    def holder(self) -> str:
        """Whose reservation alone is in the way."""
        limit = self.limit
        return limit.holder if self.need <= limit.room + limit.reserved else ""

    @property
    def substance(self) -> object:
        return self.limit.rule, self.need if self.exceeds_cap else self.holder

    def __str__(self) -> str:
        limit, name = self.limit, self.limit.resource
        needs = f"the gang needs {format_amount(name, self.need)} {name}"
        if self.exceeds_cap:
            return f"{limit.rule}; {needs}"
        aside = ", some of it kept for other gangs" if limit.counts_others else ""
        aside = f", and the rest is {self.holder}" if self.holder else aside
        after = " after the admitted gangs" if self.behind_unschedulable else ""
        left = format_amount(name, max(limit.room, 0))
        return f"{limit.rule}{aside}; {needs}, and {left} is left{after}"


@dataclass(frozen=True, slots=True)
class Headroom:
    limits: list[Limit]
    behind_unschedulable: bool = False

    @property
    def room(self) -> Amounts:
        """A resource that is not listed is unlimited."""
        room: Amounts = {}
        for limit in self.limits:
            room[limit.resource] = min(limit.room, room.get(limit.resource, limit.room))
        return room

    def exceeded_by(self, need: Amounts) -> list[Limit]:
        return [each for each in self.limits if need.get(each.resource, 0) > max(each.room, 0)]

    def refusal(self, need: Amounts) -> Diagnosis | None:
        exceeded = self.exceeded_by(need)
        causes = [
            OverQuota(each, need[each.resource], self.behind_unschedulable) for each in exceeded
        ]
        if never := next((each for each in causes if each.exceeds_cap), None):
            return Diagnosis(Reason.QUOTA, never, EventType.QUEUES, unresolvable=True)
        return Diagnosis(Reason.QUOTA, causes[0], exceeded[0].hints) if causes else None


def headroom_of(
    cache: Cache, framework: Framework, gang: Gang, *, behind_unschedulable: bool = False
) -> Headroom:
    """With `behind_unschedulable`, the admitted gangs that do not fit yet count as well."""
    if framework.quota_shares is None:
        return Headroom([])
    finder = _Limits(cache, framework.pools, gang, behind_unschedulable)
    limits = [*finder.caps(), *finder.guarantees(), *finder.guarantees_in_namespace()]
    # What was freed for a gang stays its own, whoever has been admitted since.
    if framework.quota_shares.by_weight and not gang.nominated:
        limits += finder.shares(framework.quota_shares)
    return Headroom(limits, behind_unschedulable)


def cap_rule(queue: Queue, resource: str) -> str:
    cap = format_amount(resource, queue.capability[resource])
    return f'queue "{queue.name}" is capped at {cap} {resource}'


def exceeds_own_limits(gang: Gang) -> bool:
    """Whether it waits for a rule of its tenant's making, which must hold up no other tenant."""
    if gang.namespace_queue is None or not (path := gang.charged.own_path):
        return False
    diagnosis, need = gang.diagnosis, gang.next_need
    if diagnosis and isinstance(cause := diagnosis.cause, OverQuota) and cause.limit.is_tenants:
        return True
    is_in_line = diagnosis and diagnosis.reason is Reason.TURN
    return bool(is_in_line and path[0].spec.dequeue_strategy == "fifo") or any(
        name in need and queue.allocated.get(name, 0) + need[name] > cap
        for queue in path
        for name, cap in queue.capability.items()
    )


class _Limits:
    def __init__(self, cache: Cache, pools: Pools, gang: Gang, behind_unschedulable: bool) -> None:
        self._pools = pools
        self._cache = cache
        self._gang = gang
        self._path = gang.queue.path
        self._own = gang.queue.usages[gang]
        self._behind_unschedulable = behind_unschedulable

    def caps(self) -> Iterator[Limit]:
        for queue in self._gang.charged.path:
            for name, cap in queue.capability.items():
                rule, taken = cap_rule(queue, name), self._taken(queue, name)
                others = taken > queue.allocated.get(name, 0) and not self._behind_unschedulable
                kept = {r: n for r in self._reservations(queue) if (n := r.quota.get(name))}
                holder = reserved_for(max(kept, key=kept.__getitem__), self._gang) if kept else ""
                limit = Limit(
                    name, cap - taken, queue, rule, cap, others, sum(kept.values()), holder
                )
                yield limit._replace(is_tenants=True) if queue.anchor else limit

    def guarantees(self) -> Iterator[Limit]:
        """What other queues are guaranteed and do not use is closed to this one."""
        for name in sorted(self._cache.queues.guaranteed):
            aside, mine, is_contested = 0, self._path[0].unused_guarantee(name), False
            kept = 0
            for child, parent in pairwise(self._path):
                others = [each for each in parent.guarded if each is not child]
                is_contested = is_contested or any(each.unused_guarantee(name) for each in others)
                # What they keep for admitted gangs counts as taken already.
                kept += sum(promised(each, name) for each in others)
                aside += sum(each.unused_guarantee(name, less_inqueue=True) for each in others)
                mine = max(mine, child.unused_guarantee(name) - aside) if parent.path[1:] else mine
                size = parent.capability.get(name)
                if is_contested and parent is self._cache.queues.root:
                    capacity = self._pools.capacity(name, self._gang, _guarded(parent))
                    size = capacity if size is None else min(size, capacity)
                if is_contested and size is not None:
                    room = max(size - self._taken(parent, name) - aside, mine)
                    rule = f"other queues are guaranteed the idle {name}"
                    yield Limit(name, room, parent, rule, most=size - kept)

    def guarantees_in_namespace(self) -> Iterator[Limit]:
        """Those of the namespace's other NamespaceQueues, which bind nobody else."""
        own, aside = self._gang.charged, Counter[str]()
        tops = self._cache.queues.guarding.get((self._path[0], self._gang.namespace))
        for child, parent in pairwise(own.path) if tops and own.anchor else ():
            siblings = (parent.guarded if parent.anchor else tops or ()) if child.anchor else ()
            for other in (each for each in siblings if each is not child):
                for name in {name for each in (other, *_guarded(other)) for name in each.guarantee}:
                    aside[name] += other.unused_guarantee(name, less_inqueue=True)
            sizes = parent.capability if parent.path[1:] else self._cache.capacity
            for name in sorted(sizes.keys() & +aside):
                room = sizes[name] - self._taken(parent, name) - aside[name]
                rule = f"the namespace's other queues are guaranteed the idle {name}"
                yield Limit(
                    name, max(room, own.unused_guarantee(name)), parent, rule, is_tenants=True
                )

    def shares(self, shares: Shares) -> Iterator[Limit]:
        """Beyond its share, a queue may not take what others were admitted for."""
        queue, root = self._path[0], self._path[-1]
        for name, claimed in root.inqueue.items():
            if (others := claimed - queue.inqueue.get(name, 0)) > 0:
                spare = self._cache.capacity.get(name, 0) - root.allocated.get(name, 0) - others
                share = shares.deserved(queue).get(name)
                if share is not None:
                    room = max(share - queue.allocated.get(name, 0), spare)
                    rule = f'queue "{queue.name}" has its share of {name}'
                    yield Limit(name, room, root, rule, hints=CAPACITY_EVENTS | EventType.SHARES)

    def _taken(self, queue: Queue, name: str) -> int:
        taken = queue.allocated.get(name, 0) + queue.inqueue.get(name, 0)
        taken -= self._own.inqueue.get(name, 0)
        if self._behind_unschedulable:
            taken += queue.unschedulable.get(name, 0) - self._own.unschedulable.get(name, 0)
        return taken + sum(each.quota.get(name, 0) for each in self._reservations(queue))

    def _reservations(self, queue: Queue) -> Iterator[Reservation]:
        return (
            each for each in self._cache.reservations.in_force if queue in each.gang.charged.path
        )


def _guarded(queue: Queue) -> Iterator[Queue]:
    for child in queue.guarded:
        yield child
        yield from _guarded(child)
