"""Pods with shared cards, on simulated nodes whose device plugins guess as the real ones do."""

import time

import pytest

from maar.api import cards, kinds
from maar.kube.client import path_of
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import SIMULATED, simulated_node
from tests.support import devices, objects
from tests.support.actions import end_pod
from tests.support.lone_scheduler import Scene
from tests.support.waiting import stays, wait_for_value, wait_until

VGPU = devices.limits(devices.vgpu(memory=10000))
SHARE = devices.limits({cards.GPU_MEMORY: 10000})
SERVED = {
    GpuMode.VGPU: {cards.BIND_PHASE: "success"},
    GpuMode.GPU_SHARE: {cards.GPU_ASSIGNED: "true"},
}
each_mode = pytest.mark.parametrize(
    ("mode", "asks"), [(GpuMode.VGPU, VGPU), (GpuMode.GPU_SHARE, SHARE)], ids=["vgpu", "gpu-share"]
)


@pytest.fixture
def scene(cluster):
    with Scene(cluster.kube) as scene:
        yield scene


def add_node(scene, name, mode=GpuMode.VGPU, *, has_kubelet=True):
    """Returns the options that send a pod there."""
    body = simulated_node(0, Hardware(mode), prefix=name, labels={"cards": name})
    if not has_kubelet:
        del body["metadata"]["labels"][SIMULATED]
    scene.add(kinds.NODE, body)
    return {"nodeSelector": {"cards": name}}


def pods(scene):
    return {pod["metadata"]["name"]: pod for pod in scene.kube.list(kinds.POD, scene.namespace)}


def wait_until_running(scene, count):
    wait_for_value(
        lambda: [p["status"]["phase"] for p in pods(scene).values()], ["Running"] * count
    )


def annotate(scene, name, annotations):
    scene.kube.patch(kinds.POD, scene.key(name), {"metadata": {"annotations": annotations}})


@each_mode
def test_every_pod_of_two_gangs_is_served(scene, mode, asks):
    for name in ("one", "two"):
        add_node(scene, name, mode)
    scene.gang("a", 5, **asks)
    scene.gang("b", 5, **asks)
    wait_until_running(scene, 10)
    for pod in pods(scene).values():
        assert pod["metadata"]["annotations"].items() >= SERVED[mode].items()


@each_mode
def test_a_node_takes_its_next_pod_once_the_last_is_served_or_has_failed(scene, mode, asks):
    slow, quick = add_node(scene, "slow", mode, has_kubelet=False), add_node(scene, "quick", mode)
    scene.gang("a", 2, **asks, **slow)
    scene.wait_for({"a": 1})
    (first,) = scene.bound()
    scene.gang("b", **asks, **slow)
    scene.gang("elsewhere", 2, **asks, **quick)
    scene.wait_for({"a": 1, "elsewhere": 2})
    annotate(scene, first, SERVED[mode] | {cards.TO_ALLOCATE: ""})
    scene.wait_for({"a": 2, "elsewhere": 2})
    (second,) = {"a-0", "a-1"} - {first}
    end_pod(scene.kube, scene.key(second), exit_code=1)
    wait_until(lambda: "b-0" in scene.bound())
    assert cards.TO_ALLOCATE not in pods(scene)[second]["metadata"]["annotations"]


def test_a_pod_that_is_never_served_passes_no_cards_on(scene):
    add_node(scene, "one")
    scene.gang("unserved", **devices.limits(devices.vgpu(None, memory=1000)))
    wait_until_running(scene, 1)
    scene.gang("next", **VGPU)
    wait_until_running(scene, 2)
    phases = {k: p["metadata"]["annotations"][cards.BIND_PHASE] for k, p in pods(scene).items()}
    assert phases == {"unserved-0": cards.ALLOCATING, "next-0": "success"}


def test_a_running_pod_that_says_it_is_allocating_holds_nobody_back(scene):
    add_node(scene, "one")
    scene.gang("liar", **VGPU)
    wait_until_running(scene, 1)
    annotate(scene, "liar-0", {cards.BIND_PHASE: cards.ALLOCATING})
    scene.gang("next", **VGPU)
    wait_until_running(scene, 2)


def test_another_schedulers_pod_is_awaited_for_five_minutes_from_its_bind(scene):
    add_node(scene, "slow", has_kubelet=False)
    scene.kube.create(kinds.POD, objects.pod("x", scene.namespace, schedulerName="other", **VGPU))
    shares = cards.format_shares([[cards.CardShare("card", 10000, 0)]])
    annotations = {cards.BIND_PHASE: cards.ALLOCATING, cards.IDS: shares}
    binding = {"metadata": {"name": "x", "annotations": annotations}, "target": {"name": "slow-0"}}
    key = scene.key("x")
    scene.kube.run(scene.kube.client.send("POST", path_of(kinds.POD, key, "binding"), binding))
    scene.gang("g", **VGPU)
    wait_until(lambda: scene.status("g").get("phase") == "Inqueue")
    stays(lambda: "g-0" not in scene.bound(), seconds=0.5)
    long_ago = {
        "type": "PodScheduled",
        "status": "True",
        "lastTransitionTime": "2001-01-01T00:00:00Z",
    }
    scene.kube.patch(kinds.POD, key, {"status": {"conditions": [long_ago]}}, subresource="status")
    wait_until(lambda: "g-0" in scene.bound())


@pytest.mark.extended
def test_a_new_leader_waits_too_and_stamps_the_time_of_the_bind(private_cluster):
    operator = private_cluster.children["operator"]
    with Scene(private_cluster.kube) as scene:
        add_node(scene, "slow", has_kubelet=False)
        scene.gang("g", 2, **VGPU)
        scene.wait_for({"g": 1})
        (first,) = scene.bound()
        operator.stop()
        operator.start()
        scene.gang("plain")
        scene.wait_for({"g": 1, "plain": 1})
        stays(lambda: scene.counts()["g"] == 1, seconds=2)
        served_at = int(time.time())
        annotate(scene, first, SERVED[GpuMode.VGPU])
        scene.wait_for({"g": 2, "plain": 1})
        (second,) = {"g-0", "g-1"} - {first}
        assert int(pods(scene)[second]["metadata"]["annotations"][cards.TIME]) >= served_at
