"""Places a gang that has subgroups."""

from dataclasses import replace

from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, requests_of
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members, topology, units
from maar.scheduler.placement.bounds import Demand
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.minimum import Minimum
from maar.scheduler.placement.packing import Packing
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.quota import Headroom
from maar.scheduler.placement.shortfall import Confinement
from maar.scheduler.placement.subgroup_search import SubGroupSearch
from maar.scheduler.placement.units import AllOf, Unit

_INCOMPLETE = Diagnosis(Reason.MEMBERS, "its subgroup lacks pods, and starts only whole")
_GIVEN_UP = Diagnosis(
    Reason.NODES, "the search for its subgroups' domains passed its bound", CAPACITY_EVENTS
)


class SubGroups:
    """For one scheduling cycle. Its methods leave the statement as it was if they fail."""

    def __init__(
        self,
        placer: Placer,
        gang: Gang,
        pods: list[Pod],
        pod_sets: list[PodSet],
        statement: Statement,
        headroom: Headroom,
    ) -> None:
        """`pods` are all that wait, by rank, and so are those in the `pod_sets`."""
        self._placer = placer
        self._gang = gang
        self._statement = statement
        self._headroom = headroom
        self.packing = Packing(placer, gang, pod_sets, statement, headroom.room)
        self._candidates = list(units.candidates(gang, pods))
        self.minimum = units.minimum_of(gang, self._candidates)

    def place(self, search: Search) -> bool:
        """The minimum: the first subgroups, or else the cheapest."""
        if not self.minimum:
            return False
        gang, spare = self._gang, None
        has_spare = sum(len(each.pods) for each in self.minimum) < len(gang.waiting)
        if has_spare and any(gang.spec.root.topology) and not gang.placed:
            # Its further subgroups will have to join these.
            spare = self._search_for(units.joined(self._candidates))
        if self._search_for(self.minimum).place(self._statement, search, spare):
            return True
        if not has_spare:
            return False
        total = self._placer.nodes.total
        by_price = sorted(self._candidates, key=lambda u: members.price(requests_of(u.pods), total))
        cheapest = units.minimum_of(gang, by_price)
        is_other = dict(cheapest) != dict(self.minimum)
        return is_other and self._search_for(cheapest).place(self._statement, search)

    def extend(self, most: int, search: Search) -> bool:
        """Above the minimum: about `most` pods, in whole subgroups."""
        before, gang = self._statement.savepoint, self._gang
        tier = topology.open_to(self._placer.cache, gang)
        search = search.restricted(tier.codes >= 0)
        # A further pod of a subgroup waits until that is whole.
        ready = [
            u for u in self._candidates if not u.subjob or len(u.pods) >= gang.lack_of(u.subjob)
        ]
        for kind in self.packing.kinds(ready):
            if (left := most - (self._statement.savepoint - before)) > 0:
                self._extend(kind[: -(-left // len(kind[0].pods))], search)
            if self._statement.savepoint > before and tier.name:
                break
        return self._statement.savepoint > before

    def _extend(self, kind: list[Unit], search: Search) -> None:
        gang, placer = self._gang, self._placer
        if gang.placed or not topology.open_to(placer.cache, gang).name:
            for alike in members.grouped(kind, self.packing.classes):
                self.packing.place(alike, search)
        else:  # Its minimum has succeeded, so it chooses a domain again.
            self._search_for(kind[:1]).place(self._statement, search)

    def is_possible(self) -> bool:
        """Whether the domains could hold its subgroups if all other gangs ended."""
        if not (chosen := self.minimum or self._candidates[:1]):
            return True
        search = self._search_for(chosen)
        # It may do with other subgroups, unless those are like these.
        if len(self.packing.kinds(self._candidates)) > len(search.kinds):
            return True
        empty = self._placer.nodes.inventory.when_empty(self._gang.placed.values())
        return bool(search.roomy(empty).any())

    def _search_for(self, chosen: list[Unit]) -> SubGroupSearch:
        return SubGroupSearch(self._placer, self._gang, self.packing, chosen)

    def explain(self, search: Search) -> Diagnosis | None:
        """Places what fits, to word the reason. None if all of it does, in an untried domain."""
        if not (chosen := self.minimum or self._candidates[:1]):
            return _INCOMPLETE
        placer, gang, statement = self._placer, self._gang, self._statement
        before, pod_sets = statement.savepoint, self.packing.pod_sets(chosen)
        outer = topology.confinement(placer, gang, Demand.whole(pod_sets), search.within)
        search = replace(search, within=outer.nodes) if outer else search
        left = [u for kind in self.packing.kinds(chosen) for u in self.packing.place(kind, search)]
        if not left:
            return None
        (subjob, pods), placed = left[0], statement.placements(since=before)
        own = self.packing.pod_sets(left[:1])
        inner = subjob and topology.confinement(
            placer, gang, Demand.whole(own), search.within, subjob
        )
        domain = inner or outer or Confinement(placer.nodes.present, "", "")
        count = sum(each.subjob is not None for each in chosen)
        fitting = count - sum(each.subjob is not None for each in left)
        parts = [outer.preface if outer and inner else "", "", domain.preface]
        parts[1] = f"{fitting} of the {count} subgroups that must start together fit;" * (count > 1)
        domain = domain._replace(preface=" ".join(filter(None, parts)))
        minimum = Minimum(placer, AllOf(pods), own, statement, self.packing.quota)
        diagnosis = minimum.explain(gang, self._headroom, search, domain, besides=placed)
        if diagnosis is None and left[1:]:
            diagnosis = _GIVEN_UP
        if diagnosis:
            statement.discard(since=before)
        return diagnosis
