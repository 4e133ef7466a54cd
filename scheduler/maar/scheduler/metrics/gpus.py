"""Gauges of the GPUs that lie idle, and of those that are stranded."""

import numpy as np

from maar.api.quantity import CPU, MEMORY
from maar.kube.metrics import Family, Page
from maar.scheduler.cache.cache import Cache
from maar.scheduler.plugins.gpupack.size_counts import size_counts_of
from maar.scheduler.plugins.gpupack.waste import Room

_IDLE = Family("maar_idle_gpus", "GPUs, and parts of them, that no pod holds.", ("resource",))
_STRANDED = Family(
    "maar_stranded_gpus", "The idle GPUs that a typical pod's size cannot use.", ("resource",)
)


def collect_gpus(page: Page, cache: Cache) -> None:
    # A scrape may come between a change of the nodes and the next step.
    cache.settle_devices()
    if (sizes := size_counts_of(cache)) is None:
        return
    nodes = cache.nodes
    inventory, at = nodes.inventory.unreserved(), np.flatnonzero(nodes.present & ~nodes.cordoned)
    cpu, memory = (np.maximum(inventory.free(name, at), 0.0) for name in (CPU, MEMORY))
    for name, kind in sizes.supply.kinds.items():
        gpus = kind.on(inventory, at)
        room = Room(cpu, memory, gpus.whole, gpus.memory, gpus.left * (gpus.left < 1))
        stranded, _ = sizes.mix(name).waste(room)
        page.add(_IDLE, round(float(room.idle.sum()), 3), name)
        page.add(_STRANDED, round(float(stranded.sum()), 3), name)
