"""A victim is chosen for what its loss really costs."""

import pytest

from maar.api import keys, kinds
from tests.support.evicting import CAPACITY, EVICTING, HIGH, LOW, full
from tests.support.objects import node, pod
from tests.support.world import World

NOT_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def spark(*, executors_group="app", owned=True, **driver):
    world = World(node("n", cpu=5), policy=EVICTING)
    for name in {"app", executors_group}:
        world.gang(name, 0, minimum=1, group=LOW)
    uid = world.pod("zz-driver", group="app", cpu=2, **driver)["metadata"]["uid"]
    for index in range(3):
        body = pod(f"executor-{index}", group=executors_group, cpu=1)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": "zz-driver", "uid": uid}
        body["metadata"]["ownerReferences"] = [owner] * owned
        world.put(kinds.POD, body)
    world.settle()
    return world


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(spark, id="it owns them"),
        pytest.param(lambda: spark(executors_group="other"), id="it owns another gang"),
        pytest.param(lambda: spark(owned=False, priority=7), id="it outranks them"),
        pytest.param(
            lambda: spark(owned=False, annotations={keys.RESTARTS_GANG: "true"}),
            id="its loss restarts them",
        ),
    ],
)
def test_executors_go_and_not_their_driver(make):
    world = make()
    world.gang("high", cpu=2, group=HIGH)
    assert world.evicted() == ["executor-1", "executor-2"]


def test_a_driver_goes_only_with_all_of_its_executors():
    world = spark()
    world.gang("high", cpu=4, group=HIGH)
    assert len(world.evicted()) == 4


@pytest.mark.parametrize(
    ("status", "spec", "counts", "goes"),
    [
        pytest.param({"phase": "Pending"}, {}, (0, 2), True, id="it has not started"),
        pytest.param(NOT_READY, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, (0, 2), True),
        pytest.param(NOT_READY, {}, (2, 2), True, id="unready, with enough healthy others"),
        pytest.param(NOT_READY, {}, (1, 2), False, id="unready, with too few healthy others"),
        pytest.param(READY, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, (2, 2), False),
    ],
)
def test_a_budget_counts_as_the_eviction_api_counts_it(status, spec, counts, goes):
    world = full(2)
    for name in ("low-0", "low-1"):
        world.report(name, status)
    health = {"disruptionsAllowed": 0, "currentHealthy": counts[0], "desiredHealthy": counts[1]}
    budget = {"spec": {"selector": {}} | spec, "status": health}
    world.put(kinds.DISRUPTION_BUDGET, budget | {"metadata": {"name": "b", "namespace": "default"}})
    world.gang("high", 2, group=HIGH)
    assert bool(world.evicted()) is goes


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("new_value", [None, 0])
def test_running_work_keeps_its_priority_when_its_class_goes(restarts, new_value):
    world = full(group=HIGH)
    world.gang("waiting", 4, group=LOW)
    world.settle()
    world.delete(kinds.PRIORITY_CLASS, "p9")
    if new_value is not None:
        world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "p9"}, "value": new_value})
    if restarts:
        world.restart()
    assert world.evicted() == []


def test_an_owner_is_spared_if_it_would_take_work_of_higher_priority_with_it():
    world = spark(executors_group="other")
    world.gang("other", 0, minimum=1, group=HIGH)
    world.gang("middle", cpu=2, group={"priority": 5})
    assert world.evicted() == []


@pytest.mark.parametrize(
    ("size", "priority"),
    [
        pytest.param(2, LOW, id="the other victim has more pods"),
        pytest.param(1, HIGH, id="it has a higher priority"),
        pytest.param(1, LOW, id="it has run for longer"),
    ],
)
@pytest.mark.parametrize("holder", ["borrower", "third"])
def test_a_reservation_does_not_push_a_reclaim_onto_a_dearer_victim(size, priority, holder):
    world = World(node("a", cpu=4), node("b", cpu=4), policy=CAPACITY)
    world.queue("owner", deserved={"cpu": 4})
    for name in ("borrower", "third"):
        world.queue(name, deserved={"cpu": 0})
    on_a, on_b = ({"nodeSelector": {"kubernetes.io/hostname": name}} for name in "ab")
    world.gang("dear", size, cpu=4 // size, group={"queue": "borrower"} | priority, **on_a)
    world.advance(100)
    world.gang("cheap", cpu=4, group={"queue": "borrower"} | LOW, **on_b)
    world.advance(100)
    world.gang("blocked", cpu=4, group={"queue": holder} | LOW, **on_b)
    world.advance(100)
    [reservation] = world.cache.reservations.by_gang.values()
    assert [each.name for each in reservation.by_node] == ["b"]

    world.gang("owner", cpu=4, group={"queue": "owner"} | LOW)
    world.advance(1)
    assert world.evicted() == ["cheap-0"]
    assert world.running("owner") == ["b"]


@pytest.mark.parametrize("nodes", [[8, 1], [9]], ids=["on two nodes", "on one"])
@pytest.mark.parametrize(
    ("large_has_run", "victim"),
    [
        pytest.param(3000, "small-0", id="the younger would lose more GPU time"),
        pytest.param(60, "large-0", id="it has only just begun"),
    ],
)
def test_lost_work_counts_by_its_size(nodes, large_has_run, victim):
    hosts = (node(f"n{gpus}", cpu=64, gpu=gpus) for gpus in nodes)
    world = World(*hosts, policy=EVICTING)
    world.gang("small", gpu=1, group=LOW, nodeSelector={"kubernetes.io/hostname": f"n{nodes[-1]}"})
    world.advance(3600 - large_has_run)
    world.gang("large", gpu=8, group=LOW)
    world.advance(large_has_run)
    world.gang("urgent", gpu=1, group=HIGH)
    assert world.evicted() == [victim]


@pytest.mark.parametrize("nodes", [[7], [1, 2, 2, 2]], ids=["on one node", "on a node each"])
def test_a_gangs_last_pod_goes_before_its_smaller_first(nodes):
    world = World(*(node(f"n{at}", cpu=cpu) for at, cpu in enumerate(nodes)), policy=EVICTING)
    world.mixed("low", {"master": (1, {"cpu": 1}), "worker": (3, {"cpu": 2})}, minimum=2, **LOW)
    world.advance(3600)
    world.gang("urgent", cpu=1, group=HIGH)
    assert world.evicted() == ["low-worker-2"]


def test_many_small_pods_do_not_hide_a_gangs_large_one():
    world = World(node("g8", gpu=8), node("g1", gpu=1), node("c", cpu=512), policy=EVICTING)
    on_c = {"nodeSelector": {"kubernetes.io/hostname": "c"}}
    world.mixed("large", {"cpu": (30, on_c), "gpu": (1, {"gpu": 8})}, minimum=1, **LOW)
    world.advance(1800)
    world.mixed("small", {"cpu": (1, on_c), "gpu": (1, {"gpu": 1})}, minimum=1, **LOW)
    world.advance(3600)
    world.gang("urgent", gpu=1, group=HIGH)
    assert world.evicted() == ["small-gpu-0"]


@pytest.mark.parametrize("limit", ["node", "quota"])
def test_few_large_victims_go_before_many_small_ones(limit):
    world = World(node("n", cpu=64, gpu=8 if limit == "node" else 16), policy=EVICTING)
    world.queue("team", capability={"nvidia.com/gpu": 8})
    for names, gpus in (("abcd", 1), ("xy", 2)):
        for name in names:
            world.gang(name, gpu=gpus, group={"queue": "team"} | LOW)
        world.advance(1800)
    world.gang("urgent", gpu=4, group={"queue": "team"} | HIGH)
    assert world.evicted() == ["x-0", "y-0"]


@pytest.mark.parametrize("oldest_first", [("small", "large"), ("large", "small")])
@pytest.mark.parametrize("limit", ["what the queue borrows", "a disruption budget"])
def test_a_victim_that_is_too_small_does_not_use_up_all_that_may_be_taken(limit, oldest_first):
    world = World(node("a", cpu=64, gpu=8), policy=EVICTING)
    world.queue("x", weight=7)
    world.queue("y", weight=9)
    for name in oldest_first:
        world.gang(name, gpu=1 if name == "small" else 7, cpu=0, group={"queue": "x"} | LOW)
        world.advance(1800)
    if limit == "a disruption budget":
        budget = {"spec": {"selector": {}}, "status": {"disruptionsAllowed": 1}}
        metadata = {"name": "b", "namespace": "default"}
        world.put(kinds.DISRUPTION_BUDGET, budget | {"metadata": metadata})
        world.gang("urgent", gpu=4, cpu=0, group={"queue": "x"} | HIGH)
    else:
        world.node("b", cpu=64, gpu=8)
        world.gang("running", gpu=5, cpu=0, group={"queue": "y"})
        world.advance(1)
        world.gang("entitled", gpu=4, cpu=0, group={"queue": "y"})
    world.advance(1)
    assert world.evicted() == ["large-0"]
