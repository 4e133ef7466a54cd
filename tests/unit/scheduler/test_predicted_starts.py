"""Every gang that waits for room is told when it is likely to start."""

import pytest

from maar.api import keys
from maar.api.times import format_time, parse_time
from maar.scheduler.actions.starts import predictor
from tests.support.fair_share import DAY, HOUR, put_queue
from tests.support.objects import node
from tests.support.world import START, World


def told(world):
    """By gang, the seconds from the start of the test, and what that rests on."""
    world.write_status()
    annotations = {key: body["metadata"]["annotations"] for key, body in world.groups.items()}
    return {
        key.removeprefix("default/"): (parse_time(at) - START, each[keys.PREDICTED_START_BASIS])
        for key, each in annotations.items()
        if (at := each.get(keys.PREDICTED_START))
    }


def submit(world, name, size, seconds, *, queue="default", **options):
    group = {"estimate": seconds, "runs": seconds, "queue": queue}
    world.job(name, size, group=group, **options)
    world.settle()


def test_with_true_estimates_the_predictions_come_true():
    world = World(node("n", cpu=4))
    jobs = [(2, 1000), (2, 400), (4, 500), (2, 900), (2, 300), (3, 100)]
    for number, (size, seconds) in enumerate(jobs):
        submit(world, f"j{number}", size, seconds)
        world.advance(1)
    predicted = told(world)
    world.advance(5000)
    binds = (line.split() for line in world.log if " bind " in line)
    real = {pod[8:10]: (float(at), "Estimates") for at, _, pod, _ in binds if float(at) > 9}
    assert predicted == real
    assert len(real) == 4
    assert told(world) == {}


def test_a_prediction_that_stops_at_one_gang_tells_it_the_same():
    world = World(node("n", cpu=4))
    for number, size in enumerate([2, 2, 4, 2, 1, 3]):
        submit(world, f"j{number}", size, 1000 - 100 * number)
        world.advance(1)
    cache, framework = world.cache, world.scheduler.framework
    starts = predictor.predict_starts(cache, framework)
    assert len(starts) == 4
    assert {gang: predictor.predict_start(cache, framework, gang) for gang in starts} == starts


@pytest.mark.parametrize("asked_after", [0, 2 * HOUR])
def test_a_budget_that_is_or_will_be_spent_counts(asked_after):
    world = World(node("n", cpu=2))
    put_queue(world, "lab", budget="cpu=3", period="day")
    for number in range(6):
        submit(world, f"j{number}", 2, HOUR, queue="lab")
        world.advance(1)
    world.advance(asked_after)
    predicted = {name: at for name, (at, _) in told(world).items()}
    world.advance(3 * DAY)
    binds = (line.split() for line in world.log if " bind " in line)
    real = {pod[8:10]: float(at) for at, _, pod, _ in binds if float(at) > asked_after + 6}
    assert predicted == real
    assert real["j4"] - real["j2"] == DAY


def test_a_budget_of_nothing_gives_no_start():
    world = World(node("n", cpu=2))
    put_queue(world, "default", budget="cpu=0")
    submit(world, "j", 1, HOUR)
    assert told(world) == {}


def test_a_queues_cap_and_a_gangs_nodes_count():
    world = World(node("a", cpu=8), node("b", cpu=1, labels={"pool": "b"}))
    world.queue("capped", capability={"cpu": "1"})
    for number in range(3):
        submit(world, f"b{number}", 1, 300, nodeSelector={"pool": "b"})
        submit(world, f"c{number}", 1, 1000, queue="capped")
    times = {name: at for name, (at, _) in told(world).items()}
    assert times == {"b1": 300, "b2": 600, "c1": 1000, "c2": 2000}


def test_without_any_run_time_it_is_a_guess_and_a_gang_that_cannot_run_has_none():
    world = World(node("n", cpu=1))
    for name, cpu in (("a", 1), ("b", 1), ("c", 1), ("huge", 2)):
        world.gang(name, cpu=cpu)
    assert told(world) == {"b": (3600, "Guess"), "c": (7200, "Guess")}
    world.advance(4000)
    assert told(world)["b"] == (7200, "Guess")


def test_the_reason_says_it_once_and_neither_time_nor_a_restart_causes_a_write():
    world = World(node("n", cpu=1))
    for name in "abc":
        submit(world, name, 1, 1000)
    told(world)
    world.advance(500)
    world.restart()
    assert world.write_status() == []
    for name, seconds in (("b", 1000), ("c", 2000)):
        (condition,) = world.groups[f"default/{name}"]["status"]["conditions"]
        assert condition["message"].count("predicted start") == 1
        assert f"predicted start is {format_time(START + seconds)}" in condition["message"]


def test_past_its_effort_it_goes_by_the_work_ahead(monkeypatch):
    monkeypatch.setattr(predictor, "MOST_EFFORT", 10)
    world = World(node("n", cpu=2))
    for number in range(42):
        submit(world, f"j{number:02}", 1, 100)
    starts = told(world)
    assert len(starts) == 40
    assert starts["j41"] == (pytest.approx(2000, abs=100), "Guess")
