"""Places a gang that has subgroups."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, permutations

import numpy as np

from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, requests_of
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members, topology, units
from maar.scheduler.placement.bounds import Demand, measure
from maar.scheduler.placement.minimum import Minimum
from maar.scheduler.placement.packing import Packing
from maar.scheduler.placement.placer import USUAL, Placer, Search
from maar.scheduler.placement.quota import Headroom
from maar.scheduler.placement.room import Sizes
from maar.scheduler.placement.shortfall import Confinement
from maar.scheduler.placement.units import AllOf, Unit

_MOST_ORDERS = 6
# With more, only the first order of the kinds is tried.
_FEW_KINDS = 8
_INCOMPLETE = Diagnosis(Reason.MEMBERS, "its subgroup lacks pods, and starts only whole")
_GIVEN_UP = Diagnosis(
    Reason.NODES, "the search for its subgroups' domains passed its bound", CAPACITY_EVENTS
)


class SubGroups:
    """For one scheduling cycle. Its methods leave the statement as it was if they fail."""

    def __init__(
        self, placer: Placer, gang: Gang, pods: list[Pod], statement: Statement, headroom: Headroom
    ) -> None:
        """`pods` are all that wait, by rank."""
        self._placer = placer
        self._gang = gang
        self._statement = statement
        self._headroom = headroom
        self._packing = Packing(placer, gang, statement, headroom.room)
        self._candidates = list(units.candidates(gang, pods))
        self.minimum = units.minimum_of(gang, self._candidates)

    def place(self, search: Search) -> bool:
        """The minimum: the first subgroups, or else the cheapest."""
        if self.place_all(self.minimum, search):
            return True
        total = self._placer.nodes.total
        by_price = sorted(self._candidates, key=lambda u: members.price(requests_of(u.pods), total))
        cheapest = units.minimum_of(self._gang, by_price)
        return dict(cheapest) != dict(self.minimum) and self.place_all(cheapest, search)

    def place_all(self, chosen: list[Unit], search: Search) -> bool:
        if not chosen:
            return False
        kinds, before = self._packing.kinds(chosen), self._statement.savepoint
        orders = list(islice(permutations(kinds), _MOST_ORDERS if len(kinds) <= _FEW_KINDS else 1))
        for lowest, narrowed in self._searches(kinds, search):
            for order in orders:
                if not any(self._packing.place(each, narrowed, lowest=lowest) for each in order):
                    return True
                self._statement.discard(since=before)
        return False

    def extend(self, most: int) -> bool:
        """Above the minimum: about `most` pods, in whole subgroups."""
        before, gang = self._statement.savepoint, self._gang
        tier = topology.open_to(self._placer.cache, gang)
        search = Search(within=tier.codes >= 0)
        # A further pod of a subgroup waits until that is whole.
        ready = [
            u for u in self._candidates if not u.subjob or len(u.pods) >= gang.lack_of(u.subjob)
        ]
        for kind in self._packing.kinds(ready):
            if (left := most - (self._statement.savepoint - before)) > 0:
                self._extend(kind[: -(-left // len(kind[0].pods))], search)
            if self._statement.savepoint > before and tier.name:
                break
        return self._statement.savepoint > before

    def _extend(self, kind: list[Unit], search: Search) -> None:
        gang, placer = self._gang, self._placer
        if gang.placed or not topology.open_to(placer.cache, gang).name:
            for alike in members.grouped(kind, lambda u: (*map(placer.equivalence, u.pods),)):
                self._packing.place(alike, search)
        else:  # Its minimum has succeeded, so it chooses a domain again.
            self.place_all(kind[:1], USUAL)

    def is_possible(self) -> bool:
        """Whether the domains could hold its subgroups if all other gangs ended."""
        placer, packing = self._placer, self._packing
        kinds = packing.kinds(self.minimum or self._candidates[:1])
        # It may do with other subgroups, unless those are like these.
        if len(packing.kinds(self._candidates)) > len(kinds):
            return True
        outer = topology.open_to(placer.cache, self._gang)
        empty = placer.nodes.inventory.when_empty(self._gang.placed.values())
        is_possible = np.ones(len(outer.paths), np.bool_)
        for kind in kinds:
            tier = outer.divided(packing.tiers(kind[0])[-1])
            fit = measure(placer, Demand.whole(placer.pod_sets(kind[0].pods)), empty, tier)
            parents = np.zeros(len(tier.paths) + 1, np.int64)
            parents[tier.codes] = outer.codes
            counts = np.floor(np.minimum(fit.copies * fit.fits, len(kind)) + 1e-9)
            is_possible &= np.bincount(parents[:-1], counts, len(outer.paths)) >= len(kind)
        return bool(is_possible.any())

    def explain(self, search: Search) -> Diagnosis | None:
        """Places what fits, to word the reason. None if all of it does, in an untried domain."""
        if not (chosen := self.minimum or self._candidates[:1]):
            return _INCOMPLETE
        placer, gang, statement = self._placer, self._gang, self._statement
        before, pod_sets = statement.savepoint, placer.pod_sets(_pods_of(chosen))
        outer = topology.confinement(placer, gang, Demand.whole(pod_sets), search.within)
        search = replace(search, within=outer.nodes) if outer else search
        left = [
            u for kind in self._packing.kinds(chosen) for u in self._packing.place(kind, search)
        ]
        if not left:
            return None
        (subjob, pods), placed = left[0], statement.placements(since=before)
        own = placer.pod_sets(pods)
        inner = subjob and topology.confinement(
            placer, gang, Demand.whole(own), search.within, subjob
        )
        domain = inner or outer or Confinement(placer.nodes.present, "", "")
        count = sum(each.subjob is not None for each in chosen)
        fitting = count - sum(each.subjob is not None for each in left)
        parts = [outer.preface if outer and inner else "", "", domain.preface]
        parts[1] = f"{fitting} of the {count} subgroups that must start together fit;" * (count > 1)
        domain = domain._replace(preface=" ".join(filter(None, parts)))
        minimum = Minimum(placer, AllOf(pods), own, statement, self._packing.quota)
        diagnosis = minimum.explain(gang, self._headroom, search, domain, besides=placed)
        if diagnosis is None and left[1:]:
            diagnosis = _GIVEN_UP
        if diagnosis:
            statement.discard(since=before)
        return diagnosis

    def _searches(self, kinds: list[list[Unit]], search: Search) -> Iterator[tuple[int, Search]]:
        """Subgroups that are closer count for more than a gang that is."""
        placer, gang, packing = self._placer, self._gang, self._packing
        if not any(gang.spec.root.topology):
            yield 0, search
            tiers = max(len(packing.tiers(kind[0])) for kind in kinds)
            yield from [(tiers - 1, search)] if tiers > 1 and search.releasing is None else []
            return
        pod_sets = placer.pod_sets(_pods_of(unit for kind in kinds for unit in kind))
        main = max(
            kinds, key=lambda kind: (kind[0].subjob is not None, len(kind) * len(kind[0].pods))
        )
        need = Sizes.of(placer, placer.pod_sets(main[0].pods)).need(pod_sets)
        tiers_of_main = list(enumerate(packing.tiers(main[0])))
        # Counting is exact for one kind of one shape. It then rules out all domains that fail.
        is_exact = len(kinds) == 1 and len({each[0].shape for each in pod_sets}) == 1
        for lowest, tier in tiers_of_main[-1 if search.releasing is not None else 0 :]:
            room, _ = packing.room(main[0], tier, search)
            is_last = tier is tiers_of_main[-1][1]
            if is_last or room.sum() >= need - 1e-6:
                is_bound = not is_last or (is_exact and placer.are_plain(main[0].pods))
                demand = Demand.whole(pod_sets)
                for each in topology.narrowed(
                    placer, gang, demand, room, need, search, is_bound=is_bound
                ):
                    yield lowest, each


def _pods_of(chosen: Iterable[Unit]) -> list[Pod]:
    return [pod for unit in chosen for pod in unit.pods]
