"""A gang's minimum is placed whole or not at all."""

import pytest

from maar.api import keys, kinds
from maar.scheduler.cache.diagnosis import Reason
from tests.support.objects import GPU, node
from tests.support.world import World, policy


def nodes(count, **options):
    return [node(f"n{index:03}", **options) for index in range(count)]


def tasks_running(world, gang):
    world.settle()
    bound = (body for body in world.members(gang) if body["spec"].get("nodeName"))
    return sorted(body["metadata"]["annotations"][keys.TASK_NAME] for body in bound)


@pytest.mark.parametrize(
    ("cpus", "running"),
    [
        pytest.param(3, {"a": 3}, id="whole gang fits"),
        pytest.param(2, {}, id="one short binds nothing"),
    ],
)
def test_a_gang_is_all_or_nothing(cpus, running):
    world = World(node("n", cpu=cpus))
    world.gang("a", 3)
    assert world.counts() == running


@pytest.mark.parametrize("submit", [World.gang, World.job])
def test_of_two_gangs_that_each_need_every_node_one_gets_all(submit):
    world = World(*nodes(100, cpu=1))
    submit(world, "a", 100)
    submit(world, "b", 100)
    assert world.counts() == {"a": 100}
    world.end("a")
    assert world.counts() == {"b": 100}


def test_one_task_does_not_take_the_places_that_another_needs():
    world = World(node("n", cpu=5))
    world.mixed("job", {"a": (6, {}), "b": (2, {})}, minimum=5, minTaskMember={"a": 2, "b": 2})
    assert tasks_running(world, "job") == ["a", "a", "a", "b", "b"]


def test_task_minimums_above_the_gangs_own_do_not_apply():
    world = World(node("n", cpu=2))
    world.mixed("job", {"a": (2, {}), "b": (2, {})}, minimum=2, minTaskMember={"a": 2, "b": 2})
    assert world.counts() == {"job": 2}


@pytest.mark.parametrize("submit", [World.gang, World.job])
def test_a_gang_that_cannot_fit_holds_nothing_against_a_small_job(submit):
    world = World(*nodes(9, cpu=1))
    submit(world, "large", 10)
    world.advance(3600)
    submit(world, "small")
    assert world.counts() == {"small": 1}
    assert "8 of the 10 pods" in world.diagnosis("large").message


def test_the_cheapest_members_start_when_the_first_ones_do_not_fit():
    world = World(node("n", gpu=2))
    world.mixed("job", {"big": (1, {"gpu": 2}), "small": (2, {"gpu": 1})}, minimum=2)
    assert tasks_running(world, "job") == ["small", "small"]


def test_the_hardest_pod_chooses_its_node_first():
    world = World(node("a", cpu=4, gpu=1), node("b", cpu=4))
    world.mixed("job", {"loader": (1, {"cpu": 4}), "trainer": (1, {"cpu": 4, "gpu": 1})})
    assert world.running("job") == ["a", "b"]


def test_pods_without_requests_are_members_like_any_other():
    world = World(node("n", cpu=1))
    world.mixed("job", {"free": (2, {"cpu": None}), "large": (1, {"cpu": 2})})
    assert world.counts() == {}


def test_pods_above_the_minimum_take_what_is_left_in_turns():
    world = World(node("n", cpu=8))
    world.gang("a", 10, minimum=1)
    world.gang("b", 10, minimum=2)
    assert world.counts() == {"a": 4, "b": 4}


def test_a_minimum_goes_before_another_gangs_extra_pods():
    world = World(node("n", cpu=4))
    world.gang("a", 4, minimum=1)
    world.gang("b", 3)
    assert world.counts() == {"a": 1, "b": 3}


def test_pods_wait_for_their_group_and_for_each_other():
    world = World(node("n"))
    world.pod("a-0", group="a")
    assert world.diagnosis("a").reason is Reason.GROUP
    world.gang("a", 0, minimum=2)
    assert world.diagnosis("a").reason is Reason.MEMBERS
    world.pod("a-1", group="a", schedulingGates=[{"name": "example.com/hold"}])
    assert "1 have scheduling gates" in world.diagnosis("a").message
    assert world.counts() == {}
    del world.pods["default/a-1"]["spec"]["schedulingGates"]
    world.put(kinds.POD, world.pods["default/a-1"])
    assert world.counts() == {"a": 2}


def test_members_that_succeeded_count_toward_the_minimum_even_when_gone():
    world = World(node("n"))
    world.gang("a", 1, minimum=3, group={"annotations": {keys.SUCCEEDED_MEMBERS: '{"w": 2}'}})
    assert world.counts() == {"a": 1}


def test_other_schedulers_pods_take_room_until_they_end():
    world = World(node("n", cpu=4))
    world.pod("other", cpu=3, schedulerName="default-scheduler", nodeName="n")
    world.gang("a", 2)
    assert world.counts() == {}
    world.end("other")
    assert world.counts() == {"a": 2}


def test_a_pod_bound_to_a_node_that_comes_later_still_takes_its_room():
    world = World()
    world.pod("other", cpu=3, schedulerName="default-scheduler", nodeName="n")
    world.gang("a", 2)
    assert world.diagnosis("a").message.endswith("the cluster has no nodes")
    world.node("n", cpu=4)
    assert world.counts() == {}
    world.node("m", cpu=1)
    assert world.running("a") == ["m", "n"]


def test_the_reason_names_each_cause_and_how_many_nodes_it_rules_out():
    taint = {"key": "spot", "effect": "NoSchedule"}
    pool = {"pool": "gpu"}
    world = World(
        node("a", gpu=2, labels=pool, taints=[taint]),
        node("b", gpu=2, labels=pool, unschedulable=True),
        node("c", gpu=2),
        node("d", gpu=1, labels=pool),
        node("e", gpu=3, labels=pool),
    )
    world.gang("job", 2, gpu=2, nodeSelector=pool)
    assert world.diagnosis("job").message == (
        "1 of the 2 pods that must start together fit. For the next pod:"
        f" 2 nodes: less than 2 {GPU} free (1 at most); 1 node: cordoned;"
        " 1 node: no label pool=gpu for the nodeSelector; 1 node: untolerated taint spot"
    )


def test_ties_break_by_name_whatever_order_the_nodes_came_in():
    world = World(node("z"), node("m"), node("a"))
    world.gang("job")
    assert world.running("job") == ["a"]


def test_without_the_gang_plugin_pods_go_one_by_one():
    world = World(node("n", cpu=2))
    world.gang("a", 3)
    assert world.counts() == {}
    world.configure(policy(without=["gang"]))
    assert world.counts() == {"a": 2}


@pytest.mark.parametrize(
    ("group", "pod", "named"),
    [
        ({"networkTopology": {"mode": "hard"}}, {}, "networkTopology"),
        ({"subGroupPolicy": [{"name": "a"}]}, {}, "subGroupPolicy"),
    ],
)
def test_a_hard_rule_that_cannot_be_evaluated_keeps_the_gang_waiting(group, pod, named):
    world = World(node("n"))
    world.gang("a", group=group, **pod)
    assert world.counts() == {}
    assert named in world.diagnosis("a").message


def test_a_gang_of_too_many_different_pods_is_told_the_limit_and_stops_nobody():
    world = World(node("n", cpu=4))
    world.mixed("varied", {f"t{n}": (1, {"memory": n + 1}) for n in range(1001)})
    world.gang("plain")
    assert "1001 different" in world.diagnosis("varied").message
    assert world.counts() == {"plain": 1}
