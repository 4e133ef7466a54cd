"""Settings and scenes for the tests of eviction."""

import pytest

from maar.api import kinds
from tests.support.objects import node
from tests.support.world import World, policy

ACTIONS = "enqueue, allocate, backfill, preempt, reclaim"
WHOLE = {"enablePreemptable": False, "enableReclaimable": False}
EVICTING = policy(ACTIONS, gang=WHOLE, add=["cdp"])
CAPACITY = policy(ACTIONS, gang=WHOLE, swap={"proportion": "capacity"})
SURPLUS_ONLY = policy(ACTIONS, gang={"enablePreemptable": True})
LOW, MIDDLE, HIGH = ({"priority": value} for value in (1, 5, 9))
either_kind = pytest.mark.parametrize("submit", [World.gang, World.job], ids=["pods", "job"])


def budget(world, allowed, labels, name="budget"):
    metadata = {"name": name, "namespace": "default"}
    spec, status = {"selector": {"matchLabels": labels}}, {"disruptionsAllowed": allowed}
    world.put(kinds.DISRUPTION_BUDGET, {"metadata": metadata, "spec": spec, "status": status})


def full(size=4, *, settings=EVICTING, minimum=None, group=LOW, **options):
    """One node, filled by the gang `low`."""
    world = World(node("n", cpu=size), policy=settings)
    world.gang("low", size, minimum=minimum, group=group, **options)
    world.settle()
    return world
