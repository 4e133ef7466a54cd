"""A gang stays within one value of a node label."""

import pytest

from maar.api import keys, kinds
from tests.support.objects import node
from tests.support.world import World, policy

REQUIRED = {keys.REQUIRED_TOPOLOGY: "rack"}
PREFERRED = {keys.PREFERRED_TOPOLOGY: "rack"}
HOST = "kubernetes.io/hostname"
either = pytest.mark.parametrize("wish", [REQUIRED, PREFERRED], ids=["required", "preferred"])


def racks(cpu=1, **sizes):
    """A node's name starts with its rack's."""
    names = [(rack, f"{rack}-{index}") for rack, size in sizes.items() for index in range(size)]
    return [node(name, cpu=cpu, labels={"rack": rack, HOST: name}) for rack, name in names]


def used(world, gang="g"):
    return " ".join(name.partition("-")[0] for name in world.running(gang))


def peers(kind, label, app="g"):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": label}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    return {"labels": {"app": app}, "affinity": {kind: required}}


@either
@pytest.mark.parametrize(("size", "rack"), [(1, "b"), (2, "b"), (3, "c"), (4, "a")])
def test_the_tightest_domain_that_fits_wins(wish, size, rack):
    world = World(*racks(a=5, b=2, d=3, c=3), node("unlabelled", cpu=size))
    world.gang("g", size, group={"annotations": wish})
    assert used(world).split() == [rack] * size


def test_tightness_counts_the_room_that_is_free():
    world = World(*racks(a=3, b=4))
    world.gang("other", 2, nodeSelector={"rack": "b"})
    world.settle()
    world.gang("g", 2, group={"annotations": REQUIRED})
    assert used(world) == "b b"


def test_a_required_domain_is_waited_for_and_the_reason_names_the_label():
    world = World(*racks(a=3, b=1))
    world.gang("other", 1, nodeSelector={"rack": "a"})
    world.settle()
    world.gang("g", 3, group={"annotations": REQUIRED})
    wait = world.diagnosis("g")
    assert wait.message.startswith(
        "no single rack has room for the gang; the roomiest, a, has 2 of the 3 nodes"
    )
    assert not wait.unresolvable
    world.end("other")
    assert used(world) == "a a a"


def test_a_gang_larger_than_every_domain_is_unresolvable_until_one_grows():
    world = World(*racks(a=2, b=2))
    world.gang("g", 3, group={"annotations": REQUIRED})
    assert world.diagnosis("g").unresolvable
    assert not world.cache.reservations.by_gang
    world.node("b-2", cpu=1, labels={"rack": "b"})
    assert used(world) == "b b b"


@pytest.mark.parametrize("count", [0, 2])
def test_a_label_that_no_node_has_is_named(count):
    world = World(*racks(a=count))
    world.gang("g", group={"annotations": {keys.REQUIRED_TOPOLOGY: "rakc"}})
    assert '"rakc", which no node has' in world.diagnosis("g").message


@pytest.mark.parametrize("label", ["rack", "rakc"])
def test_a_preference_never_makes_a_gang_wait(label):
    world = World(*racks(a=1, b=1), node("unlabelled", cpu=1))
    world.gang("g", 3, group={"annotations": {keys.PREFERRED_TOPOLOGY: label}})
    assert used(world) == "a b unlabelled"


def test_a_gang_too_large_for_its_preference_takes_few_domains():
    world = World(*racks(a=1, b=1, c=3, d=1, e=2))
    world.gang("g", 5, group={"annotations": PREFERRED})
    assert used(world) == "c c c e e"


@pytest.mark.parametrize(("size", "expected"), [(3, "c c c"), (4, "a a b b"), (6, "")])
def test_a_preferred_rack_lies_within_the_required_zone(size, expected):
    nodes = racks(a=2, b=2, c=3, d=2)
    for each in nodes:
        labels = each["metadata"]["labels"]
        labels["zone"] = "x" if labels["rack"] in "ab" else "y"
    world = World(*nodes)
    world.gang("g", size, group={"annotations": PREFERRED | {keys.REQUIRED_TOPOLOGY: "zone"}})
    assert used(world) == expected


def test_racks_of_one_name_in_two_zones_are_two_domains():
    paths = {"n0": ("y", "a"), "n1": ("x", "b"), "n2": ("x", "a"), "n3": ("y", "a")}
    nodes = [
        node(name, labels={"zone": zone, "rack": rack}) for name, (zone, rack) in paths.items()
    ]
    world = World(*nodes, node("no-zone", labels={"rack": "a"}))
    tier, by_name = world.cache.nodes.tier("zone", "rack"), world.cache.nodes.by_name
    assert tier.paths == [("x", "a"), ("x", "b"), ("y", "a")]
    assert {name: tier.paths[tier.codes[by_name[name].index]] for name in paths} == paths
    assert tier.codes[by_name["no-zone"].index] == -1


@either
def test_a_domain_that_holds_the_pods_above_the_minimum_goes_first(wish):
    world = World(*racks(a=2, b=4, c=6))
    world.gang("g", 4, minimum=2, group={"annotations": wish})
    assert used(world) == "b b b b"


@pytest.mark.parametrize(("wish", "expected"), [(REQUIRED, "b b b"), (PREFERRED, "a b b b")])
def test_pods_above_the_minimum_leave_the_domain_only_if_it_is_a_preference(wish, expected):
    world = World(*racks(a=2, b=3))
    world.gang("g", 4, minimum=2, group={"annotations": wish})
    assert used(world) == expected


@either
def test_a_replacement_joins_its_gang_also_after_a_restart(wish):
    world = World(*racks(a=3))
    world.gang("g", 2, group={"annotations": wish})
    world.settle()
    world.node("b-0", cpu=1, labels={"rack": "b"})
    world.delete(kinds.POD, "g-1")
    world.restart()
    world.pod("g-1", group="g", cpu=1)
    assert used(world) == "a a"


def test_a_gang_that_cannot_be_repaired_in_its_domain_says_so():
    world = World(*racks(a=2, b=3))
    world.gang("g", 2, group={"annotations": REQUIRED})
    world.settle()
    world.delete(kinds.NODE, world.pods["default/g-1"]["spec"]["nodeName"])
    world.delete(kinds.POD, "g-1")
    world.pod("g-1", group="g", cpu=1)
    assert world.diagnosis("g").message.startswith("the gang must stay within rack=a")
    assert used(world) == "a"


def test_a_reservation_keeps_room_in_the_one_domain_that_is_nearest_to_free():
    world = World(*racks(a=3, b=3))
    world.gang("in-a", 2, nodeSelector={"rack": "a"})
    world.gang("in-b", 1, nodeSelector={"rack": "b"})
    world.settle()
    world.gang("g", 3, group={"annotations": REQUIRED, "priority": 5})
    world.settle()
    world.gang("small", 3, minimum=1)
    assert used(world, "small") == "a"
    world.end("in-b")
    assert used(world) == "b b b"


def test_the_one_domain_with_enough_hosts_is_found_among_many_tighter_ones():
    world = World(*racks(cpu=4, **{f"r{index}": 2 for index in range(200)}, wide=3))
    world.gang("g", 3, group={"annotations": REQUIRED}, **peers("podAntiAffinity", HOST))
    assert used(world) == "wide wide wide"


def test_members_that_must_be_together_find_the_domain_that_holds_them():
    world = World(*racks(cpu=2, a=19, b=19), *racks(cpu=1, c=40))
    world.gang("g", 40, **peers("podAffinity", "rack"))
    assert set(used(world).split()) == {"c"}


def test_members_without_affinity_need_not_share_the_others_domain():
    world = World(*racks(cpu=2, a=19, b=19), *racks(cpu=1, c=40))
    world.mixed("g", {"close": (40, peers("podAffinity", "rack")), "free": (50, {})})
    assert used(world).split().count("c") == 40
    assert world.counts() == {"g": 90}


def test_the_annotation_holds_without_the_predicates_plugin():
    world = World(*racks(a=1, b=1), policy=policy(without=["predicates"]))
    world.gang("g", 2, group={"annotations": REQUIRED})
    assert used(world) == ""


@pytest.mark.parametrize(
    ("annotations", "options"),
    [
        pytest.param(REQUIRED, {}, id="by annotation"),
        pytest.param({}, peers("podAffinity", "rack"), id="by pod affinity"),
    ],
)
def test_preemption_clears_the_one_domain_that_can_hold_the_gang(annotations, options):
    world = World(*racks(a=2, b=3), policy=policy("enqueue, allocate, preempt"))
    for index in range(3):
        world.gang(f"low{index}", nodeSelector={"rack": "b"})
    world.settle()
    world.gang("g", 3, group={"annotations": annotations, "priority": 5}, **options)
    assert used(world) == "b b b"
    assert len(world.evicted()) == 3
