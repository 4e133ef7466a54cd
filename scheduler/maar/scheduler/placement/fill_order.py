"""The order in which to fill the domains, so that pods take the fewest, and the tightest."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.scopes import Level
from maar.scheduler.placement.knapsack import with_fewest_children

# Sums of parts of pods must not miss an exact fit.
_SLACK = 1e-6


class FillOrder:
    def __init__(self, levels: Sequence[Level], room: Floats, is_begun: Mask) -> None:
        """`room` is in pods, by node. A domain is whole if none of its nodes `is_begun`."""
        self._levels = levels
        self._room = room
        self._is_begun = is_begun

    def spans(self, level: int, need: float, within: Mask | None = None) -> list[Floats]:
        """For each level below, widest first: the fewest domains of it that each of these needs."""
        sizes = self._sizes(within)
        return [self._fewest(level, lower, sizes, need) for lower in range(level + 1, len(sizes))]

    def ranks(self, need: float, within: Mask | None, homes: Sequence[int] = ()) -> Ints:
        """By node. Lower goes first, and the nodes of one leaf have the same.

        `homes` are the nodes that have members already.
        """
        levels, sizes = self._levels, self._sizes(within)
        leaves = np.flatnonzero(np.bincount(levels[-1].codes[list(homes)], minlength=1))
        leaves = leaves[levels[-1].is_real[leaves]]
        is_home = np.zeros(len(sizes[-1]), np.bool_)
        is_home[leaves] = True
        is_chosen = is_home.copy()
        need -= sizes[-1][leaves].sum()
        # It widens from the members' own leaves, one level at a time.
        for level in reversed(range(len(levels) - 1)) if len(homes) else [0]:
            if need <= _SLACK:
                break
            is_near = np.isin(self._above(level), levels[level].codes[list(homes)])
            is_open = ~is_chosen & (is_near | (not len(homes)))
            chosen = self._choose(need, self._sizes(within, is_open))
            is_chosen[chosen] = True
            need -= sizes[-1][chosen].sum()
        return self._ranked(sizes, is_home, is_chosen)[levels[-1].codes]

    def _sizes(self, within: Mask | None, leaves: Mask | None = None) -> list[Floats]:
        """By level and domain. Nodes outside the real domains give a level nothing."""
        room = self._room if within is None else self._room * within
        room = room if leaves is None else room * leaves[self._levels[-1].codes]
        return [_sums(codes, room, len(real)) * real for codes, _, real in self._levels]

    def _above(self, level: int, lower: int = -1) -> Ints:
        """For each domain of the lower level, its own in this one."""
        lower %= len(self._levels)
        domains = np.arange(len(self._levels[lower].parents))
        for each in self._levels[lower:level:-1]:
            domains = each.parents[domains]
        return domains

    def _fewest(self, level: int, lower: int, sizes: list[Floats], need: float) -> Floats:
        above = self._above(level, lower)
        order = np.lexsort((-sizes[lower], above))
        above, ordered = above[order], sizes[lower][order]
        before = np.cumsum(ordered) - ordered
        before -= before[np.searchsorted(above, above)]
        return _sums(above, before < need - _SLACK, len(sizes[level]))

    def _choose(self, need: float, sizes: list[Floats]) -> Ints:
        """Leaves. From the top down: the fewest domains, and those with the fewest below."""
        last = len(sizes) - 1
        is_open = np.ones(len(sizes[0]), np.bool_)
        for level in range(last + 1):
            is_open = is_open[self._levels[level].parents] if level else is_open
            domains = np.flatnonzero(is_open & (sizes[level] > 0))
            domains = domains[np.argsort(-sizes[level][domains], kind="stable")]
            sums = np.cumsum(sizes[level][domains])
            count = int(np.searchsorted(sums, need - _SLACK)) + 1
            if count <= len(domains):
                if level == last:
                    return self._tightest(domains, sizes[level], count, need)
                rest = need - (sums[count - 2] if count > 1 else 0)
                others = domains[count - 1 :]
                others = others[sizes[level][others] >= rest - _SLACK]
                lower = (self._fewest(level, each, sizes, rest) for each in range(last, level, -1))
                best = np.lexsort([each[others] for each in (sizes[level], *lower)])[0]
                greedy = np.append(domains[: count - 1], others[best])
                below = self._levels[level + 1].parents, sizes[level + 1]
                domains = with_fewest_children(greedy, domains, *below, need - _SLACK)
            is_open = np.zeros_like(is_open)
            is_open[domains] = True
        return domains

    def _tightest(self, leaves: Ints, sizes: Floats, count: int, need: float) -> Ints:
        """So many of these, which come roomiest first. No whole one if the others are enough."""
        begun = np.bincount(self._levels[-1].codes, self._is_begun, len(sizes))[leaves] > 0
        if sizes[leaves[begun][:count]].sum() >= need - _SLACK:
            leaves = leaves[begun]
        rest = leaves[np.lexsort((leaves, sizes[leaves]))].tolist()
        room, chosen = sizes[rest].tolist(), []
        for others in reversed(range(count)):
            largest = sum(room[len(room) - others :])
            place = min(bisect_left(room, need - largest - _SLACK), len(room) - others - 1)
            need -= room.pop(place)
            chosen.append(rest.pop(place))
        return np.array(chosen, np.int64)

    def _ranked(self, sizes: list[Floats], is_home: Mask, is_chosen: Mask) -> Ints:
        """The chosen leaves, neighbour by neighbour. Then the others, the nearest first."""
        keys: list[Floats | Ints | Mask] = [~is_home, ~is_chosen, ~self._levels[-1].is_real]
        aboves = [self._above(level) for level in range(len(sizes))]
        taken = [np.bincount(each, sizes[-1] * is_chosen)[each] for each in aboves]
        keys += [each == 0 for each in taken]
        for level, (above, own) in enumerate(zip(aboves, taken, strict=True)):
            keys += [-own, -sizes[level][above], above]
        ranks: Ints = np.empty(len(is_home), np.int64)
        ranks[np.lexsort(keys[::-1])] = np.arange(len(ranks))
        return ranks


def _sums(codes: Ints, amounts: Floats | Mask, size: int) -> Floats:
    return np.asarray(np.bincount(codes, amounts, size), np.float64)
