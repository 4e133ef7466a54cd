"""The nodes, as columns: one array for each resource or label, with an entry for each node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from maar.api.kinds import Object
from maar.api.quantity import Amounts, add_to, amounts_of
from maar.api.selectors import Selector, requirements_of
from maar.api.views import Image, NodeView
from maar.scheduler.cache.arrays import Ints, LabelValues, Mask
from maar.scheduler.cache.counters import Allocation, Counters, Hold
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.inventory import Columns, Inventory
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import LARGEST_AMOUNT

NODE_NAME = "metadata.name"
"""Stands for a label that each node has, with its name."""

_FIRST_SIZE = 16
_CACHED_TIERS = 64


@dataclass(slots=True, eq=False)
class Node:
    name: str
    index: int
    view: NodeView | None = None
    """None when pods are bound to a node that does not exist."""
    pods: dict[str, Pod] = field(default_factory=dict)


class Assignment(NamedTuple):
    """Where a pod is or is to go, and what it takes there."""

    pod: Pod
    node: Node
    resources: Amounts
    """With the charges for its devices, but for those that it shares."""
    devices: tuple[Allocation, ...] = ()

    @classmethod
    def of(cls, pod: Pod, node: Node, devices: tuple[Allocation, ...] = ()) -> Self:
        if not devices:
            return cls(pod, node, pod.shape.requests, devices)
        resources = dict(pod.shape.without_devices)
        for each in devices:
            if not each.is_shared:
                add_to(resources, each.charge)
        return cls(pod, node, resources, devices)

    @property
    def without_devices(self) -> Amounts:
        resources = dict(self.resources)
        for each in self.devices:
            add_to(resources, {} if each.is_shared else each.charge, -1)
        return {name: amount for name, amount in resources.items() if amount}

    @property
    def holds(self) -> list[Hold]:
        return [hold for each in self.devices for hold in each.holds]

    @property
    def is_local(self) -> bool:
        return all(each.is_local for each in self.devices)


def quota_of(assignments: Iterable[Assignment]) -> Amounts:
    total: Amounts = {}
    shared = {}
    for each in assignments:
        add_to(total, each.resources)
        for allocation in each.devices:
            if allocation.is_shared:
                shared[allocation.holder] = allocation.charge
    for charge in shared.values():
        add_to(total, charge)
    return total


@dataclass(slots=True)
class Generations:
    """Each rises when that aspect of any node changes, and all when a node comes or goes."""

    labels: int = 0
    """With the declared features."""
    taints: int = 0
    """With cordons and conditions."""
    allocatable: int = 0
    """With the devices."""
    images: int = 0

    @property
    def predicates(self) -> int:
        """Rises with whatever decides where a pod may go."""
        return self.labels + self.taints + self.allocatable


class Nodes:
    """A node keeps its index while it exists or has pods. Arrays have `size` entries."""

    def __init__(self) -> None:
        self.size = _FIRST_SIZE
        self.by_name: dict[str, Node] = {}
        self.by_index: dict[int, Node] = {}
        self.generations = Generations()
        self.images: dict[str, dict[int, int]] = {}
        """By an image's name, its size on each node that has it."""
        self.present: Mask = np.zeros(self.size, np.bool_)
        self.cordoned: Mask = np.zeros(self.size, np.bool_)
        self._set_inventory(Inventory.of(Columns(self.size)))
        self.counters = Counters(self.allocatable.devices)
        self.total: Amounts = {}
        self.from_devices = Columns(self.size)
        """The part of `allocatable` that no node reports, and that its devices make up."""
        self._total_from_devices: Amounts = {}
        self.unlimited: frozenset[str] = frozenset()
        """Resources that every node counts as having enough of, since an extender judges them."""
        self.tick = 0
        self.changed_at: Ints = np.zeros(self.size, np.int64)
        """The tick at which each node's load last changed."""
        self._spare = list(reversed(range(self.size)))
        self._label_values: dict[str, LabelValues] = {}
        self._name_ranks: Ints | None = None
        self._tiers = lru_cache(_CACHED_TIERS)(self._new_tier)

    def named(self, name: str) -> Node:
        if name not in self.by_name:
            if not self._spare:
                self._grow()
            node = Node(name, self._spare.pop())
            self.by_name[name] = self.by_index[node.index] = node
        return self.by_name[name]

    def put(self, name: str, view: NodeView | None) -> bool:
        """Returns whether it changed in a way that can matter to a waiting pod."""
        node, generations = self.named(name), self.generations
        old, node.view, before = node.view, view, generations.predicates
        was, now = (_aspects(each) if each else (None, None, None, ()) for each in (old, view))
        if was[0] != now[0]:
            self._relabel()
        generations.taints += was[1] != now[1]
        if was[2] != now[2]:
            for each, sign in ((old, -1), (view, 1)):
                if each:
                    self._offer(node.index, each, sign)
        if was[3] != now[3] or not (old and view):
            self._index_images(node.index, set(was[3]), set(now[3]))
        self.present[node.index] = view is not None
        self.cordoned[node.index] = view is not None and view.spec.unschedulable
        self.drop_if_unused(node)
        return generations.predicates != before

    def set_unlimited(self, resources: frozenset[str]) -> None:
        for index, view in self.views():
            self._offer(index, view, -1)
        self.unlimited = resources
        for index, view in self.views():
            self._offer(index, view, 1)

    def drop_if_unused(self, node: Node) -> None:
        if node.view is None and not node.pods:
            del self.by_name[node.name], self.by_index[node.index]
            self._spare.append(node.index)

    def offer_devices(self, columns: Columns, total: Amounts) -> None:
        """Replaces `from_devices`. A device that several nodes reach is once in the `total`."""
        for name in columns.keys() | self.from_devices.keys():
            self.allocatable[name] = (
                self.allocatable[name] + columns[name] - self.from_devices[name]
            )
        add_to(self.total, self._total_from_devices, -1)
        add_to(self.total, total)
        self.from_devices, self._total_from_devices = columns, total

    def load(self, assignment: Assignment, sign: int) -> None:
        pod, node = assignment.pod, assignment.node
        if sign > 0:
            node.pods[pod.key] = pod
            self.inventory.assign(assignment)
        else:
            del node.pods[pod.key]
            self.inventory.release(assignment)
        self._stamp(assignment)

    def hold(self, allocation: Allocation, sign: int, *, is_foreign: bool = False) -> None:
        """For devices that are allocated, though to no pod on a node."""
        for each in (self.used, self.long_running, self.inventory.foreign)[
            : 3 if is_foreign else 1
        ]:
            each.devices.add([allocation], sign)
        self.rescore()

    def reserve(self, assignments: Iterable[Assignment], sign: int) -> None:
        for each in assignments:
            # A device that is both in use and reserved must not count twice against the others.
            self.reserved.count(
                each._replace(resources=each.without_devices) if each.devices else each, sign
            )
            self._stamp(each)

    def rescore(self) -> None:
        """Something that scores depend on has changed for every node."""
        self.tick += 1
        self.changed_at[:] = self.tick

    def idle(self, resource: str) -> int:
        """The unused total over nodes that take new pods, whoever it is reserved for."""
        unused = np.maximum(self.allocatable[resource] - self.used[resource], 0)
        return int(unused[~self.cordoned].sum(dtype=np.float64))

    def views(self) -> list[tuple[int, NodeView]]:
        return [(index, node.view) for index, node in self.by_index.items() if node.view]

    def label_values(self, label: str) -> LabelValues:
        if label not in self._label_values:
            codes = np.full(self.size, -1, np.int64)
            values: dict[str, int] = {}
            for index, view in self.views():
                meta = view.metadata
                if (
                    value := meta.name if label == NODE_NAME else meta.labels.get(label)
                ) is not None:
                    codes[index] = values.setdefault(value, len(values))
            self._label_values[label] = LabelValues(codes, list(values))
        return self._label_values[label]

    def tier(self, *labels: str) -> Tier:
        """The lowest tier of the domain tree that these labels make, the widest first."""
        return self._tiers(labels)

    def matching(self, selector: Selector) -> Mask:
        mask = self.present.copy()
        for requirement in selector:
            codes, values = self.label_values(requirement.key)
            # The code -1 picks the last answer, which is the one for an absent label.
            mask &= np.array([requirement.accepts(value) for value in (*values, None)])[codes]
        return mask

    def matching_any(self, terms: Iterable[Object]) -> Mask:
        """The nodes that match at least one NodeSelectorTerm. An empty term matches none."""
        allowed = np.zeros(self.size, np.bool_)
        for term in terms:
            labels = requirements_of(term.get("matchExpressions"))
            names = requirements_of(term.get("matchFields"))
            if labels or names:
                mask = self.matching(labels)
                for requirement in names:
                    named = np.zeros(self.size, np.bool_)
                    known = filter(None, map(self.by_name.get, requirement.values))
                    named[[node.index for node in known]] = True
                    mask &= named if requirement.operator == "In" else ~named
                allowed |= mask
        return allowed

    @property
    def name_ranks(self) -> Ints:
        """Each node's place in the order of names, which breaks ties."""
        if self._name_ranks is None:
            ordered = [self.by_name[name].index for name in sorted(self.by_name)]
            self._name_ranks = np.zeros(self.size, np.int64)
            self._name_ranks[ordered] = np.arange(len(ordered))
        return self._name_ranks

    def _new_tier(self, labels: tuple[str, ...]) -> Tier:
        if not labels:
            return Tier(self.present.astype(np.int64) - 1, [()])
        own = Tier.of(self.label_values(labels[-1]), labels[-1], labels[-1])
        return self._tiers(labels[:-1]).divided(own) if labels[1:] else own

    def _set_inventory(self, inventory: Inventory) -> None:
        self.inventory = inventory
        # Short names for what plugins read.
        self.allocatable, self.free = inventory.allocatable, inventory.free
        self.used, self.reserved = inventory.used, inventory.reserved
        self.long_running = inventory.long_running

    def _offer(self, index: int, view: NodeView, sign: int) -> None:
        unlimited = dict.fromkeys(self.unlimited, LARGEST_AMOUNT)
        amounts = amounts_of(view.status.allocatable) | unlimited
        amounts = {key: min(amount, LARGEST_AMOUNT - 1) for key, amount in amounts.items()}
        self.allocatable.add(index, amounts, sign)
        add_to(self.total, amounts, sign)
        self.generations.allocatable += 1

    def _index_images(self, index: int, old: set[Image], new: set[Image]) -> None:
        self.generations.images += 1
        for name in {name for image in old - new for name in image.names or ()}:
            self.images.get(name, {}).pop(index, None)
            if not self.images.get(name, True):
                del self.images[name]
        for image in new - old:
            for name in image.names or ():
                self.images.setdefault(name, {})[index] = image.size_bytes

    def _stamp(self, assignment: Assignment) -> None:
        self.tick += 1
        self.changed_at[assignment.node.index] = self.tick
        if assignment.devices and not assignment.is_local:
            self.rescore()

    def _relabel(self) -> None:
        self.generations.labels += 1
        self._label_values = {}
        self._tiers.cache_clear()
        self._name_ranks = None

    def _grow(self) -> None:
        extra = max(self.size // 4, _FIRST_SIZE)
        self._spare = list(reversed(range(self.size, self.size + extra)))
        self.size += extra
        self.present = np.pad(self.present, (0, extra))
        self.cordoned = np.pad(self.cordoned, (0, extra))
        self.changed_at = np.pad(self.changed_at, (0, extra))
        self._set_inventory(self.inventory.grown(self.size))
        self.from_devices = self.from_devices.grown(self.size)
        self._relabel()
        self.generations.taints += 1
        self.generations.allocatable += 1


def _aspects(view: NodeView) -> tuple[object, object, object, tuple[Image, ...]]:
    """In the order of `Generations`."""
    status = view.status
    labels, taints = (
        (view.metadata.labels, status.declared_features),
        (view.spec, status.conditions),
    )
    return labels, taints, status.allocatable, status.images
