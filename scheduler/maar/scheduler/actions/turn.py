"""One gang's turn: the actions, in order, until one of them helps."""

import math
from dataclasses import replace

from maar.scheduler.actions.allocate import Allocator
from maar.scheduler.actions.enqueue import Admission, missing_members, obstacle
from maar.scheduler.actions.evict import Evictor
from maar.scheduler.actions.quota import budget_of
from maar.scheduler.actions.reserve import Reserver
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.holds import Purpose
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.cluster.trial import Trial
from maar.scheduler.cluster.waits import Blocker, Change, Wait
from maar.scheduler.decisions import Admitted, Decision, Placed
from maar.scheduler.plugins.rules import Rules

# Above their minimums gangs take turns, a pod at a time. A large one takes this part of its size.
_GROWTH_DIVISOR = 64


class Turns:
    def __init__(self, cluster: Cluster, rules: Rules, decisions: list[Decision]) -> None:
        self._cluster = cluster
        self._rules = rules
        self._decisions = decisions
        self._admission = Admission(cluster, rules)
        self._allocator = Allocator(cluster, rules)
        self._evictor = Evictor(cluster, rules, self._allocator, decisions)
        self._reserver = Reserver(cluster, rules, self._allocator)

    def take(self, gang: Gang, *, has_rivals: bool) -> Wait | None:
        """Returns why the gang waits, unless it placed pods or has none to place."""
        holds = self._cluster.holds
        if wait := self._hindrance(gang):
            # What was freed for it so far stays its own while it pauses once to plan again.
            if not (gang.nominated and wait is gang.setback and gang.failures == 1):
                self.drop_hold(gang)
            return wait
        holds.enforce([each for each in holds.by_gang.values() if self._reserver.binds(each, gang)])
        if not gang.has_members:
            return self._await_members(gang)
        if "allocate" not in self._rules.actions:
            self._admit_if_allowed(gang)
            return Wait(Blocker.TURN, "the scheduler's actions do not include allocate")
        if gang.missing:
            return self._start(gang)
        self.drop_hold(gang)
        most = max(len(gang.placed) // _GROWTH_DIVISOR, 1) if has_rivals else len(gang.waiting)
        with Trial(self._cluster) as trial:
            return self._allocator.extend(gang, trial, most=most) or self._commit(gang, trial)

    def drop_hold(self, gang: Gang) -> None:
        gang.nominated = False
        if self._cluster.holds.drop(gang):
            self._cluster.changes |= Change.ROOM

    def _hindrance(self, gang: Gang) -> Wait | None:
        if gang.setback and self._cluster.now < gang.setback.retry_at:
            return gang.setback
        return obstacle(gang)

    def _await_members(self, gang: Gang) -> Wait:
        if not gang.admitted and (wait := self._admit_if_allowed(gang)):
            return wait
        # A hold outlives the admission that it led to, until the pods are here to use it.
        hold = self._cluster.holds.by_gang.get(gang)
        expected = not gang.has_run and self._cluster.now < gang.expected_until
        if hold and hold.purpose is not Purpose.REPLACEMENT and not expected:
            self.drop_hold(gang)
        return missing_members(gang)

    def _admit_if_allowed(self, gang: Gang) -> Wait | None:
        wait = None if gang.admitted else self._admission.refusal(gang)
        if wait and not gang.has_members and not wait.hopeless and not self._admission.veto(gang):
            wait = self._press_for_admission(gang, wait)
        if wait is None:
            self._admit(gang)
        return wait

    def _press_for_admission(self, gang: Gang, wait: Wait) -> Wait | None:
        """Evicting and reserving nodes both take pods, so a gang that could do either gets them."""
        need, budget = gang.to_come, budget_of(self._cluster, self._rules, gang)
        relief = self._evictor.could_make_room(gang, self._admission.shortage(need), wait)
        if relief is None:
            return None
        gang.blocked_since = min(gang.blocked_since, self._cluster.now)
        wait = self._reserver.reserve(gang, relief)
        reserved = gang in self._cluster.holds.by_gang
        return None if reserved and not budget.exceeded_by(need) else wait

    def _admit(self, gang: Gang) -> None:
        if not gang.admitted:
            gang.admitted = True
            if "enqueue" in self._rules.actions:
                gang.expected_until = self._cluster.now + self._rules.timing.claim_seconds
            self._decisions.append(Admitted(gang))

    def _start(self, gang: Gang) -> Wait | None:
        with Trial(self._cluster) as trial:
            wait = self._allocator.start(gang, trial)
            if wait is None:
                return self._commit(gang, trial)
        gang.blocked_since = min(gang.blocked_since, self._cluster.now)
        wait = self._evictor.make_room(gang, wait)
        if gang.nominated:
            self._admit(gang)
            return wait
        wait = self._reserver.reserve(gang, wait)
        refusal = self._admit_if_allowed(gang)
        if refusal and refusal.blocker is Blocker.QUOTA and wait.blocker is Blocker.NODES:
            # More nodes would not help, so an autoscaler must not be asked for them.
            wait = replace(wait, blocker=Blocker.QUOTA)
        if refusal:
            retry_at = min(wait.retry_at, refusal.retry_at)
            return replace(wait, wakes_on=wait.wakes_on | refusal.wakes_on, retry_at=retry_at)
        return wait

    def _commit(self, gang: Gang, trial: Trial) -> Wait | None:
        placements = trial.keep()
        now = self._cluster.now
        for pod, _ in placements:
            pod.placed_at = now
        self._admit(gang)
        self.drop_hold(gang)
        gang.has_run, gang.started_at = True, now
        gang.blocked_since, gang.lapses, gang.may_reserve_at = math.inf, 0, 0
        self._cluster.changes |= Change.PEERS | Change.VICTIMS
        self._decisions.append(Placed(gang, placements))
        return None
