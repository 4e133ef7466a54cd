"""Reservations: a blocked gang keeps room as it frees, and lends it to jobs that end in time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from maar.api.quantity import Amounts, add_to, raise_to
from maar.api.times import format_time
from maar.scheduler.actions.forecast import Forecaster
from maar.scheduler.actions.reservation_order import blocked_holders, is_entitled, standing
from maar.scheduler.actions.shares import is_within_share
from maar.scheduler.actions.shuffle.rebind import is_over
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.durations import expected_seconds
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.states import Blocked
from maar.scheduler.cache.usage import usage_of
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.quota import exceeds_own_limits, headroom_of

_Test: TypeAlias = Callable[[Gang], bool]


@dataclass(frozen=True)
class Reserved(Cause):
    predicted_start: float

    @property
    def substance(self) -> object:
        return "reserved", self.predicted_start // 1 if self.predicted_start < math.inf else None

    def __str__(self) -> str:
        note = "Room is reserved for it as it frees"
        if self.predicted_start < math.inf:
            note += f"; its predicted start is {format_time(self.predicted_start)}"
        return note


def is_obsolete(cache: Cache, reservation: Reservation) -> bool:
    gang = reservation.gang
    if reservation.purpose is Purpose.MOVE:
        return is_over(reservation, cache.now)
    if gang.group is None:
        return True
    if reservation.purpose is Purpose.CLAIM:
        return not (gang.working and gang.claimed)
    if not gang.missing:
        is_for_surplus = reservation.purpose is Purpose.EVICTION and gang.nominated
        return not (is_for_surplus and gang.waiting)
    if reservation.purpose is Purpose.REPLACEMENT:
        return not gang.working or cache.now >= reservation.expires_at
    return not gang.waiting and not usage_of(gang, cache.now, claims_quota=True).is_pending


def yields_to_shares(reservations: list[Reservation], gang: Gang, diagnosis: Diagnosis) -> bool:
    """Whether one of them may stop keeping the gang out once its queue deserves more."""
    if diagnosis.unresolvable or diagnosis.reason is Reason.MEMBERS:
        return False
    return any(
        each.purpose in (Purpose.BLOCKED_GANG, Purpose.CLAIM) and each.gang.queue is not gang.queue
        for each in reservations
    )


class Reserver:
    def __init__(self, cache: Cache, framework: Framework, allocator: Allocator) -> None:
        self._cache = cache
        self._framework = framework
        self._forecaster = Forecaster(cache, framework, allocator)

    def against(self, gang: Gang, *, is_entitled: _Test | None = None) -> list[Reservation]:
        """Those that the gang must keep out of. Pass `is_entitled` to use a cached one."""
        others, is_entitled = self._cache.reservations.by_gang, is_entitled or self.is_entitled
        binding = [each for each in others.values() if self._binds(each, gang, is_entitled)]
        binding.sort(key=lambda each: each.gang.key)
        return binding + self._cache.nominations.against(gang)

    def next_change(self, gang: Gang) -> float:
        """When time alone may bring another reservation into force against it, or move its own."""
        now, moments = self._cache.now, []
        for each in self._cache.reservations.by_gang.values():
            if each.gang is gang:
                moments.append(self._cache.running.next_end(now))
            elif each.purpose is Purpose.BLOCKED_GANG:
                moments.append(self._overdue_at(each.gang))
                if max(each.needed_at, expected_seconds(gang)) < math.inf:
                    moments.append(
                        math.nextafter(each.needed_at - expected_seconds(gang), math.inf)
                    )
        return min((each for each in moments if each > now), default=math.inf)

    def is_entitled(self, gang: Gang) -> bool:
        return is_entitled(self._framework, gang)

    def plan_stands(self, reservation: Reservation) -> bool:
        """Whether `run` would keep its places and its predicted start, and do nothing else."""
        if reservation.expires_at < reservation.needed_at + self._patience(reservation.gang):
            return False  # Its start has slipped, and it takes a cycle to renew it for a gain.
        return self._forecaster.is_earliest(reservation) and not self._earns_place(reservation)

    def may_backfill(self, gang: Gang, reservation: Reservation) -> bool:
        """Whether it is expected to end before the holder's predicted start."""
        ends_at = self._cache.now + expected_seconds(gang)
        return "backfill" in self._framework.actions and ends_at <= reservation.needed_at < math.inf

    def could_earn_place(self, reservation: Reservation) -> bool:
        """Whether it might, if it were planned anew on the room that is free."""
        part, idle = self._part_to_gather(reservation.gang), self._cache.nodes.idle
        return part is not None and all(idle(r) > part * n for r, n in reservation.quota.items())

    def eligibility(self) -> _Test:
        """A test of whether a gang could get a new reservation. Good until one changes."""
        if not self._framework.timing.reserve:
            return lambda _: False
        bars = {holder.queue: seniority(holder) for holder in self._holders()}
        is_full = len(bars) >= self._framework.timing.reservations
        common = max(bars.values()) if is_full else None

        def admits(gang: Gang) -> bool:
            bar = bars.get(gang.queue, common)
            return bar is None or seniority(gang) < bar

        return admits

    def run(self, gang: Gang, diagnosis: Diagnosis, statement: Statement) -> Diagnosis:
        """Makes, renews or drops the gang's reservation, and says so in its diagnosis."""
        cache, blocked = self._cache, lifecycle.block(gang, self._cache.now)
        old = cache.reservations.by_gang.get(gang)
        if old and old.purpose is not Purpose.BLOCKED_GANG:
            return diagnosis
        if cache.now < blocked.may_reserve_at:
            return diagnosis.retrying(at=blocked.may_reserve_at)
        displaced = self._to_displace(gang) if self._framework.timing.reserve else None
        new = (
            None if displaced is None or diagnosis.unresolvable else self._plan(gang, old, blocked)
        )
        patience = self._patience(gang)
        if new and not self._set_expiry(new, old, patience):
            lifecycle.expire_reservation(gang, cache.now, pause_seconds=patience)
            diagnosis, new = diagnosis.retrying(at=cache.now + patience), None
        if new is None:
            cache.unreserve(gang)
            return diagnosis
        for holder in displaced or ():
            statement.save(holder)
            cache.unreserve(holder)
            cache.mark_dirty(holder)
        cache.reserve(new)
        if self._earns_place(new):
            # Or a trickle of lighter users' small jobs would take its room for ever.
            lifecycle.keep_place(gang, cache.now)
        if old is None and set(self.against(gang)) != set(cache.reservations.in_force):
            # A holder need not keep out of its juniors' room, so it may fit after all.
            cache.mark_dirty(gang)
        return diagnosis.noting(Reserved(new.needed_at)).retrying(at=new.needed_at)

    def _patience(self, gang: Gang) -> float:
        """It doubles with each expiry, so that a gang outlasts running jobs of any length."""
        expiries = gang.blocked.expiries if gang.blocked else 0
        return self._framework.timing.reservation_seconds * 2.0 ** min(expiries, 20)

    def _part_to_gather(self, gang: Gang) -> float | None:
        """How much of its room must be free for it to keep its place. Only the first holder can."""
        if not self._framework.orders_by_use or (gang.blocked and gang.blocked.keeps_place):
            return None
        if min(self._holders(), key=seniority) is not gang:
            return None
        return 0 if self._is_overdue(gang) else 1 / 2

    def _earns_place(self, reservation: Reservation) -> bool:
        """Whether enough of each thing that it needs is free, on its nodes and in its quota."""
        if (part := self._part_to_gather(reservation.gang)) is None:
            return False
        nodes, needed = self._cache.nodes, reservation.quota.items()
        short: Amounts = {}
        for node, amounts in reservation.by_node.items():
            add_to(short, nodes.inventory.shortage(node, amounts))
        # Until a gang has its pods, its reservation names no nodes.
        raise_to(short, {name: amount - nodes.idle(name) for name, amount in needed})
        if any(short.get(name, 0) >= (1 - part) * amount for name, amount in needed):
            return False
        room = headroom_of(self._cache, self._framework, reservation.gang).room
        return all(room.get(name, amount) > part * amount for name, amount in needed)

    def _binds(self, reservation: Reservation, gang: Gang, is_entitled: _Test) -> bool:
        if reservation.gang is gang:
            return False
        if reservation.purpose is Purpose.EVICTION or reservation.purpose is Purpose.MOVE:
            return True
        if reservation.purpose is Purpose.CLAIM:
            holder = reservation.gang
            # Its pods would be reclaimed if they were there.
            if holder.queue is not gang.queue and self._borrows(holder) and is_entitled(gang):
                return False
            return not gang.is_broken and _priorities(holder)[1:] <= _priorities(gang)[1:]
        if gang.nominated:
            return False
        if reservation.purpose is Purpose.REPLACEMENT:
            return not gang.is_broken
        scope = reservation.scope
        if (scope and scope not in gang.charged.path) or _needs_more_to_end(gang):
            return False
        if self.may_backfill(gang, reservation):
            return False
        own = self._cache.reservations.by_gang.get(gang)
        # A strict order, or two reservations could wait for each other.
        is_holder = own and own.purpose is Purpose.BLOCKED_GANG
        if is_holder and seniority(gang) < seniority(reservation.gang):
            return False
        return self._outranks(reservation.gang, gang, is_entitled)

    def _plan(self, gang: Gang, old: Reservation | None, blocked: Blocked) -> Reservation | None:
        """Once overruns have doubled its wait, it stops lending: a series could starve it."""
        now, new = self._cache.now, self._forecaster.plan(gang, old, lends=blocked.lends)
        if not (old and new and old.needed_at != new.needed_at < math.inf):
            return new
        delay = new.needed_at - (old.needed_at if old.needed_at < math.inf else now)
        if delay <= 0 or not _has_overrun(old, blocked.since):
            return new
        waits = new.needed_at - blocked.since
        limit = max(waits / 2, self._framework.timing.reservation_seconds)
        if lifecycle.delay(gang, now, delay, limit_seconds=limit).lends:
            return new
        return self._forecaster.plan(gang, old, lends=False)

    def _borrows(self, gang: Gang) -> bool:
        shares, queue = self._framework.reclaim_shares, gang.queue
        is_open = all(each.spec.reclaimable for each in queue.path[:-1])
        if not (self._framework.reclaiming and shares and is_open):
            return False
        return not is_within_share(shares, queue, gang.claimed, queue.inqueue)

    def _outranks(self, holder: Gang, gang: Gang, is_entitled: _Test) -> bool:
        ours, theirs = _priorities(holder), _priorities(gang)
        if ours == theirs and standing(gang) < standing(holder) and not exceeds_own_limits(gang):
            return False
        if ours <= theirs and self._is_overdue(holder):
            return True
        # Between queues, having less than one's share counts before the jobs' priorities.
        are_peers = holder.queue is not gang.queue and ours[:2] == theirs[:2]
        if are_peers and (is_ours := is_entitled(holder)) != is_entitled(gang):
            return is_ours
        return ours < theirs

    def _is_overdue(self, gang: Gang) -> bool:
        return gang.is_broken or self._cache.now >= self._overdue_at(gang)

    def _overdue_at(self, gang: Gang) -> float:
        since = gang.blocked.since if gang.blocked else math.inf
        due = since + self._framework.timing.reservation_wait_seconds
        return min(due, self._framework.starving_at(gang))

    def _to_displace(self, gang: Gang) -> list[Gang] | None:
        """Those whose reservations its own would replace, or None if it may not have one."""
        holders = [holder for holder in self._holders() if holder is not gang]
        displaced = [holder for holder in holders if holder.queue is gang.queue]
        if not displaced and len(holders) >= self._framework.timing.reservations:
            displaced = [max(holders, key=seniority)]
        return None if any(seniority(each) < seniority(gang) for each in displaced) else displaced

    def _holders(self) -> list[Gang]:
        return list(blocked_holders(self._cache))

    def _set_expiry(
        self, reservation: Reservation, old: Reservation | None, patience: float
    ) -> bool:
        """A reservation lasts while it gains room or its start is predicted, and a while more.

        Returns False when it has run out.
        """
        now = self._cache.now
        self._measure(reservation)
        reservation.expires_at = now + patience
        if old and reservation.shortage >= old.shortage:
            reservation.shortage, reservation.expires_at = old.shortage, old.expires_at
        elif reservation.needed_at < math.inf:
            reservation.expires_at = reservation.needed_at + patience
        return now < reservation.expires_at

    def _measure(self, reservation: Reservation) -> None:
        """Notes how much of it is not free yet, and in whose quota."""
        shortage = 0.0
        for node, amounts in reservation.by_node.items():
            short = self._cache.nodes.inventory.shortage(node, amounts)
            shortage += sum(n / reservation.quota[name] for name, n in short.items())
        headroom = headroom_of(self._cache, self._framework, reservation.gang)
        room = headroom.room
        over = (max(n - room.get(name, n), 0) / n for name, n in reservation.quota.items())
        reservation.shortage = round(shortage + sum(over), 9)
        full = {limit.queue for limit in headroom.exceeded_by(reservation.quota)}
        gang = reservation.gang
        if self._framework.group_caps.are_exceeded_by(gang.queue, reservation.assignments):
            full.add(gang.queue)
        reservation.scope = next(filter(full.__contains__, gang.charged.path[:-1]), None)


def _has_overrun(reservation: Reservation, since: float) -> bool:
    """Whether a gang on its nodes has. Those from before its holder waited come to an end."""
    gangs = (pod.gang for node in reservation.by_node for pod in node.pods.values())
    return any(g and g.expected and g.expected.is_outlived and g.started_at >= since for g in gangs)


def _needs_more_to_end(gang: Gang) -> bool:
    """A driver never ends without executors, and the holder may be waiting for it to end."""
    if not (gang.placed and gang.waiting):
        return False
    if gang.claimed and not gang.is_broken:
        return True
    shape = gang.waiting[min(gang.waiting)].shape
    is_new = all(pod.shape.requests != shape.requests for pod in gang.placed.values())
    return is_new and not gang.missing


def seniority(gang: Gang) -> tuple[Any, ...]:
    """Lower is stronger."""
    return *_priorities(gang), exceeds_own_limits(gang), standing(gang), gang.created, gang.key


def _priorities(gang: Gang) -> tuple[bool, int, int]:
    return not gang.is_broken, -gang.queue.spec.priority, -gang.priority
