"""Counts of pods by node, and their sums by domain.

`codes` gives each node's domain, or -1 for none. Sums are indexed by code, and have one spare entry
at the end, which is 0, so that `sums[codes]` is the sum around each node.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from maar.scheduler.cache.arrays import Ints

# Up to here, adding the nodes up costs about as much as reading an array, and needs no memory.
_FEW_NODES = 64
_KEPT_SUMS = 8


class Tally:
    __slots__ = ("_sums", "by_node")

    def __init__(self) -> None:
        self.by_node: dict[int, int] = {}
        """By the node's index, with no zeros."""
        self._sums: list[tuple[Ints, Ints]] = []

    def add(self, index: int, sign: int) -> None:
        if count := self.by_node.get(index, 0) + sign:
            self.by_node[index] = count
        else:
            del self.by_node[index]
        for codes, sums in self._sums:
            # Codes from before the cluster grew are never asked for again.
            if index < len(codes) and codes[index] >= 0:
                sums[codes[index]] += sign

    def kept_sums(self, codes: Ints) -> Ints:
        """Kept current from now on. A change to the nodes comes as a new array of codes."""
        for known, sums in self._sums:
            if known is codes:
                return sums
        sums = _add_up(list(self.by_node), list(self.by_node.values()), codes)
        self._sums = [(codes, sums), *self._sums[: _KEPT_SUMS - 1]]
        return sums


def by_domain(tallies: Iterable[Tally], codes: Ints) -> Ints:
    indexes: list[int] = []
    counts: list[int] = []
    kept = []
    for tally in tallies:
        if len(tally.by_node) > _FEW_NODES:
            kept.append(tally.kept_sums(codes))
        else:
            indexes += tally.by_node
            counts += tally.by_node.values()
    return sum(kept, _add_up(indexes, counts, codes))


def around(tallies: Iterable[Tally], codes: Ints) -> Ints:
    """For each node, the number of pods in its domain."""
    return by_domain(tallies, codes)[codes]


@lru_cache(1)
def each_node_alone(size: int) -> Ints:
    return np.arange(size, dtype=np.int64)


def _add_up(indexes: list[int], counts: list[int], codes: Ints) -> Ints:
    sums = np.zeros(len(codes) + 1, np.int64)
    if indexes:
        np.add.at(sums, codes.take(indexes), np.array(counts))
        sums[-1] = 0
    return sums
