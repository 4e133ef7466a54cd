"""One view of GPUs, however nodes offer them and pods ask for them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from maar.scheduler.cache.cache import Cache, Tracker
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Floats, Ints
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.plugins.gpupack.waste import Ask

# Nodes offer these in bulk, to services as much as to jobs.
_NOT_SCARCE = (
    "kubernetes.io/",
    "vpc.amazonaws.com/",
    "networking.gke.io",
    "kubevirt.io/",
    "smarter-devices/",
    "rdma/",
)


@cache
def is_device(resource: str) -> bool:
    return "/" in resource and not any(part in resource for part in _NOT_SCARCE)


class Cards(NamedTuple):
    """The GPUs of one kind, with a row for each node."""

    total: Floats
    whole: Floats
    """Those that nobody uses."""
    memory: Floats
    """Of one card."""
    left: Floats
    """The free part of each. It has no columns for a kind that cannot be shared."""


class Supply(Tracker):
    def __init__(self, cache: Cache) -> None:
        self._nodes = cache.nodes

    def kinds(self) -> list[str]:
        return [name for name, amount in self._nodes.total.items() if amount and is_device(name)]

    def asks(self, shape: Shape) -> dict[str, Ask]:
        return {name: Ask(amount) for name, amount in shape.requests.items() if is_device(name)}

    def cards(self, kind: str, inventory: Inventory, at: Ints) -> Cards:
        total, whole = inventory.allocatable[kind][at], np.maximum(inventory.free(kind, at), 0)
        return Cards(
            total.astype(float), whole.astype(float), np.zeros(len(at)), np.zeros((len(at), 0))
        )
