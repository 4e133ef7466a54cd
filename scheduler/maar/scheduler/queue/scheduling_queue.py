"""Which gang is tried next, as in kube-scheduler: each is active, in backoff, or unschedulable."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from heapq import nlargest
from itertools import chain, islice
from operator import or_

from maar.scheduler.actions.fair_order import FairOrder
from maar.scheduler.actions.reservation_order import ReservationOrder, blocked_holders
from maar.scheduler.actions.reserve import seniority
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import ClusterEvent
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.durations import expected_seconds
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.timers import Timers
from maar.scheduler.framework.framework import Framework
from maar.scheduler.queue.active import ActiveQueue
from maar.scheduler.queue.precheck import NodesAwaited, NodesLacking, PreCheck, SharedLack
from maar.scheduler.queue.unschedulable import EquivalenceClass, UnschedulableGangs, equivalence_key

# What these free must be offered to older gangs before the next active one can take it. The other
# events come with every placement, and are handled once no gang is active.
_URGENT = CAPACITY_EVENTS | EventType.LOAD
# After this many failed cycles, urgent events wait too, so that the gangs at the back are reached.
_MOST_FAILED_CYCLES = 256
_LONG_LINE, _BACKFILL_DEPTH = 16, 100
# A gang with these hints depends on its own labels or claims, and is a class by itself.
_INDIVIDUAL = EventType.PODS | EventType.STORAGE
_FREEING = ~(_INDIVIDUAL | EventType.VICTIMS | EventType.RESERVED)
# Operations on a Flag are slow, and thousands of classes have a few values between them.
_both = functools.cache(EventType.__and__)


class SchedulingQueue:
    """An event goes from the cache to `_events`, and then to `_hinted`, by lack and queue. When
    that queue is next, its gangs that pass the pre-check become active, and are pre-checked once
    more before their cycles. A gang in backoff is in no collection: its timer makes it dirty.
    """

    def __init__(
        self, cache: Cache, framework: Framework, pre_check: Callable[[], PreCheck]
    ) -> None:
        self.timers: Timers[Gang] = Timers()
        """The ends of backoffs, and whatever else time alone changes for a gang."""
        self.stale_at = math.inf
        """When time alone makes some diagnosis stale."""
        self._stale: dict[EquivalenceClass, None] = {}
        self._cache = cache
        self._framework = framework
        self._pre_check = pre_check
        fair_order = FairOrder(cache, framework)
        self.reservation_order = ReservationOrder(cache, framework, fair_order)
        self._active = ActiveQueue(cache, framework, fair_order)
        self._unschedulable = UnschedulableGangs()
        self._hinted: dict[SharedLack, set[Queue]] = {}
        """Where events may have helped. A queue's classes are pre-checked once it is next."""
        self._hints = EventType.NONE
        """The types of those events."""
        self._retried: dict[Gang, EquivalenceClass] = {}
        """Active gangs that passed the pre-check. Those ahead may still take what was freed."""
        self._postponed: set[Gang] = set()
        """Holders that are due to plan again. That waits until some gang could take their room."""
        self._events: set[ClusterEvent] = set()
        self._failed_cycles = 0

    @property
    def has_active(self) -> bool:
        return bool(self._active.gangs or self._hinted)

    @property
    def stale(self) -> dict[EquivalenceClass, None]:
        """The classes that have not been tried since the cache last changed, the longest first.

        No hint says that they could start, but they may wait for something else by now.
        """
        if self.stale_at <= self._cache.now:
            self.stale_at = math.inf
            self._stale.update(dict.fromkeys(self._unschedulable.classes.values()))
        return self._stale

    def activate(self, gang: Gang) -> None:
        self._retried.pop(gang, None)
        gang.rank = self._framework.gang_rank(gang)
        self._active.push(gang)

    def pop(self) -> Gang | None:
        """Handles the cache's events first."""
        check = self._pre_check()
        gang = self._pop(check)
        if gang is None and self._follow_shares(check):
            gang = self._pop(self._pre_check())
        if gang:
            self._postponed.discard(gang)
        return gang

    def add_unschedulable(self, gang: Gang, diagnosis: Diagnosis) -> list[Gang]:
        """Returns the gangs of its class for which this diagnosis is news."""
        self._failed_cycles += 1
        key = self._key(gang, diagnosis)
        if not self._unschedulable.has(gang, key):
            self._leave_class(gang)
            self._unschedulable.add(gang, key, diagnosis)
        equivalents = self._unschedulable.classes[key]
        if equivalents.first is not gang:
            # A gang that backfills can wait for more than the first does: an extender, say.
            equivalents.hints |= diagnosis.hints
            if expected_seconds(gang) > self._backfill_window():
                equivalents.is_mixed |= equivalents.diagnosis.substance != diagnosis.substance
            return []
        self._stale.pop(equivalents, None)
        is_news = len(equivalents.gangs) > 1 and (
            equivalents.is_mixed or equivalents.diagnosis.substance != diagnosis.substance
        )
        equivalents.is_mixed = False
        lack = self._pre_check().lack_of(gang, diagnosis, is_individual=key is gang)
        self._unschedulable.set_diagnosis(equivalents, diagnosis, lack)
        return [each for _, each in equivalents.gangs[1:]] if is_news else []

    def remove(self, gang: Gang) -> None:
        """It waits for nothing, or only for its backoff to end."""
        self._active.gangs.pop(gang, None)
        self._retried.pop(gang, None)
        self._postponed.discard(gang)
        self._leave_class(gang)

    def diagnosis_ahead(self, gang: Gang) -> Diagnosis | None:
        """That of an admitted gang of the same class that goes before it, and lacks nodes.

        It covers neither admission nor the rules about other pods and objects.
        """
        if not (gang.waiting and self._unschedulable.classes) or self._is_individual(gang):
            return None
        if (gang.to_come and not gang.admitted) or expected_seconds(
            gang
        ) <= self._backfill_window():
            return None
        equivalents = self._unschedulable.classes.get(equivalence_key(gang, admitted=True))
        if not (
            equivalents
            and equivalents.gangs[0][0] < gang.rank
            and equivalents.diagnosis.reason is Reason.NODES
        ):
            return None
        return equivalents.diagnosis

    def activate_stale(self) -> Gang | None:
        if equivalents := next(iter(self.stale), None):
            del self._stale[equivalents]
            self.activate(equivalents.first)
        return equivalents.first if equivalents else None

    def mark_stale(self, at: float = 0) -> None:
        """Every class, from that time."""
        self.stale_at = min(self.stale_at, at)

    def _pop(self, check: PreCheck) -> Gang | None:
        self.reservation_order.follow_use()
        events, self._cache.events = self._cache.events, set()
        self._events |= events
        if events:
            self.mark_stale()
        if self.has_active and self._failed_cycles < _MOST_FAILED_CYCLES:
            self._note_hints({each for each in self._events if _both(each.type, _URGENT)}, check)
        if gang := self._next(check):
            return gang
        self._failed_cycles = 0
        if not self._events:
            return None
        if any(_both(each.type, EventType.SHARES) for each in self._events):
            # The same gangs are about to be woken, and would be again for the shares that grew.
            self._follow_shares(check)
        self._events, self._cache.events = self._events | self._cache.events, set()
        self._note_hints(set(self._events), check)
        return self._next(check)

    def _follow_shares(self, check: PreCheck) -> bool:
        """Whether a change of the shares woke any gang.

        Dividing them takes time for each queue, so that is skipped while no gang would fit anyway.
        """
        is_reserved = any(blocked_holders(self._cache))
        if is_reserved and not check.evicts and self._only_nodes_lack() and self._is_full(check):
            self.reservation_order.lose_track_of_shares()
            return False
        return self.reservation_order.follow_shares()

    def _only_nodes_lack(self) -> bool:
        """Of the gangs that a change of the shares would wake."""
        return all(isinstance(each, NodesLacking) for each in self._unschedulable.by_lack) and all(
            isinstance(each.lack, NodesAwaited) or not _both(each.hints, EventType.SHARES)
            for each in self._unschedulable.others
        )

    def _is_full(self, check: PreCheck) -> bool:
        """Whether none of the gangs that lack nodes would fit, even on reserved room."""
        holders = filter(None, map(self._unschedulable.class_of, blocked_holders(self._cache)))
        awaited = (each.lack.nodes for each in holders if isinstance(each.lack, NodesAwaited))
        lacking = (each for each in self._unschedulable.by_lack if isinstance(each, NodesLacking))
        return all(map(check.is_full_for, chain(awaited, lacking)))

    def _next(self, check: PreCheck) -> Gang | None:
        for lack, queues in self._hinted.items():
            if isinstance(lack, NodesLacking) and check.is_full_for(lack):
                queues &= check.may_make_room(self._unschedulable.seniors)
        # Passing over a gang changes no share, so the queues keep their order.
        for queue in self._queues_in_order(check):
            for lack, queues in self._hinted.items():
                if queue in queues:
                    queues.remove(queue)
                    classes = self._unschedulable.by_lack.get(lack, {}).get(queue, ())
                    self._retry(_helped(classes, self._hints, check), check)
            while gang := self._active.pop(queue):
                equivalents = self._retried.pop(gang, None)
                if not (equivalents and self._passes_over(gang, equivalents, check)):
                    self._hinted = {lack: left for lack, left in self._hinted.items() if left}
                    return self._after_postponed(gang, equivalents, check)
        self._hinted, self._hints = {}, EventType.NONE
        return None

    def _queues_in_order(self, check: PreCheck) -> Iterator[Queue | None]:
        """In fair order, unless no gang can start or evict.

        Then seniors go first, so that no junior makes a reservation only to be displaced.
        """
        hinted = set().union(*self._hinted.values())
        if len(hinted) < 2 or len(self._retried) < len(self._active.gangs):
            return self._active.in_order(hinted)
        lacks = chain(self._hinted, (each.lack for each in self._retried.values()))
        if not (
            all(isinstance(each, NodesLacking | NodesAwaited) for each in lacks)
            and self._is_full(check)
        ):
            return self._active.in_order(hinted)
        seniors = [each for each in self._unschedulable.seniors() if each.queue in hinted]
        if check.evicts and any(map(check.any_may_evict, chain(seniors, self._retried))):
            return self._active.in_order(hinted)
        ranks = {
            gang.queue: rank
            for rank, gang in sorted(((seniority(g), g) for g in seniors), reverse=True)
        }
        return self._active.in_order(hinted, lambda queue: (ranks.get(queue, ()), queue.name))

    def _passes_over(self, gang: Gang, equivalents: EquivalenceClass, check: PreCheck) -> bool:
        """Whether its cycle is skipped: ruled out, or postponed as it would only plan again."""
        lack = equivalents.lack
        if (
            isinstance(lack, NodesAwaited)
            and self._is_full(check)
            and check.would_only_move(gang, lack)
        ):
            if gang not in self._postponed and not check.rules_out(gang, lack):
                self._postponed.add(gang)
            return True
        return check.rules_out(gang, lack)

    def _after_postponed(
        self, gang: Gang, equivalents: EquivalenceClass | None, check: PreCheck
    ) -> Gang:
        """The gang, or first a holder that might have reserved the room which it would take."""
        if not (self._postponed and check.may_take_room(gang)):
            return gang
        if not (holders := self._postponed & check.holders_in_the_way(gang)):
            return gang
        self._active.push(gang)
        if equivalents:
            self._retried[gang] = equivalents
        holder = min(holders, key=seniority)
        self._active.gangs.pop(holder, None)
        self._retried.pop(holder, None)
        return holder

    def _note_hints(self, events: set[ClusterEvent], check: PreCheck) -> None:
        self._events -= events
        if not (events and self._unschedulable.classes):
            return
        types = functools.reduce(or_, {each.type for each in events})
        self._retry(_helped(self._unschedulable.others, types, check))
        self._hints |= types
        freeing = [each for each in events if _both(each.type, _FREEING)]
        for lack, queues in self._unschedulable.by_lack.items() if freeing or check.evicts else ():
            helped = set(queues)
            if not check.may_relieve(lack, freeing):
                helped &= check.may_make_room(self._unschedulable.seniors)
            if helped:
                self._hinted.setdefault(lack, set()).update(helped)

    def _retry(self, classes: Iterable[EquivalenceClass], check: PreCheck | None = None) -> None:
        window = self._backfill_window()
        for equivalents in classes:
            for gang in _leaders(equivalents, window):
                if not (
                    gang in self._active.gangs
                    or (check and check.rules_out(gang, equivalents.lack))
                ):
                    self.activate(gang)
                    self._retried[gang] = equivalents

    def _leave_class(self, gang: Gang) -> None:
        if equivalents := self._unschedulable.class_of(gang):
            led = equivalents.first is gang or expected_seconds(gang) <= self._backfill_window()
            self._unschedulable.remove(gang)
            if not equivalents.gangs:
                self._stale.pop(equivalents, None)
            elif led:
                self._retry([equivalents])

    def _key(self, gang: Gang, diagnosis: Diagnosis) -> Hashable:
        if not diagnosis.hints or diagnosis.hints & _INDIVIDUAL or self._is_individual(gang):
            return gang
        return equivalence_key(gang, admitted=gang.admitted)

    def _is_individual(self, gang: Gang) -> bool:
        # Extenders may tell apart gangs that look alike here.
        if self._framework.extenders and gang in self._framework.extenders.answers:
            return True
        has_history = gang.backoff or gang.nominated or (gang.blocked and gang.blocked.expiries)
        has_clock = has_history or gang.spec.topology_wait_seconds
        return bool(gang.placed or has_clock) or gang in self._cache.reservations.by_gang

    def _backfill_window(self) -> float:
        """The seconds for which any reserved room can be lent."""
        starts = [each.needed_at for each in self._cache.reservations.by_gang.values()]
        return max((each - self._cache.now for each in starts if each < math.inf), default=0)


def _helped(
    classes: Iterable[EquivalenceClass], types: EventType, check: PreCheck
) -> Iterator[EquivalenceClass]:
    for equivalents in classes:
        # Every arrival and placement changes the victims, so most classes must skip that.
        if (helpful := _both(types, equivalents.hints)) and (
            helpful is not EventType.VICTIMS or _may_evict(equivalents, check)
        ):
            yield equivalents


def _leaders(equivalents: EquivalenceClass, backfill_window: float) -> list[Gang]:
    """The first gang, and the first that may backfill or, in a long line, the best fit."""
    if backfill_window <= 0:
        return [equivalents.first]
    short = (gang for _, gang in equivalents.gangs if expected_seconds(gang) <= backfill_window)
    if len(equivalents.gangs) < _LONG_LINE:
        return [equivalents.first, *islice(short, 1)]
    # The shortest are kept for last, when nothing else would end in time.
    longest = nlargest(1, islice(short, _BACKFILL_DEPTH), key=expected_seconds)
    return [equivalents.first, *longest]


def _may_evict(equivalents: EquivalenceClass, check: PreCheck) -> bool:
    """True also for a gang that follows running pods for another reason than to evict them."""
    gang = equivalents.first
    follows_pods = (
        (gang.placed and gang.missing) or gang.nominated or equivalents.hints & EventType.PODS
    )
    return bool(follows_pods) or check.may_have_victims(gang)
