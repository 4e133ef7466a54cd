"""The cluster's classes and slices, and what follows from them."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.devices.claims import TAINT_RULES
from maar.scheduler.devices.claims.charges import Offer
from maar.scheduler.devices.claims.matches import Match
from maar.scheduler.devices.claims.objects import Criteria, DeviceClass, read_class
from maar.scheduler.devices.claims.pools import Device, Pool, pool_id, read_pool
from maar.scheduler.devices.claims.table import Selectors, Table

_CACHED_MATCHES = 256


class Change(NamedTuple):
    """If both are empty, only nodes have changed."""

    pools: set[str]
    has_rules: bool
    """A class or a taint rule."""


class Catalog:
    """What it shows changes only in `settle`."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.devices: dict[str, Device] = {}
        """Also those of pools with a fault, since they may be in use."""
        self._classes: dict[str, DeviceClass] = {}
        self._slices: dict[str, dict[str, Object]] = {}
        self._pools: dict[str, Pool] = {}
        self._selectors = Selectors()
        self._changed_pools: set[str] = set()
        self._are_rules_new = False
        self._generations = (0, 0)
        self._rebuild()
        self.offer = Offer(self.table)

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        is_edited = not (old and new) or old.get("spec") != new.get("spec")
        if kind is kinds.RESOURCE_SLICE:
            if old:
                del self._slices[pool_id(old)][key_of(old)]
            if new:
                self._slices.setdefault(pool_id(new), {})[key_of(new)] = new
            self._changed_pools.update(pool_id(each) for each in (old, new) if each and is_edited)
            return
        if kind is kinds.DEVICE_CLASS:
            if old:
                del self._classes[key_of(old)]
            if new:
                self._classes[key_of(new)] = read_class(new)
        self._are_rules_new |= is_edited

    def settle(self) -> Change | None:
        """After a change, call `publish`."""
        generations = self.cache.nodes.generations
        change = Change(self._changed_pools, self._are_rules_new)
        if any(change):
            self._changed_pools, self._are_rules_new = set(), False
            for id in change.pools:
                self._read_pool(id)
            self._rebuild()
        elif self._generations != (generations.labels, generations.allocatable):
            self.table.locate()
            change = Change(set(), has_rules=False)
        else:
            return None
        self.offer = Offer(self.table)
        return change

    def publish(self, withdrawn: Iterable[tuple[int, Amounts]], *, is_news: bool) -> None:
        """Makes the offer part of the nodes' allocatable resources, with amounts by node."""
        nodes, total = self.cache.nodes, dict(self.offer.total)
        columns = Columns(nodes.size)
        columns.update({name: each.copy() for name, each in self.offer.columns.items()})
        for index, amounts in withdrawn:
            columns.add(index, amounts)
            add_to(total, amounts)
        nodes.offer_devices(columns, total)
        if is_news:
            self.cache.devices_changed()
        else:  # A scrape may have read the devices since the nodes changed.
            nodes.generations.allocatable += 1
        self._generations = nodes.generations.labels, nodes.generations.allocatable

    def _read_pool(self, id: str) -> None:
        old = self._pools.pop(id, None)
        if slices := self._slices[id]:
            self._pools[id] = read_pool(id, slices.values(), self.cache.nodes.counters)
        else:
            del self._slices[id]
        for device in old.devices if old else ():
            self.devices.pop(device.id, None)
        if slices:
            self.devices.update((each.id, each) for each in self._pools[id].devices)

    def _rebuild(self) -> None:
        rules = [each for kind in TAINT_RULES for each in self.cache.objects[kind].values()]
        pools = list(self._pools.values())
        self.table = Table(self.cache.nodes, pools, self._classes, rules, self._selectors)
        self.match: Callable[[Criteria], Match] = lru_cache(_CACHED_MATCHES)(
            partial(Match, self.table)
        )
