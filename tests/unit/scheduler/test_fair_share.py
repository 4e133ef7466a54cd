"""Who has used less lately goes first, and the record of it outlives the scheduler."""

import math
from collections import Counter

import pytest
import yaml

from maar.api import keys, kinds
from maar.config.validation import spec_faults
from maar.scheduler.actions.starts.predictor import predict_starts
from maar.scheduler.cache.diagnosis import Reason
from tests.support import objects
from tests.support.docs import yaml_example
from tests.support.evicting import either_kind
from tests.support.fair_share import DAY, HOUR, usage_in, use
from tests.support.objects import GPU, node
from tests.support.sharing import CAPACITY
from tests.support.world import World, policy

RECLAIM = policy().with_preemption()


def fairshare(switches=None, **arguments):
    arguments = {f"fairshare.{name}": value for name, value in arguments.items()}
    return policy(add=["fairshare"], fairshare={"arguments": arguments, **(switches or {})})


def two_queues(cpu=4, settings=None, **b):
    world = World(node("n", cpu=cpu), policy=settings)
    world.queue("a")
    world.queue("b", **b)
    return world


def tenants(world):
    return dict(Counter(name.split("-")[0] for name in world.counts()))


def winner(world, *gangs, submit=World.gang, cpu=4):
    """Of gangs that each need the whole node, and come in this order while it is taken."""
    world.pod("blocker", cpu=cpu, nodeName="n", schedulerName="other")
    for name, queue in gangs:
        submit(world, name, cpu=cpu, group={"queue": queue})
        world.advance(1)
    world.delete(kinds.POD, "blocker")
    (name,) = world.counts()
    return name


@either_kind
@pytest.mark.parametrize("settings", [policy(), RECLAIM], ids=["default", "reclaim"])
@pytest.mark.parametrize("between", ["queues", "namespaces"])
def test_a_newcomer_passes_a_backlog_that_has_reserved_room(submit, settings, between):
    world = two_queues(settings=settings)
    for index in range(4):
        submit(world, f"x/old-{index}", cpu=4, group={"queue": "a", "runs": 2 * HOUR})
    world.advance(HOUR)
    submit(world, "y/new", cpu=4, group={"queue": "b" if between == "queues" else "a"})
    world.advance(HOUR)
    assert world.counts() == {"new": 1}
    assert world.evicted() == []


@pytest.mark.parametrize(
    ("used_by_a", "pause", "used_by_b", "b", "first"),
    [
        pytest.param(5, 0, 0, {}, "b", id="seconds break a tie"),
        pytest.param(10 * HOUR, 0, 11 * HOUR, {}, "a", id="less use"),
        pytest.param(10 * HOUR, 0, 15 * HOUR, {"weight": 2}, "b", id="less for its weight"),
        pytest.param(10 * HOUR, 7 * DAY, 6 * HOUR, {}, "a", id="a week halves it"),
        pytest.param(10 * HOUR, 7 * DAY, 4 * HOUR, {}, "b", id="and no more"),
        pytest.param(HOUR, 0, 100 * HOUR, {"priority": 1}, "b", id="priority comes first"),
    ],
)
def test_which_queue_goes_first(used_by_a, pause, used_by_b, b, first):
    world = two_queues(**b)
    use(world, used_by_a, queue="a", cpu=4)
    world.advance(pause)
    use(world, used_by_b, queue="b", cpu=4)
    last = "b" if first == "a" else "a"
    assert winner(world, (last, last), (first, first)) == first


@pytest.mark.parametrize(("used_by_b", "first"), [(20 * HOUR, "b"), (40 * HOUR, "a")])
def test_under_hierarchical_drf_use_counts_for_the_annotations_weights(used_by_b, first):
    settings = policy(without=["proportion"], drf={"enableHierarchy": True})
    world = World(node("n", cpu=4), policy=settings)
    for name, weights in (("a", "1/1/9"), ("b", "1/3/1")):
        annotations = {keys.HIERARCHY: f"root/{name}/x", keys.HIERARCHY_WEIGHTS: weights}
        world.put(kinds.QUEUE, {"metadata": {"name": name, "annotations": annotations}})
    use(world, 10 * HOUR, queue="a", cpu=4)
    use(world, used_by_b, queue="b", cpu=4)
    last = "b" if first == "a" else "a"
    assert winner(world, (last, last), (first, first)) == first


@pytest.mark.parametrize("queue", ["a", "b"], ids=["namespaces", "queues"])
def test_predicted_starts_follow_the_order(queue):
    world = two_queues(settings=policy(allocate={"reservation.enable": False}))
    use(world, DAY, queue="a", namespace="x", cpu=4)
    for name, own in (("x/runs", "a"), ("x/old", "a"), ("y/new", queue)):
        world.gang(name, cpu=4, group={"queue": own, "estimate": HOUR})
        world.advance(1)
    starts = predict_starts(world.cache, world.scheduler.framework)
    assert [each.key for each in sorted(starts, key=lambda g: starts[g].at)] == ["y/new", "x/old"]


def test_use_counts_at_every_level_of_the_tree():
    world = two_queues()
    for name in ("a1", "a2", "b1", "b2"):
        world.queue(name, parent=name[0])
    use(world, 10 * HOUR, queue="a1", cpu=4)
    use(world, 3 * HOUR, queue="b1", cpu=4)
    use(world, 2 * HOUR, queue="b2", cpu=4)
    assert winner(world, *((name, name) for name in ("a2", "b1", "b2"))) == "b2"


@either_kind
@pytest.mark.parametrize("between", ["queues", "namespaces"])
@pytest.mark.parametrize(
    ("seconds", "split"),
    [pytest.param(5, {"a": 4, "b": 4}, id="about level"), pytest.param(DAY, {"b": 8}, id="behind")],
)
def test_how_a_burst_is_split(submit, between, seconds, split):
    world = two_queues(cpu=8)
    use(world, seconds, queue="a", namespace="a", cpu=8)
    for name in "ab":
        for index in range(8):
            queue = name if between == "queues" else "a"
            submit(world, f"{name}/{name}-{index}", group={"queue": queue})
    assert tenants(world) == split


def test_under_steady_demand_use_evens_out_by_weight():
    world = two_queues(weight=3)
    for name in "ab":
        for index in range(36):
            world.gang(f"{name}-{index}", group={"queue": name, "runs": HOUR + 60 * (index % 7)})
    world.advance(10 * HOUR)
    a, b = (usage_in(world, name).recent_hours["cpu"] for name in "ab")
    assert b / a == pytest.approx(3, rel=0.15)


def test_a_gangs_priority_comes_before_its_namespaces_use():
    world = World(node("n", cpu=4))
    use(world, DAY, namespace="heavy", cpu=4)
    world.gang("light/light", cpu=4)
    world.gang("heavy/urgent", cpu=4, group={"priority": 5})
    assert world.counts() == {"urgent": 1}


@pytest.mark.parametrize(
    ("settings", "queue", "first"),
    [
        pytest.param(policy(), {}, "light", id="default"),
        pytest.param(policy(), {"dequeueStrategy": "fifo"}, "heavy", id="fifo"),
        pytest.param(fairshare({"enableJobOrder": False}), {}, "heavy", id="off"),
        pytest.param(fairshare(targetQueues="x, default"), {}, "light", id="a target"),
        pytest.param(fairshare(targetQueues="x"), {}, "heavy", id="no target"),
        pytest.param(fairshare(resourceKey=GPU), {}, "heavy", id="another resource"),
        pytest.param(
            fairshare(resourceKey=GPU, **{"resourceKey.default": "cpu"}), {}, "light", id="its own"
        ),
        pytest.param(fairshare(halfLifeMinutes="1"), {}, "heavy", id="forgotten"),
    ],
)
def test_which_namespace_goes_first(settings, queue, first):
    world = World(node("n", cpu=4, gpu=1), policy=settings)
    world.queue("default", **queue)
    use(world, HOUR, namespace="heavy", cpu=4)
    world.advance(HOUR)
    assert winner(world, ("heavy/heavy", "default"), ("light/light", "default")) == first


def test_the_order_of_queues_can_be_turned_off():
    world = two_queues(settings=fairshare({"enableQueueOrder": False}))
    use(world, DAY, queue="a", cpu=4)
    assert winner(world, ("a", "a"), ("b", "b")) == "a"


@pytest.mark.parametrize(("gate", "is_admitted"), [("true", False), ("false", True)])
def test_the_enqueue_gate_holds_back_a_namespace_at_its_share(gate, is_admitted):
    world = World(node("n", cpu=40), policy=fairshare(enableEnqueueGate=gate))
    world.job("heavy/runs", cpu=40)
    world.settle()
    world.job("light/waits", cpu=2)
    world.advance(1)
    world.job("heavy/more", cpu=2)
    world.advance(1)
    world.job("light/too", cpu=2)
    assert world.is_admitted("light/too")
    assert world.is_admitted("heavy/more") == is_admitted
    assert is_admitted or world.diagnosis("heavy/more").reason is Reason.ADMISSION


def test_volcanos_arguments_and_those_in_the_docs_are_accepted():
    arguments = {
        "targetQueues": "gpu-queue",
        "resourceKey": GPU,
        "resourceKey.cpu-queue": "cpu",
        "halfLifeMinutes": "240",
        "enableEnqueueGate": "false",
        "persistState": "true",
        "stateNamespace": "volcano-system",
        "stateConfigMap": "fairshare-usage-state",
        "flushIntervalSeconds": "30",
    }
    assert (
        spec_faults(fairshare(**arguments).model_dump(include={"tiers"}, exclude_none=True)) == []
    )
    plugins = yaml.safe_load(yaml_example("fair-share.md", containing="name: fairshare"))
    assert spec_faults({"tiers": [{"plugins": plugins}]}) == []
    plugins[0]["arguments"]["fairshare.halfLifeMinutes"] = "4h"
    (fault,) = spec_faults({"tiers": [{"plugins": plugins}]})
    assert fault.path == "tiers[0].plugins[0].arguments.fairshare.halfLifeMinutes"


@pytest.mark.parametrize(
    ("settings", "a", "gets"),
    [
        pytest.param(policy(), {"guarantee": {"resource": {"cpu": 3}}}, 3, id="guarantee"),
        pytest.param(CAPACITY, {"deserved": {"cpu": 3}}, 3, id="deserved"),
        pytest.param(RECLAIM, {}, 4, id="a share that it could reclaim"),
    ],
)
def test_a_heavy_user_keeps_what_is_its_own_and_nobody_is_evicted(settings, a, gets):
    world = two_queues(cpu=8, settings=settings, deserved={"cpu": 1})
    world.queue("a", **a)
    use(world, 7 * DAY, queue="a", cpu=8)
    for name in "ba":
        for index in range(8):
            world.gang(f"{name}-{index}", group={"queue": name})
    assert tenants(world) == {"a": gets, "b": 8 - gets}
    world.advance(DAY)
    assert world.evicted() == []


@pytest.mark.parametrize(
    ("count", "runs", "after"),
    [
        pytest.param(8, 1500, 1, id="over half of its room is free"),
        pytest.param(20, 3900, 6, id="only a little is"),
    ],
)
def test_a_trickle_of_a_lighter_users_jobs_does_not_starve_a_large_gang(count, runs, after):
    world = two_queues(cpu=8)
    use(world, 7 * DAY, queue="a", cpu=8)
    for index in range(count):
        world.gang(f"small-{index}", group={"queue": "b", "runs": runs})
        if index == after:
            world.gang("large", 8, group={"queue": "a"})
        world.advance(600)
    assert world.counts() == {"large": 8}


@pytest.mark.parametrize("settings", [policy(), CAPACITY], ids=["weights", "deserved"])
def test_nor_does_a_backlog_that_keeps_most_of_the_nodes_busy(settings):
    world = two_queues(settings=settings, weight=3, deserved={"cpu": 3})
    use(world, HOUR, queue="a", cpu=4)
    for index in range(40):
        world.gang(f"small-{index}", group={"queue": "b", "runs": HOUR + 100 * index})
    world.settle()
    world.gang("large", 4, group={"queue": "a"})
    world.advance(8 * HOUR)
    assert world.counts() == {"large": 4}


def test_use_decays_exactly_and_a_restart_keeps_it():
    world = World(node("n", cpu=4))
    world.gang("team/g", cpu=2)
    world.advance(7 * DAY)
    world.write_status()
    world.restart()
    assert world.write_status() == []
    world.remove("team/g")
    world.write_status()
    world.advance(7 * DAY)
    world.restart()
    usage = usage_in(world, "default")
    assert usage.recent_hours["cpu"] == pytest.approx(2 * 168 / math.log(2) / 4)
    assert usage.namespaces["team"].recent_hours == usage.recent_hours
    assert usage.period.hours["cpu"] == pytest.approx(2 * 168)
    assert winner(world, ("team/old", "default"), ("other/new", "default")) == "new"


def test_an_idle_queue_is_never_written_and_a_steady_one_hourly():
    world = two_queues()
    use(world, HOUR, queue="a")
    world.gang("g", group={"queue": "b"})
    world.write_status()
    world.advance(HOUR - 1)
    assert world.write_status() == []
    world.advance(90 * DAY)
    assert world.write_status() == ["b"]


def test_an_outage_costs_an_hour_of_what_ended_during_it():
    world = World(node("n", cpu=4))
    world.gang("ends", cpu=3)
    world.gang("lasts", cpu=1)
    world.write_status()
    world.now += 10 * HOUR
    world.remove("ends")
    world.restart()
    assert usage_in(world, "default").period.hours["cpu"] == pytest.approx(3 + 10)


@pytest.mark.parametrize("jump", [400 * DAY, 2 * HOUR, -2 * HOUR, -400 * DAY])
def test_a_jump_of_the_clock_is_neither_charged_nor_forgiven(jump):
    world, error = World(node("n", cpu=4)), 0
    world.cache.accounting.steady_clock = lambda: world.now - error
    world.gang("g", cpu=2)
    world.advance(5 * HOUR)
    before = usage_in(world, "default")
    world.now, error = world.now + jump, jump
    assert usage_in(world, "default").recent_hours == pytest.approx(before.recent_hours)
    world.now, error = world.now - jump, 0
    world.advance(HOUR)
    assert usage_in(world, "default").period.hours["cpu"] == pytest.approx(12)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"at": "soon", "halfLifeSeconds": 1}',
        '{"at": "2001-09-09T00:00:00Z", "halfLifeSeconds": 0}',
        '{"at": "2001-09-09T00:00:00Z", "halfLifeSeconds": 9e5, "recentHours": {"cpu": -5}}',
        '{"uid": "x", "at": "2001-09-09T00:00:00Z", "halfLifeSeconds": 9e5, "holding": {"cpu": 5}}',
    ],
)
def test_a_record_that_is_faulty_or_another_queues_is_replaced(text):
    world = World(node("n"))
    world.put(kinds.QUEUE, {"metadata": {"name": "q", "annotations": {keys.USAGE: text}}})
    assert usage_in(world, "q").recent_hours == {}
    assert world.write_status() == []


def test_a_record_that_somebody_removes_is_written_again():
    world = World(node("n"))
    use(world, HOUR)
    before = usage_in(world, "default")
    world.put(kinds.QUEUE, objects.queue("default"))
    assert usage_in(world, "default").recent_hours == before.recent_hours


def test_only_the_heaviest_namespaces_are_kept():
    world = World(node("n", cpu=8))
    use(world, HOUR, namespace="z-heavy")
    for index in range(230):
        use(world, 1, namespace=f"team-{index}")
    world.advance(HOUR)
    kept = usage_in(world, "default").namespaces
    assert len(kept) == len(world.cache.queues.by_name["default"].account.namespaces) == 200
    assert "z-heavy" in kept


def test_a_queue_that_moves_is_charged_to_its_new_parent_from_then_on():
    world = two_queues()
    world.queue("leaf", parent="a")
    world.gang("g", group={"queue": "leaf"})
    world.advance(HOUR)
    world.queue("leaf", parent="b")
    world.advance(2 * HOUR)
    spent = [usage_in(world, name).period.hours["cpu"] for name in ("a", "b", "leaf")]
    assert spent == pytest.approx([1, 2, 3])
