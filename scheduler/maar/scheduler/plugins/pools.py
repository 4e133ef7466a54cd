"""The nodes that each queue's pods could run on. No other node is part of a share."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from maar.api.quantity import Amounts, add_to
from maar.api.views import Meta, PodSpec, PodView
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import NodeFilter
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.nodegroup import QueueNodeGroups

# Comparing pools takes the square of their number. Beyond this they count as one.
_MOST_POOLS = 64
_CACHED = 4096


class _Nodes(NamedTuple):
    """Sets of nodes, each with a bit for a node."""

    open: int = 0
    selected: int = 0
    """Also those that are cordoned or tainted, where such pods may still run."""

    def joined(self, other: "_Nodes") -> "_Nodes":
        return _Nodes(self.open | other.open, self.selected | other.selected)


class Pool(NamedTuple):
    nodes: int
    """A bit for each."""
    capacity: Amounts
    demand: dict[Queue, Amounts]
    """Of the pods that can use just these nodes."""


class Pools:
    def __init__(
        self, cache: Cache, filters: Sequence[NodeFilter], groups: QueueNodeGroups | None
    ) -> None:
        self._cache = cache
        self._filters = filters
        self._groups = groups
        self._plain = cache.shapes.of(PodView(Meta(), PodSpec()))
        self._for_shape = Memo(self._judge, lambda: cache.nodes.generations.predicates, _CACHED)
        self._usable_capacity = Memo(
            lambda bits: self._capacity(bits, bits, cache.nodes.total),
            lambda: (cache.nodes.generations.predicates, cache.foreign_generation),
            _CACHED,
        )
        self._all_open = Memo(self._find_all_open, lambda: cache.usage_generation)

    @property
    def are_several(self) -> bool:
        """Whether the queues' pods differ in the nodes that are open to them."""
        return len(self._all_open()) > 1

    def partition_of(self, gang: Gang) -> int | None:
        """The nodes that link the gang to its contenders, unless those are all of the queues' pods.

        What a queue has in another partition neither helps nor hinders the gang.
        """
        nodes = reduce(
            or_, (self._nodes(gang.queue, each.pool or each).open for each in gang.shapes), 0
        )
        others = self._all_open()
        while linked := {each for each in others if each & nodes}:
            nodes, others = reduce(or_, linked, nodes), others - linked
        return nodes if nodes and others else None

    def is_within(self, partition: int, queue: Queue, pool: Shape) -> bool:
        return bool(self._nodes(queue, pool).open & partition)

    def open_to(self, queue: Queue, shape: Shape) -> Mask:
        return self._mask(self._nodes(queue, shape.pool or shape).open)

    def _find_all_open(self) -> frozenset[int]:
        queues = self._cache.queues.by_name.values()
        return frozenset(self._nodes(q, each).open for q in queues for each in q.demand if each) - {
            0
        }

    def contested(self, partition: int | None = None) -> list[Pool]:
        """The smallest first. The last has all nodes that any queue has a use for."""
        elsewhere = reduce(or_, self._all_open(), 0) & ~partition if partition else 0
        demands: dict[_Nodes, dict[Queue, Amounts]] = {}
        podless = []
        is_uniform = self._groups is None and not self._cache.node_reservations.active()
        known_nodes: dict[object, _Nodes] = {}
        for queue in self._cache.queues.by_name.values():
            if not (queue.demand and queue.resource):
                continue
            own = []
            for shape, amounts in queue.demand.items():
                if shape and (partition is None or self.is_within(partition, queue, shape)):
                    key = shape if is_uniform else (queue, shape)
                    if (nodes := known_nodes.get(key)) is None:
                        nodes = self._nodes(queue, shape)
                        nodes = known_nodes[key] = _Nodes(nodes.open, nodes.selected & ~elsewhere)
                    own.append(nodes)
                    _add(demands.setdefault(nodes, {}), queue, amounts)
            if None in queue.demand and partition is None:
                podless.append((queue, reduce(_Nodes.joined, own, _Nodes())))
        # Pods to come are taken to be like their queue's others, or else like anybody's.
        known = reduce(_Nodes.joined, demands, _Nodes())
        for queue, used in podless:
            nodes = used if used.selected else known.joined(self._nodes(queue, self._plain))
            _add(demands.setdefault(nodes, {}), queue, queue.demand[None])
        everything = reduce(_Nodes.joined, demands, _Nodes())
        by_nodes: dict[int, dict[Queue, Amounts]] = {everything.selected: {}}
        for nodes, demand in demands.items():
            bits = nodes.open | (nodes.selected & ~everything.open)
            pool = by_nodes.setdefault(
                everything.selected if len(demands) > _MOST_POOLS else bits, {}
            )
            for queue, amounts in demand.items():
                _add(pool, queue, amounts)
        names = self._cache.nodes.total
        return [
            Pool(
                bits,
                self._capacity(bits, everything.open, names)
                if bits & ~everything.open
                else self._usable_capacity(bits),
                by_nodes[bits],
            )
            for bits in sorted(by_nodes, key=lambda bits: (bits.bit_count(), bits))
        ]

    def capacity(self, resource: str, gang: Gang, queues: Iterable[Queue]) -> int:
        """What the gang, those queues or a pod with no rules could use, and all that is in use."""
        shapes = [(gang.queue, each.pool or each) for each in (self._plain, *gang.shapes)]
        shapes += [(q, shape or self._plain) for q in queues for shape in (None, *q.demand)]
        usable = reduce(or_, (self._nodes(*each).open for each in shapes), 0)
        return self._capacity((1 << self._cache.nodes.size) - 1, usable, [resource])[resource]

    def _capacity(self, nodes: int, usable: int, resources: Iterable[str]) -> Amounts:
        """A node that is not `usable` counts only with what still runs on it."""
        inventory, capacity = self._cache.nodes.inventory, {}
        within, is_usable = self._mask(nodes), self._mask(usable)
        for name in resources:
            offered = np.where(is_usable, inventory.allocatable[name], inventory.used[name])
            offered = np.maximum(offered - inventory.foreign[name], 0)
            capacity[name] = int(offered[within].sum(dtype=np.float64))
            if name in self._cache.nodes.from_devices:  # Several nodes may reach one device.
                capacity[name] = min(capacity[name], self._cache.nodes.total[name])
        return capacity

    def _nodes(self, queue: Queue, shape: Shape) -> _Nodes:
        nodes = self._for_shape(shape)
        reservations = self._cache.node_reservations
        if closed := [each for each in reservations.active() if not each.admits(queue)]:
            nodes = nodes._replace(open=nodes.open & _bits(reservations.open_nodes(closed)))
        if self._groups is None:
            return nodes
        allowed = _bits(self._groups.nodes_of(queue))
        return _Nodes(nodes.open & allowed, nodes.selected & allowed)

    def _judge(self, shape: Shape) -> _Nodes:
        nodes = self._cache.nodes
        selected, untainted = nodes.present.copy(), nodes.present.copy()
        for name in shape.requests:
            selected &= nodes.allocatable[name] > 0
        for each in self._filters:
            for verdict in each.filter_nodes(shape):
                (untainted if each.reads == "taints" else selected)[~verdict.allowed] = False
        return _Nodes(_bits(selected & untainted), _bits(selected))

    def _mask(self, bits: int) -> Mask:
        size = self._cache.nodes.size
        packed = np.frombuffer(bits.to_bytes((size + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)


def _add(demand: dict[Queue, Amounts], queue: Queue, amounts: Amounts) -> None:
    """It shares `amounts` if it can, and so changes none in place."""
    if queue in demand:
        add_to(amounts := dict(amounts), demand[queue])
    demand[queue] = amounts


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
