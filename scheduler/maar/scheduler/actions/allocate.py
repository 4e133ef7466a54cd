"""The allocate action: a gang's minimum whole or not at all, and then the pods above it."""

from functools import partial

from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.decisions import Admitted, Decision, Placed
from maar.scheduler.extenders import ExtenderRunner
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import ReservePlugin
from maar.scheduler.framework.reserve_runner import ReserveRunner
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.allocator import Allocator

# Above their minimums gangs take turns, a pod at a time. A large one takes this part of its size.
_GROWTH_DIVISOR = 64


class Allocate:
    def __init__(
        self,
        cache: Cache,
        framework: Framework,
        allocator: Allocator,
        extenders: ExtenderRunner | None,
        decisions: list[Decision],
    ) -> None:
        self._cache = cache
        self._framework = framework
        self._allocator = allocator
        self._extenders = extenders
        self._decisions = decisions

    def run(self, gang: Gang, outer: Statement, *, others_wait: bool) -> Diagnosis | None:
        """None if pods were placed."""
        most = len(gang.waiting)
        # Load limits count a pod from the cycle after its own.
        if not gang.missing and (others_wait or self._framework.gauges):
            most = max(len(gang.placed) // _GROWTH_DIVISOR, 1)
        with outer.nested() as statement:
            method = (
                self._allocator.start
                if gang.missing
                else partial(self._allocator.extend, most=most)
            )
            attempt = partial(method, gang, statement)
            extenders = self._extenders
            diagnosis = extenders.place(gang, statement, attempt) if extenders else attempt()
            return self.commit(gang, statement) if diagnosis is None else diagnosis

    def commit(self, gang: Gang, statement: Statement) -> Diagnosis | None:
        """Makes the statement's placements a decision, unless a Reserve plugin refuses."""
        cache, placements = self._cache, statement.placements()
        if self._framework.plugins(ReservePlugin) and (
            refusal := cache.tracker(ReserveRunner).reserve(gang, placements)
        ):
            lifecycle.unreserve(cache, gang)
            return refusal
        statement.commit()
        if not gang.admitted:
            self._decisions.append(Admitted(gang))
        cache.assume(gang, placements)
        self._place(gang, placements)
        self._decisions.append(Placed(gang, placements))
        return None

    def _place(self, gang: Gang, placements: list[Assignment]) -> None:
        """It keeps the room for what it has declared, and what else was evicted for it."""
        cache, rest = self._cache, self._allocator.rest
        old, was_nominated = (
            cache.reservations.by_gang.get(gang),
            gang.nominated and gang.has_started,
        )
        declared = {} if gang.has_started else rest.amounts(gang.to_come)
        room = rest.room(gang, declared or gang.claimed) if gang.spec.resources else []
        is_granted = bool(room or not declared) or rest.could_ever_fit(gang, declared)
        lifecycle.place(cache, gang, grants_rest=is_granted and not gang.has_started)
        if was_nominated and old and gang.waiting and len(old.assignments) > len(placements):
            placed = {each.pod for each in placements}
            left = sorted(old.assignments, key=lambda each: each.pod not in placed)[len(placed) :]
            lifecycle.nominate(cache, Reservation.covering(gang, Purpose.EVICTION, left, {}))
        elif room or rest.amounts(gang.claimed):
            cache.reserve(Reservation(gang, Purpose.CLAIM, room, {}))
        if gang.claimed or gang.claim.since:
            cache.mark_dirty(gang)
