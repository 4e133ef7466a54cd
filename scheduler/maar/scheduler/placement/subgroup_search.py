"""Finds domains for subgroups that must start together, and for their gang."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice, permutations

import numpy as np

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import topology
from maar.scheduler.placement.bounds import Demand, measure
from maar.scheduler.placement.packing import Packing
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.room import Sizes
from maar.scheduler.placement.subgroup_backtracking import SubGroupBacktracking
from maar.scheduler.placement.units import Unit

_MOST_ORDERS = 6
# With more, only the first order of the kinds is tried, and only the first kinds are counted.
_FEW_KINDS = 8


class SubGroupSearch:
    """For one choice of units, in one scheduling cycle."""

    def __init__(self, placer: Placer, gang: Gang, packing: Packing, units: list[Unit]) -> None:
        self._placer = placer
        self._gang = gang
        self._packing = packing
        self.kinds = packing.kinds(units)
        self._demand = Demand.whole(packing.pod_sets(units))
        self._outer = topology.open_to(placer.cache, gang)

    def roomy(self, inventory: Inventory, within: Mask | None = None) -> Mask:
        """By hard domain of the gang. It only counts, which is exact for equal pods."""
        outer = self._outer.within(within)
        is_roomy = measure(self._placer, self._demand, inventory, outer).fits
        for kind in self.kinds[:_FEW_KINDS]:
            if not is_roomy.any():
                break
            tier = outer.divided(self._packing.tiers(kind[0])[-1])
            parents = np.zeros(len(tier.paths) + 1, np.int64)
            parents[tier.codes] = outer.codes
            counts = self._packing.counts(kind, tier, inventory)
            is_roomy &= np.bincount(parents[:-1], counts, len(outer.paths)) >= len(kind)
        return is_roomy

    def place(
        self, statement: Statement, search: Search, spare: "SubGroupSearch | None" = None
    ) -> bool:
        """It leaves the statement as it was if it fails. It would like room for the `spare` too."""
        inventory = self._placer.nodes.inventory.after(search.releasing)
        if not (is_roomy := self.roomy(inventory, search.within)).any():
            return False
        is_open = np.append(is_roomy, False)[self._outer.within(search.within).codes]
        search = replace(search, within=is_open)
        ways = [spare.searches(search, is_bound=True)] if spare else []
        return any(
            self._place_by_kind(statement, narrowed, lowest)
            for way in (*ways, self.searches(search))
            for lowest, narrowed in way
        ) or self._backtrack(statement, inventory, search, is_roomy)

    def searches(self, search: Search, *, is_bound: bool = False) -> Iterator[tuple[int, Search]]:
        """Each with the first tier for `Packing.place`. Close subgroups count before a close gang.

        If `is_bound`, only where there seems to be room.
        """
        placer, gang, packing, demand = self._placer, self._gang, self._packing, self._demand
        if not any(gang.spec.root.topology):
            yield 0, search
            widest = max(len(packing.tiers(kind[0])) for kind in self.kinds) - 1
            if widest and search.releasing is None:
                yield widest, search
            return
        main = max(self.kinds, key=lambda k: (bool(k[0].subjob), len(k) * len(k[0].pods)))[0]
        need = Sizes.of(placer, packing.pod_sets([main])).need(demand.pod_sets)
        tiers = packing.tiers(main)
        for lowest in range(0 if search.releasing is None else len(tiers) - 1, len(tiers)):
            room, _ = packing.room(main, tiers[lowest], search)
            is_last = lowest == len(tiers) - 1 and not is_bound
            if is_last or room.sum() >= need - 1e-6:
                for each in topology.narrowed(
                    placer, gang, demand, room, need, search, is_bound=not is_last
                ):
                    if packing.is_spent:
                        return
                    yield lowest, each

    def _place_by_kind(self, statement: Statement, search: Search, lowest: int) -> bool:
        packing, before = self._packing, statement.savepoint
        most = _MOST_ORDERS if len(self.kinds) <= _FEW_KINDS else 1
        for order in islice(permutations(self.kinds), most):
            if packing.is_spent:
                break
            if not any(packing.place(each, search, lowest=lowest) for each in order):
                return True
            statement.discard(since=before)
            packing.waste(len(order))
        return False

    def _backtrack(
        self, statement: Statement, inventory: Inventory, search: Search, is_roomy: Mask
    ) -> bool:
        backtracking = SubGroupBacktracking(self._packing, self.kinds, statement)
        if not backtracking.is_worthwhile or self._gang.placed:
            return False
        tiers = [self._packing.tiers(kind[0])[-1] for kind in self.kinds]
        tier = reduce(Tier.divided, tiers, self._outer.within(search.within))
        for code in np.flatnonzero(is_roomy).tolist():
            if not backtracking.is_worthwhile:
                break
            if backtracking.place(tier.within(self._outer.mask(code)), inventory, search):
                return True
        return False
