"""When pods are moved, and how many: one move at a time, within a rate limit."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self
from weakref import WeakKeyDictionary

from maar.scheduler.actions.shuffle.defragment import Defragmenter
from maar.scheduler.actions.shuffle.load_balance import LoadBalancer
from maar.scheduler.actions.shuffle.movable import Scope
from maar.scheduler.actions.shuffle.re_place import MovePlan, RePlaceError
from maar.scheduler.actions.shuffle.rebind import REBIND_SECONDS, keep_places
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.durations import expected_end
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import PodState
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.decisions import Decision, Faulted, Moved, WouldMove
from maar.scheduler.framework.framework import Framework
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.plugins.rescheduling import Rescheduling


@dataclass(slots=True)
class PastMoves:
    """It outlives changes of the settings, so that none of them resets a limit."""

    round_began: float = math.inf
    is_due: bool = False
    evictions: deque[float] = field(default_factory=deque)
    moved_at: WeakKeyDictionary[Gang, float] = field(default_factory=WeakKeyDictionary)
    fled: WeakKeyDictionary[Gang, set[str]] = field(default_factory=WeakKeyDictionary)


class Shuffler:
    def __init__(
        self, cache: Cache, framework: Framework, plugin: Rescheduling, past: PastMoves
    ) -> None:
        self._cache = cache
        self._plugin = plugin
        self._arguments = plugin.arguments
        self._past = past
        allocator = Allocator(cache, framework)
        self._defragmenter = Defragmenter(cache, framework, allocator)
        self._load_balancer = plugin.utilization and LoadBalancer(
            cache, framework, allocator, plugin.utilization, fled=lambda g: past.fled.get(g, ())
        )
        self._allowance = 0
        self._passed_over: set[Gang] = set()
        """For the rest of the round: those that a plugin failed on."""
        self._reported: set[Gang | None] = set()
        """Those that this look's dry run has dealt with."""

    @classmethod
    def of(cls, cache: Cache, framework: Framework, past: PastMoves) -> Self | None:
        """None while it is off. The first round then comes an interval after it is switched on."""
        if framework.rescheduling is None:
            past.round_began, past.is_due = math.inf, False
            return None
        return cls(cache, framework, framework.rescheduling, past)

    @property
    def next_timer(self) -> float:
        return self._past.round_began + self._arguments.interval_seconds

    def look(self) -> list[Decision]:
        """For when no gang is active. A round goes on for as long as each look finds a move."""
        past, now = self._past, self._cache.now
        if past.round_began == math.inf:
            past.round_began = now
        elif now >= self.next_timer:
            past.round_began, past.is_due = now, True
            self._passed_over.clear()
        reservations = self._cache.reservations.by_gang.values()
        if not past.is_due or any(each.purpose is Purpose.MOVE for each in reservations):
            return []
        past.is_due = False
        while past.evictions and past.evictions[0] <= now - self._arguments.interval_seconds:
            past.evictions.popleft()
        self._allowance = self._arguments.most_evictions - len(past.evictions)
        plans = (plan for plan in self._plans() if len(plan.destinations) <= self._allowance)
        self._reported.clear()
        try:
            if self._arguments.dry_run:
                return list(map(self._report, plans))
            plan = next(plans, None)
        except RePlaceError as error:
            self._passed_over.add(error.gang)
            past.is_due = True
            return [Faulted(error.gang, error)]
        except Exception as error:
            # Any other fault costs only this round.
            return [Faulted(Gang("shuffle", self._cache.queues.root), error)]
        return [self._begin(plan)] if plan else []

    def _plans(self) -> Iterator[MovePlan]:
        scope = Scope(
            self._may_move, self._plugin.selects, lambda each: len(each.pods) <= self._allowance
        )
        if self._allowance > 0 and self._arguments.uses("makeRoom"):
            patience = self._arguments.interval_seconds
            yield from self._defragmenter.plans(scope, patience_seconds=patience)
        if self._allowance > 0 and self._load_balancer:
            yield from self._load_balancer.plans(scope, allowance=lambda: self._allowance)

    def _may_move(self, gang: Gang) -> bool:
        now, arguments = self._cache.now, self._arguments
        is_rested = now >= self._past.moved_at.get(gang, -math.inf) + arguments.cooldown_seconds
        ends_in = expected_end(gang) - now
        ends_soon = 0 < ends_in <= arguments.interval_seconds
        is_done = gang in self._reported or gang in self._passed_over
        return is_rested and not (ends_soon or is_done)

    def _report(self, plan: MovePlan) -> WouldMove:
        self._allowance -= len(plan.destinations)
        self._reported.update(each.pod.gang for each in plan.destinations)
        return WouldMove(_decision(plan, "Would be moved"))

    def _begin(self, plan: MovePlan) -> Moved:
        cache, past, decision = self._cache, self._past, _decision(plan, "Moved")
        now, pods = cache.now, list(decision.victims)
        for pod in pods:
            cache.move(pod, PodState.LEAVING, pod.assignment)
        awaited = list(cache.leaving.values()) if plan.room else pods
        expires_at = now + REBIND_SECONDS
        for gang in dict.fromkeys(pod.gang for pod in pods if pod.gang):
            places = [each for each in plan.destinations if each.pod.gang is gang]
            move = Reservation(gang, Purpose.MOVE, [], {}, expires_at, awaited=awaited)
            keep_places(cache, move, places)
            cache.dirty[gang] = None
            past.moved_at[gang] = now
            if plan.relieved:
                past.fled.setdefault(gang, set()).add(plan.relieved.name)
        if room := plan.room:
            lifecycle.nominate(cache, replace(room, expires_at=expires_at, awaited=awaited))
            cache.dirty[room.gang] = None
        past.evictions.extend([now] * len(plan.destinations))
        past.is_due = True
        return decision


def _decision(plan: MovePlan, verb: str) -> Moved:
    victims = {}
    for pod, node, *_ in plan.destinations:
        assert pod.node
        way = "with its gang" if node is pod.node else f"from {pod.node.name} to {node.name}"
        who = f" for {plan.room.gang.name_for(pod.view.metadata.namespace)}" if plan.room else ""
        victims[pod] = f"{verb} {way}, {plan.purpose}{who}."
    if plan.room:
        return Moved(plan.room.gang, plan.room.assignments, victims, plan.destinations)
    return Moved(next(pod.gang for pod in victims if pod.gang), [], victims, plan.destinations)
