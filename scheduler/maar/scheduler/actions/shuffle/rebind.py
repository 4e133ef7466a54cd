"""The second half of a move: each gang takes the very places that were proved for it."""

from collections.abc import Collection
from dataclasses import replace

from maar.api.times import parse_time
from maar.scheduler.actions.allocate import Allocate
from maar.scheduler.actions.obstacles import missing_members
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, quota_of
from maar.scheduler.cache.pods import Pod, PodState, requests_of
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members, topology
from maar.scheduler.placement.placer import Placer
from maar.scheduler.placement.quota import headroom_of

REBIND_SECONDS = 120
"""How long the places are kept, at least, once the pods have gone or are overdue."""


def is_over(move: Reservation, now: float) -> bool:
    if now >= move.expires_at:
        # It is extended a step at a time, since a pod may go long before its grace period ends.
        deadlines = filter(None, (pod.view.metadata.deletion_timestamp for pod in move.awaited))
        move.expires_at = min(max(map(parse_time, deadlines), default=0), now) + REBIND_SECONDS
        move.awaited = [pod for pod in move.awaited if pod.state is PodState.LEAVING]
    gang = move.gang
    return now >= move.expires_at or not gang.group or (gang.nominated and not gang.waiting)


def keep_places(cache: Cache, move: Reservation, assignments: list[Assignment]) -> None:
    """Reserves these places for a moved gang, and the quota that it does not claim anyway."""
    gang = move.gang
    quota = quota_of(assignments)
    if gang.placed:
        ending = requests_of(pod for pod in gang.pods.values() if pod.key in cache.leaving)
        for name, least in gang.spec.resources.items():
            staying = gang.allocated.get(name, 0) - ending.get(name, 0) + gang.spent.get(name, 0)
            quota[name] = max(quota.get(name, 0) - max(least - staying, 0), 0)
    if assignments:
        cache.reserve(replace(move, assignments=assignments, quota=quota))
    else:
        lifecycle.unreserve(cache, gang)


def call_off(cache: Cache, gang: Gang, spared: Collection[Pod]) -> None:
    """These pods were not evicted after all. Those that were keep their new places."""
    for pod in spared:
        cache.pod_updates.forget_decision(pod)
    for each in dict.fromkeys((gang, *(pod.gang for pod in spared if pod.gang))):
        if (move := cache.reservations.by_gang.get(each)) and move.purpose is Purpose.MOVE:
            kept = [] if each.nominated else [a for a in move.assignments if a.pod not in spared]
            keep_places(cache, move, kept)
            cache.mark_dirty(each)


class Rebinder:
    def __init__(
        self, cache: Cache, framework: Framework, placer: Placer, allocate: Allocate
    ) -> None:
        self._allocate = allocate
        self._cache = cache
        self._framework = framework
        self._placer = placer

    def run(self, move: Reservation, outer: Statement) -> Diagnosis | None:
        """When the gang's places are lost, its next cycle is an ordinary one."""
        cache, gang = self._cache, move.gang
        if not gang.has_members:
            return missing_members(gang)
        if gang.subjobs or not topology.allows(cache, gang, move.assignments):
            lifecycle.unreserve(cache, gang)
            return None
        promised = (Purpose.EVICTION, Purpose.MOVE)
        others = [each for each in cache.reservations.by_gang.values() if each is not move]
        others = [each for each in others if each.purpose in promised]
        with outer.nested(others + cache.nominations.against(gang)) as statement:
            headroom = headroom_of(cache, self._framework, gang)
            left, blocked = self._follow(move, statement)
            taken = quota_of(statement.placements())
            # Its share was its own before the move. Only a cap counts pods that are still ending.
            is_capped = any(each.ceiling is not None for each in headroom.exceeded_by(taken))
            if taken and not gang.missing and not is_capped:
                if (diagnosis := self._allocate.commit(gang, statement)) is None:
                    keep_places(cache, move, left)
                return diagnosis
        is_settled = all(pod.state is not PodState.LEAVING for pod in move.awaited) and not any(
            each.purpose is Purpose.MOVE for each in others
        )
        if any(map(self._is_lost, blocked)) or (is_settled and (blocked or is_capped)):
            lifecycle.unreserve(cache, gang)
            return None
        message = "room is being made for it: the pods that are being moved have not all ended"
        return Diagnosis(Reason.EVICTIONS, message, CAPACITY_EVENTS | EventType.PODS)

    def _follow(
        self, move: Reservation, statement: Statement
    ) -> tuple[list[Assignment], list[Assignment]]:
        """Returns the assignments that stay empty, and those of them that a pod could not take."""
        gang = move.gang
        named = {old.key for old, *_ in move.assignments}
        strangers = [gang.waiting[key] for key in sorted(gang.waiting.keys() - named)]
        left, blocked = [], []
        for assignment in move.assignments:
            old, _, resources, _ = assignment
            alike = [pod for pod in members.waiting(strangers) if pod.task == old.task]
            equal = [pod for pod in alike if pod.shape.requests == resources]
            pod = gang.waiting.get(old.key) or next(iter(equal or alike), None)
            if pod is None:
                left.append(assignment)
            elif not self._placer.follow(planned := assignment._replace(pod=pod), statement):
                left.append(assignment)
                blocked.append(planned)
        return left, blocked

    def _is_lost(self, assignment: Assignment) -> bool:
        pod, node, *_ = assignment
        reservations = self._cache.node_reservations
        if node.view and not reservations.open_nodes(reservations.against(pod))[node.index]:
            return True
        return node.view is None or not self._placer.suitability(pod.shape).allowed[node.index]
