"""Moves small gangs out of the way of a waiting one, when all of them then fit."""

from collections.abc import Iterator

from maar.scheduler.actions.obstacles import obstacle
from maar.scheduler.actions.preemption.preemptor import Preemptor, never_preempts
from maar.scheduler.actions.preemption.victims import Bundle
from maar.scheduler.actions.reserve import Reserver
from maar.scheduler.actions.shuffle.movable import Movable, Scope
from maar.scheduler.actions.shuffle.re_place import MovePlan, RePlacer
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import PodState
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.minimum import TightestFit
from maar.scheduler.placement.placer import USUAL, Search
from maar.scheduler.placement.quota import headroom_of
from maar.scheduler.plugins.drf import dominant_share

_MOST_TRIES = 16
# Bounds one look, for all waiting gangs: the candidates priced, and flat prices for the rest.
_MOST_WORK = 15_000
_WORK_PER_GANG = 10
_WORK_PER_TRY = 200


class Defragmenter:
    """Preemption's search says who should leave. Those with nowhere to go are then left out."""

    def __init__(self, cache: Cache, framework: Framework, allocator: Allocator) -> None:
        self._cache = cache
        self._framework = framework
        self._allocator = allocator
        self._preemptor = Preemptor(cache, framework, allocator, [])
        self._reserver = Reserver(cache, framework, allocator)
        self._re_placer = RePlacer(framework, allocator)
        self._work = 0

    def plans(self, scope: Scope, *, patience_seconds: float) -> Iterator[MovePlan]:
        """For gangs that are not predicted to start within `patience_seconds` anyway."""
        cache, self._work = self._cache, 0
        blocked = filter(self._lacks_nodes, cache.gangs.values())
        for gang in sorted(blocked, key=lambda each: (-each.queue.spec.priority, each.rank)):
            reservation = cache.reservations.by_gang.get(gang)
            if self._work >= _MOST_WORK:
                return
            if reservation and reservation.needed_at <= cache.now + patience_seconds:
                continue
            self._work += _WORK_PER_GANG
            if plan := self._plan_for(gang, scope):
                yield plan

    def _lacks_nodes(self, gang: Gang) -> bool:
        diagnosis = gang.diagnosis
        if diagnosis is None or diagnosis.reason is not Reason.NODES or diagnosis.unresolvable:
            return False
        # An extender's approval would have run out before the room is free.
        extenders = self._framework.extenders
        if extenders and any(map(extenders.asked_about, gang.waiting.values())):
            return False
        is_ready = bool(gang.missing) and gang.has_members and not gang.subjobs
        return is_ready and not never_preempts(self._cache, gang)

    def _plan_for(self, gang: Gang, scope: Scope) -> MovePlan | None:
        cache = self._cache
        need = self._allocator.need(gang, self._allocator.pod_sets(gang))
        if any(cache.nodes.idle(name) < n for name, n in need.items()) or obstacle(gang):
            return None
        size, standing = dominant_share(cache.nodes, need), _standing(gang)
        stuck: set[object] = set()
        smaller = Scope(
            lambda each: _standing(each) <= standing and scope.takes_gang(each),
            lambda pod: stuck.isdisjoint((pod.gang, pod.shape)) and scope.takes_pod(pod),
            lambda bundle: self._size(bundle) < size and scope.takes_bundle(bundle),
        )
        for _ in range(_MOST_TRIES):
            with Statement(cache, self._reserver.against(gang)) as statement:
                headroom = headroom_of(cache, self._framework, gang)
                if headroom.exceeded_by(need) or self._work >= _MOST_WORK:
                    return None
                movable = Movable(cache, self._framework, gang, smaller)
                self._work += _WORK_PER_TRY + len(cache.running) + len(movable.pods)
                self._preemptor.count_leaving_as_gone(statement)
                before = statement.savepoint
                if self._allocator.start(gang, statement) is None:
                    return None
                placements, bundles = self._preemptor.plan(gang, movable, statement)
                room = Reservation.covering(gang, Purpose.MOVE, placements, need)
                if not bundles or headroom.exceeded_by(room.quota):
                    return None
                statement.discard(since=before)
                # What is moved must take no room that is kept for anybody else.
                others = [
                    each for each in cache.reservations.by_gang.values() if each.gang is not gang
                ]
                with statement.nested(others + cache.nominations.reservations) as proof:
                    destinations = self._prove(placements, bundles, proof, stuck)
            if destinations:
                return MovePlan(destinations, "to make room", room=room)
        return None

    def _prove(
        self,
        placements: list[Assignment],
        bundles: list[Bundle],
        statement: Statement,
        stuck: set[object],
    ) -> list[Assignment]:
        """Where the bundles go once the gang is placed. If nowhere, `stuck` learns the cause."""
        homes = {pod: pod.node for bundle in bundles for pod in bundle.pods}
        for pod in homes:
            statement.move(pod, PodState.WAITING, None)
        for each in placements:
            statement.place(each)
        largest_first = sorted(bundles, key=self._size, reverse=True)
        gangs = list(dict.fromkeys(each.gang for each in largest_first))
        before = statement.savepoint
        for search in (USUAL, Search(scorer=TightestFit())):
            statement.discard(since=before)
            failed = next(
                (g for g in gangs if not self._re_placer.place(g, statement, search)), None
            )
            if failed is None:
                found = statement.placements(since=before)
                moving = {pod.gang for pod, node, *_ in found if node is not homes[pod]}
                return [each for each in found if each.pod.gang in moving]
        stuck.add(failed)
        homeless = next(iter(failed.waiting.values())) if failed else None
        # Where one pod of a shape finds no room, no other gang's would.
        if homeless and failed is gangs[0] and not self._allocator.placer.places([homeless], USUAL):
            stuck.add(homeless.shape)
        return []

    def _size(self, bundle: Bundle) -> float:
        return dominant_share(self._cache.nodes, bundle.amounts)


def _standing(gang: Gang) -> tuple[int, int]:
    return gang.queue.spec.priority, gang.priority
