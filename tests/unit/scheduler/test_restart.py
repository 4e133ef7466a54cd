"""A new leader goes on exactly where the last one was."""

import random

import pytest

from maar.api import keys, kinds
from tests.support import eviction_histories
from tests.support.histories import History, restart
from tests.support.objects import node
from tests.support.seeds import seeds
from tests.support.world import World, policy


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_a_restart_at_any_step_of_a_history_changes_no_decision_and_causes_no_write(seed):
    steady, restarted = History(seed, restarts=False), History(seed, restarts=False)
    steady.play(at_rest=World.write_status)
    restarted.play(at_rest=restart)
    assert restarted.world.log == steady.world.log


@pytest.mark.parametrize("seed", seeds(2, 5))
def test_nor_does_one_while_victims_are_ending(seed):
    def log_of(at_rest):
        chance, policies = random.Random(seed), eviction_histories.POLICIES
        world = eviction_histories.random_world(chance, policies[seed % len(policies)])
        for index in range(10):
            eviction_histories.submit(world, chance, f"g{index}")
            for seconds in (2, 48):
                world.advance(seconds)
                at_rest(world)
        return world.log

    assert log_of(restart) == log_of(World.write_status)


def test_a_job_that_was_not_admitted_is_not_admitted_by_the_next_leader():
    world = World(node("n", cpu=10))
    for queue in "abc":
        world.queue(queue)
    world.job("full", 10, group={"queue": "a"})
    for index, queue in enumerate("abcb"):
        world.advance(1)
        world.job(f"j{index}", group={"queue": queue})
    assert [world.is_admitted(f"j{index}") for index in range(4)] == [True, True, True, False]
    restart(world)


def scaled_up():
    """Two members run, and there is no room for the two more that the minimum asks for by now."""
    world = World(node("n", cpu=2))
    world.gang("g", 2)
    world.write_status()
    group = world.groups["default/g"]
    world.put(kinds.POD_GROUP, group | {"spec": group["spec"] | {"minMember": 4}})
    for index in (2, 3):
        world.pod(f"g-{index}", group="g", cpu=1)
    return world


@pytest.mark.parametrize("stored", ["all", "nothing since the scaling", "only the status"])
def test_a_growing_gang_is_not_taken_for_broken(stored):
    world = scaled_up()
    if stored != "nothing since the scaling":
        world.write_status()
    if stored == "only the status":
        world.groups["default/g"]["metadata"]["annotations"] = {}
    world.restart()
    world.advance(3600)
    assert world.counts() == {"g": 2}


def test_a_reservation_keeps_its_age():
    world = World(node("n", cpu=4), policy=policy(allocate={"reservation.timeout": "100s"}))
    world.gang("running", cpu=2)
    world.settle()
    world.gang("large", cpu=4, group={"priority": 9})
    world.gang("small", cpu=2)
    for _ in range(9):
        world.advance(11)
        restart(world)
    assert world.counts() == {"running": 1}
    world.advance(1)
    assert world.counts() == {"running": 1, "small": 1}


def test_quota_is_kept_no_longer_for_pods_that_do_not_come():
    world = World(node("n", cpu=8))
    world.queue("default", capability={"cpu": "4"})
    world.gang("podless", 0, minimum=4, group={"minResources": {"cpu": "4"}})
    world.advance(50)
    world.job("next", 4)
    restart(world)
    world.advance(10)
    assert world.counts() == {"next": 4}


@pytest.mark.parametrize("text", ["{", '{"uid": "other", "state": {"type": "Inqueue"}}', "[]"])
def test_a_checkpoint_that_is_faulty_or_another_groups_is_ignored_and_replaced(text):
    world = World(node("n", cpu=1))
    world.queue("default", capability={"cpu": "1"})
    world.job("j", 2, group={"annotations": {keys.SCHEDULING_STATE: text}})
    assert not world.is_admitted("j")
    assert world.write_status() == ["default/j"]
    assert (
        '"Pending"' in world.groups["default/j"]["metadata"]["annotations"][keys.SCHEDULING_STATE]
    )
