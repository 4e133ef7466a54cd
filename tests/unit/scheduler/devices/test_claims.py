"""Which devices a claim gets, and what it is told when there are none."""

import pytest

from maar.api import kinds
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.devices.search import MOST_STEPS
from tests.support import devices
from tests.support.devices import DRIVER, DeviceWorld, device, exactly, resource_slice

LARGE = f'device.capacity["{DRIVER}"].memory.compareTo(quantity("80Gi")) >= 0'
TAINT = {"key": "broken", "effect": "NoSchedule"}


def attribute(name):
    return f'device.attributes["{DRIVER}"].{name}'


def gpus(*each):
    return [device(f"gpu-{number}", **options) for number, options in enumerate(each)]


def on(**attributes):
    return {"attributes": attributes}


def shareable(memory="80Gi", **policy):
    capacity = {"value": memory} | ({"requestPolicy": policy} if policy else {})
    return {"allowMultipleAllocations": True, "memory": capacity}


def match(name, *requests):
    return {"constraints": [{"matchAttribute": f"{DRIVER}/{name}", "requests": list(requests)}]}


def distinct(name):
    return {"constraints": [{"distinctAttribute": f"{DRIVER}/{name}"}]}


ALLOCATIONS = {
    "the first devices": (3, [exactly(2)], {}, "a:0 a:1"),
    "too few": (3, [exactly(4)], {}, None),
    "a selector": (gpus({"memory": "40Gi"}, {}), [exactly(1, LARGE)], {}, "a:1"),
    "a capacity is a minimum": (gpus({"memory": "40Gi"}, {}), [exactly(memory="41Gi")], {}, "a:1"),
    "an earlier request gives way": (
        gpus({}, {"memory": "40Gi"}),
        [exactly(), exactly(1, LARGE)],
        {},
        "a:1 b:0",
    ),
    "all": (3, [exactly(None)], {}, "a:0 a:1 a:2"),
    "all needs one": (gpus({"memory": "40Gi"}), [exactly(None, LARGE)], {}, None),
    "all with a tainted one": (gpus({}, {"taints": [TAINT]}), [exactly(None)], {}, None),
    "all of more than a claim holds": (33, [exactly(None)], {}, None),
    "the first alternative": (2, [[exactly(2), exactly(1)]], {}, "a/a0:0 a/a0:1"),
    "a later alternative": (1, [[exactly(2), exactly(1)]], {}, "a/a1:0"),
    "an alternative gives way": (2, [[exactly(2), exactly(1)], exactly()], {}, "a/a1:0 b:1"),
    "matching": (gpus(on(root=0), on(root=1), on(root=1)), [exactly(2)], match("root"), "a:1 a:2"),
    "matching goes by type": (gpus(on(root=1), on(root="1")), [exactly(2)], match("root"), None),
    "without the attribute": (gpus({}, on(root=1)), [exactly()], match("root"), "a:1"),
    "matching some requests": (
        gpus(on(root=0), on(root=1), on(root=0)),
        [exactly(), exactly(), exactly()],
        match("root", "a", "b"),
        "a:0 b:2 c:1",
    ),
    "distinct": (
        gpus(on(root=0), on(root=0), on(root=1)),
        [exactly(2)],
        distinct("root"),
        "a:0 a:2",
    ),
    "a taint": (gpus({"taints": [TAINT]}, {}), [exactly()], {}, "a:1"),
    "a toleration": (
        gpus({"taints": [TAINT]}),
        [exactly(tolerations=[{"key": "broken", "operator": "Exists"}])],
        {},
        "a:0",
    ),
    "a taint without an effect": (
        gpus({"taints": [TAINT | {"effect": "None"}]}),
        [exactly()],
        {},
        "a:0",
    ),
    "two shares of one": (gpus(shareable()), [exactly(memory="40Gi")] * 2, {}, "a:0 b:0"),
    "no request takes all": (gpus(shareable()), [exactly(), exactly(memory="1Gi")], {}, None),
    "admin access gets no device twice": (1, [exactly(adminAccess=True), exactly()], {}, None),
    "but a shareable one": (
        gpus(shareable()),
        [exactly(adminAccess=True), exactly()],
        {},
        "a:0 b:0",
    ),
}


@pytest.mark.parametrize(
    ("offered", "requests", "rules", "expected"), ALLOCATIONS.values(), ids=ALLOCATIONS
)
def test_the_first_solution_wins(offered, requests, rules, expected):
    world = DeviceWorld()
    world.gpu_node("n", offered)
    world.gang("g", **world.template("t", *requests, **rules))
    got = [f"{each['request']}:{each['device'][4:]}" for each in world.results("g")]
    assert (" ".join(got) or None) == expected
    assert bool(world.running("g")) == bool(expected)


RANGE = {"default": "8Gi", "validRange": {"min": "8Gi", "step": "4Gi", "max": "40Gi"}}
VALUES = {"default": "10Gi", "validValues": ["10Gi", "20Gi"]}


@pytest.mark.parametrize(
    ("policy", "asked", "consumed", "pods"),
    [
        ({}, "30Gi", "30Gi", 2),
        ({}, None, "80Gi", 1),
        (RANGE, None, "8Gi", 10),
        (RANGE, "1Gi", "8Gi", 10),
        (RANGE, "13Gi", "16Gi", 5),
        (RANGE, "41Gi", None, 0),
        (VALUES, "11Gi", "20Gi", 4),
        (VALUES, "21Gi", None, 0),
    ],
)
def test_a_share_is_rounded_up_by_the_policy(policy, asked, consumed, pods):
    world = DeviceWorld()
    world.gpu_node("n", gpus(shareable(**policy)))
    world.gang("g", 12, minimum=1, **world.template("t", exactly(memory=asked)))
    results = world.results("g")
    assert [each["consumedCapacity"] for each in results] == [{"memory": consumed}] * pods
    assert len({each["shareID"] for each in results}) == pods


def test_fractions_of_a_capacity_fill_it():
    world = DeviceWorld()
    world.gpu_node("n", gpus(shareable("6")))
    world.gang("g", 5, minimum=1, **world.template("t", exactly(memory="1500m")))
    assert len(world.running("g")) == 4


def partitioned(world, node, *sizes, **fields):
    def part(number, size):
        counters = [{"counterSet": "card", "counters": {"slices": {"value": str(size)}}}]
        return device(
            f"gpu-{number}", attributes={"size": size}, consumesCounters=counters, **fields
        )

    world.node(node, cpu=64)
    counters = [{"name": "card", "counters": {"slices": {"value": "7"}}}]
    own = resource_slice(node, [], name="counters", slices=2, sharedCounters=counters)
    world.put(kinds.RESOURCE_SLICE, own)
    parts = [part(*each) for each in enumerate(sizes)]
    world.put(kinds.RESOURCE_SLICE, resource_slice(node, parts, slices=2))


def test_partitions_share_their_counters():
    world = DeviceWorld()
    partitioned(world, "n", 7, 4, 3, 3)
    for name, size in (("three", 3), ("seven", 7), ("four", 4), ("again", 3)):
        world.gang(name, **world.template(name, exactly(1, f"{attribute('size')} == {size}")))
        world.settle()
    assert world.counts() == {"three": 1, "four": 1}
    world.end("three")
    world.end("four")
    assert len(world.counts()) == 1


def test_a_shared_partition_consumes_its_counters_once():
    world = DeviceWorld()
    partitioned(world, "n", 4, 4, allowMultipleAllocations=True)
    world.gang("g", 5, minimum=1, **world.template("t", exactly(memory="20Gi")))
    assert world.devices("g") == ["n/gpu-0"] * 4


def test_admin_access_ignores_use_and_holds_nothing():
    world = DeviceWorld()
    world.gpu_node("n", 2)
    world.gang("first", **world.template("one"))
    world.settle()
    world.gang("admin", **world.template("all", exactly(None, adminAccess=True)))
    world.settle()
    world.gang("second", **devices.from_template("one"))
    assert world.devices("admin") == ["n/gpu-0", "n/gpu-1"]
    assert world.devices("second") == ["n/gpu-1"]
    assert world.allocated()[devices.GPUS] == 2


def test_the_node_with_the_first_alternative_wins():
    world = DeviceWorld()
    world.gpu_node("a", gpus({"memory": "40Gi"}))
    world.gpu_node("b", 8)
    world.gang("g", **world.template("t", [exactly(1, LARGE), exactly()]))
    assert world.running("g") == ["b"]


def test_a_gang_gets_all_of_its_devices_or_none():
    world = DeviceWorld()
    world.gpu_node("a", 3)
    world.gpu_node("b", 3)
    world.gang("g", 3, **world.template("t", exactly(2)))
    assert "2 of the 3 pods" in world.diagnosis("g").message
    assert world.devices("g") == []
    world.gpu_node("c", 2)
    assert world.running("g") == ["a", "b", "c"]


def test_network_devices_are_given_out_once():
    world = DeviceWorld()
    for name in "abc":
        world.node(name, labels={"rack": "r1" if name != "a" else "r2"})
    rack = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}
    selector = {"nodeSelectorTerms": [rack]}
    world.put(kinds.RESOURCE_SLICE, resource_slice(None, 3, pool="far", nodeSelector=selector))
    world.gang("many", 4, **world.template("t"))
    world.gang("g", 3, **devices.from_template("t"))
    assert len(world.devices("g")) == 3
    assert "a" not in world.running("g")
    assert world.running("many") == []
    claims = world.stored(kinds.RESOURCE_CLAIM).values()
    assert all(
        each["status"]["allocation"]["nodeSelector"] == selector
        for each in claims
        if "status" in each
    )


def test_a_gang_that_shares_a_claim_goes_where_all_of_it_fits():
    world = DeviceWorld()
    for name, cpu in (("a", 2), ("b", 3), ("c", 2)):
        world.gpu_node(name, 1, cpu=cpu)
    world.gang("g", 3, **world.claim("c"))
    assert world.running("g") == ["b"] * 3
    assert world.devices("g") == ["b/gpu-0"]
    assert world.allocated()[devices.GPUS] == 1


def test_a_shared_claim_is_charged_until_its_last_pod_ends():
    world = DeviceWorld()
    world.gpu_node("a", 1)
    world.gpu_node("b", 0)
    for name in ("first", "second"):
        world.gang(name, **devices.from_claim("c") if name == "second" else world.claim("c"))
        assert world.running(name) == ["a"]
    world.gang("other", **world.template("t"))
    world.end("first")
    assert (world.allocated()[devices.GPUS], world.running("other")) == (1, [])
    world.end("second")
    assert world.running("other") == ["a"]


def test_a_device_is_not_free_before_the_controller_says_so():
    world = DeviceWorld()
    world.deallocates = False
    world.gpu_node("n", 1)
    world.gang("old", **world.template("t"))
    world.settle()
    world.gang("new", **devices.from_template("t"))
    world.remove("old")
    assert world.running("new") == []
    world.deallocate()
    assert world.running("new") == ["n"]


def test_the_configuration_of_the_class_comes_before_that_of_the_chosen_requests():
    def opaque(name):
        return {"opaque": {"driver": DRIVER, "parameters": {"from": name}}}

    world = DeviceWorld()
    world.put(kinds.DEVICE_CLASS, devices.device_class(config=[opaque("class")]))
    world.gpu_node("n", 1)
    config = [opaque(each) | {"requests": [each]} for each in ("a/a0", "a/a1", "a")]
    world.gang("g", **world.claim("c", [exactly(2), exactly(1)], config=config))
    world.settle()
    allocation = world.stored(kinds.RESOURCE_CLAIM)["default/c"]["status"]["allocation"]
    assert allocation["devices"]["config"] == [
        opaque("class") | {"source": "FromClass", "requests": ["a/a1"]},
        *(each | {"source": "FromClaim"} for each in config[1:]),
    ]
    name = {"key": "metadata.name", "operator": "In", "values": ["n"]}
    assert allocation["nodeSelector"] == {"nodeSelectorTerms": [{"matchFields": [name]}]}


def test_a_taint_rule_taints_the_devices_that_it_names():
    world = DeviceWorld()
    world.gpu_node("n", 2)
    spec = {"deviceSelector": {"pool": "n", "device": "gpu-0"}, "taint": TAINT}
    world.put(kinds.DEVICE_TAINT_RULE, {"metadata": {"name": "rule"}, "spec": spec})
    world.gang("g", 2, minimum=1, **world.template("t"))
    assert world.devices("g") == ["n/gpu-1"]
    world.delete(kinds.DEVICE_TAINT_RULE, "rule")
    assert len(world.devices("g")) == 2


def test_only_the_newest_generation_of_a_whole_pool_counts():
    world = DeviceWorld()
    world.gpu_node("n", 4)
    newer = {"generation": 2, "slices": 2}
    world.put(kinds.RESOURCE_SLICE, resource_slice("n", [device("x")], name="x", **newer))
    world.gang("g", 3, minimum=1, **world.template("t"))
    assert f"a pool of devices is incomplete ({DRIVER}/n)" in world.diagnosis("g").message
    world.put(kinds.RESOURCE_SLICE, resource_slice("n", [device("y")], name="y", **newer))
    assert world.devices("g") == ["n/x", "n/y"]


SMALL = gpus({"memory": "40Gi"}, {"memory": "40Gi"})
REASONS = {
    "a capacity": (
        [exactly(memory="80Gi")],
        Reason.NODES,
        "2 devices match the class; none has 80Gi memory, and the largest has 40Gi",
    ),
    "a selector": (
        [exactly(1, LARGE)],
        Reason.NODES,
        f"2 devices match the class; none passes the selector `{LARGE}`, with memory 40Gi",
    ),
    "a count": ([exactly(3)], Reason.NODES, "it needs 3, and a node has 2 that suit it at most"),
    "an unknown class": ([exactly(of="tpu")], Reason.DEVICES, 'DeviceClass "tpu" does not exist'),
    "a selector that fails": (
        [exactly(1, f"{attribute('model')} == 'x'")],
        Reason.DEVICES,
        "fails: no such key: model",
    ),
    "too many": ([exactly(33)], Reason.DEVICES, "asks for over 32 devices"),
    "two requests": ([exactly(2), exactly()], Reason.NODES, "do not meet all requests"),
}


@pytest.mark.parametrize(("requests", "reason", "words"), REASONS.values(), ids=REASONS)
def test_a_claim_that_cannot_be_met_is_told_why_and_stops_nobody(requests, reason, words):
    world = DeviceWorld()
    world.gpu_node("n", SMALL)
    world.gang("g", **world.template("t", *requests))
    diagnosis = world.diagnosis("g")
    world.gang("other", **world.template("plain"))
    assert words in diagnosis.message
    assert (diagnosis.reason, diagnosis.unresolvable) == (reason, True)
    assert world.running("other") == ["n"]


def test_a_selector_may_fail_on_nodes_that_the_pod_does_not_ask_for():
    world = DeviceWorld()
    world.gpu_node("a", gpus(on(model="x")), labels={"pool": "new"})
    world.gpu_node("b", 1)
    asks = world.template("t", exactly(1, f"{attribute('model')} == 'x'"))
    world.gang("anywhere", **asks)
    world.gang("pinned", nodeSelector={"pool": "new"}, **asks)
    assert world.counts() == {"pinned": 1}


def test_a_costly_selector_is_not_evaluated_for_every_device():
    world = DeviceWorld()
    world.gpu_node("n", gpus(*(on(uuid=f"u{each}") for each in range(128))))
    costly = f"lists.range(4000).all(n, {attribute('uuid')}.lowerAscii() != string(n))"
    world.gang("g", **world.template("t", exactly(1, costly)))
    assert "too costly" in world.diagnosis("g").message


@pytest.mark.parametrize(
    ("asks", "words"),
    [
        (devices.from_claim("t"), 'ResourceClaim "t" does not exist; create it'),
        (devices.from_template("t"), 'ResourceClaimTemplate "t" does not exist; create it'),
    ],
)
def test_a_pod_waits_for_its_claim(asks, words):
    world = DeviceWorld()
    world.gpu_node("n")
    world.gang("g", **asks)
    assert words in world.diagnosis("g").message
    world.claim("t")
    world.template("t")
    world.put(kinds.POD, world.pods["default/g-0"])
    assert world.running("g") == ["n"]


def test_a_pod_does_not_take_the_claim_that_was_made_for_another():
    world = DeviceWorld()
    world.gpu_node("n")
    world.claim("theirs")
    world.gang("g", **devices.from_template("t"))
    status = {"resourceClaimStatuses": [{"name": "t", "resourceClaimName": "theirs"}]}
    world.put(kinds.POD, world.pods["default/g-0"] | {"status": status})
    assert "was made for another pod" in world.diagnosis("g").message


def test_equal_devices_are_counted_and_not_tried_in_every_order():
    world = DeviceWorld()
    world.gpu_node("n", gpus(*(on(uuid=f"u{each}") for each in range(30))))
    world.gang("g", **world.template("t", exactly(16), exactly(15), **distinct("uuid")))
    assert "do not meet all requests" in world.diagnosis("g").message


def test_a_search_that_passes_the_bound_is_told_so():
    world = DeviceWorld()
    world.gpu_node("n", gpus(*(on(row=each // 2) for each in range(60))))
    world.gang("g", **world.template("t", exactly(16), exactly(15), **distinct("row")))
    assert f"passed its bound of {MOST_STEPS} steps" in world.diagnosis("g").message


class TestExtendedResources:
    @pytest.fixture
    def world(self):
        world = DeviceWorld()
        world.put(kinds.DEVICE_CLASS, devices.device_class(extendedResourceName="nvidia.com/gpu"))
        world.gpu_node("dra", 4)
        return world

    def test_a_node_without_the_plugin_serves_them_with_a_claim(self, world):
        world.node("plugin", gpu=2)
        world.gang("g", 3, gpu=2)
        assert world.running("g") == ["dra", "dra", "plugin"]
        assert len(world.devices("g")) == 4
        allocated = world.allocated()
        assert (allocated["nvidia.com/gpu"], allocated[devices.GPUS]) == (6, 4)
        world.restart()
        assert world.allocated() == allocated

    def test_they_compete_with_claims(self, world):
        world.gang("claims", **world.template("t", exactly(3)))
        world.settle()
        world.gang("g", 2, minimum=1, gpu=1)
        assert world.devices("g") == ["dra/gpu-3"]

    def test_every_class_has_a_name_of_its_own(self, world):
        world.gang("g", **devices.limits({"deviceclass.resource.kubernetes.io/gpu": 2}))
        assert world.devices("g") == ["dra/gpu-0", "dra/gpu-1"]

    def test_an_init_container_uses_the_devices_of_a_later_one(self, world):
        (init,) = devices.limits({"nvidia.com/gpu": 2})["containers"]
        main = devices.limits({"nvidia.com/gpu": 1}, {"nvidia.com/gpu": 3})
        world.gang("g", initContainers=[init | {"name": "init"}], **main)
        assert len(world.devices("g")) == 4
