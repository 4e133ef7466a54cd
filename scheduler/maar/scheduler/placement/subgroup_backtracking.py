"""The thorough way to place a few unequal subgroups: tries each of them in each domain."""

from dataclasses import replace

import numpy as np

from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.packing import Packing
from maar.scheduler.placement.placer import Search
from maar.scheduler.placement.units import Unit

_MOST_UNITS = 16
_MOST_TRIALS = 128
_MOST_STEPS = 4096


class SubGroupBacktracking:
    """Its trials and steps are counted over all calls, which bounds one cycle of the gang."""

    def __init__(self, packing: Packing, kinds: list[list[Unit]], statement: Statement) -> None:
        self._packing = packing
        self._statement = statement
        # A pod of no subgroup may join any domain by itself.
        self._kinds = [kind for kind in kinds if kind[0].subjob]
        for pods in (kind[0].pods for kind in kinds if not kind[0].subjob):
            self._kinds += [[Unit(None, [pod])] for pod in pods[: _MOST_UNITS + 1]]
        self._units = [(number, u) for number, kind in enumerate(self._kinds) for u in kind]
        self._trials, self._steps = _MOST_TRIALS, _MOST_STEPS

    @property
    def is_worthwhile(self) -> bool:
        is_small = len(self._kinds) > 1 and len(self._units) <= _MOST_UNITS
        return is_small and self._trials > 0 and self._steps > 0

    def place(self, tier: Tier, inventory: Inventory, search: Search) -> bool:
        """Each unit in one domain of the tier. Leaves the statement as it was if it fails."""
        packing, statement = self._packing, self._statement
        counts = [packing.counts(kind, tier, inventory) for kind in self._kinds]
        roomiest = np.argsort(-np.sum(counts, axis=0), kind="stable")
        options = [roomiest[each[roomiest] > 0].tolist() for each in counts]
        dealt: dict[int, list[tuple[int, Unit]]] = {}
        known: dict[tuple[int, ...], bool] = {}
        before = statement.savepoint

        def fill(code: int) -> bool:
            within = replace(search, within=tier.mask(code))
            return packing.place_together([unit for _, unit in dealt[code]], within)

        def holds(code: int) -> bool:
            key = code, *(number for number, _ in dealt[code])
            if key not in known and self._trials > 0 and not packing.is_spent:
                self._trials -= 1
                known[key] = fill(code)
                statement.discard(since=before)
            return known.get(key, False)

        def descend(depth: int, first: int) -> bool:
            if depth == len(self._units):
                # The quota, or a rule about other pods, may yet refuse them all together.
                self._trials -= len(self._units)
                if all(fill(code) for code, own in dealt.items() if own):
                    return True
                statement.discard(since=before)
                return False
            number, _ = self._units[depth]
            # Of equal units, one order stands for all.
            first = first if depth and self._units[depth - 1][0] == number else 0
            for place, code in enumerate(options[number][first:], first):
                self._steps -= 1
                if self._steps < 0 or self._trials < 0:
                    return False
                dealt.setdefault(code, []).append(self._units[depth])
                if holds(code) and descend(depth + 1, place):
                    return True
                dealt[code].pop()
            return False

        return descend(0, 0)
