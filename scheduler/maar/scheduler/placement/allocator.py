"""Places a gang's minimum, whole or not at all, and then the pods above it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from maar.api.quantity import Amounts, raise_to
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, Mask
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import domains, members, topology
from maar.scheduler.placement.bounds import Demand, could_hold
from maar.scheduler.placement.filling import Filling
from maar.scheduler.placement.members import PodOrders, PodSet
from maar.scheduler.placement.minimum import Minimum
from maar.scheduler.placement.placer import USUAL, Placer, Search
from maar.scheduler.placement.quota import Headroom, headroom_of
from maar.scheduler.placement.rest import Rest
from maar.scheduler.placement.shortfall import explain_shortfall


class Allocator:
    """`start` and `extend` place pods in the statement, or leave it as it was and say why."""

    def __init__(self, cache: Cache, framework: Framework) -> None:
        self.placer = Placer(cache, framework)
        self.rest = Rest(self.placer, framework)
        self._cache = cache
        self._framework = framework
        self._orders = PodOrders(framework.pod_rank)

    def pod_sets(self, gang: Gang) -> list[PodSet]:
        return self.placer.pod_sets(self._orders.of(gang))

    @staticmethod
    def need(gang: Gang, pod_sets: list[PodSet]) -> Amounts:
        """The quota that its minimum takes. Starting a driver commits to its executors."""
        need = members.least_need(gang, pod_sets)
        if not gang.placed:
            raise_to(need, gang.to_come)
        return need

    def could_fit(self, demand: Demand) -> bool:
        """If not, `start` would fail. It only counts, so it is quick."""
        return could_hold(self.placer, demand, self._cache.nodes.inventory)

    def domains(self, gang: Gang) -> Iterator[Mask] | None:
        """The domains that could hold the gang if other work ended, the nearest to free first.

        None when nothing confines it. If only its members' rules may, all nodes come first.
        """
        nodes, pod_sets = self._cache.nodes, self.pod_sets(gang)
        if gang.spec.root.topology.required:
            anywhere, tier = [], topology.open_to(nodes, gang)
        elif labels := self.placer.shared_labels(pod_sets):
            anywhere, tier = [nodes.present], nodes.tier(*labels)
        else:
            return None
        order, possible = domains.nearest_first(self.placer, tier, Demand.of(gang, pod_sets))
        return chain(anywhere, map(tier.mask, order[possible]))

    def start(
        self,
        gang: Gang,
        statement: Statement,
        *,
        headroom: Headroom | None = None,
        search: Search = USUAL,
    ) -> Diagnosis | None:
        """Places its minimum, if that leaves room for the rest of what it has declared."""
        before, nodes = statement.savepoint, self._cache.nodes
        place = partial(self._place_minimum, gang, statement, headroom, search)
        if diagnosis := place():
            return diagnosis
        if (diagnosis := self.rest.obstacle(gang, search.releasing)) is None:
            return None
        to_come = gang.to_come
        statement.discard(since=before)
        # Its first pods may have taken the only nodes that suit the later ones.
        if room := self.rest.room(gang, to_come, search.releasing):
            nodes.reserve(room, 1)
            try:
                if place() is None:
                    return None
            finally:
                nodes.reserve(room, -1)
        return diagnosis

    def room_taken(
        self, gang: Gang, statement: Statement, *, since: int = 0, search: Search = USUAL
    ) -> list[Assignment]:
        """After `start`: its pods' places, and then the room for the rest."""
        rest = {} if gang.has_started else gang.to_come
        return statement.placements(since=since) + self.rest.room(gang, rest, search.releasing)

    def _place_minimum(
        self, gang: Gang, statement: Statement, headroom: Headroom | None, search: Search
    ) -> Diagnosis | None:
        pod_sets = self.pod_sets(gang)
        headroom = headroom or headroom_of(self._cache, self._framework, gang)
        if refusal := headroom.refusal(self.need(gang, pod_sets)):
            # Or it would have a demand again, which changes shares, and so perhaps the refusal.
            was_unresolvable = gang.diagnosed and gang.diagnosed.unresolvable
            if was_unresolvable and not self._is_possible(gang, pod_sets):
                return replace(refusal, unresolvable=True).retrying(on=EventType.NODES)
            return refusal
        minimum = Minimum(self.placer, gang, pod_sets, statement, headroom)

        def by_search() -> bool:
            return any(map(minimum.place, topology.searches(self.placer, gang, pod_sets, search)))

        def by_reservation() -> bool:
            return search is USUAL and self._follow_reservation(gang, statement, headroom)

        # A reservation knows nothing of a preferred domain, which may have room by now.
        ways = by_reservation, by_search
        if any(way() for way in (ways[::-1] if gang.spec.root.topology.preferred else ways)):
            return None
        diagnosis = minimum.explain(search)
        return diagnosis and self._with_prospects(gang, pod_sets, diagnosis)

    def extend(self, gang: Gang, statement: Statement, *, most: int) -> Diagnosis | None:
        """Places up to `most` pods above the minimum."""
        headroom = headroom_of(self._cache, self._framework, gang)
        filling, pods = Filling(self.placer, gang, statement, headroom.room), self._orders.of(gang)
        # The next pods usually fit, and then the others need no look.
        for candidates in (pods[:most], pods) if most < len(pods) else (pods,):
            pod_sets = self.placer.pod_sets(candidates)
            for search in topology.searches(self.placer, gang, pod_sets, USUAL):
                left = most
                for pod_set in pod_sets:
                    left -= filling.take(pod_set[:left], search)
                if left < most:
                    return None
        confinement = topology.confinement(self.placer, gang, pod_sets)
        refusal = headroom.refusal(self.placer.charge_with([], pods[0], statement))
        diagnosis = refusal or explain_shortfall(self.placer, gang, pods[0], None, confinement)
        return self._with_prospects(gang, pod_sets, diagnosis)

    def _follow_reservation(self, gang: Gang, statement: Statement, headroom: Headroom) -> bool:
        """A reservation is a proven placement, which a fresh search might not find again."""
        reservation, before = self._cache.reservations.by_gang.get(gang), statement.savepoint
        if reservation is None or headroom.exceeded_by(reservation.quota):
            return False
        if not topology.allows(self._cache.nodes, gang, reservation.assignments):
            return False
        for each in reservation.assignments:
            is_waiting = gang.waiting.get(each.pod.key) is each.pod
            if not (is_waiting and self.placer.follow(each, statement)):
                break
        if gang.missing:
            statement.discard(since=before)
        return not gang.missing

    def _is_possible(self, gang: Gang, pod_sets: list[PodSet]) -> bool:
        tier = topology.open_to(self._cache.nodes, gang)
        return domains.any_possible(self.placer, tier, Demand.of(gang, pod_sets))

    def _with_prospects(
        self, gang: Gang, pod_sets: list[PodSet], diagnosis: Diagnosis
    ) -> Diagnosis:
        """Marks the diagnosis unresolvable, or adds the events that could help any of its pods."""
        if not self._is_possible(gang, pod_sets):
            return replace(diagnosis, hints=EventType.NODES | EventType.QUEUES, unresolvable=True)
        hints = diagnosis.hints
        if len(pod_sets) > 1:
            hints |= EventType.QUOTA | EventType.QUEUES
        for pod_set in pod_sets:
            for constraint in self.placer.constraints(pod_set[0]):
                hints |= constraint.hints
        return replace(diagnosis, hints=hints, unresolvable=False)
