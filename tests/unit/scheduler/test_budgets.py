"""A queue's budget of resource-hours, and its minimum run time."""

import pytest
import yaml

from maar.api import keys, kinds
from maar.api.budgets import parse_budget, parse_period
from maar.api.queue import Queue
from maar.api.times import format_time, parse_time
from maar.scheduler import decisions
from maar.scheduler.cache.diagnosis import Reason
from maar.webhooks.rules.queue import queue_faults
from tests.support.bad_nodes import replace_pod
from tests.support.docs import yaml_example
from tests.support.evicting import either_kind
from tests.support.fair_share import DAY, HOUR, annotated_queue, put_queue, use
from tests.support.objects import GPU, node
from tests.support.paths import ROOT
from tests.support.world import World, policy

MIDNIGHT = parse_time("2001-09-10T00:00:00Z")


def spent_world(**options):
    world = World(node("n", cpu=8, gpu=4), **options)
    put_queue(world, "default", budget=f"{GPU}=4", period="day")
    use(world, HOUR, gpu=4)
    return world


@either_kind
@pytest.mark.parametrize("restarts", [False, True])
def test_past_the_budget_new_work_waits_until_the_time_that_it_is_told(submit, restarts):
    world = spent_world()
    submit(world, "g", gpu=1)
    assert world.diagnosis("g").reason is Reason.BUDGET
    assert world.diagnosis("g").message.endswith("waits until 2001-09-10T00:00:00Z")
    if restarts:
        world.write_status()
        world.restart()
    world.advance(MIDNIGHT - world.now - 1)
    assert not world.is_admitted("g")
    world.advance(1)
    assert world.counts() == {"g": 1}


def test_the_example_in_the_docs():
    world = World(node("n", cpu=8, gpu=8))
    world.put(kinds.QUEUE, yaml.safe_load(yaml_example("fair-share.md", containing="students")))
    use(world, 6.5 * DAY, queue="students", gpu=8)
    world.gang("g", gpu=1, group={"queue": "students"})
    assert f"\n{world.diagnosis('g').message}\n" in (ROOT / "docs/fair-share.md").read_text()


def test_work_that_needs_nothing_of_what_is_spent_starts_even_in_a_fifo_queue():
    world = spent_world()
    put_queue(world, "default", budget=f"{GPU}=4", period="day", dequeueStrategy="fifo")
    world.gang("first", gpu=1)
    world.gang("second")
    assert world.counts() == {"second": 1}


@pytest.mark.parametrize(
    ("edit", "starts"),
    [
        pytest.param({"budget": f"{GPU}=5", "period": "day"}, True, id="raised"),
        pytest.param({}, True, id="removed"),
        pytest.param({"budget": f"{GPU}=4", "period": "month"}, False, id="a longer period"),
    ],
)
def test_an_edit_holds_at_once(edit, starts):
    world = spent_world()
    world.gang("g", gpu=1)
    world.settle()
    put_queue(world, "default", **edit)
    assert bool(world.counts()) == starts


def test_when_it_runs_out_running_work_goes_on_and_a_reservation_ends():
    world = World(node("n", cpu=4))
    put_queue(world, "org", budget="cpu=1")
    for name in ("a", "b"):
        world.queue(name, parent="org", priority=1)
    world.gang("runs", cpu=3, group={"queue": "a"})
    world.settle()
    world.gang("large", cpu=4, group={"queue": "b", "priority": 9})
    world.settle()
    world.gang("outside")
    world.advance(1199)
    assert world.counts() == {"runs": 1}
    world.advance(1.001)
    assert world.counts() == {"runs": 1, "outside": 1}
    assert 'queue "org" has spent' in world.diagnosis("large").message


def test_a_running_gang_is_repaired_but_does_not_grow():
    world = World(node("n", cpu=8))
    put_queue(world, "default", budget="cpu=1")
    world.gang("g", 2)
    world.advance(HOUR)
    world.delete(kinds.POD, "g-0")
    world.pod("g-0", group="g", cpu=1)
    assert world.counts() == {"g": 2}
    world.pod("g-2", group="g", cpu=1)
    assert world.counts() == {"g": 2}
    assert world.diagnosis("g").reason is Reason.BUDGET


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("own", "minimum", "new", "total"),
    [
        pytest.param(1, 2, [1], 2, id="the same"),
        pytest.param(1, 2, [8], 1, id="a larger pod"),
        pytest.param(1, 5, [1] * 4, 1, id="a higher minimum"),
        pytest.param(0, 2, [8], 0, id="another resource"),
        pytest.param(0, 2, [0, 8], 0, id="a choice of pods"),
    ],
)
def test_a_repair_is_no_way_round_a_budget(own, minimum, new, total, restarts):
    world = World(node("n", cpu=8, gpu=16))
    put_queue(world, "default", budget=f"{GPU}=2")
    world.gang("g", 2, gpu=own)
    use(world, 2 * HOUR, gpu=1)
    world.delete(kinds.POD, "g-0")
    world.write_status()
    if restarts:
        world.restart()
    group = world.groups["default/g"]
    world.put(kinds.POD_GROUP, group | {"spec": group["spec"] | {"minMember": minimum}})
    for index, gpus in enumerate(new):
        world.pod(f"new-{index}", group="g", gpu=gpus)
    world.settle()
    assert world.cache.queues.root.allocated.get(GPU, 0) == total


def test_the_rest_of_min_resources_lets_a_gang_have_only_what_that_names():
    world = spent_world()
    world.gang("driver", group={"minResources": {"cpu": "3"}})
    world.settle()
    world.pod("executor", group="driver", gpu=4)
    assert world.counts() == {"driver": 1}
    assert world.diagnosis("driver").reason is Reason.BUDGET


@pytest.mark.parametrize("restarts", [False, True])
def test_replacing_pods_in_turn_does_not_renew_a_minimum_run_time(restarts):
    world = World(node("n", cpu=4), policy=policy().with_preemption())
    put_queue(world, "lab", min_run_time="30m")
    world.gang("g", 4, group={"queue": "lab"})
    world.settle()
    world.gang("other", 2)
    for index in range(5):
        world.advance(300)
        replace_pod(world, f"default/g-{index % 4}")
        world.write_status()
        if restarts:
            world.restart()
    assert world.counts() == {"g": 4}
    world.advance(300)
    assert world.counts() == {"other": 2}


def test_a_gang_that_waits_for_a_budget_evicts_nobody():
    world = spent_world(policy=policy().with_preemption())
    world.queue("other")
    world.gang("borrower", 4, minimum=1, gpu=1, group={"queue": "other"})
    world.settle()
    world.gang("g", gpu=1)
    assert world.evicted() == []


def test_a_budget_of_nothing_promises_no_renewal():
    world = World(node("n"))
    put_queue(world, "default", budget="cpu=0")
    world.gang("g")
    assert world.diagnosis("g").message == 'queue "default" has a budget of 0 cpu-hours; raise it'


def test_a_faulty_budget_that_was_stored_is_reported_and_stops_nobody():
    world = World(node("n"))
    put_queue(world, "default", budget="lots")
    world.gang("g")
    assert world.counts() == {"g": 1}
    (warning,) = (each for each in world.decisions if isinstance(each, decisions.Warned))
    assert warning.message.startswith(f"metadata.annotations[{keys.BUDGET}]: 'lots'")


@pytest.mark.parametrize("incoming", [{"queue": "default"}, {"queue": "training", "priority": 9}])
def test_a_gang_is_evicted_only_after_its_minimum_run_time(incoming):
    world = World(node("n", cpu=4), policy=policy().with_preemption())
    queue = yaml.safe_load(yaml_example("fair-share.md", containing="min-run-time"))
    queue["metadata"]["annotations"][keys.UNPREEMPTABLE_BORROWING] = "false"
    world.put(kinds.QUEUE, queue)
    world.gang("victim", 3, minimum=4, group={"queue": "training"})
    world.pod("victim-3", group="victim", cpu=0)
    world.advance(900)
    world.pod("victim-late", group="victim", cpu=1)
    world.settle()
    world.gang("g", cpu=2, group=incoming)
    assert keys.MIN_RUN_TIME in world.diagnosis("g").message
    world.write_status()
    world.restart()
    world.advance(899)
    assert world.evicted() == []
    world.advance(1)
    assert world.counts()["g"] == 1


@pytest.mark.parametrize(("own", "evicted"), [(None, []), ("0s", ["low-0"])])
def test_a_minimum_run_time_is_inherited_unless_a_queue_has_its_own(own, evicted):
    world = World(node("n", cpu=1), policy=policy().with_preemption())
    put_queue(world, "org", min_run_time="1h")
    put_queue(world, "team", parent="org", min_run_time=own)
    world.gang("low", group={"queue": "team"})
    world.advance(60)
    world.gang("high", group={"queue": "team", "priority": 9})
    assert world.evicted() == evicted


@pytest.mark.parametrize(
    ("text", "now", "start", "end"),
    [
        ("day", "2024-02-29T23:59:59Z", "2024-02-29T00:00:00Z", "2024-03-01T00:00:00Z"),
        ("week", "2024-03-03T12:00:00Z", "2024-02-26T00:00:00Z", "2024-03-04T00:00:00Z"),
        ("month", "2024-02-01T00:00:00Z", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"),
        ("month", "2024-12-31T23:59:59Z", "2024-12-01T00:00:00Z", "2025-01-01T00:00:00Z"),
        ("12h", "2024-03-03T12:00:00Z", "2024-03-03T12:00:00Z", "2024-03-04T00:00:00Z"),
    ],
)
def test_periods(text, now, start, end):
    assert list(map(format_time, parse_period(text).around(parse_time(now)))) == [start, end]


def test_hours_are_quantities():
    hours = parse_budget(" cpu = 20k, memory=1Gi,deviceclass/gpu.nvidia.com=0.5")
    assert hours == {"cpu": 20_000, "memory": 2**30, "deviceclass/gpu.nvidia.com": 0.5}


@pytest.mark.parametrize(
    ("key", "text", "words"),
    [
        (keys.BUDGET, "", "is not a budget"),
        (keys.BUDGET, "1000", "is not a budget"),
        (keys.BUDGET, "cpu=1,", "is not a budget"),
        (keys.BUDGET, "gpu=1", "is not a resource"),
        (keys.BUDGET, "cpu=10h", "is not a quantity"),
        (keys.BUDGET, "cpu=NaN", "is not a quantity"),
        (keys.BUDGET, "cpu=-1", "is negative"),
        (keys.BUDGET, "cpu=1,cpu=2", "listed twice"),
        pytest.param(keys.BUDGET, "cpu=1," * 10_000, "is too long", id="long"),
        (keys.BUDGET_PERIOD, "7d", "is not a period"),
        (keys.BUDGET_PERIOD, "0s", "is not a period"),
        (keys.BUDGET_PERIOD, "1.5s", "is not a period"),
        (keys.MIN_RUN_TIME, "30", "is not a duration"),
        (keys.MIN_RUN_TIME, "-1m", "is negative"),
    ],
)
def test_what_is_malformed_is_refused_with_its_field_but_blocks_no_other_edit(key, text, words):
    body = annotated_queue("q")
    body["metadata"]["annotations"] = {key: text}
    queue = Queue.model_validate(body)
    (fault,) = queue_faults(queue, None)
    assert fault.path == f"metadata.annotations[{key}]"
    assert words in fault.message
    assert not list(queue_faults(queue, queue))
