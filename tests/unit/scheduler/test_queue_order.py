"""Whose turn comes first: among queues by their shares, and within one by rank."""

import pytest

from maar.api import keys, kinds
from tests.support import objects
from tests.support.evicting import either_kind
from tests.support.objects import node
from tests.support.sharing import CAPACITY, either_plugin
from tests.support.world import World


def by_queue(world):
    totals = {}
    for name, count in world.counts().items():
        totals[name.split("-")[0]] = totals.get(name.split("-")[0], 0) + count
    return totals


@either_kind
def test_queues_get_the_cluster_by_weight(submit):
    world = World(node("n", cpu=12))
    for name, weight in (("a", 1), ("b", 2), ("c", 3)):
        world.queue(name, weight=weight)
        for index in range(12):
            submit(world, f"{name}-{index}", group={"queue": name})
    assert by_queue(world) == {"a": 2, "b": 4, "c": 6}


def test_what_one_queue_does_not_want_is_split_among_the_others():
    world = World(node("n", cpu=12))
    for name, weight, size in (("a", 10, 3), ("b", 2, 20), ("c", 1, 20)):
        world.queue(name, weight=weight)
        world.gang(name, size, minimum=1, group={"queue": name})
    assert world.counts() == {"a": 3, "b": 6, "c": 3}


def test_gangs_larger_than_their_queues_shares_take_turns():
    world = World(node("n", cpu=8))
    for name in "ab":
        world.queue(name)
        world.job(name, 6, group={"queue": name})
    assert world.counts() == {"a": 6}
    world.end("a")
    assert world.counts() == {"b": 6}


def test_queues_get_what_they_deserve_before_any_borrows():
    world = World(node("n", cpu=10), policy=CAPACITY)
    for name, cpu in (("a", 2), ("b", 8)):
        world.queue(name, deserved={"cpu": cpu})
        world.gang(name, 10, minimum=1, group={"queue": name})
    assert world.counts() == {"a": 2, "b": 8}


@either_plugin
def test_a_queue_of_higher_priority_is_served_first(shares):
    world = World(node("n", cpu=2), policy=shares)
    for name, priority in (("a", 0), ("b", 5)):
        world.queue(name, priority=priority)
        world.gang(name, 2, group={"queue": name})
    assert world.counts() == {"b": 2}


def test_higher_priority_goes_first_and_then_the_older():
    world = World()
    for name, priority in (("z-old", 1), ("a-new", 1), ("urgent", 9)):
        world.gang(name, group={"priority": priority})
        world.advance(1)
    world.node("n", cpu=2)
    assert world.counts() == {"urgent": 1, "z-old": 1}


@either_kind
@pytest.mark.parametrize(
    ("strategy", "running"), [("traverse", {"a": 2, "c": 1}), ("fifo", {"a": 2})]
)
def test_whether_later_jobs_pass_a_blocked_one(submit, strategy, running):
    world = World(node("n", cpu=4))
    world.queue("default", dequeueStrategy=strategy)
    for name, size in (("a", 2), ("b", 3), ("c", 1)):
        submit(world, name, size)
    assert world.counts() == running
    world.end("a")
    assert world.counts() == {"b": 3, "c": 1}


@either_kind
def test_a_gang_that_may_not_use_a_fifo_queue_does_not_block_it(submit):
    world = World(node("n", cpu=4))
    queue = objects.queue("default", dequeueStrategy="fifo")
    queue["metadata"]["annotations"] = {keys.ALLOWED_NAMESPACES: "default"}
    world.put(kinds.QUEUE, queue)
    submit(world, "elsewhere/stranger")
    world.advance(1)
    submit(world, "member")
    assert world.counts() == {"member": 1}
