"""Hierarchical DRF: each queue deserves what it would get if all demand arrived at once.

From nothing, the children of each branch gain dominant share in the ratio of their weights. A
queue stops once it has all that it asks for, or needs a resource that has run out, and the others
go on. Order and reclaim then go by these shares, as under `proportion`.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from maar.api.hierarchy import steps_of
from maar.api.quantity import PODS, Amounts, add_to
from maar.scheduler.cache.queues import Queue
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
        while True:
            _fill(self._tree(leaves), leaves, list(_limits(leaves, pools, total, aside)), total)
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
    left: list[tuple[_Limit, float]] = []
    for limit in limits:
        users = [each for each in limit.leaves if limit.resource in each.demand]
        if sum(each.demand[limit.resource] for each in users) > limit.amount:
            left.append((limit._replace(leaves=users), max(limit.amount, 0)))
    limited = {each for limit, _ in left for each in limit.leaves}
    for leaf in leaves:
        leaf.part, leaf.scarce = float(leaf not in limited), set()
    growing = limited
    while growing:
        rates = _rates(root, growing, total)[0]
        speeds = [
            sum(rates[each] * each.demand[limit.resource] for each in limit.leaves if each in rates)
            for limit, _ in left
        ]
        ends = (room / speed for (_, room), speed in zip(left, speeds, strict=True) if speed)
        time = min([*((1 - leaf.part) / rate for leaf, rate in rates.items()), *ends])
        for leaf, rate in rates.items():
            leaf.part += rate * time
        left = [(each, room - v * time) for (each, room), v in zip(left, speeds, strict=True)]
        for limit, room in left:
            for leaf in limit.leaves if room <= limit.amount * _ROUNDING else ():
                leaf.scarce.add(limit.resource)
        growing = {each for each in growing if each.part < 1 - _ROUNDING and not each.scarce}


def _rates(
    branch: _Branch, growing: set[_Leaf], total: Amounts
) -> tuple[dict[_Leaf, float], dict[str, float]]:
    """The parts that its leaves gain, and the shares that it gains, with one of dominant share."""
    rates: dict[_Leaf, float] = {}
    shares: dict[str, float] = defaultdict(float)
    if (leaf := branch.leaf) and leaf in growing:
        rates[leaf], shares = 1.0, {name: n / total[name] for name, n in leaf.demand.items()}
    for step, child in list(branch.children.items()):
        below, gained = _rates(child, growing, total)
        if not below:
            del branch.children[step]
        rates.update((each, rate * child.weight) for each, rate in below.items())
        for name, share in gained.items():
            shares[name] += share * child.weight
    dominant = max(shares.values(), default=1.0)
    return (
        {each: rate / dominant for each, rate in rates.items()},
        {name: share / dominant for name, share in shares.items()},
    )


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
