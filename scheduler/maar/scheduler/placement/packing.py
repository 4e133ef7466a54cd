"""Puts equal subgroups into domains: as many as there is room for, and each whole in one."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members, topology
from maar.scheduler.placement.bounds import Demand, measure
from maar.scheduler.placement.fill_order import FillOrder
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.minimum import Minimum
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.room import Sizes, begun
from maar.scheduler.placement.units import AllOf, Unit

# Bounds the work in vain in one cycle of a gang, in tries that each take under a millisecond.
_MOST_WASTED = 1024


class Packing:
    """For one scheduling cycle of one gang. What it places stays in the statement."""

    def __init__(
        self,
        placer: Placer,
        gang: Gang,
        pod_sets: list[PodSet],
        statement: Statement,
        quota: Amounts,
    ) -> None:
        """The `pod_sets` have all of the gang's waiting pods."""
        self._placer = placer
        self._gang = gang
        self._statement = statement
        self._caps = {name: n + gang.allocated.get(name, 0) for name, n in quota.items()}
        self._wasted = 0
        self._classes: dict[Pod, int] = {}
        """Equal for the pods that are equivalent."""
        known: dict[object, int] = {}
        for pod_set in pod_sets:
            number = known.setdefault(placer.equivalence(pod_set[0]), len(known))
            self._classes.update(dict.fromkeys(pod_set, number))

    @property
    def is_spent(self) -> bool:
        return self._wasted >= _MOST_WASTED

    def waste(self, tries: int) -> None:
        self._wasted += tries

    def pod_sets(self, units: Iterable[Unit]) -> list[PodSet]:
        """As `Placer.pod_sets`, without asking the plugins again."""
        pods = (pod for unit in units for pod in unit.pods)
        return members.grouped(pods, lambda pod: (self._classes[pod], pod.task))

    def classes(self, unit: Unit) -> tuple[int, ...]:
        """Equal for units whose pods are alike, in whatever order."""
        return tuple(sorted(map(self._classes.__getitem__, unit.pods)))

    @property
    def quota(self) -> Amounts:
        """What is left of it."""
        return {name: n - self._gang.allocated.get(name, 0) for name, n in self._caps.items()}

    def kinds(self, units: list[Unit]) -> list[list[Unit]]:
        """Groups the equal ones. Those that have a domain already come first, then the largest."""

        def key(unit: Unit) -> object:
            if unit.subjob is None or unit.subjob.placed:
                return unit.subjob
            return unit.subjob.key.place, self.classes(unit)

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
        pod_sets = self.pod_sets([unit])
        sizes = Sizes.of(self._placer, pod_sets)
        room, need = sizes.room(self._placer, search), sizes.need(pod_sets)
        sums = np.bincount(tier.codes + 1, room, len(tier.paths) + 1)
        usable = (sums + 1e-6) // need * need / np.maximum(sums, 1)
        usable[0] = 0
        return room * usable[tier.codes + 1], need

    def counts(self, kind: list[Unit], tier: Tier, inventory: Inventory) -> Ints:
        """By domain, how many of them fit at most."""
        fit = measure(self._placer, Demand.whole(self.pod_sets(kind[:1])), inventory, tier)
        return np.minimum(fit.copies * fit.fits + 1e-9, len(kind)).astype(np.int64)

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

    def place_together(self, units: list[Unit], search: Search) -> bool:
        """All or none, on any of the search's nodes."""
        goal, pod_sets = AllOf([pod for each in units for pod in each.pods]), self.pod_sets(units)
        minimum = Minimum(self._placer, goal, pod_sets, self._statement, self.quota)
        is_placed = minimum.place(search, is_doubtful=len(units) > 1)
        self.waste(0 if is_placed else minimum.effort)
        return is_placed

    def _place_in(self, tier: Tier, kind: list[Unit], search: Search) -> list[Unit]:
        placer, first = self._placer, kind[0]
        search = replace(search, within=tier.codes >= 0)
        counts = self.counts(kind, tier, placer.nodes.inventory.after(search.releasing))
        if not counts.any():
            return kind
        search = replace(search, ranks=self._ranks(kind, tier, search))
        order = self._in_order(tier, counts, search)
        if len({pod.shape for pod in first.pods}) == 1 and placer.are_plain(first.pods):
            size = len(first.pods)
            most = members.affordable([pod for each in kind for pod in each.pods], self.quota)
            taken = np.diff(np.minimum(np.cumsum(counts[order]), most // size), prepend=0)
            count = int(taken.sum())
            pods = [pod for each in kind[:count] for pod in each.pods]
            placer.place_by_domain(pods, self._statement, search, tier, order, taken * size)
            return kind[count:]
        for code in order.tolist():
            if kind and not self.is_spent:
                within = replace(search, within=tier.mask(code))
                kind = kind[self._fill(kind[: counts[code]], within) :]
        return kind

    def _ranks(self, kind: list[Unit], tier: Tier, search: Search) -> Ints | None:
        cache, gang, subjob = self._placer.cache, self._gang, kind[0].subjob
        near: Iterable[Pod] = ()
        if search.releasing is not None:
            return search.ranks
        if subjob and subjob.placed:
            scope, near = topology.scope_of(cache, gang, subjob), subjob.placed.values()
        elif search.ranks is not None:  # The domains were chosen for all of the gang.
            return search.ranks
        elif any(gang.spec.root.topology):
            scope, near = topology.scope_of(cache, gang), gang.placed.values()
        elif subjob and any(subjob.policy.topology):
            # Subgroups that may be far apart take the tightest domains, wherever those are.
            scope = cache.network.scope(topology.ANYWHERE)
        else:
            return None
        if not scope.lower:
            return None
        room, need = self.room(kind[0], tier, search)
        order = FillOrder(scope.levels, room, begun(self._placer))
        return order.ranks(need * len(kind), search.within, topology.homes_of(near))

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
        while count < len(units) and self.place_together(units[count : count + 1], search):
            count += 1
        # The first may have left gaps. Placed together, one more may fit.
        while 0 < count < len(units) and not self.is_spent:
            placed = statement.placements(since=before)
            statement.discard(since=before)
            if not self.place_together(units[: count + 1], search):
                for each in placed:
                    statement.place(each)
                break
            count += 1
        return count
