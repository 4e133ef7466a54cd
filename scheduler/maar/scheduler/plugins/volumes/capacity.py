"""The room for new volumes that CSI drivers publish."""

from typing import NamedTuple

import numpy as np

from maar.api.kinds import Object, key_of
from maar.api.selectors import selector_of
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.shapes import LARGEST_AMOUNT
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.volumes.objects import ClaimDemand, Topology, bytes_of
from maar.scheduler.plugins.volumes.promises import Promises
from maar.scheduler.plugins.volumes.reach import Reach


class _Pool(NamedTuple):
    topology: Topology
    largest: int
    """The size of the largest volume that it can make, or -1."""
    total: int


class _Table(NamedTuple):
    """One class's pools. An entry is a pool and a node that reaches it."""

    places: dict[str, int]
    largest: Ints
    total: Ints
    entry_pools: Ints
    entry_nodes: Ints


class Capacities:
    def __init__(self, reach: Reach, promises: Promises) -> None:
        self._reach = reach
        self._promises = promises
        self._pools: dict[str, dict[str, _Pool]] = {}
        self._table = Memo(self._tabulate, lambda: reach.nodes.generations.labels)

    def observe(self, old: Object | None, new: Object | None) -> None:
        if old and (new is None or _identity(old) != _identity(new)):
            del self._pools[old["storageClassName"]][key_of(old)]
            self._table.results.pop(old["storageClassName"], None)
        if new is None:
            return
        class_name, key, pool = new["storageClassName"], key_of(new), _read(new)
        pools = self._pools.setdefault(class_name, {})
        before, pools[key] = pools.get(key), pool
        if before is None:
            self._table.results.pop(class_name, None)
        elif before != pool:
            if table := self._table.results.get(class_name):
                table.largest[table.places[key]] = pool.largest
                table.total[table.places[key]] = pool.total
            for index in self._reach.indexes(pool.topology).tolist():
                self._promises.report(self._reach.nodes.by_index[index].name, [class_name])

    def room_for(self, demand: ClaimDemand, *, besides: Ints | None) -> Mask:
        """`besides` is, by node, what the same pod takes already. None counts nothing as taken."""
        table = self._table(demand.class_name)
        pools, nodes = table.entry_pools, table.entry_nodes
        fits = table.largest[pools] >= demand.size
        if besides is not None:
            promised = self._promises.sizes[demand.class_name].column[nodes]
            taken = np.bincount(pools, promised)[pools] + besides[nodes]
            fits &= (taken == 0) | (taken + demand.size <= table.total[pools])
        mask = self._reach.nowhere()
        mask[nodes[fits]] = True
        return mask

    def _tabulate(self, class_name: str) -> _Table:
        pools = self._pools.get(class_name, {})
        reached = [self._reach.indexes(pool.topology) for pool in pools.values()]
        return _Table(
            places={key: place for place, key in enumerate(pools)},
            largest=np.array([pool.largest for pool in pools.values()], np.int64),
            total=np.array([pool.total for pool in pools.values()], np.int64),
            entry_pools=np.repeat(np.arange(len(pools)), [len(each) for each in reached]),
            entry_nodes=np.concatenate([np.zeros(0, np.int64), *reached]),
        )


def _identity(body: Object) -> object:
    return body["storageClassName"], body.get("nodeTopology")


def _read(body: Object) -> _Pool:
    total, largest = body.get("capacity"), body.get("maximumVolumeSize", body.get("capacity"))
    return _Pool(
        topology=(selector_of(body.get("nodeTopology")),),
        largest=-1 if largest is None else bytes_of(largest),
        total=LARGEST_AMOUNT if total is None else bytes_of(total),
    )
