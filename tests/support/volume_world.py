"""A World of four nodes with storage, in virtual time."""

import copy

from tests.support import objects
from tests.support.storage import (
    HOSTNAME,
    NO_PROVISIONER,
    ZONE,
    capacity,
    claim,
    csi_driver,
    put_all,
    storage_class,
    uses,
    volume,
)
from tests.support.world import World

BY_HAND = storage_class("fast", NO_PROVISIONER)
METERED = [csi_driver(), capacity("a", {HOSTNAME: "a"}, "25Gi")]


def cluster(*others, **options):
    """Nodes a and b are in zone 1, c is in zone 2, and d is in none. Each has 4 CPUs."""
    zones = {"a": {ZONE: "1"}, "b": {ZONE: "1"}, "c": {ZONE: "2"}, "d": {}}
    world = World(*(objects.node(name, labels=each) for name, each in zones.items()), **options)
    put_all(world, copy.deepcopy([storage_class(), *others]))
    return world


def local(name, node, size="10Gi", **options):
    return volume(name, size=size, on={HOSTNAME: [node]}, **options)


def gang_with_claims(world, name, size, *, claim_size="10Gi", **options):
    """Each pod has a claim of its own, with the pod's name."""
    put_all(world, [claim(f"{name}-{index}", size=claim_size) for index in range(size)])
    tasks = {f"t{i}": (1, {"volumes": uses(f"{name}-{i}"), **options}) for i in range(size)}
    world.mixed(name, tasks)
