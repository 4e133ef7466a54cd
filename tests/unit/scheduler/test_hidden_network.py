"""Getting nodes for a gang whose hard rule is about the network's tiers."""

import pytest

from maar.api import keys, kinds
from maar.api.autoscaler_status import AutoscaledGroup
from maar.api.autoscaling import GROUP_LABEL, AutoscalerSettings
from maar.scheduler.autoscaling.signals import Signals
from maar.scheduler.autoscaling.topology import Domain, HiddenTopology
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.runtime.autoscalers.provisioning_domain import warning_of
from maar.scheduler.runtime.autoscalers.provisioning_request import domain_of, request_for
from tests.support.networks import SOFT, TIERS, RackWorld, hard, hypernode
from tests.support.world import World, policy

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
A, B = (Domain("rack", "r1", (("spine", spine),)) for spine in "ab")
ANY = Domain("rack", None, (("spine", None),))


def two_racks(tiers=TIERS, most=9):
    """Both have the same name, two nodes and a group of their own."""
    world = RackWorld()
    world.configure(policy(tiers=tiers))
    for spine in "ab":
        for index in range(2):
            labels = {GROUP_LABEL: spine, "spine": spine, "rack": "r1"}
            world.node(f"{spine}{index}", cpu=1, labels=labels)
    world.cache.put_autoscaler_groups(tuple(AutoscaledGroup(each, 2, 0, most) for each in "ab"))
    world.advance(900)
    return world


def look(world):
    world.settle()
    gang, hidden = (
        world.cache.gangs["default/g"],
        HiddenTopology(world.cache, world.scheduler.framework),
    )
    return gang, hidden, hidden.prospects(gang, [*gang.waiting.values()])


def request(world):
    gang, hidden, found = look(world)
    minimum = Signals(world.cache).minimum_of(gang, world.scheduler.framework)
    subgroups = hidden.of_subgroups(gang, (pod for each in minimum for pod in each))
    settings = AutoscalerSettings(provisioning_class="atomic")
    made = request_for(gang.group, minimum, settings, None, {}, found.growing[0], subgroups)
    assert domain_of(made.body) == found.growing[0]
    return made


def named(template):
    (term,) = template["template"]["spec"]["affinity"]["nodeAffinity"][REQUIRED][
        "nodeSelectorTerms"
    ]
    return {each["key"]: each["values"] for each in term["matchExpressions"] if "values" in each}


def test_a_domain_is_asked_for_by_its_whole_path():
    world = two_racks()
    world.gang("g", 3, group={"networkTopology": hard("rack")})
    assert look(world)[2] == (True, [A, B, ANY], [A, B])
    assert list(map(named, request(world).templates)) == [{"spine": ["a"], "rack": ["r1"]}]


def test_no_domain_is_asked_for_that_its_anti_affinity_rules_out():
    world = two_racks()
    world.gang("other", nodeName="a0")
    rule = {"podGroupAntiAffinity": {"required": [{"podGroupSelector": {}, "topologyTier": 1}]}}
    world.gang("g", 3, group={"networkTopology": hard("rack"), "topologyAffinity": rule})
    assert look(world)[2].growing == [B]


def test_the_settings_define_tiers_before_there_are_nodes():
    world = World(policy=policy(tiers=TIERS))
    world.cache.put_autoscaler_groups((AutoscaledGroup("a", 0, 0, 9),))
    world.gang("g", 3, group={"networkTopology": hard("rack")})
    assert world.diagnosis("g").reason is Reason.NODES
    assert look(world)[2].growing == [ANY]


@pytest.mark.parametrize(("name", "values"), [("spine", ["a", "b"]), ("rack", []), ("", [])])
def test_hypernodes_are_asked_for_only_through_a_label_that_tells_them_apart(name, values):
    world = two_racks(tiers=())
    for each in "ab":
        body = hypernode(each, 1, nodes=[f"{each}0", f"{each}1"], tier_name=name)
        world.put(kinds.HYPER_NODE, body)
    world.gang("g", 3, group={"networkTopology": hard(1)})
    gang, hidden, found = look(world)
    assert [each.value for each in found.growing] == values
    assert ("None can be asked" in warning_of(found, hidden.rules(gang, [])[None])) == (not values)


@pytest.mark.parametrize(
    ("annotations", "spec"),
    [
        ({keys.PREFERRED_TOPOLOGY: "spine"}, {}),
        ({}, {"networkTopology": SOFT | {"highestTierAllowed": 2}}),
    ],
)
def test_a_preference_is_asked_for_only_while_it_is_hard(annotations, spec):
    world = two_racks()
    world.gang("other", 2)
    world.settle()
    world.gang("g", 3, group=spec | {"annotations": annotations | {keys.TOPOLOGY_WAIT: "10m"}})
    assert {each.label for each in look(world)[2].growing} == {"spine"}
    world.advance(601)
    assert look(world)[2] is None


def test_each_subgroup_of_the_minimum_is_asked_for_whole_and_in_one_domain():
    world = two_racks()
    world.parts("g", 3, 3, hard("rack"), needed=2)
    made = request(world)
    assert [each["count"] for each in made.body["spec"]["podSets"]] == [3, 3]
    labels = [each["template"]["metadata"]["labels"].items() for each in made.templates]
    for own, each in enumerate(made.templates):
        terms = each["template"]["spec"]["affinity"]["podAffinity"][REQUIRED]
        assert [term["topologyKey"] for term in terms] == ["spine", "rack"]
        selector = terms[1]["labelSelector"]["matchLabels"].items()
        assert [n for n, theirs in enumerate(labels) if selector <= theirs] == [own]


def test_a_subgroup_with_a_member_asks_for_that_members_domain():
    world = two_racks()
    world.parts("g", 1, 3, hard("rack"))
    first = world.members("g")[0]
    world.put(kinds.POD, first | {"spec": first["spec"] | {"nodeName": "b0"}})
    assert list(map(named, request(world).templates)) == [{"spine": ["b"], "rack": ["r1"]}]


@pytest.mark.parametrize("rule", [hard("row"), hard(0), {"mode": "hard"}])
@pytest.mark.parametrize("tiers", [TIERS, ()])
def test_no_nodes_are_ordered_for_a_rule_with_a_fault(rule, tiers):
    world = two_racks(tiers)
    world.gang("g", 9, group={"networkTopology": rule})
    world.parts("parts", 1, 9, rule)
    for name in ("g", "parts"):
        assert world.diagnosis(name).reason is Reason.UNSUPPORTED
        assert "More nodes would not help" in world.diagnosis(name).message


@pytest.mark.parametrize(("size", "reason"), [(3, Reason.NODES), (7, Reason.MAXIMUM)])
def test_the_groups_are_said_to_be_too_small_only_if_they_are(size, reason):
    world = two_racks(most=3)
    world.gang("g", size, group={"networkTopology": hard("rack")})
    world.parts("parts", 1, size, hard("rack"))
    assert world.diagnosis("g").reason is world.diagnosis("parts").reason is reason
