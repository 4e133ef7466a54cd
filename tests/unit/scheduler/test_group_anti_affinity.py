"""PodGroups that keep out of each other's network domains."""

import random

import pytest

from maar.api import kinds
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.decisions import Warned
from tests.support.load import ControlledWorld, shuffling
from tests.support.networks import TIERS, RackWorld, hard
from tests.support.world import policy

EVICTING = "enqueue, allocate, backfill, gangpreempt"
APP = {"app": "x"}
TERM = {"podGroupSelector": {"matchLabels": APP}, "topologyTierName": "rack"}


def apart(kind="required", term=TERM, **fields):
    return {"topologyAffinity": {"podGroupAntiAffinity": {kind: [term | fields]}}}


def label(world, name, labels=APP):
    body = world.groups[name if "/" in name else f"default/{name}"]
    world.put(kinds.POD_GROUP, body | {"metadata": body["metadata"] | {"labels": labels}})


def peer(world, name="peer", size=1, rack=None, **options):
    world.gang(name, size, **options | ({"nodeSelector": {"rack": rack}} if rack else {}))
    label(world, name)
    world.settle()


def racks_of(world, name="g"):
    return sorted({each.partition("-")[0] for each in world.running(name)})


@pytest.mark.parametrize(
    ("term", "options", "racks"),
    [
        (TERM, {}, ["a2"]),
        pytest.param(TERM, {"cpu": None}, ["a2"], id="pods without requests"),
        ({"podGroupSelector": {}, "topologyTier": 2}, {}, ["b1"]),
        (TERM | {"podGroupSelector": {"matchLabels": {"app": "y"}}}, {}, ["a1"]),
    ],
)
def test_a_required_term_holds_with_no_plugin_listed(term, options, racks):
    world = RackWorld(a1=3, a2=2, b1=2)
    peer(world, rack="a1")
    peer(world, "g", 2, group=apart(term=term), **options)
    assert racks_of(world) == racks


@pytest.mark.parametrize(
    ("fields", "rack"),
    [
        ({}, "a1"),
        ({"namespaceSelector": {}}, "a2"),
        ({"namespaceSelector": {"matchLabels": {"env": "prod"}}}, "a2"),
        ({"namespaceSelector": {"matchLabels": {"env": "test"}}}, "a1"),
    ],
)
def test_other_namespaces_count_only_if_selected(fields, rack):
    world = RackWorld(a1=2, a2=2)
    world.put(kinds.NAMESPACE, {"metadata": {"name": "other", "labels": {"env": "prod"}}})
    peer(world, "other/peer", rack="a1")
    world.gang("g", group=apart(**fields))
    assert racks_of(world) == [rack]


@pytest.mark.parametrize(
    "change",
    [
        lambda world: world.end("secret/hidden"),
        lambda world: world.remove("secret/hidden"),
        lambda world: label(world, "secret/hidden", {}),
        lambda world: world.put(kinds.NAMESPACE, {"metadata": {"name": "secret"}}),
    ],
)
def test_it_waits_without_naming_the_other_and_is_woken(change):
    world = RackWorld(a1=4)
    world.put(kinds.NAMESPACE, {"metadata": {"name": "secret", "labels": APP}})
    peer(world, "secret/hidden")
    world.gang("g", group=apart(namespaceSelector={"matchLabels": APP}))
    message = world.diagnosis("g").message
    assert "4 nodes: its podGroupAntiAffinity rules out this rack" in message
    assert "secret" not in message
    assert "hidden" not in message
    change(world)
    assert racks_of(world) == ["a1"]
    assert world.scheduler.placed_by_flush == 0


def test_a_waiting_gang_holds_up_no_gang_that_the_term_tells_apart():
    world = RackWorld(a1=4)
    peer(world)
    world.gang("first", group=apart())
    world.settle()
    world.gang("second", group=apart(podGroupSelector={"matchLabels": {"app": "y"}}))
    assert world.counts() == {"peer": 1, "second": 1}


def test_an_unknown_tier_waits_and_lists_the_known_ones():
    world = RackWorld(a1=1)
    world.gang("g", group=apart(topologyTierName="kubernetes.io/hostname"))
    diagnosis = world.diagnosis("g")
    assert diagnosis.reason is Reason.UNSUPPORTED
    assert diagnosis.message.endswith('hostname"; the tiers are 1 ("rack"), 2 ("spine")')
    world.configure(policy(tiers=(*TIERS, "kubernetes.io/hostname")))
    assert racks_of(world) == ["a1"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"topologyTier": 1}, "[0] needs exactly one of"),
        ({"podGroupSelector": None}, "[0].podGroupSelector is missing"),
        ({"podGroupSelector": APP}, "[0].podGroupSelector is no label selector"),
        ({"namespaceSelector": {"matchExpressions": [3]}}, "[0].namespaceSelector is no label"),
    ],
)
def test_a_bad_term_stops_the_gang_only_if_it_is_required(fields, words):
    world = RackWorld(a1=2)
    world.gang("g", group=apart(**fields))
    assert f"required{words}" in world.diagnosis("g").message
    world.gang("lax", group=apart("preferred", weight=1, **fields))
    assert racks_of(world, "lax") == ["a1"]
    assert any(f"preferred{words}" in d.message for d in world.decisions if isinstance(d, Warned))


@pytest.mark.parametrize("topology", [{}, {"networkTopology": hard("rack")}])
@pytest.mark.parametrize(("other", "rack"), [(4, "a2"), (0, "a1")])
def test_a_preferred_term_holds_where_there_is_room(topology, other, rack):
    world = RackWorld(a1=3, a2=other)
    peer(world, rack="a1")
    world.gang("g", 2, group=apart("preferred", weight=10) | topology)
    assert racks_of(world) == [rack]


def test_subgroups_keep_out_too():
    world = RackWorld(a1=3, a2=4, b1=4)
    peer(world, rack="a1")
    world.parts("g", 3, 2, hard("rack"), group=apart())
    assert racks_of(world) == ["a2", "b1"]


def test_nobody_is_evicted_for_a_term_and_victims_come_from_elsewhere():
    world = RackWorld(EVICTING, a1=2, a2=1)
    peer(world, rack="a1")
    world.occupy("a2", 1, priority=5)
    world.gang("low", group=apart() | {"priority": 3})
    assert world.evicted() == []
    world.gang("g", group=apart() | {"priority": 9})
    assert world.evicted() == ["in-a2-0-0"]
    assert racks_of(world) == ["a2"]


def test_it_keeps_out_of_the_rack_of_a_gang_that_is_only_nominated():
    world = RackWorld(EVICTING, a1=2, cpu=2)
    world.grace_seconds = 30
    world.gang("victim", cpu=2)
    world.gang("stays", group={"priority": 9})
    world.settle()
    peer(world, cpu=2, group={"priority": 5})
    assert world.cache.gangs["default/peer"].nominated
    world.gang("g", group=apart())
    world.advance(60)
    assert world.counts() == {"stays": 1, "peer": 1}


def test_it_reserves_only_where_it_may_go():
    world = RackWorld(a1=3, a2=2)
    peer(world, rack="a1")
    world.occupy("a2", 2)
    world.gang("g", 2, group=apart())
    world.settle()
    (reservation,) = world.cache.reservations.by_gang.values()
    assert sorted(each.name for each in reservation.by_node) == ["a2-00", "a2-01"]


@pytest.mark.parametrize(("app", "moves"), [("x", False), ("y", True)])
def test_rescheduling_moves_no_gang_into_a_domain_that_it_shuns(app, moves):
    host = "kubernetes.io/hostname"
    world = ControlledWorld(shuffling().model_copy(update={"topology_labels": [host]}), a=4, b=4)
    world.run("tied", "a", cpu=2, nodeSelector={host: "a"})
    label(world, "tied", {"app": app})
    world.run("g", "b", cpu=2, group=apart(topologyTierName=host))
    world.gang("large", cpu=4)
    world.advance(200)
    assert world.running("g") == (["a"] if moves else ["b"])


@pytest.mark.parametrize("seed", range(6))
def test_groups_with_the_term_never_share_a_rack_and_all_run_in_the_end(seed):
    dice, world = random.Random(seed), RackWorld(EVICTING, a1=3, a2=3, b1=3)
    world.grace_seconds, names = 5, []
    for step in range(60):
        group = {"runs": dice.randint(10, 60), "priority": dice.randint(0, 2)}
        if step < 12:
            names.append(f"g{step}")
            topology = dice.choice([{}, {"networkTopology": hard("rack")}])
            peer(world, names[-1], dice.randint(1, 3), group=group | apart() | topology)
            world.gang(f"plain{step}", group=group)
        world.advance(15)
        racks = [rack for name in names for rack in racks_of(world, name)]
        assert len(racks) == len(set(racks))
    assert not any(gang.waiting for gang in world.cache.gangs.values())
    assert world.scheduler.placed_by_flush == 0
