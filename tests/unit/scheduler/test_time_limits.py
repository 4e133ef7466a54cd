"""A gang is stopped at its time limit, and no sooner."""

import os

import pytest

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.scheduler import decisions
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.durations import expected_end
from tests.support.objects import node
from tests.support.time_world import HOUR, TimedHistory, annotate, limit, limited_queue
from tests.support.world import START, World, policy

HISTORIES = int(os.environ.get("MAAR_HISTORIES", 3))


def runs_for(world, name, seconds):
    world.advance(seconds - 1)
    assert world.running(name)
    world.advance(1)
    assert not world.running(name)


def deadline(world, name):
    world.settle()
    return world.pods[f"default/{name}"]["metadata"]["annotations"].get(keys.DEADLINE)


def test_it_counts_from_the_start_and_the_pods_can_read_the_deadline():
    world = World(node("n", cpu=2))
    world.gang("first", 2, group={"runs": 500})
    world.settle()
    world.gang("g", 2, group=limit("2h"))
    world.advance(500)
    assert {deadline(world, f"g-{i}") for i in (0, 1)} == {format_time(START + 500 + 2 * HOUR)}
    runs_for(world, "g", 2 * HOUR)


def test_nothing_has_a_limit_unless_someone_set_one():
    world = World(node("n"))
    world.gang("g", group={"estimate": 10})
    world.advance(1e8)
    assert (world.running("g"), deadline(world, "g-0")) == (["n"], None)


@pytest.mark.parametrize(
    ("parent", "own", "asked", "seconds"),
    [
        pytest.param({}, {"default": "1h"}, None, HOUR, id="the default"),
        pytest.param({}, {"default": "1h"}, "3h", 3 * HOUR, id="more than the default"),
        pytest.param({}, {"most": "2h"}, None, 2 * HOUR, id="the maximum is a default"),
        pytest.param({}, {"most": "2h"}, "120m", 2 * HOUR, id="just the maximum"),
        pytest.param({"default": "1h"}, {}, None, HOUR, id="a parent's default"),
        pytest.param({"default": "1h"}, {"default": "2h"}, None, 2 * HOUR, id="the nearest"),
        pytest.param({"most": "1h"}, {"default": "2h"}, None, HOUR, id="a parent's maximum"),
    ],
)
def test_what_a_queue_grants(parent, own, asked, seconds):
    world = World(node("n"))
    world.put(kinds.QUEUE, limited_queue("org", **parent))
    world.put(kinds.QUEUE, limited_queue("team", parent="org", **own))
    world.gang("g", group=(limit(asked) if asked else {}) | {"queue": "team"})
    runs_for(world, "g", seconds)


@pytest.mark.parametrize(
    ("asked", "most", "words"),
    [
        ("3h", "2h", '3h is more than the maximum of queue "default", 2h'),
        ("2 days", None, "metadata.annotations[maar.dev/time-limit]: '2 days' is not a duration"),
        ("0s", None, "1s or more"),
        ("1h", "long", 'queue "default" has a faulty metadata.annotations[maar.dev/max-time'),
    ],
)
def test_a_limit_that_cannot_be_granted_keeps_only_that_gang_waiting(asked, most, words):
    world = World(node("n"))
    world.queue("other")
    world.put(kinds.QUEUE, limited_queue("default", most=most))
    world.job("g", group=limit(asked))
    world.job("neighbour", group={"queue": "other"})
    assert world.diagnosis("g").reason is Reason.TIME_LIMIT
    assert words in world.diagnosis("g").message
    assert world.counts() == {"neighbour": 1}
    world.put(kinds.QUEUE, limited_queue("default", most="3h"))
    if not most:
        annotate(world, kinds.POD_GROUP, "g", {keys.TIME_LIMIT: "1h"})
    assert world.running("g") == ["n"]


def _move_to_another_queue(world):
    world.queue("free")
    group = world.groups["default/g"]
    world.put(kinds.POD_GROUP, group | {"spec": group["spec"] | {"queue": "free"}})


def _replace_one_by_one(world):
    for index in (0, 1):
        world.delete(kinds.POD, f"g-{index}")
        world.pod(f"g-{index}", group="g", cpu=1)
        world.settle()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "meddle",
    [
        lambda world: annotate(world, kinds.POD_GROUP, "g", {keys.TIME_LIMIT: None}),
        lambda world: annotate(world, kinds.POD_GROUP, "g", {keys.TIME_LIMIT: "100h"}),
        lambda world: annotate(world, kinds.POD_GROUP, "g", {keys.TIME_LIMIT: "nonsense"}),
        lambda world: annotate(world, kinds.POD, "g-0", {keys.DEADLINE: "2099-01-01T00:00:00Z"}),
        lambda world: annotate(world, kinds.POD, "g-0", {keys.GROUP_NAME: "other"}),
        lambda world: world.delete(kinds.POD_GROUP, "g"),
        _move_to_another_queue,
        _replace_one_by_one,
    ],
)
def test_no_edit_moves_the_deadline(meddle, restarts):
    world = World(node("n"))
    world.put(kinds.QUEUE, limited_queue("default", most="2h"))
    world.gang("g", 2, group=limit("1h"))
    world.advance(600)
    meddle(world)
    if restarts:
        world.restart()
    assert len(world.running("g")) == 2
    runs_for(world, "g", HOUR - 600)


@pytest.mark.parametrize(("most", "grace"), [(None, 86400), ("1h", 600)])
def test_a_long_grace_period_does_not_outlast_a_maximum(most, grace):
    world = World(node("n"))
    world.put(kinds.QUEUE, limited_queue("default", most=most))
    world.gang("g", group=limit("1h"), terminationGracePeriodSeconds=86400)
    world.advance(HOUR)
    assert list(world.decisions[-1].grace_seconds.values()) == [grace]


def test_nor_does_a_pod_that_its_tenant_deleted_with_one():
    world = World(node("n"))
    world.put(kinds.QUEUE, limited_queue("default", most="1h"))
    world.gang("g")
    world.settle()
    pod = world.pods["default/g-0"]
    leaving = pod["metadata"] | {"deletionTimestamp": format_time(START + 100 * HOUR)}
    world.put(kinds.POD, pod | {"metadata": leaving})
    world.advance(HOUR)
    assert not world.pods


def test_each_attempt_counts_anew_while_the_last_ones_pods_still_end():
    world = World(node("n"))
    world.grace_seconds = 30
    world.gang("g", group=limit("1h"))
    runs_for(world, "g", HOUR)
    world.pod("again", group="g", cpu=1)
    runs_for(world, "g", HOUR)


def test_a_queues_new_limit_spares_what_runs():
    world = World(node("n"))
    world.gang("old")
    world.settle()
    world.put(kinds.QUEUE, limited_queue("default", most="1h"))
    world.gang("new")
    world.advance(2 * HOUR)
    assert world.counts() == {"old": 1}


def test_the_stages_of_a_job_share_its_limit_and_the_wait_between_them_is_free():
    world = World(node("n"))
    version = {keys.JOB_VERSION: "0"}
    group = {"annotations": version | {keys.TIME_LIMIT: "1h"}}
    world.gang("g", group=group, annotations=version)
    world.advance(1000)
    ended = {"type": "Ready", "status": "False", "lastTransitionTime": format_time(world.now)}
    world.report("g-0", {"phase": "Succeeded", "conditions": [ended]})
    world.advance(5 * HOUR)
    world.restart()
    world.pod("second", group="g", cpu=1, annotations=version)
    runs_for(world, "g", HOUR - 1000)


def test_the_time_that_binds_are_held_back_is_not_the_gangs():
    world = World(node("n"))
    world.gang("g", group=limit("1h"))
    gang = world.scheduler.step(world.now)[-1].gang
    world.cache.time_limits.on_bind(gang, world.now + 500)
    assert gang.time_limit.deadline == START + 500 + HOUR


@pytest.mark.parametrize(
    ("group", "backfills"),
    [
        (limit("30m"), True),
        (limit("30m", estimate=9 * HOUR), True),
        (limit("9h", estimate=60), True),
        (limit("9h"), False),
    ],
)
def test_a_limit_is_also_an_estimate(group, backfills):
    world = World(node("n", cpu=4), policy=policy())
    world.gang("running", cpu=2, group=limit("1h"))
    world.settle()
    world.gang("large", cpu=4, group={"priority": 9})
    assert format_time(START + HOUR) in world.diagnosis("large").message
    world.gang("small", cpu=2, group=group)
    assert bool(world.running("small")) is backfills


def test_a_gang_that_outlives_its_estimate_is_expected_to_end_at_its_limit():
    world = World(node("n"))
    world.gang("g", group=limit("1h", estimate=60))
    world.advance(600)
    assert expected_end(world.cache.gangs["default/g"]) == START + HOUR


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_in_a_history_no_pod_outlives_its_deadline_or_starts_on_a_node_reserved_against_it(seed):
    outcome = TimedHistory(seed).play()
    assert outcome[decisions.Placed]


@pytest.mark.extended
@pytest.mark.parametrize("seed", range(HISTORIES // 3))
def test_a_restart_changes_no_decision_of_such_a_history(seed):
    def restart(world):
        world.write_status()
        world.restart()
        world.write_status()

    steady, restarted = TimedHistory(seed, restarts=False), TimedHistory(seed, restarts=False)
    # A run that spans a restart may teach something else.
    for each in (steady, restarted):
        each.world.configure(policy(allocate={"runTimes.learn": False}))
    steady.play(at_rest=World.write_status)
    restarted.play(at_rest=restart)
    assert sorted(restarted.world.log) == sorted(steady.world.log)
