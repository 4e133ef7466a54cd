"""What devices count as in queues' quotas, under Volcano's keys."""

from collections.abc import Mapping

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.devices.claims.pools import SHARES, Consumed
from maar.scheduler.devices.claims.table import Table

CLASS_KEY = "deviceclass/"


def charge_for(class_name: str, consumed: Consumed, extended_resource: str = "") -> Amounts:
    """Of one device. Its class's extended resource counts too, or a cap on that would be void."""
    key = CLASS_KEY + class_name
    charge = {f"{name}.{key}": -(-amount // 1000) for name, amount in consumed if amount}
    return {key: 1} | charge | ({extended_resource: 1} if extended_resource else {})


class Offer:
    """What the devices add to their nodes' allocatable resources, so that shares divide them."""

    def __init__(self, table: Table) -> None:
        nodes = table.nodes
        self.columns = Columns(nodes.size)
        self.total: Amounts = {}
        self.classes: dict[str, str] = {}
        """By extended resource, the class that stands in for it on some node."""
        self.native: dict[str, Mask] = {}
        """By those resources, the nodes that have it from a device plugin."""
        self._table = table
        for name in table.classes if table.devices else ():
            amounts = [charge_for(name, size.whole) for size in table.sizes]
            for each, size in zip(amounts, table.sizes, strict=True):
                each[CLASS_KEY + name] = SHARES if size.allows_multiple else 1
            for key in dict.fromkeys(key for each in amounts for key in each):
                by_size = np.array([each.get(key, 0) for each in amounts], np.float64)
                by_device = by_size[table.size_codes] * table.in_class(name).passed
                if total := table.total(by_device):
                    self.columns[key], self.total[key] = table.per_node(by_device), total
        for resource, name in _newest_classes(table).items():
            self._stand_in(resource, name)
        self.resources: Mapping[str, str] = {name: r for r, name in self.classes.items()}
        """By class."""
        self.with_plugins = {name for name, native in self.native.items() if native.any()}
        """Those resources that some node has from a device plugin."""

    def _stand_in(self, resource: str, class_name: str) -> None:
        nodes, key = self._table.nodes, CLASS_KEY + class_name
        native = nodes.allocatable[resource] > nodes.from_devices[resource]
        if (column := self.columns[key] * ~native).any():
            self.classes[resource], self.native[resource] = class_name, native
            self.columns[resource] = column
            self.total[resource] = min(int(column.sum()), self.total[key])


def _newest_classes(table: Table) -> dict[str, str]:
    """Of those made in the same second, the first by name wins."""
    by_name = sorted(table.classes.values(), reverse=True)
    ordered = sorted(by_name, key=lambda each: each.created)
    return {each.extended_resource: each.name for each in ordered if each.extended_resource}
