"""Moves a subgroup or a gang as a whole, when a replacement finds no room in its domain."""

from maar.scheduler.actions import repair
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, quota_of
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.decisions import Decision, Released
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import topology
from maar.scheduler.placement.allocator import Allocator

# If no end of other work would help, it waits only for a node that may be back in a moment.
_SHORT_WAIT_SECONDS = 30


class Relocator:
    def __init__(
        self, cache: Cache, framework: Framework, allocator: Allocator, decisions: list[Decision]
    ) -> None:
        self._cache = cache
        self._repair_seconds = framework.timing.repair_seconds
        self._allocator = allocator
        self._decisions = decisions

    def run(self, gang: Gang, diagnosis: Diagnosis, statement: Statement) -> Diagnosis:
        """Members are released only once it is proved that all of them fit elsewhere."""
        if not gang.working or gang.nominated:
            return diagnosis
        broken = gang.broken_subjobs()
        is_confined = bool(gang.missing and topology.scope_of(self._cache, gang).hard.name)
        if not (broken or is_confined):
            return diagnosis
        now = self._cache.now
        waiting = [each.waiting for each in broken] or [gang.waiting]
        since = min(pod.created for each in waiting for pod in each.values())
        since = max(since, gang.started_at) if gang.missing else since
        # Half of the time is left for a move, before the whole gang is given up.
        wait = self._repair_seconds / 2
        wait = min(wait, _SHORT_WAIT_SECONDS) if diagnosis.unresolvable else wait
        if now < since + wait:
            return diagnosis.retrying(at=since + wait)
        if diagnosis.reason is Reason.NODES and self._move(gang, broken, is_confined, statement):
            self._cache.mark_dirty(gang)
        elif not gang.missing:
            if now < since + self._repair_seconds:
                return diagnosis.retrying(at=since + self._repair_seconds)
            why = f"{broken[0]} has not been whole for too long: {diagnosis.message}"
            self._release(gang, _working(broken), why, statement)
        return diagnosis

    def _move(
        self, gang: Gang, broken: list[SubJob], is_confined: bool, statement: Statement
    ) -> bool:
        why = "a replacement has no room in its domain, so {} moves as a whole"
        if broken and (room := self._prove(gang, _working(broken), broken, statement)):
            self._release(gang, _working(broken), why.format(broken[0]), statement)
            grace = max(each.pod.view.spec.termination_grace_period_seconds for each in room)
            until = self._cache.now + grace + repair.REPLACEMENT_SECONDS
            quota = {} if gang.spec.resources else quota_of(room)
            self._cache.reserve(Reservation(gang, Purpose.REPLACEMENT, room, quota, until))
            return True
        if is_confined and self._prove(gang, _working([gang]), [], statement):
            self._decisions += repair.release(self._cache, gang, why.format("the gang"), statement)
            return True
        return False

    def _prove(
        self, gang: Gang, pods: list[Pod], subjobs: list[SubJob], outer: Statement
    ) -> list[Assignment]:
        with outer.nested() as statement:
            for pod in pods:
                statement.move(pod, PodState.WAITING, None)
            before = statement.savepoint
            if gang.missing:
                self._allocator.start(gang, statement)
            else:
                self._allocator.extend(gang, statement, most=len(gang.waiting))
            if gang.missing or any(map(gang.lack_of, subjobs)):
                return []
            return statement.placements(since=before)

    def _release(self, gang: Gang, pods: list[Pod], why: str, statement: Statement) -> None:
        for pod in pods:
            statement.evict(pod)
        lifecycle.renew_repair(gang, self._cache.now)
        self._decisions.append(Released(gang, pods, why))


def _working(groups: list[SubJob] | list[Gang]) -> list[Pod]:
    return [pod for each in groups for pod in each.placed.values() if not pod.stuck]
