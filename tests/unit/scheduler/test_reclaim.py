"""Evictions that restore shares: what may be taken back, and from whom."""

import pytest

from maar.scheduler.cache.diagnosis import Reason
from tests.support.evicting import (
    ACTIONS,
    CAPACITY,
    EVICTING,
    HIGH,
    LOW,
    MIDDLE,
    budget,
    either_kind,
    full,
)
from tests.support.objects import GPU, node
from tests.support.world import World, policy


@either_kind
@pytest.mark.parametrize("other", [{}, {GPU: 2}])
def test_resources_that_deserved_does_not_list_do_not_prevent_reclaim(submit, other):
    world = World(node("n", cpu=16, gpu=4), policy=CAPACITY)
    world.queue("q1", deserved={GPU: 2})
    world.queue("q2", deserved=other)
    for name in ("x", "y"):
        world.gang(name, gpu=2, memory="1Gi", group={"queue": "q2"})
    world.settle()
    submit(world, "owner", gpu=2, memory="1Gi", group={"queue": "q1"})
    assert len(world.evicted()) == 1
    assert world.running("owner") == ["n"]


def test_a_queue_reclaims_no_more_than_it_deserves_while_its_victims_leave():
    world = World(node("n", cpu=8), policy=CAPACITY)
    world.grace_seconds = 30
    world.queue("owner", deserved={"cpu": 2})
    world.gang("borrower", 8, minimum=1)
    world.settle()
    for index in range(5):
        world.gang(f"owner-{index}", group={"queue": "owner"})
    world.advance(100)
    assert len(world.evicted()) == 2


@pytest.mark.parametrize("settings", [EVICTING, CAPACITY], ids=["weights", "tree"])
@pytest.mark.parametrize("deserved", [({GPU: 2}, {GPU: 2}), ({GPU: 4}, {"cpu": 4})], ids=str)
def test_two_queues_do_not_take_turns_at_evicting(settings, deserved):
    world = World(node("n", cpu=4, gpu=4), policy=settings)
    sizes = {"b": 3, "a": 2}
    for name, amounts in zip("ab", deserved, strict=True):
        world.queue(name, deserved=amounts)
    for _ in range(5):
        for name, size in sizes.items():
            if not world.members(name):
                world.gang(name, size, gpu=1, group={"queue": name})
            world.advance(100)
    assert len(world.evicted()) == 3


def test_without_priorities_the_larger_share_yields_surplus_to_the_smaller():
    settings = policy(ACTIONS, without=["priority"], drf={"enablePreemptable": True})
    world = full(8, settings=settings, minimum=1)
    world.gang("too-large", 5, group=LOW)
    assert world.evicted() == []
    world.gang("fair", 3, group=LOW)
    world.advance(1)
    assert world.counts() == {"low": 5, "fair": 3}


def test_an_admission_in_another_queue_does_not_take_what_was_freed():
    world = full()
    world.grace_seconds = 30
    world.gang("high", 4, group=HIGH)
    assert len(world.evicted()) == 4
    world.queue("other")
    world.gang("coming", 0, minimum=3, group={"queue": "other", "minResources": {"cpu": "3"}})
    assert world.diagnosis("high").reason is Reason.EVICTIONS
    world.advance(30)
    assert world.counts() == {"high": 4}


def test_a_guarantee_protects_even_when_the_cluster_has_shrunk_below_it():
    world = World(node("n", cpu=7), policy=EVICTING)
    world.queue("vip", guarantee={"resource": {"cpu": 8}})
    world.gang("vip", 7, minimum=1, group={"queue": "vip"})
    world.settle()
    world.gang("other")
    assert world.evicted() == []


@pytest.mark.parametrize(("parent", "evicted"), [("root", 0), ("org", 1)])
def test_a_parent_that_is_not_reclaimable_protects_its_children_from_outsiders(parent, evicted):
    world = World(node("n", cpu=4), policy=CAPACITY)
    world.queue("org", reclaimable=False)
    world.queue("team", parent="org")
    world.queue("default", parent=parent, deserved={"cpu": 2})
    world.gang("team", 4, minimum=1, group={"queue": "team"})
    world.settle()
    world.gang("other")
    assert len(world.evicted()) == evicted


def test_jobs_larger_than_the_cluster_take_nothing_from_other_queues_shares():
    world = full(6, minimum=1)
    for name in ("dreams", "other"):
        world.queue(name)
    for name in ("first", "second"):
        world.job(name, cpu=100, group={"queue": "dreams"})
    world.settle()
    world.gang("other", 3, group={"queue": "other"})
    assert world.counts() == {"low": 3, "other": 3}


@either_kind
@pytest.mark.parametrize(
    ("size", "allowed", "counts"),
    [
        pytest.param(4, 4, {"high": 4, "borrower": 4}, id="both"),
        pytest.param(5, 9, {"low": 2, "borrower": 6}, id="beyond its share even then"),
        pytest.param(4, 3, {"low": 2, "borrower": 6}, id="one budget covers both"),
    ],
)
def test_a_gang_preempts_down_to_its_queues_share_and_reclaims_the_rest(
    submit, size, allowed, counts
):
    world, labels = World(node("n", cpu=8), policy=CAPACITY), {"app": "any"}
    for name in ("default", "other"):
        world.queue(name, deserved={"cpu": 4})
    budget(world, allowed, labels)
    world.gang("low", 2, minimum=1, group=LOW, labels=labels)
    world.gang("borrower", 6, minimum=1, group={"queue": "other"}, labels=labels)
    world.settle()
    submit(world, "high", size, group=HIGH)
    assert world.counts() == counts


def test_only_victims_that_bring_a_queue_nearer_its_share_are_preempted_for_that():
    world = World(node("n", cpu=16, gpu=4), policy=CAPACITY)
    for name in ("default", "other"):
        world.queue(name, deserved={GPU: 2})
    world.gang("bystander", group=LOW)
    world.gang("own", gpu=1, group=MIDDLE)
    world.gang("borrower", 3, minimum=1, gpu=1, group={"queue": "other"})
    world.settle()
    world.gang("high", 2, gpu=1, group=HIGH)
    assert world.evicted() == ["borrower-2", "own-0"]


def test_a_gang_does_not_preempt_its_way_past_a_share_that_another_queue_waits_for():
    world = World(node("n", cpu=6), policy=CAPACITY)
    world.queue("a", deserved={"cpu": 3})
    world.queue("b", deserved={"cpu": 4})
    world.gang("small", cpu=3, group={"queue": "a", **LOW})
    world.settle()
    # Only a queue's first gang reserves room, and this one would borrow.
    world.gang("first", cpu=5, group={"queue": "b", **MIDDLE})
    world.gang("owed", cpu=4, group={"queue": "b", **LOW})
    world.settle()
    world.gang("large", cpu=5, group={"queue": "a", **HIGH})
    world.advance(100)
    assert not world.evicted()
    assert "past its share, while another queue waits" in world.diagnosis("large").message

    world.remove("owed")
    world.settle()
    assert world.running("large") == ["n"]
