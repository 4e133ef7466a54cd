"""Nodes drain for maintenance and bookings, with little idling."""

import pytest

from maar.api import kinds
from maar.api.times import format_time
from maar.scheduler import decisions
from maar.scheduler.actions.starts.predictor import predict_starts
from maar.scheduler.cache.durations import expected_seconds
from maar.scheduler.runtime.node_reservations import status_of
from tests.support.objects import node
from tests.support.time_world import HOUR, limit, reserve
from tests.support.world import START, World, policy

A = {"kubernetes.io/hostname": "a"}
PREEMPTING = policy("enqueue, allocate, backfill, preempt, reclaim")


@pytest.mark.parametrize(
    ("hours", "spec", "group", "starts"),
    [
        pytest.param(2, {}, limit("1h"), True, id="a limit that ends in time"),
        pytest.param(2, {}, limit("1h59m30s"), True, id="just, with its grace period"),
        pytest.param(2, {}, limit("2h"), False, id="not with its grace period"),
        pytest.param(2, {}, {"estimate": 2 * HOUR}, True, id="an estimate"),
        pytest.param(2, {}, {"estimate": 2 * HOUR + 1}, False, id="too long an estimate"),
        pytest.param(48, {}, limit("72h"), False, id="a known end counts before the lead time"),
        pytest.param(25, {}, {}, True, id="no known end, before the lead time"),
        pytest.param(24, {}, {}, False, id="no known end, in the lead time"),
        pytest.param(2, {"leadTime": "1h"}, {}, True, id="a shorter lead time"),
        pytest.param(0, {}, {"estimate": 1}, False, id="during it"),
        pytest.param(0, {"queues": ["default"]}, {}, True, id="its own booking"),
        pytest.param(1, {"queues": ["default"]}, {}, True, id="before its own booking"),
        pytest.param(0, {"queues": ["org"]}, {"queue": "team"}, True, id="its parent's booking"),
        pytest.param(0, {"queues": ["org"]}, {}, False, id="another's booking"),
    ],
)
def test_who_may_start(hours, spec, group, starts):
    world = World(node("a"))
    world.queue("org")
    world.queue("team", parent="org")
    reserve(world, hours * HOUR, (hours + 1) * HOUR, **spec)
    world.job("g", group=group)
    assert bool(world.running("g")) is starts
    if not starts:
        assert 'NodeReservation "work"' in world.diagnosis("g").message
        world.advance((hours + 1) * HOUR - 1)
        assert not world.running("g")
        world.advance(1)
        assert world.running("g")


def test_maintenance_holds_against_a_booking_of_the_same_nodes():
    world = World(node("a"))
    reserve(world, 0, HOUR, queues=["default"], name="booking")
    reserve(world, 0, HOUR)
    world.gang("g")
    assert not world.running("g")
    world.delete(kinds.NODE_RESERVATION, "work")
    assert world.running("g")


def test_it_follows_the_nodes_labels():
    world = World(node("a", labels={"rack": "1"}))
    reserve(world, 0, HOUR, {"rack": "1"})
    world.gang("g")
    world.node("b", labels={"rack": "1"})
    assert not world.running("g")
    world.node("b", labels={"rack": "2"})
    assert world.running("g") == ["b"]


def test_short_work_passes_its_like_that_would_not_end_in_time():
    world = World(node("a", cpu=1))
    reserve(world, 2 * HOUR, 3 * HOUR)
    world.gang("first", group={"estimate": HOUR, "runs": HOUR})
    for name, minutes in (("long", 90), ("short", 50)):
        world.advance(1)
        world.gang(name, group={"estimate": minutes * 60})
    world.advance(HOUR)
    assert world.counts() == {"short": 1}


def test_a_booked_queue_takes_its_own_nodes_first():
    world = World(node("a"), node("b"))
    world.queue("other")
    world.gang("other", group={"queue": "other"}, nodeSelector={"kubernetes.io/hostname": "b"})
    reserve(world, 0, HOUR, A, queues=["default"])
    world.settle()
    world.gang("g")
    assert world.running("g") == ["a"]


def test_no_room_is_kept_for_a_gang_that_would_not_end_in_time_by_then():
    world = World(node("a", cpu=4))
    reserve(world, 3 * HOUR, 4 * HOUR)
    world.gang("running", cpu=2, group={"estimate": 2 * HOUR})
    world.settle()
    world.gang("large", cpu=4, group={"priority": 9, "estimate": 2 * HOUR})
    world.gang("small", cpu=2, group={"estimate": 2.5 * HOUR})
    assert world.counts() == {"running": 1, "small": 1}
    assert "reserved for it" not in world.diagnosis("large").message


def test_no_room_is_kept_on_booked_nodes_for_after_the_booking():
    world = World(node("a"), node("b"))
    world.queue("guest")
    reserve(world, 0, HOUR, A, queues=["guest"])
    world.gang("running", cpu=4, group={"estimate": 2 * HOUR})
    world.settle()
    world.gang("large", 2, cpu=4, group={"priority": 9})
    world.advance(HOUR / 2)
    world.gang("guest", cpu=4, group={"queue": "guest"})
    assert world.running("guest") == ["a"]


@pytest.mark.parametrize(("seconds", "evicts"), [(HOUR - 30, True), (HOUR - 10, False)])
def test_nobody_is_evicted_for_a_gang_that_could_then_not_start(seconds, evicts):
    world = World(node("a", cpu=1), policy=PREEMPTING)
    world.gang("low", group={"priority": 1})
    world.settle()
    reserve(world, HOUR, 2 * HOUR)
    world.gang("high", group={"priority": 9, "estimate": seconds})
    assert bool(world.evicted()) is evicts


def test_a_driver_does_not_start_if_its_executors_would_need_reserved_nodes():
    world = World(node("a", cpu=8), node("b", cpu=2))
    reserve(world, 0, HOUR, A)
    world.job("g", group={"minResources": {"cpu": "6"}})
    assert not world.running("g")
    world.advance(HOUR)
    assert world.running("g")


def test_nodes_under_maintenance_are_no_part_of_a_share():
    world = World(node("a", cpu=8), node("b", cpu=4), policy=PREEMPTING)
    world.queue("other")
    reserve(world, 0, HOUR, A)
    world.gang("early", 4, minimum=1)
    world.settle()
    world.gang("late", 4, minimum=1, group={"queue": "other"})
    assert world.counts() == {"early": 2, "late": 2}


@pytest.mark.parametrize(
    ("evict", "minimum", "left"), [(False, 2, ["a", "b"]), (True, 2, []), (True, 1, ["b"])]
)
def test_it_evicts_only_if_asked_and_never_part_of_a_minimum(evict, minimum, left):
    world = World(node("a", cpu=1), node("b", cpu=1))
    world.gang("g", 2, minimum=minimum)
    world.settle()
    reserve(world, HOUR, 2 * HOUR, A, evict=evict)
    world.advance(HOUR - 1)
    assert world.running("g") == ["a", "b"]
    world.restart()
    world.advance(1)
    assert world.running("g") == left


def test_it_spares_its_own_queues_and_other_schedulers_pods():
    world = World(node("a"))
    world.gang("g")
    world.pod("foreign", schedulerName="default-scheduler", nodeName="a")
    world.settle()
    reserve(world, 0, HOUR, queues=["default"], evict=True)
    world.advance(2 * HOUR)
    assert not any(isinstance(each, decisions.Released) for each in world.decisions)


def test_its_status_lists_what_will_still_be_running():
    world = World(node("a", cpu=8), node("b"))
    world.queue("guest")
    groups = {"endless": {}, "long": limit("5h"), "short": limit("1h"), "late": {"estimate": 60}}
    for name, group in (groups | {"guest": {"queue": "guest"}}).items():
        world.gang(name, group=group, nodeSelector=A)
    world.pod("foreign", schedulerName="default-scheduler", nodeName="a")
    world.advance(100)
    reserve(world, 2 * HOUR, 3 * HOUR, A, queues=["guest", "typo"])
    status = status_of(world.cache, world.cache.node_reservations.by_name["work"], world.now)
    assert [(each.name, each.end) for each in status.still_running] == [
        ("endless", None),
        ("late", None),
        ("long", format_time(START + 5 * HOUR + 30)),
    ]
    assert (status.phase, status.node_count, status.other_pods) == ("Draining", 1, 1)
    assert status.message == 'queue "typo" does not exist'


def test_a_learned_run_time_is_no_known_end():
    world = World(node("a"))
    for index in range(5):
        world.gang(f"earlier{index}", group={"runs": 60})
        world.advance(100)
    reserve(world, HOUR, 2 * HOUR)
    world.gang("g")
    assert not world.running("g")
    assert expected_seconds(world.cache.gangs["default/g"]) < 600


def test_an_estimate_of_a_tenant_whose_estimates_proved_short_is_stretched():
    world = World(node("a"))
    for index in range(10):
        world.gang(f"earlier{index}", group={"runs": 600, "estimate": 60})
        world.advance(700)
    reserve(world, HOUR, 2 * HOUR)
    for name in ("default/g", "honest/g"):
        world.gang(name, group={"estimate": HOUR / 2})
    assert (world.running("default/g"), world.running("honest/g")) == ([], ["a"])


def test_predicted_starts_keep_out_of_it():
    world = World(node("a", cpu=1))
    reserve(world, 2 * HOUR, 5 * HOUR)
    for name, hours in (("running", 1), ("long", 3), ("short", 0.5)):
        world.gang(name, group={"estimate": hours * HOUR})
        world.settle()
    starts = predict_starts(world.cache, world.scheduler.framework)
    hours = {gang.key: (start.at - START) / HOUR for gang, start in starts.items()}
    assert hours == {"default/short": 1, "default/long": 5}
