"""Unschedulable gangs get a cycle only when it could help them."""

import math

import pytest

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.scheduler.cycle import Cycle
from maar.scheduler.plugins.proportion import Proportion
from maar.scheduler.queue.precheck import PreCheck
from tests.support.objects import node, pod
from tests.support.world import START, World, policy


@pytest.fixture
def cycles(monkeypatch):
    """The key of the gang, for each scheduling cycle."""
    keys, schedule_one = [], Cycle.schedule_one

    def noted(self, gang, within):
        keys.append(gang.key)
        return schedule_one(self, gang, within)

    monkeypatch.setattr(Cycle, "schedule_one", noted)
    return keys


def test_freed_room_costs_few_cycles_however_many_classes_wait_and_reasons_catch_up(cycles):
    world = World(node("n", cpu=4))
    world.gang("first", cpu=2)
    world.gang("second", cpu=2)
    world.advance(1)
    for number in range(60):
        world.gang(f"g{number:02}", 2, cpu=2, memory=f"{number + 1}Mi")
    world.settle()
    cycles.clear()
    world.end("first")
    assert world.diagnosis("g59").message.startswith("0 of the 2 pods")
    assert len(cycles) < 5
    world.settle(most_stale=math.inf)
    assert world.diagnosis("g59").message.startswith("1 of the 2 pods")
    world.end("second")
    assert world.counts() == {"g00": 2}


@pytest.mark.parametrize("limit", ["node", "capability"])
def test_a_gang_that_is_no_longer_too_large_starts_when_room_frees(limit):
    def allow(cpu):
        if limit == "node":
            world.node("n", cpu=cpu)
        else:
            world.queue("default", capability={"cpu": cpu})
        world.settle()

    world = World(node("n", cpu=4), policy=policy(allocate={"reservation.enable": False}))
    allow(2)
    world.gang("running", cpu=2)
    world.gang("large", cpu=4)
    assert world.diagnosis("large").unresolvable
    allow(4)
    world.end("running")
    assert world.counts() == {"large": 1}


def test_an_arrival_gives_no_cycle_to_gangs_that_have_nobody_to_evict(cycles):
    world = World(node("n", cpu=4), policy=policy().with_preemption())
    world.gang("running", cpu=4)
    for number in range(30):
        world.gang(f"g{number:02}", 2, cpu=2, memory=f"{number + 1}Mi")
    world.settle()
    cycles.clear()
    world.gang("late", cpu=1)
    world.settle()
    assert set(cycles) == {"default/late"}


def test_a_gang_starts_when_its_share_grows_because_another_queue_wants_less():
    world = World(node("n", cpu=12, gpu=1), policy=policy(allocate={"reservation.enable": False}))
    for name in ("spark", "elastic", "ours"):
        world.queue(name)
    world.gang("podless", 0, minimum=1, group={"queue": "spark", "minResources": {"cpu": "10"}})
    world.gang("elastic", 8, minimum=1, group={"queue": "elastic"}, gpu=1)
    world.settle()
    world.gang("g", cpu=5, group={"queue": "ours"})
    assert 'queue "ours" has its share of cpu' in world.diagnosis("g").message
    for key in list(world.cache.gangs["default/elastic"].waiting):
        world.delete(kinds.POD, key)
    assert world.running("g") == ["n"]


def test_a_predicted_start_follows_a_running_gangs_new_estimate():
    world = World(node("n", cpu=4))
    world.gang("running", cpu=4, group={"estimate": 100})
    world.settle()
    world.gang("g", cpu=4)
    assert world.diagnosis("g").message.endswith(format_time(START + 100))
    group = world.groups["default/running"]
    group["metadata"]["annotations"] = {keys.RUNNING_ESTIMATE: "50s"}
    world.put(kinds.POD_GROUP, group)
    assert world.diagnosis("g").message.endswith(format_time(START + 50))


def test_a_gang_that_comes_and_goes_gives_no_cycle_to_unresolvable_ones(cycles):
    world = World(node("n", cpu=4))
    for index in range(50):
        world.gang(f"large-{index}", cpu=5 + index)
    world.settle()
    cycles.clear()
    world.gang("new")
    world.settle()
    world.end("new")
    world.settle()
    assert cycles == ["default/new"]


def test_a_gang_that_joins_a_class_during_a_passing_shortage_gets_its_reason_afterwards():
    world = World(node("n", cpu=4), policy=policy(allocate={"reservation.enable": False}))
    for name in ("a-running", "b-admitted", "c-first"):
        world.job(name, 4)
        world.settle()
    world.queue("default", capability={"cpu": 5})
    world.cache.events.clear()
    world.job("d-second", 4)
    world.settle(most_stale=0)
    assert world.cache.gangs["default/d-second"].diagnosis.reason == "OverQuota"
    world.queue("default")
    assert world.diagnosis("d-second").reason == "NotAdmitted"


def busy(world):
    """Leaves it no idle moment in which to renew stale diagnoses."""
    world.settle(most_stale=0)


def full_cluster(waiting):
    """Eight nodes with a pod each, and a waiting gang of four in each of so many queues."""
    world = World(*(node(f"n{index}", cpu=1) for index in range(8)))
    for index in range(8):
        world.gang(f"running-{index}", cpu=1)
    world.advance(1)
    for index in range(waiting):
        world.queue(f"q{index}")
        world.gang(f"g{index}", 4, cpu=1, group={"queue": f"q{index}"})
        world.advance(1)
    return world


def end(world, name):
    for key in list(world.cache.gangs[f"default/{name}"].pods):
        world.delete(kinds.POD, key)
    world.delete(kinds.POD_GROUP, f"default/{name}")
    busy(world)


def test_reservations_are_not_planned_again_for_room_that_is_too_little_for_anybody(cycles):
    world = full_cluster(2)
    cycles.clear()
    end(world, "running-7")
    end(world, "running-6")
    assert cycles == []


def test_a_holder_gets_the_room_that_it_would_have_reserved_before_a_small_gang_can():
    world = full_cluster(1)
    world.advance(100)
    end(world, "running-7")
    end(world, "running-6")
    world.gang("small", cpu=1, group={"queue": "q0"})
    busy(world)
    assert "the room is held for default/g0" in world.cache.gangs["default/small"].diagnosis.message


def test_when_a_holder_starts_only_its_successor_plans_a_reservation(cycles):
    world = full_cluster(8)
    for index in range(3):
        end(world, f"running-{index}")
    cycles.clear()
    end(world, "running-3")
    assert len(cycles) == 2


def test_an_end_on_time_gives_no_cycle_to_a_holder_whose_plan_counted_on_it(cycles):
    world = World(*(node(f"n{index}", cpu=1) for index in range(4)))
    for index in range(4):
        world.gang(f"running-{index}", cpu=1, group={"estimate": 10 * (index + 1)})
    world.settle()
    world.gang("large", 4, cpu=1)
    world.gang("small", cpu=1)
    world.settle()
    cycles.clear()
    world.now += 10
    end(world, "running-0")
    assert "default/large" not in cycles


def test_freed_room_gives_no_cycle_to_jobs_that_would_be_refused_admission_again(cycles):
    world = World(node("n", cpu=10), policy=policy(allocate={"reservation.enable": False}))
    world.gang("long", cpu=9)
    world.gang("short", cpu=1)
    world.settle()
    for index in range(8):
        world.job(f"job-{index}", 3 + index)
        world.advance(1)
    assert world.diagnosis("job-7").reason == "NotAdmitted"
    cycles.clear()
    end(world, "short")
    assert cycles == []


def test_a_gang_whose_pods_trickle_in_has_the_shares_divided_once(monkeypatch):
    divisions, divide = [], Proportion._divide

    def noted(*arguments):
        divisions.append(arguments)
        return divide(*arguments)

    monkeypatch.setattr(Proportion, "_divide", noted)
    world = full_cluster(2)
    divisions.clear()
    world.gang("late", 0, minimum=4, group={"queue": "q0"})
    for index in range(4):
        busy(world)
        world.put(kinds.POD, pod(f"late-{index}", group="late", cpu=1))
    busy(world)
    assert len(divisions) == 1


def test_a_nominated_gang_has_its_next_cycle_when_its_last_victim_has_ended(cycles):
    nodes = [node(f"n{index}", cpu=1) for index in range(4)]
    world = World(*nodes, policy=policy().with_preemption())
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "urgent"}, "value": 100})
    world.grace_seconds = 30
    world.gang("victim", 4, cpu=1)
    world.advance(10)
    world.gang("urgent", 4, cpu=1, group={"priorityClassName": "urgent"})
    world.settle()
    cycles.clear()
    for key in list(world.cache.leaving):
        world.delete(kinds.POD, key)
        busy(world)
    assert cycles.count("default/urgent") == 1
    assert len(world.cache.gangs["default/urgent"].placed) == 4


def test_a_gang_behind_an_equivalent_one_keeps_out_of_reserved_room_if_it_has_a_cycle():
    world = full_cluster(1)
    world.advance(100)
    end(world, "running-7")
    world.gang("first", cpu=1, group={"queue": "q0"})
    world.advance(1)
    disk = {"name": "disk", "iscsi": {"iqn": "iqn.2001-04.com.example", "lun": 0}}
    world.gang("with-a-disk", cpu=1, group={"queue": "q0"}, volumes=[disk])
    assert "held for default/g0" in world.diagnosis("with-a-disk").message


def test_an_arrival_has_no_class_pre_checked_in_a_queue_that_has_nobody_to_evict(monkeypatch):
    world = World(node("n", cpu=4), policy=policy().with_preemption())
    world.gang("running", cpu=4)
    for number in range(30):
        world.gang(f"g{number:02}", 2, cpu=2, memory=f"{number + 1}Mi")
    world.settle()
    asked, may_have_victims = set(), PreCheck.may_have_victims

    def noted(check, gang):
        asked.add(gang)
        return may_have_victims(check, gang)

    monkeypatch.setattr(PreCheck, "may_have_victims", noted)
    world.gang("late", cpu=1)
    busy(world)
    assert len(asked) < 3


def after_an_early_end():
    """The holder "large" could now start at 200 s, but has not planned again."""
    world = World(*(node(f"n{index}", cpu=1) for index in range(2)))
    world.gang("early", cpu=1, group={"estimate": 1000})
    world.gang("on-time", cpu=1, group={"estimate": 200})
    world.settle()
    world.gang("large", 2, cpu=1, group={"priority": 10})
    world.advance(10)
    end(world, "early")
    return world


def test_room_is_not_lent_until_a_predicted_start_that_an_early_end_has_brought_forward():
    world = after_an_early_end()
    world.gang("small", cpu=1, group={"estimate": 500})
    busy(world)
    assert "held for default/large" in world.cache.gangs["default/small"].diagnosis.message


def test_a_job_is_not_admitted_to_room_that_an_early_end_has_made_its_holder_need_sooner():
    world = after_an_early_end()
    world.job("small", cpu=1, group={"estimate": 500})
    busy(world)
    assert not world.cache.gangs["default/small"].admitted


def test_a_holder_that_can_no_longer_fit_lets_go_of_its_reservation():
    world = full_cluster(1)
    world.gang("next", 2, cpu=1, group={"queue": "q0"})
    world.settle()
    for index in range(5):
        world.node(f"n{index}", cpu=1, taints=[{"key": "broken", "effect": "NoSchedule"}])
    busy(world)
    assert [each.key for each in world.cache.reservations.by_gang] == ["default/next"]


def test_a_reservation_whose_start_has_slipped_is_renewed_by_an_end_that_it_counted_on():
    nodes = [node(f"n{index}", cpu=1) for index in range(3)]
    impatient = policy(allocate={"reservation.timeout": "100s", "reservation.wait": "0s"})
    world = World(*nodes, policy=impatient)
    world.gang("first", 2, cpu=1, group={"estimate": 150})
    world.settle()
    world.gang("large", 3, cpu=1)
    world.advance(1)
    world.gang("long", cpu=1, group={"estimate": 1000, "priority": 10})
    world.advance(148)
    end(world, "first")
    world.gang("backfilled", 2, cpu=1, group={"estimate": 500})
    busy(world)
    world.advance(200)
    assert world.diagnosis("large").message.endswith(format_time(START + 1001))


def test_a_gang_starts_after_a_pod_of_another_that_lacked_the_same_has_been_resized():
    world = World(node("n", cpu=4), policy=policy(allocate={"reservation.enable": False}))
    for index in range(2):
        world.gang(f"running-{index}", cpu=2)
    world.advance(1)
    for name in ("resized", "waiting"):
        world.gang(name, cpu=2)
        world.advance(1)
    end(world, "running-0")
    body = world.pods["default/resized-0"]
    body["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3"
    world.put(kinds.POD, body)
    world.node("n", cpu=5)
    busy(world)
    end(world, "running-1")
    assert world.cache.gangs["default/waiting"].placed
