"""The cluster's classes and slices, and what follows from them."""

from collections.abc import Callable
from functools import lru_cache, partial

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.devices.claims import TAINT_RULES
from maar.scheduler.devices.claims.charges import Offer
from maar.scheduler.devices.claims.matches import Match
from maar.scheduler.devices.claims.objects import Criteria, DeviceClass, read_class
from maar.scheduler.devices.claims.pools import Device, Pool, pool_id, read_pool
from maar.scheduler.devices.claims.table import Selectors, Table

_CACHED_MATCHES = 256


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
        self._is_changed = False
        self._generations = (0, 0)
        self._rebuild()

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.RESOURCE_SLICE:
            if old:
                del self._slices[pool_id(old)][key_of(old)]
            if new:
                self._slices.setdefault(pool_id(new), {})[key_of(new)] = new
            self._changed_pools.update(pool_id(each) for each in (old, new) if each)
        elif kind is kinds.DEVICE_CLASS:
            if old:
                del self._classes[key_of(old)]
            if new:
                self._classes[key_of(new)] = read_class(new)
        self._is_changed |= not (old and new) or old.get("spec") != new.get("spec")

    def settle(self) -> set[str] | None:
        """Returns the pools that changed, or None if the table is the same as before."""
        generations = self.cache.nodes.generations
        are_nodes_new = self._generations != (generations.labels, generations.allocatable)
        if not (self._is_changed or are_nodes_new):
            return None
        changed, self._changed_pools = self._changed_pools, set()
        is_edited, self._is_changed = self._is_changed, False
        for id in changed:
            self._read_pool(id)
        self._rebuild()
        self.cache.nodes.offer_devices(self.offer.columns, self.offer.total)
        if is_edited:
            self.cache.devices_changed()
        self._generations = generations.labels, generations.allocatable
        return changed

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
        self.offer = Offer(self.table)
        self.match: Callable[[Criteria], Match] = lru_cache(_CACHED_MATCHES)(
            partial(Match, self.table)
        )
