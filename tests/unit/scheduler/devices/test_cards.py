"""Which cards a pod gets under vGPU and gpu-share."""

import pytest

from maar.api import cards, kinds
from tests.support import objects
from tests.support.devices import DeviceWorld, limits, vgpu, vgpu_node
from tests.support.world import START


def submit(world, name, *containers, size=1, **options):
    world.gang(name, size, minimum=1, **limits(*containers), **options)
    world.settle()


def test_the_bind_tells_the_device_plugin():
    world = DeviceWorld(vgpu_node("n", 1))
    submit(world, "g", {}, vgpu(memory=3000, cores=20))
    annotations = world.pods["default/g-0"]["metadata"]["annotations"]
    assert {key: text for key, text in annotations.items() if key.startswith("volcano.sh/")} == {
        cards.IDS: ";n-0,NVIDIA,3000,20:",
        cards.TO_ALLOCATE: ";n-0,NVIDIA,3000,20:",
        cards.NODE: "n",
        cards.TIME: str(int(START)),
        cards.BIND_TIME: str(int(START)),
        cards.BIND_PHASE: "allocating",
    }


@pytest.mark.parametrize(
    ("containers", "pods"),
    [
        pytest.param([vgpu(memory=9000)], 2, id="memory is of one card"),
        pytest.param([vgpu(None, memory=8000)], 4, id="the number defaults to one"),
        pytest.param([vgpu()], 2, id="all memory by default"),
        pytest.param([vgpu(memory=1, percentage=30)], 6, id="a percentage wins"),
        pytest.param([vgpu(memory=1, cores=40)], 4, id="cores"),
        pytest.param([vgpu(memory=1)], 10, id="slots"),
        pytest.param([vgpu(memory=1, cores=100)], 2, id="all cores"),
        pytest.param([vgpu(2, memory=5000)], 3, id="two different cards"),
        pytest.param([vgpu(3, memory=1)], 0, id="more cards than there are"),
        pytest.param([vgpu(memory=9000), vgpu(memory=7000)], 2, id="two containers"),
        pytest.param([vgpu(memory=9000)] * 3, 0, id="containers that add up and do not fit"),
    ],
)
def test_so_many_pods_fit_on_two_cards(containers, pods):
    world = DeviceWorld(vgpu_node("n", slots=5))
    submit(world, "g", *containers, size=12)
    assert len(world.running("g")) == pods


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param([0], 100, id="all cores need an unused card"),
        pytest.param([100], 0, id="nobody joins all cores"),
        pytest.param([50, 50], 0, id="no cores cannot join a full card"),
    ],
)
def test_a_card_is_not_shared_against_the_rules_for_cores(first, second):
    world = DeviceWorld(vgpu_node("n", 1))
    for number, cores in enumerate(first):
        submit(world, f"first-{number}", vgpu(memory=1, cores=cores))
    submit(world, "second", vgpu(memory=1, cores=second))
    assert len(world.counts()) == len(first)
    assert "too few cards have the memory, cores and slot free" in world.diagnosis("second").message


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ({}, {"n-0", "n-1"}),
        ({cards.USE_TYPE: "v100, a100"}, {"n-1"}),
        ({cards.NO_USE_TYPE: "a100"}, {"n-0"}),
        ({cards.USE_TYPE: "A100", cards.NO_USE_TYPE: "A100"}, {"n-1"}),
        ({cards.USE_UUID: "n-0,n-2"}, {"n-0"}),
        ({cards.NO_USE_UUID: "n-0"}, {"n-1"}),
        ({cards.MODE: "mig"}, set()),
    ],
)
def test_only_healthy_cards_that_the_pod_accepts_are_given(annotations, expected):
    changes = {1: {"type": "NVIDIA-A100"}, 2: {"is_healthy": False}, 3: {"mode": "mig"}}
    world = DeviceWorld(vgpu_node("n", 4, changes=changes))
    submit(world, "g", vgpu(), size=4, annotations=annotations)
    assert {each.partition(",")[0] for each in world.cards("g")} == expected


def test_a_group_that_spreads_has_one_member_on_a_card():
    world = DeviceWorld(vgpu_node("n"))
    for name in ("g", "other"):
        submit(world, name, vgpu(memory=1), size=3, annotations={cards.GROUP_POLICY: "spread"})
        assert sorted(world.cards(name)) == ["n-0,NVIDIA,1,0:", "n-1,NVIDIA,1,0:"]


def test_a_queue_is_charged_the_sums_over_cards():
    world = DeviceWorld(vgpu_node("n", changes={1: {"memory_mib": 8000}}))
    submit(world, "g", vgpu(2, percentage=50, cores=30))
    charged = {cards.VGPU_NUMBER: 2, cards.VGPU_MEMORY: 12000, cards.VGPU_CORES: 60}
    assert world.allocated() == charged
    world.restart()
    assert world.allocated() == charged


def test_a_percentage_does_not_get_around_a_cap():
    world = DeviceWorld(vgpu_node("large", 1), vgpu_node("small", 1, memory=8000))
    world.queue("default", capability={cards.VGPU_MEMORY: "9000"})
    submit(world, "g", vgpu(percentage=100), size=2)
    assert world.running("g") == ["small"]


def test_a_job_is_admitted_on_what_its_cards_cost():
    world = DeviceWorld(vgpu_node("n"))
    world.job("j", 2, **limits(vgpu(percentage=100)))
    assert world.running("j") == ["n", "n"]


def test_a_tenant_cannot_edit_which_cards_its_pod_holds():
    world = DeviceWorld(vgpu_node("n", 1))
    submit(world, "g", vgpu(memory=9000))
    body = world.pods["default/g-0"]
    body["metadata"]["annotations"][cards.IDS] = "n-0,NVIDIA,1,0:"
    world.put(kinds.POD, body)
    world.restart()
    submit(world, "other", vgpu(memory=9000))
    assert world.running("other") == []


@pytest.mark.parametrize(
    ("told", "running"), [("a-1,NVIDIA,9000,0:", ["a", "b", "b"]), ("nonsense", ["b", "b"])]
)
def test_a_pod_that_volcano_bound_holds_its_cards_or_closes_its_node(told, running):
    world = DeviceWorld(vgpu_node("a"), vgpu_node("b"))
    world.pod("old", nodeName="a", annotations={cards.IDS: told}, **limits(vgpu(memory=9000)))
    submit(world, "g", vgpu(memory=9000), size=4)
    assert world.running("g") == running
    world.delete(kinds.POD, "old")
    assert len(world.running("g")) == 4


def test_a_malformed_register_closes_only_its_node():
    broken = vgpu_node("a")
    broken["metadata"]["annotations"][cards.REGISTER] = "a-0,ten,16000"
    world = DeviceWorld(broken, vgpu_node("b", 1))
    world.gang("g", 2, **limits(vgpu()))
    assert f"1 node: the annotation {cards.REGISTER} is malformed" in world.diagnosis("g").message
    world.put(kinds.NODE, vgpu_node("a"))
    assert len(world.running("g")) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (limits(vgpu(memory=17000)), "too few cards have 17000 of memory (the largest has 16000)"),
        (limits(vgpu(cores=150)), "is above 100"),
        (limits(vgpu() | {cards.GPU_MEMORY: 1}), "keep one kind"),
        ({"initContainers": limits(vgpu())["containers"]}, "no card to an init container"),
        (limits({cards.GPU_MEMORY: 1}), "no gpu-share cards are registered"),
    ],
)
def test_a_pod_that_can_get_no_card_is_told_why(options, words):
    world = DeviceWorld(vgpu_node("n"))
    world.gang("g", **options)
    assert words in world.diagnosis("g").message


def gpu_share_node(unhealthy=""):
    body = objects.node("n", cpu=64)
    body["metadata"]["annotations"] = {cards.UNHEALTHY_IDS: unhealthy}
    offered = {cards.GPU_NUMBER: "3", cards.GPU_MEMORY: "48000"}
    body["status"]["allocatable"] = body["status"]["allocatable"] | offered
    return body


def indexes(world, name):
    annotations = (each["metadata"]["annotations"] for each in world.members(name))
    return sorted(each[cards.GPU_INDEX] for each in annotations if cards.PREDICATE_TIME in each)


def test_gpu_share_gives_memory_on_one_healthy_card():
    world = DeviceWorld(gpu_share_node(unhealthy="1"))
    submit(world, "g", {cards.GPU_MEMORY: 7000}, size=6)
    assert indexes(world, "g") == ["0", "0", "2", "2"]


def test_gpu_share_gives_whole_cards_that_nobody_uses():
    world = DeviceWorld(gpu_share_node())
    submit(world, "part", {cards.GPU_MEMORY: 1})
    world.restart()
    submit(world, "whole", {cards.GPU_NUMBER: 2})
    submit(world, "more", {cards.GPU_NUMBER: 1})
    (part,), (whole,) = indexes(world, "part"), indexes(world, "whole")
    assert sorted([part, *whole.split(",")]) == ["0", "1", "2"]
    assert world.running("more") == []
