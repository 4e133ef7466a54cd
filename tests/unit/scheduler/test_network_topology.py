"""A gang's networkTopology: which domains it gets, and what it is told."""

import pytest

from maar.api import keys, kinds
from tests.support.networks import SOFT, RackWorld, hard, hypernode
from tests.support.objects import node
from tests.support.world import World, policy

EVICTING = "enqueue, allocate, backfill, gangpreempt"
either_source = pytest.mark.parametrize(
    "by_hypernodes", [False, True], ids=["labels", "HyperNodes"]
)


def submit(world, size, topology, name="g", *, minimum=None, options=None, **group):
    group["networkTopology"] = topology
    world.gang(name, size, minimum=minimum, group=group, **options or {})


@either_source
@pytest.mark.parametrize(
    ("size", "topology", "expected"),
    [
        (3, hard(1), "a2:3"),
        (4, hard("rack"), "b1:4"),
        (6, hard(1), ""),
        (3, hard(2), "a2:3"),
        (6, hard(2), "b1:4 b2:2"),
        (7, hard("spine"), "a1:5 a3:2"),
        (11, hard(2), ""),
        (11, hard(3), "a1:5 a3:2 b1:4"),
        (2, SOFT, "b2:2"),
        (9, SOFT | {"highestTierAllowed": 1}, "a1:5 a2:3 a3:1"),
    ],
)
def test_a_gang_takes_the_lowest_tier_and_the_fewest_and_tightest_domains(
    by_hypernodes, size, topology, expected
):
    world = RackWorld(by_hypernodes=by_hypernodes, a1=5, a2=3, a3=2, b1=4, b2=2)
    submit(world, size, topology)
    assert world.racks() == expected


def test_fewer_racks_count_for_more_than_a_tighter_spine():
    world = RackWorld(a1=2, a2=2, a3=2, b1=4, b2=4, b3=4)
    submit(world, 6, hard(2))
    assert world.racks() == "b1:4 b2:2"


def test_broken_racks_are_used_before_a_whole_one():
    world = RackWorld(a1=8, a2=8, a3=8, a4=8)
    for rack, count in (("a2", 3), ("a3", 3), ("a4", 6)):
        world.occupy(rack, count)
    submit(world, 10, SOFT)
    assert world.racks() == "a2:5 a3:5"


def test_consecutive_ranks_share_a_node_and_then_a_rack():
    world = RackWorld(cpu=2, a1=2, a2=3, b1=1)
    submit(world, 12, SOFT)
    nodes = ["a2-00", "a2-01", "a2-02", "a1-00", "a1-01", "b1-00"]
    assert world.ranks() == [each for each in nodes for _ in range(2)]


def test_a_launcher_that_fits_in_no_rack_does_not_scatter_the_workers():
    world = RackWorld(a1=2, a2=4, b1=3)
    world.node("login", cpu=1, labels={"login": "true"})
    tasks = {"l": (1, {"nodeSelector": {"login": "true"}}), "w": (3, {})}
    world.mixed("g", tasks, networkTopology=SOFT)
    assert world.racks() == "login:1 b1:3"


def test_pods_that_shun_each_other_count_as_one_to_a_node():
    world = RackWorld(cpu=4, a1=2, a2=2, a3=3, b1=1)
    term = {"labelSelector": {"matchLabels": {"app": "g"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    submit(world, 5, SOFT, options={"labels": {"app": "g"}, "affinity": affinity})
    assert world.racks() == "a3:3 a1:2"


def test_an_elastic_gang_starts_where_all_of_it_fits():
    world = RackWorld(a1=2, a2=1, b1=3, b2=3, b3=1)
    submit(world, 6, hard(2), minimum=2)
    assert world.racks() == "b1:3 b2:3"


def test_racks_of_one_name_in_two_spines_are_two_domains():
    nodes = [node(s + n, cpu=1, labels={"spine": s, "rack": "r"}) for s in "ab" for n in "12"]
    world = World(*nodes, policy=policy(tiers=["spine", "rack"]))
    submit(world, 3, hard(1))
    assert "the roomiest, a/r, has 2 of the 3 nodes" in world.diagnosis("g").message


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        (hard("row"), 'unknown tier "row"; the tiers are 1 ("rack"), 2 ("spine")'),
        ({"mode": "hard"}, "needs highestTierAllowed or highestTierName"),
        (hard(0), "allows at most tier 0"),
    ],
)
def test_a_hard_rule_that_cannot_be_kept_is_not_broken(topology, words):
    world = RackWorld(a1=2)
    submit(world, 1, topology)
    assert words in world.diagnosis("g").message


def test_a_hard_rule_waits_for_tiers_to_be_defined_and_a_soft_one_does_not():
    world = World(node("n"))
    submit(world, 1, hard(1))
    submit(world, 1, SOFT, "soft")
    assert "no node is in a network tier" in world.diagnosis("g").message
    assert world.counts() == {"soft": 1}
    world.put(kinds.HYPER_NODE, hypernode("rack", 1, nodes=["n"]))
    assert world.running("g") == ["n"]


def test_a_cycle_stops_only_those_that_need_its_part_of_the_tree():
    world = RackWorld(by_hypernodes=True, a1=2, a2=2, b1=1, b2=2)
    world.put(kinds.HYPER_NODE, hypernode("a1", 1, nodes=["a1-00", "a1-01"], children=["a"]))
    submit(world, 4, hard(2), "large")
    submit(world, 3, hard(2))
    assert (world.racks("large"), world.racks()) == ("", "b2:2 b1:1")


def test_a_pod_without_requests_keeps_a_hard_rule():
    world = RackWorld(a1=1, b1=1)
    submit(world, 4, hard(1), options={"cpu": None})
    assert world.racks() == "a1:4"


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "wish",
    [
        {"networkTopology": SOFT},
        {"networkTopology": SOFT | {"highestTierName": "rack"}},
        {"annotations": {keys.PREFERRED_TOPOLOGY: "rack"}},
    ],
)
def test_a_preference_is_hard_until_the_wait_is_over(wish, restarts):
    world = RackWorld(a1=2, a2=2)
    world.occupy("a1", 1)
    world.occupy("a2", 1)
    annotations = wish.get("annotations", {}) | {keys.TOPOLOGY_WAIT: "30m"}
    world.gang("g", 2, group=wish | {"annotations": annotations})
    world.advance(1000)
    assert f"{keys.TOPOLOGY_WAIT} keeps its preference until" in world.diagnosis("g").message
    world.write_status()
    if restarts:
        world.restart()
    world.advance(799)
    assert world.racks() == ""
    world.advance(2)
    assert world.racks() == "a1:1 a2:1"


def test_a_gang_takes_the_rack_that_frees_during_its_wait():
    world = RackWorld(a1=2, a2=2)
    world.occupy("a1", 1)
    world.occupy("a2", 1, runs=600)
    submit(world, 2, SOFT, annotations={keys.TOPOLOGY_WAIT: "30m"})
    world.advance(601)
    assert world.racks() == "a2:2"


def test_preemption_finds_the_cheapest_of_many_racks():
    racks = {f"a{index:02}": 2 for index in range(20)}
    world = RackWorld(EVICTING, **racks)
    for rack in racks:
        world.occupy(rack, 2 if rack == "a13" else 1, priority=1 if rack == "a13" else 2)
    submit(world, 2, hard(1), priority=9)
    assert world.racks() == "a13:2"


def test_preemption_takes_one_rack_where_that_costs_no_more_than_two():
    world = RackWorld(EVICTING, a1=2, a2=2)
    for name, rack in enumerate(("a1", "a2", "a1", "a2")):
        world.occupy(rack, 1, f"low{name}", priority=1)
        world.advance(10)
    submit(world, 2, hard(2), priority=9)
    assert world.racks() == "a2:2"


def lose(world, pod, **options):
    """Its node goes, and its controller makes it again."""
    body = world.pods[f"default/{pod}"]
    world.delete(kinds.NODE, body["spec"]["nodeName"])
    world.delete(kinds.POD, pod)
    world.pod(pod, group="g", cpu=1, **options)


def test_a_replacement_goes_to_the_nearest_node():
    world = RackWorld(a1=3, a2=4, b1=1)
    submit(world, 3, SOFT)
    world.settle()
    lose(world, "g-2")
    assert world.racks() == "a1:2 a2:1"


@pytest.mark.parametrize(("other_rack", "released"), [(3, 1), (1, 0)])
def test_a_gang_moves_as_a_whole_if_another_domain_has_room(other_rack, released):
    world = RackWorld(a1=2, b1=other_rack)
    submit(world, 2, hard(1))
    world.settle()
    lose(world, "g-1")
    world.advance(29)
    assert world.racks() == "a1:1"
    world.advance(2)
    assert sum("release" in line for line in world.log) == released
    if released:
        world.pod("g-0", group="g", cpu=1)
        assert world.racks() == "b1:2"


def test_a_smaller_spine_with_larger_racks_is_taken_if_that_spans_fewer():
    world = RackWorld(a1=2, a2=2, a3=2, a4=2, b1=6, c1=6)
    world.gang("g", 12, group={"networkTopology": SOFT})
    assert world.racks() == "b1:6 c1:6"


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_hard_domain_is_chosen_for_the_pods_to_come_too(is_busy):
    world = RackWorld(a1=1, a2=2, a3=4)
    world.occupy("a3", is_busy, runs=50)
    world.gang("g", group={"networkTopology": hard(1), "minResources": {"cpu": "4"}})
    assert world.racks() == ("" if is_busy else "a3:1")
    world.advance(55)
    assert world.racks() == "a3:1"


@pytest.mark.parametrize(("limit", "starts"), [(8, False), (10, False), (11, True), (12, True)])
def test_a_hard_rule_holds_with_more_tiers_than_are_told_apart(limit, starts):
    world = RackWorld(by_hypernodes=True, a1=1, b1=1)
    for side in "ab":
        for tier in range(3, 11):
            child = side if tier == 3 else f"{side}-{tier - 1}"
            world.put(kinds.HYPER_NODE, hypernode(f"{side}-{tier}", tier, children=[child]))
    world.put(kinds.HYPER_NODE, hypernode("top", 11, children=["a-10", "b-10"]))
    world.gang("g", 2, group={"networkTopology": hard(limit)})
    assert bool(world.running("g")) == starts


def test_a_hard_rule_holds_for_a_tier_that_no_node_is_in():
    world = RackWorld()
    for name in "xy":
        world.node(name, cpu=1, labels={"rack": name})
    world.gang("g", 2, group={"networkTopology": hard("spine")})
    assert world.running("g") == []
