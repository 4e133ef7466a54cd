"""Keeps each gang's state, its queue's usage and its place in the SchedulingQueue up to date."""

import math
from operator import attrgetter

from maar.api import kinds
from maar.scheduler.actions import repair
from maar.scheduler.actions.reserve import is_obsolete
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.durations import expected_end
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.usage import scale_up_deadline, usage_of
from maar.scheduler.decisions import Decision, StuckChanged, Waiting, Warned
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.queue.scheduling_queue import SchedulingQueue

_REARRANGING = EventType.NODES | EventType.QUEUES


class Sync:
    def __init__(
        self, cache: Cache, framework: Framework, queue: SchedulingQueue, decisions: list[Decision]
    ) -> None:
        self._cache = cache
        self._framework = framework
        self._queue = queue
        self._decisions = decisions

    def run(self, dry_run: Statement | None) -> None:
        """Follows what has changed since the last time, and the timers that are due."""
        cache = self._cache
        cache.accounting.advance(cache.now)
        cache.settle_devices()
        cache.node_reservations.advance()
        if any(each.type & _REARRANGING for each in cache.events):
            for queue, message in cache.arrange_queues():
                self._decisions.append(Warned(kinds.QUEUE, queue, message))
        cache.node_failures.advance(cache.now)
        self._decisions += map(StuckChanged, cache.follow_stuck_pods())
        cache.dirty.update(
            dict.fromkeys(sorted(self._queue.timers.ring(cache.now), key=attrgetter("key")))
        )
        self._sync_dirty(dry_run)
        cache.accounting.settle()
        self._sync_dirty(dry_run)

    def _sync_dirty(self, dry_run: Statement | None) -> None:
        cache = self._cache
        while cache.dirty:
            gang, _ = cache.dirty.popitem()
            cache.groups.follow_admission(gang)
            cache.dirty.pop(gang, None)
            self._queue.mark_stale()
            with Statement(cache, parent=dry_run) as statement:
                if dry_run:
                    statement.save(gang)
                self._sync(gang, statement)
                statement.commit()

    def after_cycle(self, gang: Gang, diagnosis: Diagnosis | None) -> None:
        self._cache.node_reservations.follow_gang(gang)
        goes_on = diagnosis is None or _has_new_standing(gang, diagnosis)
        self._cache.run_times.expect(gang)
        self._conclude(gang, diagnosis)
        if goes_on and gang.waiting:
            self._queue.activate(gang)

    def _sync(self, gang: Gang, statement: Statement) -> None:
        cache, timing = self._cache, self._framework.timing
        cache.time_limits.follow_gang(gang)
        cache.node_reservations.follow_gang(gang)
        while gang.group and gang.complaints:
            self._decisions.append(Warned(kinds.POD_GROUP, gang.group, gang.complaints.pop()))
        if gang.group and not gang.is_recovered:
            lifecycle.recover(cache, gang)
        lifecycle.observe(gang, cache.now, claim_seconds=timing.claim_seconds)
        lifecycle.follow_claim(gang, cache.now, timing)
        lifecycle.follow_attempt(gang)
        cache.run_times.follow(gang)
        for lost in cache.losses.pop(gang, ()):
            repair.reserve_for_replacement(cache, lost)
        if (reservation := cache.reservations.by_gang.get(gang)) and is_obsolete(
            cache, reservation
        ):
            lifecycle.unreserve(cache, gang)
        self._decisions += repair.release_if_overdue(cache, self._framework, gang, statement)
        awaits_pods = gang.group and gang.missing and not gang.has_run
        if not (gang.waiting or awaits_pods):
            self._conclude(gang, None)
        elif gang.backoff and gang.is_backing_off(cache.now):
            gang.rank = self._framework.gang_rank(gang)
            self._conclude(gang, gang.backoff.diagnosis)
        else:
            self._update_usage(gang)
            self._queue.activate(gang)
        if gang.group is None and not gang.pods:
            self._queue.timers.set(gang, math.inf)
            cache.forget_gang(gang)

    def _conclude(self, gang: Gang, diagnosis: Diagnosis | None) -> None:
        self._diagnose(gang, diagnosis)
        if diagnosis is None or gang.is_backing_off(self._cache.now):
            self._queue.remove(gang)
        else:
            for equivalent in self._queue.add_unschedulable(gang, diagnosis):
                self._diagnose(equivalent, diagnosis)
                self._queue.timers.set(equivalent, self._next_sync(equivalent))
        self._queue.timers.set(gang, self._next_sync(gang))

    def _diagnose(self, gang: Gang, diagnosis: Diagnosis | None) -> None:
        if diagnosis and diagnosis != gang.diagnosis:
            self._decisions.append(Waiting(gang, diagnosis))
        lifecycle.diagnose(gang, diagnosis, self._cache.now)
        self._update_usage(gang)

    def _update_usage(self, gang: Gang) -> None:
        claims = "enqueue" in self._framework.actions
        self._cache.set_usage(gang, usage_of(gang, self._cache.now, claims_quota=claims))

    def _next_sync(self, gang: Gang) -> float:
        """When time alone changes something for it. In the past only if a release is overdue."""
        reservation = self._cache.reservations.by_gang.get(gang)
        moments = (
            gang.diagnosis.retry_at if gang.diagnosis else math.inf,
            reservation.expires_at if reservation else math.inf,
            gang.pods_due if gang.pods_due and not gang.has_members else math.inf,
            scale_up_deadline(gang),
            self._cache.node_reservations.next_closing(gang),
            expected_end(gang),
            lifecycle.claim_deadline(gang, self._cache.now, self._framework.timing),
        )
        soonest = min((each for each in moments if each > self._cache.now), default=math.inf)
        return min(soonest, repair.deadline(self._framework, gang))


def _has_new_standing(gang: Gang, diagnosis: Diagnosis) -> bool:
    """Whether a running gang's own cycle may have freed it from others' reservations."""
    old = gang.diagnosed
    if not gang.placed or gang.backoff:
        return False
    if diagnosis.reason is Reason.EVICTIONS:
        return not gang.missing and not (old and old.reason is Reason.EVICTIONS)
    # Its waiting pods count toward its queue's share again.
    return bool(old and old.unresolvable) and not diagnosis.unresolvable
