"""Run times are learned from the gangs that end, and reserved room is lent on them."""

import json
import math

import pytest

from maar.api import keys, kinds
from maar.api.run_time_history import MOST_PROGRAMS, MOST_SAMPLES
from maar.pods.programs import Program
from maar.scheduler.cache.durations import expected_end, expected_seconds
from maar.scheduler.cache.past_runs import PastRuns
from tests.support.objects import node
from tests.support.world import World, policy

PROGRAM = Program("00000000", "11111111")


def past_runs_of(*runs, declared=math.inf):
    past = PastRuns()
    for seconds in runs:
        past.record(PROGRAM, seconds, declared)
    return past


def teach(world, seconds, *, namespace="default", times=3, phase="Succeeded", size=1, **options):
    for _ in range(times):
        world.gang(key := f"{namespace}/lesson", size, **options)
        world.advance(seconds)
        world.end(key, phase)
        world.settle()
        world.remove(key)
        world.settle()


def expected(world, name="probe", size=1, **options):
    world.gang(name, size, **options)
    world.settle()
    return expected_seconds(world.cache.gangs[name if "/" in name else f"default/{name}"])


def block(world):
    """Half of the node is free, and is reserved for 1,000 seconds."""
    world.gang("running", 2, command="long", group={"estimate": 1000, "runs": 1000})
    world.settle()
    world.gang("large", 4, command="large", group={"priority": 9})
    world.settle()


@pytest.fixture
def world():
    return World(node("n", cpu=4))


@pytest.mark.parametrize(
    ("runs", "seconds"),
    [
        pytest.param([100], 130, id="one run gets a wide margin"),
        pytest.param([80, 100], 115, id="a few runs give the longest and a margin"),
        pytest.param([*[100] * 19, 9000], 101, id="an outlier among many is left out"),
        pytest.param([*[9000] * 20, *[100] * 20], 101, id="old runs are forgotten"),
    ],
)
def test_prediction(runs, seconds):
    assert past_runs_of(*runs).predict(PROGRAM) == seconds


@pytest.mark.parametrize(
    ("change", "seconds"),
    [
        pytest.param({}, 110, id="the same program"),
        pytest.param({"command": "other"}, math.inf, id="another command"),
        pytest.param({"image": "other"}, math.inf, id="another image"),
        pytest.param({"size": 2}, math.inf, id="more pods"),
        pytest.param({"cpu": 2}, math.inf, id="larger pods"),
        pytest.param({"name": "other/probe"}, math.inf, id="another namespace"),
        pytest.param({"group": {"estimate": 500}}, 500, id="its own estimate goes first"),
    ],
)
def test_only_gangs_like_it_count(world, change, seconds):
    teach(world, 100, command="train")
    assert expected(world, **{"command": "train"} | change) == seconds


@pytest.mark.parametrize(("last", "seconds"), [(100, 104), (5000, math.inf)])
def test_a_sweep_predicts_its_next_program_while_its_runs_agree(world, last, seconds):
    for number, runs in enumerate([*[100] * 7, last]):
        teach(world, runs, times=1, image=f"host:5000/train:{number}", command=f"train {number}")
    assert expected(world, image="host:5000/train@sha256:0", command="train 9") == seconds


def test_reserved_room_is_lent_on_a_learned_run_time_also_after_a_restart(world):
    teach(world, 100, command="short")
    teach(world, 2000, command="slow")
    world.restart()
    block(world)
    for name in ("slow", "unknown", "short"):
        world.gang(name, command=name)
    assert world.counts() == {"running": 2, "short": 1}


def test_with_learning_off_nothing_is_predicted(world):
    teach(world, 100)
    world.configure(policy(allocate={"runTimes.learn": False}))
    teach(world, 100)
    assert (expected(world), world.cache.run_times.by_namespace["default"].runs) == (math.inf, 3)


def test_a_gang_that_runs_already_gets_a_prediction_once_there_is_one(world):
    assert expected(world, "first") == math.inf
    teach(world, 100, times=1)
    assert world.cache.running.next_end(world.now) == world.now + 30


def test_crashes_and_cancellations_do_not_shorten_a_prediction(world):
    teach(world, 100)
    teach(world, 1, times=30, phase="Failed")
    world.gang("cancelled")
    world.advance(1)
    world.remove("cancelled")
    assert (expected(world), world.cache.run_times.by_namespace["default"].runs) == (110, 3)


def test_a_job_that_its_first_task_completes_is_learned_though_its_group_goes_at_once(world):
    for _ in range(2):
        world.gang("job", 2)
        world.advance(100)
        world.end("job-0")
        world.remove("job")
        world.settle()
    assert expected(world, size=2) == 115


def test_a_prediction_that_is_outlived_is_corrected_then_given_up_and_ends_nothing(world):
    teach(world, 1000)
    seen = [expected(world, "slow")]
    while expected_end(world.cache.gangs["default/slow"]) > world.now:
        world.advance(expected_end(world.cache.gangs["default/slow"]) - world.now)
        world.write_status()
        world.restart()
        assert world.write_status() == []
        seen.append(expected_seconds(world.cache.gangs["default/slow"]))
    assert seen == [1100, 1200, 1400, 1800, 2600, 2600]
    assert world.counts() == {"slow": 1}


def test_borrowers_that_keep_overrunning_cannot_starve_the_holder(world):
    for number in range(60):
        teach(world, 100, times=2, namespace=f"team-{number}")
    block(world)
    for number in range(60):
        # Each outlasts the window that the one before it has widened.
        runs = 1000 + 10 * number
        world.gang(f"team-{number}/liar", group={"runs": runs})
        world.advance(100)
    assert world.counts() == {"large": 4}


def test_lending_stops_once_overruns_have_doubled_the_holders_wait():
    world = World(node("n", cpu=4), policy=policy(allocate={"reservation.timeout": "1m"}))
    teach(world, 900, command="borrow")
    teach(world, 10, command="brief")
    block(world)
    world.gang("borrower", command="borrow")
    world.advance(1100)
    world.gang("early", command="brief", group={"runs": 10})
    assert "early" in world.counts()
    world.advance(700)
    assert world.now + 100 < expected_end(world.cache.gangs["default/borrower"]) < math.inf
    world.gang("late", command="brief")
    assert world.counts() == {"borrower": 1}


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_tenant_whose_estimates_keep_proving_short_is_believed_less(world, phase):
    teach(world, 2000, namespace="liar", phase=phase, group={"estimate": 100})
    block(world)
    for name in ("liar/theirs", "honest/ours"):
        world.gang(name, command="new", group={"estimate": 100})
    assert world.counts() == {"running": 2, "ours": 1}


@pytest.mark.parametrize(
    ("runs", "factor"),
    [
        pytest.param([300, 300], 1, id="two overruns are accidents"),
        pytest.param([300] * 3, 3, id="three are a habit"),
        pytest.param([*[300] * 3, *[90] * 18], 1, id="good estimates restore belief"),
        pytest.param([10] * 20, 1, id="an estimate is never shortened"),
    ],
)
def test_belief(runs, factor):
    assert past_runs_of(*runs, declared=100).overrun_factor == factor


def test_what_is_kept_is_bounded_and_a_sweep_does_not_push_out_what_recurs():
    past = past_runs_of(*[100] * 50)
    for number in range(1000):
        for _ in range(MOST_SAMPLES if number < MOST_PROGRAMS // 2 else 1):
            past.record(Program(f"a{number:07}", f"b{number:07}"), 10**12, 1)
    assert len(past.spec.programs) == len(past.spec.images) == MOST_PROGRAMS
    assert PastRuns.of(past.spec).predict(PROGRAM) == past.predict(PROGRAM) < 103


def test_no_command_is_kept_and_commands_do_not_split_shapes(world):
    teach(world, 100, command="train --token=hush")
    world.gang("a", command="train --token=hush")
    world.gang("b", command="other")
    world.write_status()
    stored = world.cache.run_times.by_namespace["default"].spec.model_dump()
    pods = list(world.cache.pods.values())
    assert "hush" not in json.dumps([stored, world.groups]) + repr([pod.view for pod in pods])
    assert pods[0].shape is pods[1].shape


def test_a_late_watch_loses_nothing_and_a_deletion_forgets(world):
    teach(world, 100)
    old = {"metadata": {"name": "default"}, "spec": {"runs": 1}}
    world.put(kinds.RUN_TIME_HISTORY, old)
    assert expected(world) == 110
    world.delete(kinds.RUN_TIME_HISTORY, "default")
    assert expected(world, "next") == math.inf


def test_a_malformed_program_annotation_leaves_it_to_the_pods(world):
    teach(world, 100)
    assert expected(world, group={"annotations": {keys.PROGRAM: "x" * 1000}}) == 110


def test_in_a_long_line_the_longest_gang_that_ends_in_time_borrows_first(world):
    world.gang("brief", 2, group={"runs": 10})
    block(world)
    for number in range(20):
        world.gang(f"g{number:02}", 2, group={"estimate": 100 * (number + 1)})
    world.gang("a-first", 2, command="new")
    world.advance(10)
    assert world.counts() == {"running": 2, "g08": 2}
