"""What HwameiStor's nodes have free, less what was promised since they said so."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from maar.api.kinds import Kind, Object
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.shapes import LARGEST_AMOUNT
from maar.scheduler.plugins import hwameistor
from maar.scheduler.plugins.volumes.objects import StorageClass
from maar.scheduler.plugins.volumes.reach import NodeAmounts, amounts_by_key
from maar.scheduler.plugins.volumes.storage import Storage

LVM = "lvm.hwameistor.io"
DISK = "disk.hwameistor.io"
POOL_CLASSES = ("HDD", "SSD", "NVMe")


class Measure(Enum):
    THICK_BYTES = auto()
    THIN_BYTES = auto()
    VOLUMES = auto()


class Stock(NamedTuple):
    """Something that a node's LVM pool has a limited amount of."""

    pool_class: str
    measure: Measure


def stock_of(storage_class: StorageClass) -> Stock:
    """The one that the class's volumes take their bytes from."""
    is_thin = storage_class.parameters.get("thin", "").lower() == "true"
    measure = Measure.THIN_BYTES if is_thin else Measure.THICK_BYTES
    return Stock(storage_class.parameters.get("poolClass", ""), measure)


def disk_type_of(storage_class: StorageClass) -> str:
    return storage_class.parameters.get("diskType", "")


class Pools(Tracker):
    def __init__(self, cache: Cache) -> None:
        nodes = cache.nodes
        self.known = amounts_by_key(nodes)
        self.ready = amounts_by_key(nodes)
        """Both by driver, with 1 for such a node."""
        self._nodes = nodes
        self._storage = cache.tracker(Storage)
        self._stocks = amounts_by_key(nodes)
        self._disks = amounts_by_key(nodes)
        """The sizes of available disks, by type and by rank, the largest being 0."""

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        driver = {hwameistor.LVM_NODE: LVM, hwameistor.DISK_NODE: DISK}.get(kind)
        if driver is None or (either := new or old) is None:
            return
        name, status = either["metadata"]["name"], (new or {}).get("status", {})
        self.known[driver].put(name, new is not None)
        self.ready[driver].put(name, status.get("state") == "Ready")
        before = self._amounts(driver, (old or {}).get("status", {}))
        after = self._amounts(driver, status)
        for amounts in before | after:
            amounts.put(name, after.get(amounts, 0))
        if old and before != after:
            self._storage.promises.report(name, (each.name for each in self._classes(driver)))

    def free(self, stock: Stock) -> Ints:
        promises, free = self._storage.promises, self._stocks[stock].column
        for each in self._classes(LVM):
            if stock_of(each) == stock:
                free = free - promises.sizes[each.name].column
            elif stock == (stock_of(each).pool_class, Measure.VOLUMES):
                free = free - promises.counts[each.name].column
        return free

    def has_disks(self, disk_type: str, sizes: list[int]) -> Mask:
        """Each volume takes a whole disk, so the largest must fit the largest, and so on."""
        mask: Mask = np.logical_and.reduce(
            [
                self._disks[disk_type, rank].column >= size
                for rank, size in enumerate(sorted(sizes, reverse=True))
            ]
        )
        promises = self._storage.promises
        alike = {each.name for each in self._classes(DISK) if disk_type_of(each) == disk_type}
        for name in {name for each in alike for name in promises.counts[each].by_name}:
            if (node := self._nodes.by_name.get(name)) and mask[node.index]:
                promised = [each.size for each in promises.on(name) if each.class_name in alike]
                mask[node.index] = all(
                    self._disks[disk_type, rank].by_name.get(name, 0) >= size
                    for rank, size in enumerate(sorted(sizes + promised, reverse=True))
                )
        return mask

    def _classes(self, driver: str) -> Iterator[StorageClass]:
        classes = self._storage.catalog.classes.values()
        return (each for each in classes if each.provisioner == driver)

    def _amounts(self, driver: str, status: Object) -> dict[NodeAmounts, int]:
        pools = status.get("pools") or {}
        if driver == LVM:
            return {self._stocks[stock]: _bounded(free) for stock, free in _lvm_stocks(pools)}
        return {self._disks[place]: _bounded(size) for place, size in _ranked_disks(pools)}


def _lvm_stocks(pools: Object) -> Iterator[tuple[Stock, float]]:
    for name in POOL_CLASSES:
        if pool := pools.get(f"LocalStorage_Pool{name}"):
            thick = pool["totalCapacityBytes"] - pool["usedCapacityBytes"]
            yield Stock(name, Measure.THICK_BYTES), thick
            yield Stock(name, Measure.VOLUMES), pool["totalVolumeCount"] - pool["usedVolumeCount"]
            if thin := pool.get("thinPool"):
                total = thin.get("size", 0) * _ratio(thin.get("overProvisionRatio", ""))
                yield Stock(name, Measure.THIN_BYTES), total - thin.get("totalProvisionedSize", 0)


def _ranked_disks(pools: Object) -> Iterator[tuple[tuple[str, int], int]]:
    sizes: dict[str, list[int]] = {}
    for pool in pools.values():
        for disk in pool.get("disks") or ():
            if disk.get("state") == "Available":
                sizes.setdefault(disk.get("type", ""), []).append(disk.get("capacityBytes", 0))
    for disk_type, each in sizes.items():
        for rank, size in enumerate(sorted(each, reverse=True)):
            yield (disk_type, rank), size


def _ratio(text: str) -> float:
    """HwameiStor takes one that it cannot read for 0."""
    try:
        return float(text)
    except ValueError:
        return 0.0


def _bounded(amount: float) -> int:
    return int(min(amount, LARGEST_AMOUNT)) if amount > 0 else 0
