"""Small work fills broken racks first, and the record of the domains that a gang spans."""

import pytest

from maar.api import keys, kinds
from maar.api.spans import Span, decode_spans
from maar.scheduler.placement.placer import Placer
from tests.support.networks import SOFT, TIERS, RackWorld, hard
from tests.support.world import World, policy

PLUGIN = "network-topology-aware"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def listed(arguments, **options):
    return policy(add=[PLUGIN], tiers=TIERS, **{PLUGIN: {"arguments": arguments}}, **options)


def racks_of(world, name="g"):
    return sorted({each.partition("-")[0] for each in world.running(name)})


def gpu_world():
    world = World(policy=policy(tiers=TIERS))
    for rack in ("a1", "a2", "a3"):
        for index in range(3):
            world.node(f"{rack}-{index}", cpu=64, gpu=8, labels={"spine": "a", "rack": rack})
    return world


def pin(world, node, **options):
    world.gang(f"on-{node}", nodeName=node, **options)


@pytest.mark.parametrize("by_hypernodes", [False, True])
def test_a_pod_takes_the_fullest_begun_rack(by_hypernodes):
    world = RackWorld(a1=4, a2=4, b1=4, by_hypernodes=by_hypernodes)
    world.occupy("a2", 1)
    world.occupy("b1", 3)
    world.gang("g")
    assert racks_of(world) == ["b1"]


def test_a_begun_rack_beats_a_small_whole_one_and_an_empty_node():
    world = RackWorld(a1=1, b1=1, cpu=8)
    world.configure(policy(without=["binpack"], tiers=TIERS))
    pin(world, "b1-00", cpu=5)
    world.gang("g")
    assert racks_of(world) == ["b1"]


def test_a_whole_rack_is_broken_in_a_begun_spine():
    world = RackWorld(a1=2, b1=2, b2=2)
    world.occupy("b1", 2)
    world.gang("g")
    assert racks_of(world) == ["b2"]


def test_a_daemon_breaks_no_rack():
    world = RackWorld(a1=2, a2=2, a3=2, cpu=4)
    for index in range(2):
        world.pod(f"daemon-{index}", cpu=2, nodeName=f"a1-0{index}", schedulerName="other")
    pin(world, "a3-00")
    world.gang("g")
    assert racks_of(world) == ["a3"]


def test_a_large_gang_begins_no_more_racks_than_it_needs_and_is_scored_at_once(monkeypatch):
    monkeypatch.delattr(Placer, "_scores")
    world = World(policy=policy(tiers=TIERS))
    for index in range(40):
        world.node(f"n{index:02}", cpu=2, labels={"spine": "a", "rack": f"r{index % 10}"})
    pin(world, "n09")
    world.gang("g", 7 + 16)
    assert {name[-1] for name in world.running("g")} == {"9", "0", "1"}


def test_the_gpus_that_a_pod_asks_for_count():
    world = gpu_world()
    pin(world, "a1-0", gpu=8, cpu=20)
    pin(world, "a2-0", gpu=8)
    pin(world, "a2-1", gpu=8)
    world.gang("g", gpu=8)
    assert racks_of(world) == ["a2"]


def test_a_begun_gpu_node_comes_before_a_begun_rack():
    world = gpu_world()
    pin(world, "a1-0", gpu=8, cpu=64)
    pin(world, "a1-1", gpu=8, cpu=64)
    world.pod("foreign", gpu=1, nodeName="a3-2", schedulerName="other")
    world.gang("g", gpu=1)
    assert world.running("g") == ["a3-2"]


def test_a_pods_own_preference_comes_before_both():
    world = gpu_world()
    pin(world, "a1-0", gpu=7)
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a3"]}]}
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term}]}}
    world.gang("g", gpu=1, affinity=affinity)
    assert racks_of(world) == ["a3"]


def test_a_services_replicas_spread_as_they_do_without_tiers():
    placements = []
    for tiers in (TIERS, ()):
        world = RackWorld(a1=2, a2=2, a3=2, cpu=4)
        world.configure(policy(without=["binpack"], tiers=tiers))
        pin(world, "a3-00")
        world.gang("g", 4)
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "g", "uid": "u"}
        for body in world.members("g"):
            body["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            world.put(kinds.POD, body)
        placements.append(world.running("g"))
    assert placements[0] == placements[1] == ["a1-00", "a1-01", "a2-00", "a2-01"]


@pytest.mark.parametrize(
    ("arguments", "rack"),
    [
        ({"weight": -1, "hypernode.binpack.normal-pod.fading": 0}, "a2"),
        ({"weight": 0}, "a1"),
        ({"hypernode.binpack.normal-pod.enable": False}, "a1"),
    ],
)
def test_arguments_turn_the_packing_off_but_no_hard_rule(arguments, rack):
    world = RackWorld(a1=2, a2=2, b1=3)
    world.configure(listed(arguments))
    world.occupy("a2", 1)
    world.gang("g")
    assert racks_of(world) == [rack]
    world.gang("hard", 3, group={"networkTopology": hard("rack")})
    assert racks_of(world, "hard") == ["b1"]


def test_an_argument_limits_the_domains_that_are_tried_for_eviction():
    world = World(policy=listed({"hypernode.gradient.evict.max-hypernodes": 3}))
    assert world.scheduler.framework.eviction_domains == 3


def recorded(world):
    world.write_status()
    annotations = world.groups["default/g"]["metadata"]["annotations"]
    spans = annotations.get(keys.DOMAINS)
    return annotations.get(keys.ALLOCATED_HYPERNODE), spans and decode_spans(spans)


@pytest.mark.parametrize(("size", "lowest"), [(2, "a1"), (4, "a"), (6, None)])
def test_the_lowest_hypernode_over_the_pods_is_recorded(size, lowest):
    world = RackWorld(a1=2, a2=3, b1=1, by_hypernodes=True)
    world.gang("g", size, group={"networkTopology": SOFT})
    assert recorded(world)[0] == lowest


def test_the_record_is_bounded_and_outlasts_a_restart_and_the_gangs_end():
    world = RackWorld(a1=1, a2=1, a3=2, b1=1)
    world.gang("g", 5)
    spans = Span("spine", 2, ("a", "b")), Span("rack", 4, ("a/a3", "a/a1", "a/a2"))
    assert recorded(world) == (None, spans)
    assert world.write_status() == []
    world.restart()
    assert world.write_status() == []
    world.end("g")
    assert recorded(world) == (None, spans)


def test_the_record_causes_no_write_and_goes_when_the_gang_waits_again():
    world = RackWorld(a1=2)
    world.configure(policy())
    world.gang("g", 2)
    assert recorded(world) == (None, None)
    world.configure(policy(tiers=TIERS))
    assert world.write_status() == []
    world.end("g-0")
    assert recorded(world)[1] == (Span("spine", 1, ("a",)), Span("rack", 1, ("a/a1",)))
    for name in ("g-0", "g-1"):
        world.delete(kinds.POD, name)
    assert recorded(world) == (None, None)


def test_without_tiers_only_a_topology_annotation_is_recorded():
    world = RackWorld(a1=2)
    world.configure(policy())
    world.gang("g", 2, group={"annotations": {keys.PREFERRED_TOPOLOGY: "rack"}})
    assert recorded(world) == (None, (Span("rack", 1, ("a1",)),))
