"""The tdm plugin: who may use a revocable zone, when, and how it is cleared."""

import os
import random
from datetime import datetime

import pytest

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.config.tdm import TdmArguments
from maar.scheduler import decisions
from tests.support import objects, simulating
from tests.support.audited_world import is_live
from tests.support.evicting import HIGH, LOW, WHOLE, budget
from tests.support.eviction_histories import ReplacingWorld
from tests.support.explaining import ExplainedWorld
from tests.support.objects import node
from tests.support.time_world import limit
from tests.support.world import World
from tests.support.zones import ACTIONS, HOUR, MIDNIGHT, REVOCABLE, advance_to, lent, zoned

SEEDS = int(os.environ.get("MAAR_HISTORIES", "4"))
PARIS = "Europe/Paris"


@pytest.mark.parametrize(
    ("window", "zone", "now", "is_open", "until"),
    [
        ("1:00-4:00", "UTC", "2030-01-01T01:00Z", True, "2030-01-01T04:00Z"),
        ("1:00-4:00", "UTC", "2030-01-01T04:00Z", False, "2030-01-02T01:00Z"),
        ("22:00-06:00", "UTC", "2030-01-01T00:30Z", True, "2030-01-01T06:00Z"),
        ("22:00-06:00", "UTC", "2030-01-01T23:00Z", True, "2030-01-02T06:00Z"),
        ("22:00-06:00", PARIS, "2030-01-01T12:00Z", False, "2030-01-01T21:00Z"),
        # The clocks go forward, and then back.
        ("22:00-06:00", PARIS, "2030-03-30T23:00Z", True, "2030-03-31T04:00Z"),
        ("02:30-03:00", PARIS, "2030-03-31T00:00Z", False, "2030-04-01T00:30Z"),
        ("22:00-06:00", PARIS, "2030-10-27T01:30Z", True, "2030-10-27T05:00Z"),
    ],
)
def test_a_window_opens_and_closes_by_the_zones_clock(window, zone, now, is_open, until):
    given = TdmArguments.model_validate({"tdm.revocable-zone.a": window, "tdm.timeZone": zone})
    span = given.windows["a"].span_at(datetime.fromisoformat(now).timestamp(), given.time_zone)
    assert (span.is_open, span.until) == (is_open, datetime.fromisoformat(until).timestamp())


@pytest.mark.parametrize(
    ("annotations", "home"),
    [
        ({}, "own"),
        ({keys.PREEMPTABLE: "true"}, "lent"),
        ({keys.PREEMPTABLE: "false"}, "own"),
        ({keys.REVOCABLE_ZONE: "*"}, "lent"),
        ({keys.REVOCABLE_ZONE: "", keys.PREEMPTABLE: "true"}, "own"),
    ],
)
def test_revocable_pods_prefer_the_zone_and_no_others_use_it(annotations, home):
    world = World(lent("lent"), node("own"), policy=zoned())
    world.gang("x", 2, annotations=annotations)
    assert world.running("x") == [home] * 2


@pytest.mark.parametrize(
    ("group", "own_cpu", "home"),
    [
        (limit("10m"), 4, "lent"),
        (limit("1h"), 4, "own"),
        ({"estimate": HOUR}, 4, "own"),
        (limit("1h", estimate=60), 4, "lent"),
        (limit("1h"), 0, "lent"),
    ],
)
def test_a_gang_that_would_outlast_the_window_uses_the_zone_last(group, own_cpu, home):
    world = World(lent("lent"), node("own", cpu=own_cpu), policy=zoned())
    world.gang("x", 2, group=group, **REVOCABLE)
    assert world.running("x") == [home] * 2


@pytest.mark.parametrize(
    ("zone", "window", "options", "why"),
    [
        ("night", "01:00-02:00", {}, 'zone "night", and the pod is not revocable'),
        ("night", "3:00-4:00", REVOCABLE, 'zone "night", which is open only 03:00-04:00 UTC'),
        ("day", "01:00-02:00", REVOCABLE, 'zone "day", which has no window'),
    ],
)
def test_the_reason_names_the_zone(zone, window, options, why):
    world = World(lent("a", zone), policy=zoned(window))
    world.gang("x", **options)
    assert why in world.diagnosis("x").message


def test_without_the_plugin_the_label_means_nothing():
    world = World(lent("a"))
    world.gang("x")
    assert world.running("x") == ["a"]


@pytest.mark.parametrize("submit", [World.gang, World.job])
def test_a_gang_starts_the_moment_that_the_window_opens(submit):
    world = World(lent("a"), policy=zoned("03:00-04:00"))
    submit(world, "x", 2, **REVOCABLE)
    advance_to(world, 3, seconds=-1)
    assert world.counts() == {}
    world.advance(1)
    assert world.counts() == {"x": 2}
    assert world.scheduler.placed_by_flush == 0


def test_the_pods_that_a_gang_has_declared_may_come_to_the_zone_too():
    world = World(lent("a", cpu=1), lent("b", cpu=3), policy=zoned())
    world.gang("x", group={"minResources": {"cpu": "4"}}, **REVOCABLE)
    assert world.counts() == {"x": 1}


def test_a_gang_with_one_member_in_the_zone_leaves_whole_and_is_told_why():
    world = World(lent("a", cpu=1), node("b"), policy=zoned())
    world.gang("x", 3, **REVOCABLE)
    world.gang("other", 1)
    advance_to(world, 2, seconds=-1)
    assert world.evicted() == []
    world.advance(1)
    assert world.counts() == {"other": 1}
    [decision] = [each for each in world.decisions if isinstance(each, decisions.Revoked)]
    assert set(decision.victims.values()) == {
        'Evicted because revocable zone "night", with node a, is open only 01:00-02:00 UTC.'
        " The whole gang leaves."
    }


def sizes_by_round(world, rounds=4):
    advance_to(world, 2)
    sizes = []
    for _ in range(rounds):
        sizes.append(world.counts().get("x", 0))
        world.advance(60)
    return sizes


def trust(world, is_trusted, name="default"):
    body = objects.queue(name)
    body["metadata"]["annotations"] = {keys.UNPREEMPTABLE_BORROWING: str(is_trusted).lower()}
    world.put(kinds.QUEUE, body)


@pytest.mark.parametrize(
    ("annotations", "is_trusted", "sizes"),
    [
        ({}, False, [5, 4, 3, 0]),
        ({keys.JDB_MAX_UNAVAILABLE: "2"}, False, [4, 3, 0, 0]),
        ({keys.JDB_MAX_UNAVAILABLE: "20%"}, False, [4, 3, 0, 0]),
        ({keys.JDB_MAX_UNAVAILABLE: "6"}, False, [0, 0, 0, 0]),
        ({keys.JDB_MIN_AVAILABLE: "4"}, False, [4, 3, 0, 0]),
        ({keys.JDB_MIN_AVAILABLE: "4"}, True, [4, 4, 4, 4]),
        ({keys.JDB_MIN_AVAILABLE: "many"}, True, [5, 4, 3, 0]),
    ],
)
def test_surplus_pods_leave_at_the_budgets_pace_and_then_the_minimum(
    annotations, is_trusted, sizes
):
    world = World(lent("a", cpu=6), policy=zoned())
    trust(world, is_trusted)
    world.gang("x", 6, minimum=3, group={"annotations": annotations}, **REVOCABLE)
    assert sizes_by_round(world) == sizes


@pytest.mark.parametrize("is_trusted", [False, True])
@pytest.mark.parametrize("protection", ["mark", "budget"])
def test_a_tenant_keeps_a_closed_zones_node_only_if_its_queue_allows_that(protection, is_trusted):
    world = World(lent("a"), policy=zoned())
    trust(world, is_trusted)
    annotations = {keys.REVOCABLE_ZONE: "*", keys.PREEMPTABLE: str(protection != "mark")}
    world.gang("x", 2, annotations=annotations, labels={"app": "x"})
    if protection == "budget":
        budget(world, 1, {"app": "x"})
    assert sizes_by_round(world, 2) == [2 * is_trusted] * 2
    warnings = [each.message for each in world.decisions if isinstance(each, decisions.Warned)]
    by = "PodDisruptionBudget" if protection == "budget" else keys.PREEMPTABLE
    assert [by in each for each in warnings] == [True] * is_trusted


@pytest.mark.parametrize(
    "settings",
    [
        zoned(actions="enqueue, allocate"),
        zoned(switches={"enabledVictim": False}),
        zoned("02:00-02:00"),
    ],
    ids=["no shuffle", "switched off", "the whole day"],
)
def test_nothing_is_evicted(settings):
    world = World(lent("a"), policy=settings)
    world.gang("x", **REVOCABLE)
    assert sizes_by_round(world, 2) == [1, 1]


@pytest.mark.parametrize("upset", [World.restart, lambda world: world.configure(zoned())])
def test_restarts_and_new_settings_neither_add_a_round_nor_delay_one(upset):
    world = World(lent("a"), policy=zoned())
    world.gang("x", 4, minimum=1, **REVOCABLE)
    advance_to(world, 2)
    for _ in range(6):
        upset(world)
        world.advance(20)
    moments = [float(line.split()[0]) for line in world.log if " evict " in line]
    assert moments == [800, 860, 920]


def test_a_window_that_is_changed_applies_at_once():
    world = World(lent("a"), policy=zoned("03:00-04:00"))
    world.gang("x", **REVOCABLE)
    assert world.counts() == {}
    world.configure(zoned())
    assert world.counts() == {"x": 1}
    world.configure(zoned("03:00-04:00"))
    world.advance(60)
    assert world.counts() == {}


def test_no_room_stays_reserved_in_a_zone_that_has_closed():
    world = World(lent("a"), policy=zoned())
    world.gang("first", 2, **REVOCABLE)
    world.settle()
    world.gang("large", 4, **REVOCABLE)
    world.advance(120)
    assert [gang.key for gang in world.cache.reservations.by_gang] == ["default/large"]
    advance_to(world, 2)
    assert (world.counts(), world.cache.reservations.by_gang) == ({}, {})


def test_preemptable_gangs_go_last():
    world = World(node("a"), policy=zoned())
    world.gang("cheap", 4, **REVOCABLE)
    world.gang("plain", 4)
    assert world.counts() == {"plain": 4}


@pytest.mark.parametrize(
    ("running", "incoming", "winner"),
    [
        (REVOCABLE, {}, "new"),
        ({}, {}, "old"),
        (REVOCABLE, REVOCABLE, "old"),
        ({"group": LOW}, {"group": HIGH}, "new"),
        ({"group": LOW}, {"group": HIGH} | REVOCABLE, "old"),
        ({"group": HIGH} | REVOCABLE, {"group": LOW}, "old"),
    ],
)
def test_preemptable_gangs_give_way_to_their_equals_and_never_preempt(running, incoming, winner):
    settings = zoned(
        actions=f"{ACTIONS}, preempt", gang=WHOLE, priority={"enablePreemptable": False}
    )
    world = World(node("a"), policy=settings)
    world.gang("old", 4, **running)
    world.settle()
    world.gang("new", 4, **incoming)
    assert world.counts() == {winner: 4}


def test_explain_tells_when_the_zone_opens():
    world = ExplainedWorld(lent("a"), policy=zoned("03:00-04:00"))
    world.submit("x", 2, annotations={keys.PREEMPTABLE: "true"})
    world.submit("huge", 9, annotations={keys.PREEMPTABLE: "true"})
    start = world.explain("job/x").start
    assert start.time == format_time(MIDNIGHT + 3 * HOUR)
    assert world.explain("job/huge").start.time == ""


def test_a_simulated_job_is_evicted_pays_no_retry_and_runs_in_the_next_window():
    def job(name, at):
        body = simulating.job(name, at=at, run_time="40m", spec={"maxRetry": 1})
        body["spec"]["policies"] = [{"event": "PodEvicted", "action": "RestartJob"}]
        body["metadata"]["annotations"][keys.PREEMPTABLE] = "true"
        return body

    spec = zoned("00:00-01:00").model_dump(exclude_none=True)
    config = {"metadata": {"name": "default"}, "spec": spec}
    config["metadata"]["annotations"] = {keys.SNAPSHOT_TIME: format_time(MIDNIGHT)}
    report = simulating.simulate(
        simulating.typed(kinds.SCHEDULER_CONFIG, config),
        simulating.typed(kinds.NODE, lent("a")),
        job("early", 0),
        job("late", 1),
    )
    [eviction] = report["evictions"]
    assert "leftOut" not in report
    assert (eviction["at"], eviction["for"]) == (HOUR, None)
    assert report["jobs"]["late"]["state"] == "Completed"
    assert report["jobs"]["late"]["ended"] == 24 * HOUR + 2400


class Audited(ReplacingWorld):
    def apply(self, decision):
        is_open = (self.now - MIDNIGHT) % (24 * HOUR) < 2 * HOUR
        for pod, home, *_ in getattr(decision, "placements", ()):
            if home.name.startswith("lent"):
                assert is_open
                assert keys.PREEMPTABLE in self.pods[pod.key]["metadata"]["annotations"]
        if not isinstance(decision, decisions.Revoked):
            super().apply(decision)
            return
        assert not is_open
        assert any(pod.node.name.startswith("lent") for pod in decision.victims)
        World.apply(self, decision)
        assert self.is_whole(decision.gang.key)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_in_any_history_the_zone_is_cleared_and_no_gang_is_split(seed):
    chance = random.Random(seed)
    settings = zoned("00:00-02:00")
    world = Audited(settings.with_preemption() if seed % 2 else settings)
    world.grace_seconds = 5
    for body in (lent("lent-a"), lent("lent-b"), node("own", cpu=6)):
        world.put(kinds.NODE, body)
    for name in ("default", "a", "b"):
        trust(world, False, name)
    for index in range(16):
        size, spare = chance.randint(1, 4), chance.choice([0, 0, 2])
        group = {"queue": chance.choice("ab"), "priority": chance.randint(1, 2)}
        group["runs"] = chance.choice([200, 900, 9000])
        options = REVOCABLE if chance.random() < 0.7 else {}
        submit = chance.choice([world.job, world.gang])
        submit(f"g{index}", size + spare, minimum=size, group=group, **options)
        world.advance(chance.randint(0, 150))
        if chance.random() < 0.2:
            world.write_status()
            world.restart()
    world.advance(max(MIDNIGHT + 2 * HOUR - world.now, 0) + 300)
    assert {p["spec"]["nodeName"] for p in world.pods.values() if is_live(p)} <= {"own"}
    assert any(" bind " in line and "lent" in line for line in world.log)
