"""A Job that restarts makes its PodGroup again, while the last attempt's pods may linger."""

import pytest

from maar.api import kinds
from maar.api.times import format_time
from tests.support.objects import node, pod_group
from tests.support.world import World


def terminate(world, name):
    body = world.pods[f"default/{name}"]
    metadata = body["metadata"] | {"deletionTimestamp": format_time(world.now)}
    world.put(kinds.POD, body | {"metadata": metadata})


@pytest.mark.parametrize("deleted", [True, False])
def test_a_group_made_again_waits_its_turn_although_an_old_pod_ends_meanwhile(deleted):
    world = World(node("a", cpu=8))
    world.queue("default", capability={"cpu": "3"})
    world.job("train", 3, minimum=2)
    world.settle()
    world.job("rival", 2)
    world.delete(kinds.POD_GROUP, "train")
    world.delete(kinds.POD, "train-0")
    world.delete(kinds.POD, "train-1")
    if deleted:
        terminate(world, "train-2")
    assert world.counts()["rival"] == 2
    world.put(kinds.POD_GROUP, pod_group("train", min_member=2, minResources={"cpu": "2"}))
    assert not world.is_admitted("train")
    world.end("train-2", "Failed")
    world.delete(kinds.POD, "train-2")
    world.remove("rival")
    assert world.is_admitted("train")


def test_a_deleted_pod_that_exits_cleanly_is_no_member():
    world = World(node("a", cpu=8))
    world.gang("train", 2)
    world.settle()
    for name in ("train-0", "train-1"):
        terminate(world, name)
        world.end(name, "Succeeded")
    world.delete(kinds.POD, "train-0")
    world.pod("train-0", group="train", cpu=1)
    assert world.counts() == {}
