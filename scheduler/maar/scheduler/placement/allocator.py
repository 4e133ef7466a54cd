"""Places a gang's minimum, whole or not at all, and then the pods above it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, product, takewhile

from maar.api.quantity import Amounts, raise_to
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import avoidance, domains, members, topology, units
from maar.scheduler.placement.bounds import Demand, could_hold
from maar.scheduler.placement.filling import Filling
from maar.scheduler.placement.members import PodOrders, PodSet
from maar.scheduler.placement.minimum import Minimum
from maar.scheduler.placement.placer import USUAL, Placer, Search
from maar.scheduler.placement.quota import Headroom, headroom_of
from maar.scheduler.placement.rest import Rest
from maar.scheduler.placement.shortfall import explain_shortfall
from maar.scheduler.placement.subgroups import SubGroups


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
        if gang.subjobs and len({each[0].shape for each in pod_sets}) == 1:
            # Whole subgroups may be more than the minimum.
            chosen = units.minimum_of(gang, units.candidates(gang, chain(*pod_sets)))
            need = members.total_of(each.pods for each in chosen)
        if not gang.placed:
            raise_to(need, gang.to_come)
        return need

    def could_fit(self, demand: Demand) -> bool:
        """If not, `start` would fail. It only counts, so it is quick."""
        return could_hold(self.placer, demand, self._cache.nodes.inventory)

    def tiers(self, gang: Gang, pod_sets: list[PodSet]) -> list[Tier]:
        """Those of which it would like one domain, the narrowest first. It must have the last."""
        cache = self._cache
        hard = topology.open_to(cache, gang)
        lower = () if gang.placed else topology.scope_of(cache, gang).lower
        if not hard.name and (labels := self.placer.shared_labels(pod_sets)):
            lower = (cache.nodes.tier(*labels),)
        return [*reversed(lower), hard]

    def subgroups(
        self,
        gang: Gang,
        statement: Statement,
        headroom: Headroom | None = None,
        pod_sets: list[PodSet] | None = None,
    ) -> SubGroups:
        pods, pod_sets = self._orders.of(gang), pod_sets or self.pod_sets(gang)
        return SubGroups(self.placer, gang, pods, pod_sets, statement, headroom or Headroom([]))

    def start(
        self,
        gang: Gang,
        statement: Statement,
        *,
        headroom: Headroom | None = None,
        search: Search = USUAL,
    ) -> Diagnosis | None:
        """Places its minimum, if that leaves room for the rest of what it has declared."""
        for away in avoidance.searches(self._cache, gang, search):
            demand = Demand.of(gang, self.pod_sets(gang))
            inventory = self._cache.nodes.inventory.after(search.releasing)
            is_roomy = could_hold(self.placer, demand, inventory, away.within)
            if is_roomy and self._start(gang, statement, headroom, away) is None:
                return None
        return self._start(gang, statement, headroom, search)

    def _start(
        self, gang: Gang, statement: Statement, headroom: Headroom | None, search: Search
    ) -> Diagnosis | None:
        before = statement.savepoint
        now, ever = self.rest.domains(gang, search)
        for each in now:
            if self._start_in(gang, statement, headroom, search.restricted(each)) is None:
                if self.rest.room(gang, gang.to_come, search.releasing):
                    return None
                statement.discard(since=before)
        return self._start_in(gang, statement, headroom, search.restricted(ever))

    def _start_in(
        self, gang: Gang, statement: Statement, headroom: Headroom | None, search: Search
    ) -> Diagnosis | None:
        before, nodes = statement.savepoint, self._cache.nodes
        place = partial(self._place_minimum, gang, statement, headroom, search)
        if diagnosis := place():
            return diagnosis
        if (diagnosis := self.rest.obstacle(gang, search.releasing)) is None:
            return None
        to_come = gang.to_come
        statement.discard(since=before)
        # Its first pods may have taken the only nodes that suit the later ones.
        if room := self.rest.room(gang, to_come, search.releasing, search.within):
            nodes.reserve(room, 1)
            try:
                is_placed = place() is None
            finally:
                nodes.reserve(room, -1)
            # That room may lie outside the hard domain that they have taken now.
            is_confined = bool(topology.open_to(self._cache, gang).name)
            if is_placed and not (is_confined and self.rest.obstacle(gang, search.releasing)):
                return None
            statement.discard(since=before)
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
        if gang.subjobs:
            subgroups = self.subgroups(gang, statement, headroom, pod_sets)
            place, explain = partial(subgroups.place), partial(subgroups.explain, search)
        else:
            minimum = Minimum(self.placer, gang, pod_sets, statement, headroom.room)
            place = partial(self._search, gang, pod_sets, minimum)
            explain = partial(self._explain, gang, pod_sets, minimum, headroom, search)

        def by_search() -> bool:
            return any(map(place, self._away_from_peers(gang, search)))

        def by_reservation() -> bool:
            return search is USUAL and self._follow_reservation(gang, statement, headroom)

        # A reservation knows nothing of narrower domains, which may have room by now.
        ways: list[Callable[[], bool]] = [by_reservation, by_search]
        has_wishes = gang.subjobs or topology.scope_of(self._cache, gang).lower
        if any(way() for way in (ways[::-1] if has_wishes else ways)):
            return None
        if (diagnosis := explain()) is None:
            return None
        diagnosis = self._with_prospects(gang, pod_sets, diagnosis)
        capped = self._framework.group_caps.refusal(gang, members.least_need(gang, pod_sets))
        if capped and (capped.unresolvable or not diagnosis.unresolvable):
            return capped.retrying(on=diagnosis.hints, at=diagnosis.retry_at)
        return diagnosis

    def _away_from_peers(self, gang: Gang, search: Search) -> list[Search]:
        """A gang with a topology takes its domain before any score is asked."""
        peers = self._framework.preferred_anti_affinity
        if not (peers and search.is_usual and (gang.subjobs or any(gang.spec.root.topology))):
            return [search]
        return [*map(search.restricted, peers.best_first(gang)), search]

    def _search(self, gang: Gang, pod_sets: list[PodSet], minimum: Minimum, search: Search) -> bool:
        # A gang that did not fit last time seldom fits now.
        is_doubtful = gang.diagnosis is not None and gang.diagnosis.reason is Reason.NODES
        searches = topology.searches(self.placer, gang, pod_sets, search)
        return any(minimum.place(each, is_doubtful=is_doubtful) for each in searches)

    def _explain(
        self,
        gang: Gang,
        pod_sets: list[PodSet],
        minimum: Minimum,
        headroom: Headroom,
        search: Search,
    ) -> Diagnosis | None:
        domain = topology.confinement(self.placer, gang, Demand.of(gang, pod_sets), search.within)
        return minimum.explain(gang, headroom, search, domain)

    def extend(self, gang: Gang, statement: Statement, *, most: int) -> Diagnosis | None:
        """Places up to `most` pods above the minimum, or as many more as make a subgroup whole."""
        headroom = headroom_of(self._cache, self._framework, gang)
        searches = [*avoidance.searches(self._cache, gang, USUAL), USUAL]
        if gang.subjobs:
            subgroups = self.subgroups(gang, statement, headroom)
            is_placed = any(subgroups.extend(most, each) for each in searches)
            diagnosis = None if is_placed else subgroups.explain(USUAL)
            if diagnosis and diagnosis.reason is not Reason.MEMBERS:
                return self._with_prospects(gang, self.pod_sets(gang), diagnosis)
            return diagnosis
        filling, pods = Filling(self.placer, gang, statement, headroom.room), self._orders.of(gang)
        # The next pods usually fit, and then the others need no look. A topology is for them all.
        is_hasty = most < len(pods) and not any(gang.spec.root.topology)
        for where, candidates in product(searches, (pods[:most], pods) if is_hasty else (pods,)):
            pod_sets = self.placer.pod_sets(candidates)
            for search in topology.searches(self.placer, gang, pod_sets, where):
                left = most
                for pod_set in pod_sets:
                    left -= filling.take(pod_set[:left], search)
                if left < most:
                    return None
        confinement = topology.confinement(self.placer, gang, Demand.of(gang, pod_sets))
        refusal = headroom.refusal(self.placer.charge_with([], pods[0], statement))
        diagnosis = refusal or explain_shortfall(self.placer, gang, pods[0], None, confinement)
        return self._with_prospects(gang, pod_sets, diagnosis)

    def _follow_reservation(self, gang: Gang, statement: Statement, headroom: Headroom) -> bool:
        """A reservation is a proven placement, which a fresh search might not find again."""
        reservation, before = self._cache.reservations.by_gang.get(gang), statement.savepoint
        if reservation is None or headroom.exceeded_by(reservation.quota):
            return False
        planned = list(
            takewhile(lambda a: gang.waiting.get(a.pod.key) is a.pod, reservation.assignments)
        )
        if not topology.allows(self._cache, gang, planned):
            return False
        is_followed = all(self.placer.follow(each, statement) for each in planned)
        if gang.missing or (gang.subjobs and not is_followed):
            statement.discard(since=before)
        return not gang.missing

    def _is_possible(self, gang: Gang, pod_sets: list[PodSet]) -> bool:
        tier = topology.open_to(self._cache, gang)
        empty = self._cache.nodes.inventory.when_empty(gang.placed.values() if tier.name else ())
        if not domains.any_possible(self.placer, tier, Demand.of(gang, pod_sets), empty):
            return False
        if not gang.subjobs:
            return True
        return self.subgroups(gang, Statement(self._cache), None, pod_sets).is_possible()

    def _with_prospects(
        self, gang: Gang, pod_sets: list[PodSet], diagnosis: Diagnosis
    ) -> Diagnosis:
        """Marks the diagnosis unresolvable, or adds the events that could help any of its pods."""
        if until := topology.insists_until(self._cache, gang):
            diagnosis = diagnosis.retrying(at=until)
        if not self._is_possible(gang, pod_sets):
            return replace(diagnosis, hints=EventType.NODES | EventType.QUEUES, unresolvable=True)
        hints = diagnosis.hints
        if len(pod_sets) > 1:
            hints |= EventType.QUOTA | EventType.QUEUES
        for pod_set in pod_sets:
            for constraint in self.placer.constraints(pod_set[0]):
                hints |= constraint.hints
        return replace(diagnosis, hints=hints, unresolvable=False)
