"""Getting nodes for a gang whose required topology an autoscaler does not see."""

import msgspec
import pytest

from maar.api import keys
from maar.api.autoscaler_status import AutoscaledGroup
from maar.api.autoscaling import GROUP_LABEL, AutoscalerSettings
from maar.api.times import format_time
from maar.api.views import NodeView
from maar.local.scaling import Layout, group_node
from maar.pods.requests import template_spec
from maar.scheduler.autoscaling.hard_rules import HardRule
from maar.scheduler.autoscaling.topology import Domain, HiddenTopology
from maar.scheduler.runtime.autoscalers.provisioning_domain import DomainChoice, warning_of
from maar.scheduler.runtime.autoscalers.provisioning_request import domain_of, request_for
from tests.support.world import START, World

ZONE, RACK, HOST = "topology.kubernetes.io/zone", "example.com/rack", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
A, B, ANY = Domain(ZONE, "a"), Domain(ZONE, "b"), Domain(ZONE)
PEERS = {"labelSelector": {"matchLabels": {"app": "g"}}}


def world_of(groups, label=ZONE):
    """`groups` has each one's maximum, and a letter for the domain of each of its nodes."""
    world, sizes = World(), []
    for name, (most, places) in groups.items():
        pool = name.rpartition("/")[2]
        for index, place in enumerate(places):
            world.node(f"{place}-{pool}-{index}", labels={GROUP_LABEL: pool, label: place})
        sizes.append(AutoscaledGroup(name, len(places), 0, most))
    world.cache.put_autoscaler_groups(tuple(sizes))
    world.advance(900)
    return world


def prospects(world, size=2, label=ZONE, **options):
    group = {"annotations": {keys.REQUIRED_TOPOLOGY: label}}
    world.gang("g", size, group=group, **{"cpu": 4} | options)
    world.settle()
    return look(world)


def required(label):
    return HardRule(keys.REQUIRED_TOPOLOGY, label, (label,))


def look(world):
    gang = world.cache.gangs["default/g"]
    return HiddenTopology(world.cache, world.scheduler.framework).prospects(
        gang, [*gang.waiting.values()]
    )


@pytest.mark.parametrize(
    ("groups", "domains", "growing"),
    [
        pytest.param({"x": (3, "a"), "y": (3, "b")}, [A, B, ANY], [A, B], id="both can grow"),
        pytest.param({"x": (1, "a"), "y": (3, "b")}, [B, A, ANY], [B], id="one is at its maximum"),
        pytest.param({"x": (1, "a"), "y": (1, "b")}, [A, B, ANY], [], id="both are"),
        pytest.param({"x": (4, "ab")}, [A, B, ANY], [], id="a group's nodes land anywhere"),
        pytest.param({"a/x": (2, "a"), "b/x": (2, "b")}, [A, B, ANY], [A, B], id="a regional pool"),
        pytest.param({"x": (2, "ab"), "y": (2, "")}, [A, B, ANY], [A, B, ANY], id="an empty group"),
    ],
)
def test_the_domains_that_can_grow_come_first(groups, domains, growing):
    assert prospects(world_of(groups)) == (True, domains, growing)


def test_the_domain_that_needs_the_fewest_nodes_comes_first():
    assert prospects(world_of({"x": (9, "a"), "y": (9, "bb")}), 3).growing == [B, A]


@pytest.mark.parametrize(("places", "values"), [("a", []), ("aa", ["a"])])
def test_one_node_does_not_show_that_its_group_keeps_to_a_rack(places, values):
    found = prospects(world_of({"x": (9, places)}, RACK), 3, RACK)
    assert [each.value for each in found.growing] == values


def test_a_gang_for_one_host_asks_for_a_new_one():
    found = prospects(world_of({"x": (9, "ab")}), label=HOST)
    assert found == (True, [Domain(HOST)], [Domain(HOST)])
    assert f"a required podAffinity by {HOST}" in warning_of(found, required(HOST))


def test_a_running_gang_asks_only_for_its_own_domain():
    world = world_of({"x": (3, "b"), "y": (3, "a")})
    world.pod("first", group="g", cpu=4, nodeName="b-x-0")
    assert prospects(world, 1, minimum=2) == (True, [B], [B])


def test_no_domain_is_asked_for_that_the_pods_refuse():
    term = {"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["a"]}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    found = prospects(world_of({"x": (3, "a"), "y": (3, "b")}), affinity=affinity)
    assert found.domains == [B, ANY]


@pytest.mark.parametrize(
    "options",
    [
        {"nodeSelector": {ZONE: "a"}},
        {"affinity": {"podAffinity": {REQUIRED: [PEERS | {"topologyKey": ZONE}]}}},
    ],
)
def test_nothing_is_hidden_if_the_pods_own_rules_keep_them_together(options):
    assert prospects(world_of({"x": (4, "ab")}), labels={"app": "g"}, **options) is None


@pytest.mark.parametrize(
    ("size", "words"), [(2, "so it orders no nodes"), (3, "may be in the wrong")]
)
def test_it_says_that_no_nodes_come_only_if_the_autoscaler_finds_room(size, words):
    world = world_of({"x": (4, "ab")})
    apart = {"podAntiAffinity": {REQUIRED: [PEERS | {"topologyKey": HOST}]}}
    found = prospects(world, size, cpu=1, labels={"app": "g"}, affinity=apart)
    assert words in warning_of(found, required(ZONE))
    assert f"a nodeSelector such as {ZONE}=a" in warning_of(found, required(ZONE))
    assert world.scheduler.step(world.now) is None, "looking has woken the scheduler"


def request(domain, size=2):
    world = World()
    world.gang("g", size, cpu=32)
    gang = world.cache.gangs["default/g"]
    settings = AutoscalerSettings(provisioning_class="atomic")
    return request_for(gang.group, [[*gang.waiting.values()]], settings, None, {}, domain)


@pytest.mark.parametrize(
    ("domain", "zones"),
    [(None, []), (Domain(ZONE, "zone-b"), ["zone-b"]), (ANY, ["zone-a"])],
)
def test_a_request_for_a_domain_makes_the_simulated_autoscaler_add_a_node_there(domain, zones):
    made = request(domain)
    assert domain_of(made.body) == domain
    nodes = [msgspec.convert(group_node(index), NodeView) for index in range(2)]
    grown = Layout.of(nodes, [], most=3).with_all(
        [template_spec(made.templates[0]["template"])] * 2
    )
    assert [each["metadata"]["labels"][ZONE] for each in grown.added] == zones


def test_the_affinity_of_a_request_for_any_domain_selects_its_own_pods():
    template = request(ANY).templates[0]["template"]
    (term,) = template["spec"]["affinity"]["podAffinity"][REQUIRED]
    assert term["labelSelector"]["matchLabels"] == template["metadata"]["labels"] != {}


def answered(domain, type="Provisioned", status="True", reason="CapacityIsProvisioned"):
    since = {"lastTransitionTime": format_time(START), "message": ""}
    condition = {"type": type, "status": status, "reason": reason} | since
    return [request(domain).body | {"status": {"conditions": [condition]}}]


def refused(domain):
    return answered(domain, status="False", reason="CapacityIsNotFound")


@pytest.mark.parametrize(
    ("requests", "candidates", "chosen"),
    [
        pytest.param([], [A, B], A, id="the best"),
        pytest.param(answered(B, "Accepted"), [A, B], B, id="not one that has become better"),
        pytest.param(answered(B), [], B, id="the one that nodes were ordered for"),
        pytest.param(answered(B, "Accepted"), [], None, id="none that is no longer needed"),
        pytest.param(answered(B, status="False", reason="Queued"), [A, B], B, id="a slow one"),
        pytest.param(answered(B, "BookingExpired"), [A, B], B, id="one with slow nodes"),
        pytest.param(answered(ANY, "BookingExpired"), [A, ANY], A, id="a named one after any"),
        pytest.param(refused(A), [A, B], B, id="the next after a refusal"),
        pytest.param(answered(A, "Failed"), [A, B], B, id="the next after a failure"),
        pytest.param(refused(A), [A], A, id="the only one"),
        pytest.param(answered(Domain(RACK, "a")), [A], A, id="none of another label"),
    ],
)
def test_a_new_scheduler_chooses(requests, candidates, chosen):
    assert DomainChoice().choose(ZONE, candidates, requests, START) == chosen


def test_when_all_domains_have_refused_it_begins_again_after_a_minute():
    choice = DomainChoice()
    assert choice.choose(ZONE, [A, B], refused(A), START) == B
    assert choice.choose(ZONE, [A, B], refused(B), START + 59) == B
    assert choice.choose(ZONE, [A, B], refused(B), START + 60) == A
    assert choice.choose(ZONE, [A, B], refused(A), START + 60) == B
