"""Divides the nodes among the queues that can use them, by weight, at each level of the tree."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

from maar.api.quantity import PODS, Amounts, add_to
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import Shares
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.pools import Pool, Pools

_Contender: TypeAlias = tuple[int, int, int]
"""A weight, a floor and a ceiling."""


class Division(NamedTuple):
    shares: dict[Queue, Amounts]
    own: dict[Queue, Amounts]
    nothing: Amounts
    """The share of a queue that wants none."""


class Proportion(Shares):
    by_weight = True
    pools: Pools
    """The Framework sets it, since it follows the other plugins' filters."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._division = Memo(self._divide, lambda: cache.usage_generation)

    def against(self, gang: Gang) -> Shares:
        if (partition := self.pools.partition_of(gang)) is None:
            return self
        is_within = partial(self.pools.is_within, partition)
        return _Partition(self._division(partition), self._cache.tracker(_UseByPool), is_within)

    def deserved(self, queue: Queue) -> Amounts:
        division = self._division()
        return division.shares.get(queue, division.nothing)

    def deserved_by_own_gangs(self, queue: Queue) -> Amounts:
        division = self._division()
        return division.own.get(queue, division.nothing)

    def _divide(self, partition: int | None = None) -> Division:
        pools, root = self.pools.contested(partition), self._cache.queues.root
        offered = self._cache.capacity.items()
        nothing = {name: 0 for name, amount in offered if amount and name != PODS}
        division = Division(defaultdict(nothing.copy), defaultdict(nothing.copy), nothing)
        for name in nothing:
            demand = _attainable(root, pools, name)
            tree = _Tree(root, name, demand, keeps_guarantees=partition is None)
            tree.divide(root, pools[-1].capacity[name])
            for amounts, found in ((division.shares, tree.shares), (division.own, tree.own)):
                for queue, amount in found.items():
                    amounts[queue][name] = amount
        return division


class _UseByPool(Tracker):
    def __init__(self, cache: Cache) -> None:
        self.by_queue: dict[Queue, dict[Shape, Amounts]] = {}
        self._queues: dict[Pod, Queue] = {}

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if not (pod.gang and pod.shape.pool):
            return
        queue = self._queues.setdefault(pod, pod.gang.queue) if sign > 0 else self._queues.pop(pod)
        pools = self.by_queue.setdefault(queue, {})
        add_to(pools.setdefault(pod.shape.pool, {}), pod.resources, sign)
        if not pools[pod.shape.pool][PODS]:
            del pools[pod.shape.pool]
        if not pools:
            del self.by_queue[queue]


class _Partition(Shares):
    """A queue's share of one partition, and all that it has elsewhere, which is not in question."""

    by_weight = True

    def __init__(
        self, division: Division, use: _UseByPool, is_within: Callable[[Queue, Shape], bool]
    ) -> None:
        self._division = division
        self._use = use
        self._is_within = is_within

    def deserved(self, queue: Queue) -> Amounts:
        return self._with_others(queue, self._division.shares)

    def deserved_by_own_gangs(self, queue: Queue) -> Amounts:
        return self._with_others(queue, self._division.own)

    def _with_others(self, queue: Queue, shares: dict[Queue, Amounts]) -> Amounts:
        total = dict(shares.get(queue, self._division.nothing))
        for pool, used in self._use.by_queue.get(queue, {}).items():
            if not self._is_within(queue, pool):
                add_to(total, {name: amount for name, amount in used.items() if name in total})
        return total


def _attainable(root: Queue, pools: list[Pool], resource: str) -> Counter[Queue]:
    """Each queue's demand, less what it cannot get of the pools that its pods are confined to."""
    settled: dict[int, Counter[Queue]] = {}
    for pool in pools:
        demand = Counter({q: n for q, each in pool.demand.items() if (n := each.get(resource))})
        for inner in [nodes for nodes in settled if not nodes & ~pool.nodes]:
            demand += settled.pop(inner)
        if pool is not pools[-1] and demand.total() > pool.capacity[resource]:
            tree = _Tree(root, resource, demand, keeps_guarantees=False)
            tree.divide(root, pool.capacity[resource])
            demand = Counter(tree.own)
        settled[pool.nodes] = demand
    return demand


class _Tree:
    """For one resource. With `keeps_guarantees`, a queue gets its own even if it wants less."""

    def __init__(
        self, root: Queue, resource: str, demand: Counter[Queue], *, keeps_guarantees: bool
    ) -> None:
        self.shares: dict[Queue, int] = {}
        self.own: dict[Queue, int] = {}
        """Without what goes to the queue's children."""
        self._resource = resource
        self._demand = demand
        self._keeps_guarantees = keeps_guarantees
        self._children: dict[Queue, dict[Queue, None]] = {}
        self._contenders: dict[Queue, _Contender] = {}
        for queue in demand:
            while queue is not root:
                parent = queue.parent
                if (children := self._children.get(parent)) is not None:
                    children[queue] = None
                    break
                self._children[parent], queue = {queue: None}, parent
        self._measure(root)

    def divide(self, queue: Queue, amount: int) -> None:
        self.shares[queue] = self.own[queue] = amount
        if children := self._children.get(queue):
            # A parent's own PodGroups count as one more child.
            contenders = [(1, 0, self._demand[queue]), *map(self._contenders.__getitem__, children)]
            self.own[queue], *amounts = _fill(contenders, amount)
            parts = dict(zip(children, amounts, strict=True))
            self.shares |= parts
            self.own |= parts
            for child in parts.keys() & self._children.keys():
                self.divide(child, parts[child])

    def _measure(self, queue: Queue) -> _Contender:
        if queue.guarded and self._keeps_guarantees:
            self._children.setdefault(queue, {}).update(dict.fromkeys(queue.guarded))
        floor, wanted = 0, self._demand[queue]
        for child in self._children.get(queue, ()):
            _, least, most = self._measure(child)
            floor, wanted = floor + least, wanted + most
        if queue.capability:
            wanted = min(wanted, queue.capability.get(self._resource, wanted))
        if queue.guarantee or floor:
            floor = max(floor, queue.guarantee.get(self._resource, 0))
            floor = floor if self._keeps_guarantees else min(floor, wanted)
            wanted = max(floor, wanted)
        contender = self._contenders[queue] = queue.spec.weight, floor, wanted
        return contender


def _fill(contenders: list[_Contender], capacity: int) -> list[int]:
    """Raises one level, of which each gets its weight, between its floor and its ceiling."""
    _, floors, ceilings = zip(*contenders, strict=True)
    if sum(ceilings) <= capacity:
        return list(ceilings)
    # As the level passes a floor the queue starts to grow, and at its ceiling it stops.
    steps = sorted(
        (bound / weight, sign * bound, sign * weight)
        for weight, floor, ceiling in contenders
        if floor < ceiling
        for bound, sign in ((floor, 1), (ceiling, -1))
    )
    left, weights = capacity - sum(floors), 0
    for level, amount, weight in steps:
        if level * weights >= left and weights:
            break
        left, weights = left + amount, weights + weight
    return [
        min(max(left * weight // max(weights, 1), floor), ceiling)
        for weight, floor, ceiling in contenders
    ]
