"""Puts equal subgroups into domains: as many as there is room for, and each whole in one."""

from dataclasses import replace

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Floats, Ints
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members, topology
from maar.scheduler.placement.bounds import Demand, measure
from maar.scheduler.placement.fill_order import FillOrder
from maar.scheduler.placement.minimum import Minimum
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.room import Sizes, begun
from maar.scheduler.placement.units import AllOf, Unit

# Bounds the tries in vain in one cycle of a gang, for subgroups that counting cannot place.
_MOST_FAILURES = 256


class Packing:
    """For one scheduling cycle of one gang. What it places stays in the statement."""

    def __init__(self, placer: Placer, gang: Gang, statement: Statement, quota: Amounts) -> None:
        self._placer = placer
        self._gang = gang
        self._statement = statement
        self._caps = {name: n + gang.allocated.get(name, 0) for name, n in quota.items()}
        self._failures = 0

    @property
    def quota(self) -> Amounts:
        """What is left of it."""
        return {name: n - self._gang.allocated.get(name, 0) for name, n in self._caps.items()}

    def kinds(self, units: list[Unit]) -> list[list[Unit]]:
        """Groups the equal ones. Those that have a domain already come first, then the largest."""

        def key(unit: Unit) -> object:
            if unit.subjob is None or unit.subjob.placed:
                return unit.subjob
            return unit.subjob.key.place, *map(self._placer.equivalence, unit.pods)

        def rank(kind: list[Unit]) -> tuple[object, ...]:
            subjob, pods = kind[0]
            price = members.price(members.total_of([pod] for pod in pods), self._placer.nodes.total)
            return subjob is None, not (subjob and subjob.placed), -price

        return sorted(members.grouped(units, key), key=rank)

    def tiers(self, unit: Unit) -> list[Tier]:
        """Those of which it may take one domain, the narrowest first."""
        cache, subjob = self._placer.cache, unit.subjob
        if subjob is None:
            return [cache.nodes.tier()]
        hard = topology.open_to(cache, self._gang, subjob)
        lower = () if subjob.placed else topology.scope_of(cache, self._gang, subjob).lower
        return [*reversed(lower), hard]

    def room(self, unit: Unit, tier: Tier, search: Search) -> tuple[Floats, float]:
        """By node, the room that whole such units can use in the tier, and how much one is."""
        pod_sets = self._placer.pod_sets(unit.pods)
        sizes = Sizes.of(self._placer, pod_sets)
        room, need = sizes.room(self._placer, search), sizes.need(pod_sets)
        sums = np.bincount(tier.codes + 1, room, len(tier.paths) + 1)
        usable = (sums + 1e-6) // need * need / np.maximum(sums, 1)
        usable[0] = 0
        return room * usable[tier.codes + 1], need

    def place(self, kind: list[Unit], search: Search, *, lowest: int = 0) -> list[Unit]:
        """Returns those that are left. `lowest` is the first of its `tiers` to try."""
        tiers = self.tiers(kind[0])
        # A preference never makes a gang wait, so a forecast has none.
        for tier in (
            tiers[-1:] if search.releasing is not None else tiers[min(lowest, len(tiers) - 1) :]
        ):
            if kind:
                kind = self._place_in(tier.within(search.within), kind, search)
        return kind

    def _place_in(self, tier: Tier, kind: list[Unit], search: Search) -> list[Unit]:
        placer, first = self._placer, kind[0]
        search = replace(search, within=tier.codes >= 0)
        pod_sets, inventory = placer.pod_sets(first.pods), placer.nodes.inventory
        fit = measure(placer, Demand.whole(pod_sets), inventory.after(search.releasing), tier)
        counts = np.minimum(fit.copies * fit.fits + 1e-9, len(kind)).astype(np.int64)
        if not counts.any():
            return kind
        search = replace(search, ranks=self._ranks(kind, tier, search))
        order = self._in_order(tier, counts, search)
        if placer.are_plain(first.pods) and len({pod.shape for pod in first.pods}) == 1:
            size = len(first.pods)
            most = members.affordable([pod for each in kind for pod in each.pods], self.quota)
            taken = np.diff(np.minimum(np.cumsum(counts[order]), most // size), prepend=0)
            count = int(taken.sum())
            pods = [pod for each in kind[:count] for pod in each.pods]
            placer.place_by_domain(pods, self._statement, search, tier, order, taken * size)
            return kind[count:]
        for code in order.tolist():
            if kind and self._failures < _MOST_FAILURES:
                within = replace(search, within=tier.mask(code))
                kind = kind[self._fill(kind[: counts[code]], within) :]
        return kind

    def _ranks(self, kind: list[Unit], tier: Tier, search: Search) -> Ints | None:
        """The gang's own order, if it has one, fills the domains that were chosen for all of it."""
        cache, gang, subjob = self._placer.cache, self._gang, kind[0].subjob
        is_homed = subjob is not None and bool(subjob.placed)
        if search.releasing is not None or (search.ranks is not None and not is_homed):
            return search.ranks
        own = topology.scope_of(cache, gang, subjob)
        is_free = is_homed or not any(gang.spec.root.topology)
        scope = own if is_free else topology.scope_of(cache, gang)
        if is_free and subjob and not is_homed and own.hard.name:
            # Subgroups that may be far apart take the tightest domains, wherever those are.
            scope = cache.network.scope(topology.ANYWHERE)
        if not scope.lower:
            return None
        room, need = self.room(kind[0], tier, search)
        near = subjob if subjob and is_homed else gang
        homes = topology.homes_of(near.placed.values()) if is_homed or not is_free else []
        order = FillOrder(scope.levels, room, begun(self._placer))
        return order.ranks(need * len(kind), search.within, homes)

    def _in_order(self, tier: Tier, counts: Ints, search: Search) -> Ints:
        """The domains that have room. For a forecast, those come first where the least must end."""
        domains, firsts = np.flatnonzero(counts), np.full(len(counts) + 1, np.inf)
        if search.ranks is not None:
            np.minimum.at(firsts, tier.codes, search.ranks)
        elif search.releasing is not None:
            nodes, busy = self._placer.nodes, np.zeros(len(tier.codes))
            for name, amounts in search.releasing.items():
                busy = np.maximum(busy, amounts / np.maximum(nodes.allocatable[name], 1))
            sums, sizes = (np.bincount(tier.codes + 1, w, len(firsts))[1:] for w in (busy, None))
            firsts = sums / np.maximum(sizes, 1)
        return domains[np.lexsort((counts[domains], firsts[domains]))]

    def _fill(self, units: list[Unit], search: Search) -> int:
        """Places the first of them in one domain, and returns how many."""
        statement, before, count = self._statement, self._statement.savepoint, 0
        while count < len(units) and self._place_all(units[count : count + 1], search):
            count += 1
        # The first may have left gaps. Placed together, one more may fit.
        while 0 < count < len(units) and self._failures < _MOST_FAILURES:
            placed = statement.placements(since=before)
            statement.discard(since=before)
            if not self._place_all(units[: count + 1], search):
                for each in placed:
                    statement.place(each)
                break
            count += 1
        return count

    def _place_all(self, units: list[Unit], search: Search) -> bool:
        pods = [pod for each in units for pod in each.pods]
        pod_sets = self._placer.pod_sets(pods)
        is_placed = Minimum(self._placer, AllOf(pods), pod_sets, self._statement, self.quota).place(
            search
        )
        self._failures += not is_placed
        return is_placed
