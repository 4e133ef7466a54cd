"""Hierarchical DRF: each queue deserves what it would get if all demand arrived at once.

From nothing, the children of each branch gain dominant share in the ratio of their weights. A
queue stops once it has all that it asks for, or needs a resource that has run out, and the others
go on. Order and reclaim then go by these shares, as under `proportion`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from maar.api.hierarchy import steps_of
from maar.api.quantity import PODS, Amounts, add_to
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.queues import Queue
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.pools import Pool
from maar.scheduler.plugins.proportion import Division, Proportion

_ROUNDING = 1e-9


@dataclass(slots=True, eq=False)
class _Leaf:
    """What one queue asks of one pool."""

    queue: Queue
    nodes: int
    demand: Amounts
    part: float = 0.0
    """How much of that it gets."""
    scarce: set[str] = field(default_factory=set)
    """The resources of which it cannot have more."""


@dataclass(slots=True, eq=False)
class _Branch:
    weight: float
    children: dict[Hashable, "_Branch"] = field(default_factory=dict)
    leaf: _Leaf | None = None


class _Limit(NamedTuple):
    resource: str
    amount: float
    leaves: list[_Leaf]


class HierarchicalShares(Proportion):
    weights_follow_demand = True

    def __init__(self, cache: Cache) -> None:
        super().__init__(cache)
        self._step_weights = Memo(self._weights, lambda: cache.usage_generation)
        self._contending = Memo(self._contending_steps, lambda: cache.usage_generation)

    def weight_of(self, queue: Queue) -> float:
        """Below its first step, it has its part of each branch among those that want anything."""
        if not (steps := [step for step, _ in _steps(queue)]):
            return queue.spec.weight
        weights, contending = self._step_weights(), self._contending()
        weight = weights[steps[0]]
        for above, step in pairwise(steps):
            siblings = sorted({step, *contending.get(above, ())})
            weight *= weights[step] / sum(map(weights.__getitem__, siblings))
        return weight

    def _contending_steps(self) -> dict[str, set[str]]:
        below: dict[str, set[str]] = {}
        for queue in self._cache.queues.by_name.values():
            for (above, _), (step, _) in pairwise(_steps(queue) if queue.demand else ()):
                below.setdefault(above, set()).add(step)
        return below

    def _divide(self, partition: int | None = None) -> Division:
        pools = self.pools.contested(partition)
        total = {name: n for name, n in pools[-1].capacity.items() if n and name != PODS}
        leaves = [
            _Leaf(queue, pool.nodes, wanted)
            for pool in pools
            for queue, demand in pool.demand.items()
            if (wanted := {name: n for name, n in demand.items() if n > 0 and name in total})
        ]
        leaves.sort(key=lambda each: (each.queue.created, each.queue.name))
        queues = self._cache.queues.by_name.values() if partition is None else ()
        guarantees = {(q, r): n for q in queues if not q.guarded for r, n in q.guarantee.items()}
        # A guarantee above the queue's share is set aside, and the rest is divided again.
        aside: dict[tuple[Queue, str], int] = {}
        root = self._tree(leaves)
        while True:
            _fill(root, leaves, list(_limits(leaves, pools, total, aside)), total)
            got = _by_queue(leaves, only_used=True)
            short = {(q, r): n for (q, r), n in guarantees.items() if got[q].get(r, 0) < n}
            if short.keys() <= aside.keys():
                break
            aside |= short
        own = _by_queue(leaves, only_used=False)
        for (queue, name), amount in aside.items():
            own[queue][name] = max(own[queue].get(name, 0), amount)
        offered = self._cache.capacity.items()
        nothing = {name: 0 for name, amount in offered if amount and name != PODS}
        division = Division(defaultdict(nothing.copy), defaultdict(nothing.copy), nothing)
        for queue, amounts in own.items():
            add_to(division.own[queue], amounts)
            for above in queue.path:
                add_to(division.shares[above], amounts)
        return division

    def _tree(self, leaves: list[_Leaf]) -> _Branch:
        """Where queues disagree about the weight of a step, the oldest decides."""
        root, weights = _Branch(1), self._weights()
        for leaf in leaves:
            branch = root
            for step, weight in (*_path(leaf.queue), (leaf.nodes, 1.0)):
                branch = branch.children.setdefault(step, _Branch(weights.get(step, weight)))
            branch.leaf = leaf
        return root

    def _weights(self) -> dict[Hashable, float]:
        queues = self._cache.queues.by_name.values()
        newest_first = sorted(queues, key=lambda each: (each.created, each.name), reverse=True)
        return {step: weight for queue in newest_first for step, weight in _steps(queue)}


def _steps(queue: Queue) -> list[tuple[str, float]]:
    return steps_of(queue.resource.metadata.annotations) if queue.resource else []


def _path(queue: Queue) -> list[tuple[Hashable, float]]:
    """A queue without the annotations lies below its `spec.parent`, with its `spec.weight`."""
    path: list[tuple[Hashable, float]] = []
    for each in queue.path[:-1]:
        if steps := _steps(each):
            return [*steps, (each, 1.0), *path]
        path.insert(0, (each, max(each.spec.weight, 1)))
    return path


def _limits(
    leaves: list[_Leaf], pools: list[Pool], total: Amounts, aside: dict[tuple[Queue, str], int]
) -> Iterator[_Limit]:
    below: dict[Queue, list[_Leaf]] = {}
    for leaf in leaves:
        for queue in leaf.queue.path:
            below.setdefault(queue, []).append(leaf)
    for name, amount in total.items():
        kept = {queue: n for (queue, resource), n in aside.items() if resource == name}
        yield _Limit(name, amount - sum(kept.values()), [x for x in leaves if x.queue not in kept])
        yield from (_Limit(name, n, below.get(queue, [])) for queue, n in kept.items())
        for pool in pools[:-1]:
            yield _Limit(
                name, pool.capacity[name], [x for x in leaves if not x.nodes & ~pool.nodes]
            )
    for queue, own in below.items():
        yield from (_Limit(name, cap, own) for name, cap in queue.capability.items())


def _fill(root: _Branch, leaves: list[_Leaf], limits: list[_Limit], total: Amounts) -> None:
    """Each pass goes on until some leaf has to stop."""
    place = {leaf: index for index, leaf in enumerate(leaves)}
    tight = [
        limit
        for limit in limits
        if sum(each.demand.get(limit.resource, 0) for each in limit.leaves) > max(limit.amount, 0)
    ]
    asked = np.zeros((len(tight), len(leaves)))
    for row, limit in zip(asked, tight, strict=True):
        for leaf in limit.leaves:
            row[place[leaf]] = leaf.demand.get(limit.resource, 0)
    room = np.array([max(limit.amount, 0) for limit in tight], np.float64)
    nearly_none = room * _ROUNDING
    growing = np.asarray(asked.any(axis=0))
    parts, tree = 1.0 - growing, _Tree(root, leaves, total)
    while growing.any():
        rates = tree.rates(growing)
        speeds = np.einsum("ij,j->i", asked, rates)
        is_used = speeds > 0
        time = min(
            ((1 - parts[growing]) / rates[growing]).min(),
            (room[is_used] / speeds[is_used]).min(initial=np.inf),
        )
        parts += rates * time
        room -= speeds * time
        growing &= (parts < 1 - _ROUNDING) & ~asked[is_used & (room <= nearly_none)].any(axis=0)
    for leaf, part in zip(leaves, parts.tolist(), strict=True):
        leaf.part, leaf.scarce = part, set()
    for limit in compress(tight, room <= nearly_none):
        for leaf in limit.leaves:
            leaf.scarce.add(limit.resource)


class _Level(NamedTuple):
    """The branches at one depth. Siblings are side by side."""

    rows: slice
    weights: Floats
    parents: Ints
    first_siblings: Ints


class _Tree:
    """As arrays, with a row for each branch, since it is walked once for each leaf that stops."""

    def __init__(self, root: _Branch, leaves: list[_Leaf], total: Amounts) -> None:
        self._levels: list[_Level] = []
        branches, start = [root], 0
        while below := [
            (row, child)
            for row in range(start, len(branches))
            for child in branches[row].children.values()
        ]:
            start, parents = len(branches), np.array([row for row, _ in below])
            weights = np.array([child.weight for _, child in below], np.float64)
            firsts = np.unique(parents, return_index=True)[1]
            self._levels.append(_Level(slice(start, start + len(below)), weights, parents, firsts))
            branches += [_past_only_children(child) for _, child in below]
        rows = {branch.leaf: row for row, branch in enumerate(branches)}
        self._size = len(branches)
        self._rows = np.array([rows[leaf] for leaf in leaves], np.int64)
        self._shares = np.array(
            [[leaf.demand.get(name, 0) / n for name, n in total.items()] for leaf in leaves]
        )

    def rates(self, growing: Mask) -> Floats:
        """How fast each leaf's part grows, if siblings gain dominant share by their weights."""
        gains, scales = np.zeros((self._size, self._shares.shape[1])), np.ones(self._size)
        gains[self._rows] = self._shares * growing[:, None]
        for rows, weights, parents, firsts in reversed(self._levels):
            dominant = gains[rows].max(axis=1)
            scales[rows] = weights / np.where(dominant > 0, dominant, np.inf)
            gains[parents[firsts]] = np.add.reduceat(gains[rows] * scales[rows, None], firsts)
        for rows, _, parents, _ in self._levels:
            scales[rows] *= scales[parents]
        return scales[self._rows]


def _past_only_children(branch: _Branch) -> _Branch:
    while len(branch.children) == 1:
        [branch] = branch.children.values()
    return branch


def _by_queue(leaves: list[_Leaf], *, only_used: bool) -> dict[Queue, Amounts]:
    """Unless `only_used`, a queue deserves all that it asks of a resource that does not run out."""
    exact: dict[Queue, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for leaf in leaves:
        for name, amount in leaf.demand.items():
            is_limited = only_used or name in leaf.scarce
            exact[leaf.queue][name] += amount * (min(leaf.part, 1) if is_limited else 1)
    whole = {
        queue: {name: int(n * (1 + 2 * _ROUNDING)) for name, n in amounts.items()}
        for queue, amounts in exact.items()
    }
    return defaultdict(dict, whole)
