"""Each node's cards, and the same as arrays."""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maar.api import cards as api
from maar.api.quantity import amounts_of
from maar.api.views import NodeView
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.counters import Counters, DeviceCounter
from maar.scheduler.cache.nodes import Nodes

_MOST_CARDS = 64
_UNLIMITED_SLOTS = 2**16


class Plugin(Enum):
    VGPU = "vgpu"
    GPU_SHARE = "gpu-share"


class Card(NamedTuple):
    """Under gpu-share, its `uuid` is its index."""

    spec: api.RegisteredCard
    memory: DeviceCounter
    slots: DeviceCounter
    cores: DeviceCounter

    @classmethod
    def of(cls, counters: Counters, node: str, spec: api.RegisteredCard) -> "Card":
        sizes = {"memory": spec.memory_mib, "slots": spec.slots, "cores": api.ALL_CORES}
        return cls(spec, *(counters.named(f"{node}:{spec.uuid}:{k}", n) for k, n in sizes.items()))

    def takes(self, memory: int, cores: int) -> list[tuple[DeviceCounter, int]]:
        """A container with all cores has the card to itself."""
        slots = max(self.spec.slots, 1) if cores >= api.ALL_CORES else 1
        return [(self.memory, memory), (self.slots, slots), (self.cores, cores)]


class Registration(NamedTuple):
    """What a node tells of one plugin's cards."""

    cards: tuple[api.RegisteredCard, ...] = ()
    fault: str = ""


def registrations(view: NodeView | None) -> dict[Plugin, Registration]:
    if view is None:
        return {}
    annotations, offered, found = view.metadata.annotations, view.status.allocatable, {}
    if text := annotations.get(api.REGISTER):
        try:
            found[Plugin.VGPU] = Registration(tuple(api.parse_register(text)))
        except ValueError as error:
            found[Plugin.VGPU] = Registration(
                fault=f"the annotation {api.REGISTER} is malformed: {error}"
            )
    if api.GPU_NUMBER in offered:
        found[Plugin.GPU_SHARE] = _split_evenly(view)
    return found


def _split_evenly(view: NodeView) -> Registration:
    offered = amounts_of(view.status.allocatable)
    count, memory = offered[api.GPU_NUMBER], offered.get(api.GPU_MEMORY, 0)
    bad = view.metadata.annotations.get(api.UNHEALTHY_IDS, "").replace(",", " ").split()
    if not all(each.isdecimal() for each in bad):
        return Registration(
            fault=f"the annotation {api.UNHEALTHY_IDS} is malformed: write it like 0,3"
        )
    if count > _MOST_CARDS:
        return Registration(fault=f"{api.GPU_NUMBER} is above {_MOST_CARDS}")
    return Registration(
        tuple(
            api.RegisteredCard(str(n), _UNLIMITED_SLOTS, memory // count, "", str(n) not in bad)
            for n in range(count)
        )
    )


class Table:
    """One plugin's cards. Its arrays have a row for each node, and a column for each card."""

    def __init__(self, nodes: Nodes, by_name: Mapping[str, list[Card]]) -> None:
        self.nodes = nodes
        self.cards = {nodes.by_name[name].index: cards for name, cards in by_name.items()}
        """By the node's index."""
        self._width = max(map(len, self.cards.values()), default=0) or 1

    @cached_property
    def memory(self) -> Ints:
        """The counters' indexes, as are `slots` and `cores`."""
        return self.array(lambda card: card.memory.index)

    @cached_property
    def slots(self) -> Ints:
        return self.array(lambda card: card.slots.index)

    @cached_property
    def cores(self) -> Ints:
        return self.array(lambda card: card.cores.index)

    @cached_property
    def memory_mib(self) -> Ints:
        return self.array(lambda card: card.spec.memory_mib)

    @cached_property
    def present(self) -> Mask:
        return self.memory > 0

    def array(self, value: Callable[[Card], int]) -> Ints:
        array = np.zeros((self.nodes.size, self._width), np.int64)
        for index, cards in self.cards.items():
            array[index, : len(cards)] = [value(each) for each in cards]
        return array
