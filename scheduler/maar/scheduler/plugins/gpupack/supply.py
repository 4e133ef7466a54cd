"""One view of GPUs, whether they are extended resources, shared cards or claimed devices."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from maar.api import cards as api
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.counters import NO_COUNTER
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.cards.asks import RESOURCES
from maar.scheduler.devices.cards.cards import Plugin
from maar.scheduler.devices.cards.manager import Cards
from maar.scheduler.devices.cards.registry import Registry
from maar.scheduler.devices.cards.request import CardsRequest
from maar.scheduler.devices.claims.charges import CLASS_KEY
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.claims.matches import Match
from maar.scheduler.devices.claims.pools import Size
from maar.scheduler.devices.claims.request import ClaimsRequest
from maar.scheduler.devices.claims.table import Table
from maar.scheduler.plugins.gpupack.waste import Ask

# Nodes offer these in bulk, to services as much as to jobs.
_NOT_SCARCE = re.compile(
    r"kubernetes\.io/|vpc\.amazonaws\.com/|networking\.gke\.io|kubevirt\.io/|smarter-devices/|rdma/"
    rf"|{CLASS_KEY}(.*\b)?(cpu|memory|net|dranet|nic|rdma|sriov\w*|compute-domain)\b"
)
_CARD_KINDS = {Plugin.VGPU: api.VGPU_NUMBER, Plugin.GPU_SHARE: api.GPU_NUMBER}
_CARD_RESOURCES = frozenset().union(*RESOURCES.values())


@cache
def is_device(resource: str) -> bool:
    return "/" in resource and not _NOT_SCARCE.search(resource)


class Gpus(NamedTuple):
    """Those of one kind, with a row for each node."""

    total: Floats
    whole: Floats
    """Those that nobody uses."""
    memory: Floats
    """Of one of them."""
    left: Floats
    """The free part of each. It has no columns for a kind that cannot be shared."""


class Kind(Protocol):
    counters: Ints | None = None
    """If they can be shared: as `Gpus.left` for all nodes, the counter that stands for each."""

    def on(self, inventory: Inventory, at: Ints) -> Gpus: ...


class Supply:
    """It is good until the nodes or their devices change."""

    def __init__(self, cache: Cache) -> None:
        self._catalog = cache.tracker(Claims).catalog
        registry, native = cache.tracker(Cards).registry, self._catalog.offer.native
        self.kinds: dict[str, Kind] = {}
        """By the resource that counts them."""
        for name, amount in sorted(cache.nodes.total.items()):
            if not (amount and is_device(name)) or name in _CARD_RESOURCES:
                continue
            if name.startswith(CLASS_KEY):
                self.kinds[name] = _Claimed(self._catalog.table, name.removeprefix(CLASS_KEY))
            elif f".{CLASS_KEY}" not in name and (name not in native or native[name].any()):
                self.kinds[name] = _Counted(name)
        for plugin, name in _CARD_KINDS.items():
            if registry.cards[plugin]:
                self.kinds[name] = _Registered(registry, plugin)

    def asks(self, shape: Shape) -> dict[str, Ask]:
        """By kind. Several requests for one kind count as so many of the largest."""
        asks: dict[str, Ask] = {}
        for name, ask in self._asks(shape):
            if ask.cards and name in self.kinds:
                other = asks.get(name, Ask(0, 0))
                asks[name] = Ask(
                    ask.cards + other.cards,
                    max(ask.part, other.part),
                    max(ask.memory, other.memory),
                )
        return asks

    def _asks(self, shape: Shape) -> Iterator[tuple[str, Ask]]:
        for name, amount in shape.requests.items():
            if isinstance(self.kinds.get(name), _Counted):
                yield name, Ask(amount)
        for request in shape.devices:
            if isinstance(request, CardsRequest):
                for each in request.asks.by_container:
                    part = max(each.percentage / 100, each.cores / api.ALL_CORES)
                    memory = 0 if each.percentage else each.memory_mib
                    yield _CARD_KINDS[request.asks.plugin], Ask(each.number, part, memory)
            elif isinstance(request, ClaimsRequest):
                specs = (each.spec for each in request.entries if not each.is_allocated)
                firsts = [each[0] for spec in specs for each in spec.requests if each]
                firsts += [e.request for e in request.extended if e.resource not in self.kinds]
                for first in (each for each in firsts if not each.is_admin):
                    match = self._catalog.match(first.criteria)
                    count = first.number or int(match.counts.max())
                    yield CLASS_KEY + first.criteria.class_name, _share(match, count)


class _Counted(Kind):
    def __init__(self, resource: str) -> None:
        self._resource = resource

    def on(self, inventory: Inventory, at: Ints) -> Gpus:
        total = inventory.allocatable[self._resource][at].astype(float)
        whole = np.maximum(inventory.free(self._resource, at), 0.0)
        return Gpus(total, whole, np.zeros(len(at)), np.zeros((len(at), 0)))


class _Registered(Kind):
    def __init__(self, registry: Registry, plugin: Plugin) -> None:
        table, self._usable = registry.table(plugin), registry.accepted(plugin)
        self.counters = table.memory
        self._amounts, self._slots = np.stack([table.memory, table.cores], axis=2), table.slots
        self._memory = (table.memory_mib * self._usable).max(axis=1).astype(float)

    def on(self, inventory: Inventory, at: Ints) -> Gpus:
        usable = self._usable[at]
        is_open = usable & (inventory.spare(self._slots[at]) > 0)
        left = is_open * _least_free(inventory, self._amounts[at])
        return Gpus(usable.sum(1, float), (left == 1).sum(1, float), self._memory[at], left)


class _Claimed(Kind):
    """A class's devices, but for those that several nodes reach."""

    def __init__(self, table: Table, class_name: str) -> None:
        in_class = table.in_class(class_name).passed
        numbers = np.flatnonzero(in_class & (table.homes >= 0))
        numbers = numbers[np.argsort(table.homes[numbers], kind="stable")]
        homes = table.homes[numbers]
        columns = np.arange(len(homes)) - np.searchsorted(homes, homes)

        def by_node(by_device: Ints) -> Ints:
            shape = table.nodes.size, columns.max(initial=0) + 1, *by_device.shape[1:]
            array = np.full(shape, NO_COUNTER)
            array[homes, columns] = by_device[numbers]
            return array

        self._users, self._capacities = by_node(table.users), by_node(table.capacities)
        memory = np.array([_memory(each)[1] for each in table.sizes], np.int64)
        self._memory = by_node(memory[table.size_codes]).max(axis=1).astype(float)
        is_shareable = np.array([each.allows_multiple for each in table.sizes], np.int64)
        self._is_shareable = by_node(is_shareable[table.size_codes]) > 0
        self.counters = self._users if is_shareable[table.size_codes[in_class]].any() else None
        width = max((len(table.devices[each].consumes) for each in numbers), default=0)
        consumes = np.full((len(table.devices), width, 2), NO_COUNTER)
        for number in numbers[table.are_partitions[numbers]]:
            own = table.devices[number].consumes
            consumes[number, : len(own)] = [(counter.index, amount) for counter, amount in own]
        self._consumes = by_node(consumes)

    def on(self, inventory: Inventory, at: Ints) -> Gpus:
        users, consumes = self._users[at], self._consumes[at]
        is_there = users != NO_COUNTER
        is_unused = inventory.spare(users) >= inventory.allocatable.devices.at(users)
        # An unused partition is of no use while one that overlaps it is allocated.
        is_whole = is_there & is_unused
        if consumes.size:
            is_whole &= (inventory.spare(consumes[..., 0]) >= consumes[..., 1]).all(axis=2)
        left, whole = np.zeros((len(at), 0)), is_whole.sum(1, float)
        if self.counters is not None:
            is_begun = self._is_shareable[at] & ~is_unused
            left = is_whole + is_begun * _least_free(inventory, self._capacities[at])
            whole = (left == 1).sum(1, float)
        return Gpus(is_there.sum(1, float), whole, self._memory[at], left)


def _least_free(inventory: Inventory, counters: Ints) -> Floats:
    """By node and device, the free part of its scarcest counter."""
    sizes = inventory.allocatable.devices.at(counters)
    parts = np.maximum(inventory.spare(counters), 0) / np.maximum(sizes, 1)
    return np.asarray(parts.min(axis=2, where=sizes > 0, initial=1))


def _memory(size: Size) -> tuple[str, int]:
    """The name and amount of the capacity that tells a large device from a small one."""
    return next((each for each in size.whole if each[0].lower().endswith("memory")), ("", 0))


def _share(match: Match, count: int) -> Ask:
    """Apart from memory, it goes by the largest device that suits the request."""
    sizes = match.table.sizes
    if not (codes := np.unique(match.table.size_codes[match.is_shared]).tolist()):
        return Ask(count)
    code = max(codes, key=lambda each: sizes[each].whole)
    whole, taken = dict(sizes[code].whole), dict(match.consumed[code] or ())
    parts = {name: amount / whole[name] for name, amount in taken.items() if amount}
    name, _ = _memory(sizes[code])
    if max(parts.values(), default=0) >= 1:
        return Ask(count)
    parts.pop(name, None)
    return Ask(count, max(parts.values(), default=0), taken.get(name, 0))
