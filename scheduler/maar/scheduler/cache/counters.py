"""What devices have to give, as counters, and who holds how much of each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.arrays import Ints

NO_COUNTER = 0
"""An index that pads arrays. It has nothing to give."""
LARGEST_COUNT = 2**60
_NOTHING = np.zeros(1, np.int64)


class DeviceCounter:
    """Such as the memory of one card. Its index is another's once nothing refers to it."""

    __slots__ = ("__weakref__", "_unused", "index", "name")

    def __init__(self, name: str, index: int, unused: list[int]) -> None:
        self.name, self.index, self._unused = name, index, unused

    def __del__(self) -> None:
        self._unused.append(self.index)


class Hold(NamedTuple):
    """Equal holds count once, however many pods have them."""

    holder: str
    amounts: tuple[tuple[DeviceCounter, int], ...]


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """The devices of one claim, or a pod's cards or CPUs."""

    holder: str
    holds: tuple[Hold, ...]
    charge: Amounts = field(default_factory=dict)
    """What it costs a queue."""
    is_shared: bool = False
    """Other pods may have it too, so its charge is not part of any one pod's resources."""
    is_local: bool = True
    """It changes what is free on the pod's own node only."""

    @property
    def record(self) -> dict[str, str]:
        """What the next scheduler must know of it, and can learn only from the pod."""
        return {}

    def bind_annotations(self, now: float) -> dict[str, str]:
        return {}


class Tally:
    """An amount for each counter. Beyond its array's end they are zero, like its last entry."""

    def __init__(self) -> None:
        self.holds: dict[Hold, int] = {}
        self.amounts: Ints = _NOTHING

    def at(self, indexes: Ints) -> Ints:
        return self.amounts.take(indexes, mode="clip")

    def put(self, counter: DeviceCounter, amount: int) -> None:
        self._reach(counter.index)
        self.amounts[counter.index] = amount

    def add(
        self, allocations: Iterable[Allocation], sign: int = 1, *, of: Tally | None = None
    ) -> None:
        """With `of`, a hold counts only once it is here as often as there."""
        for hold in (hold for each in allocations for hold in each.holds):
            before = self.holds.pop(hold, 0)
            if before + sign:
                self.holds[hold] = before + sign
            if max(before, before + sign) == (of.holds.get(hold) if of else 1):
                for counter, amount in hold.amounts:
                    self._reach(counter.index)
                    self.amounts[counter.index] += amount * sign

    def copy(self) -> Tally:
        same = Tally()
        same.holds, same.amounts = self.holds.copy(), self.amounts.copy()
        return same

    def less(self, other: Tally) -> Tally:
        """Only for reading."""
        rest = Tally()
        rest.amounts = self.amounts - other.at(np.arange(len(self.amounts)))
        return rest

    def _reach(self, index: int) -> None:
        if index + 1 >= len(self.amounts):
            self.amounts = np.pad(self.amounts, (0, 2 * index + 2 - len(self.amounts)))


class Counters:
    def __init__(self, capacity: Tally) -> None:
        self.capacity = capacity
        self._known: WeakValueDictionary[str, DeviceCounter] = WeakValueDictionary()
        self._unused: list[int] = []
        self._count = NO_COUNTER + 1

    def named(self, name: str, capacity: int | None = None) -> DeviceCounter:
        """A new one has nothing to give, until it gets a `capacity`."""
        if (counter := self._known.get(name)) is None:
            index = self._unused.pop() if self._unused else self._count
            self._count = max(self._count, index + 1)
            counter = self._known[name] = DeviceCounter(name, index, self._unused)
            capacity = capacity or 0
        if capacity is not None:
            self.capacity.put(counter, capacity)
        return counter

    def allocation(self, holder: str, amounts: Mapping[str, int]) -> Allocation:
        """The inverse of `amounts_held`."""
        hold = Hold(holder, tuple((self.named(name), n) for name, n in amounts.items()))
        return Allocation(holder=holder, holds=(hold,), is_local=False)


def amounts_held(holds: Iterable[Hold]) -> Amounts:
    """By the counters' names."""
    amounts: Amounts = {}
    for hold in dict.fromkeys(holds):
        for counter, amount in hold.amounts:
            add_to(amounts, {counter.name: amount})
    return amounts
