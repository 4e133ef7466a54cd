"""What each node has to give to pods, and how much of it is taken."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, reduce
from typing import TYPE_CHECKING

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Ints
from maar.scheduler.cache.counters import Allocation, Tally
from maar.scheduler.cache.shapes import Shape

if TYPE_CHECKING:
    from maar.scheduler.cache.nodes import Assignment, Node
    from maar.scheduler.cache.pods import Pod

_ALL = slice(None)


@lru_cache(8)
def _zeros(size: int) -> Ints:
    zeros = np.zeros(size, np.int64)
    zeros.flags.writeable = False
    return zeros


class Columns(dict[str, "Ints"]):
    """An amount for each node, by resource. A resource that is not here reads as zeros."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._zeros = _zeros(size)
        self.devices = Tally()

    def __missing__(self, _: str) -> Ints:
        return self._zeros

    def add(self, index: int, amounts: Mapping[str, int], sign: int = 1) -> None:
        for name, amount in amounts.items():
            if name not in self:
                self[name] = self._zeros.copy()
            self[name][index] += amount * sign

    def count(self, assignment: Assignment, sign: int = 1) -> None:
        self.add(assignment.node.index, assignment.resources, sign)
        if assignment.devices:
            self.devices.add(assignment.devices, sign)

    def grown(self, size: int) -> Columns:
        larger = Columns(size)
        larger.devices = self.devices
        larger.update({name: np.pad(each, (0, size - len(each))) for name, each in self.items()})
        return larger


@dataclass(slots=True, eq=False)
class Inventory:
    """The methods that return another give a view of the same columns, only for reading."""

    allocatable: Columns
    used: Columns
    long_running: Columns
    """The part of `used` that is not expected to end."""
    foreign: Columns
    """The part of `long_running` that other schedulers' pods take."""
    reserved: Columns
    """Promised to gangs other than the one being placed."""
    releasing: Columns | None = None

    @classmethod
    def of(cls, allocatable: Columns) -> Inventory:
        size = allocatable.size
        return cls(allocatable, Columns(size), Columns(size), Columns(size), Columns(size))

    def grown(self, size: int) -> Inventory:
        parts = self.allocatable, self.used, self.long_running, self.foreign, self.reserved
        return Inventory(*(each.grown(size) for each in parts))

    def after(self, releasing: Columns | None) -> Inventory:
        """Once the pods that take `releasing` have ended."""
        if releasing is None:
            return self
        parts = self.allocatable, self.used, self.long_running, self.foreign, self.reserved
        return Inventory(*parts, releasing)

    def unreserved(self) -> Inventory:
        return replace(self, reserved=Columns(self.reserved.size))

    def when_empty(self, staying: Iterable[Pod] = ()) -> Inventory:
        """With only other schedulers' pods left, and these."""
        own = Columns(self.reserved.size)
        for pod in staying:
            if pod.assignment:
                own.count(pod.assignment)
        return replace(self, used=self.foreign, reserved=own)

    def with_pods(self, shape: Shape, counts: Ints) -> Inventory:
        """With so many more pods on each node. They must have no devices."""
        used = Columns(self.used.size)
        used.update(self.used)
        used.update({name: used[name] + counts * n for name, n in shape.requests.items()})
        used.devices = self.used.devices
        return replace(self, used=used)

    def assign(self, assignment: Assignment) -> None:
        self._count(assignment, 1)

    def release(self, assignment: Assignment) -> None:
        self._count(assignment, -1)

    def free(self, name: str, at: Ints | slice | int = _ALL) -> Ints:
        """Negative on a node that is overfull, or promised more than it has free."""
        free: Ints = self.allocatable[name][at] - self.used[name][at]
        if name in self.reserved:
            free -= self.reserved[name][at]
        if self.releasing:
            free += self.releasing[name][at]
        return free

    def spare(self, counters: Ints) -> Ints:
        """As `free`, for the devices' counters of these indexes."""
        taken = self.used.devices.at(counters) + self.reserved.devices.at(counters)
        spare = self.allocatable.devices.at(counters) - taken
        return spare if self.releasing is None else spare + self.releasing.devices.at(counters)

    def is_overbooked(self, allocation: Allocation) -> bool:
        """Whether more is in use of one of its devices than there is. Two schedulers can do so."""
        at = np.array([c.index for hold in allocation.holds for c, _ in hold.amounts], np.int64)
        capacity = self.allocatable.devices.at(at)
        return bool(((capacity > 0) & (self.used.devices.at(at) > capacity)).any())

    def slots(self, shape: Shape, at: Ints | slice = _ALL) -> Ints:
        """How many such pods each of these nodes has room for."""
        return self._slots(shape, at, lambda name: self.free(name, at))

    def slots_of_each(self, shapes: Iterable[Shape], at: Ints) -> Iterator[Ints]:
        """As `slots`, but it reads each resource only once."""
        free = cache(lambda name: self.free(name, at))
        return (self._slots(shape, at, free) for shape in shapes)

    def shortage(self, node: Node, amounts: Amounts) -> Amounts:
        """What must be freed on the node before it has these amounts. Empty if they fit."""
        at, asked = node.index, amounts.items()
        return {name: short for name, n in asked if (short := n - int(self.free(name, at))) > 0}

    def _count(self, assignment: Assignment, sign: int) -> None:
        self.used.count(assignment, sign)
        if assignment.pod.is_long_running:
            self.long_running.count(assignment, sign)
            if assignment.pod.gang is None:
                self.foreign.count(assignment, sign)

    def _slots(self, shape: Shape, at: Ints | slice, free: Callable[[str], Ints]) -> Ints:
        counts = [free(name) // n if n > 1 else free(name) for name, n in shape.requests.items()]
        slots: Ints = np.maximum(reduce(np.minimum, counts), 0)
        for request in shape.devices:
            if len(roomy := slots.nonzero()[0]):
                nodes = np.arange(self.used.size)[at][roomy]
                slots[roomy] = np.minimum(slots[roomy], request.slots(self, nodes))
        return slots
