"""The simulated device plugins choose a pod as the real ones do, mistakes included."""

import msgspec
import pytest

from maar.api import cards
from maar.api.views import NodeView, PodView
from maar.local.device_plugins import plugin_of
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import simulated_node

CARD = "GPU-a,NVIDIA,1000,10:"


def pod(name, resource, amounts, annotations, *, init=(), phase="Pending"):
    def containers(amounts):
        return [{"resources": {"limits": {resource: each} if each else {}}} for each in amounts]

    body = {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"containers": containers(amounts), "initContainers": containers(init)},
        "status": {"phase": phase},
    }
    return msgspec.convert(body, PodView)


def vgpu(name="a", amounts=(1,), shares=CARD, *, time=1, node="node-0", **options):
    annotations = {cards.NODE: node, cards.TIME: str(time), cards.TO_ALLOCATE: shares}
    return pod(name, cards.VGPU_NUMBER, amounts, annotations, **options)


def shared(name="a", amounts=(1000,), index="0", *, time=1, **options):
    annotations = {cards.GPU_INDEX: index, cards.PREDICATE_TIME: str(time)}
    return pod(name, cards.GPU_MEMORY, amounts, annotations, **options)


def admit(mode, *pods):
    """The first of them."""
    node = msgspec.convert(simulated_node(0, Hardware(mode)), NodeView)
    return plugin_of(node).admit(pods[0], node, pods)


def test_vgpu_consumes_the_cards_and_keeps_the_positions():
    admission = admit(GpuMode.VGPU, vgpu(amounts=(0, 2), shares=f";{CARD * 2}"))
    done = {cards.TO_ALLOCATE: ";", cards.BIND_PHASE: "success", cards.TIME: str(2**64 - 1)}
    assert (admission.annotations, admission.error) == ({"a": done}, "")


@pytest.mark.parametrize(
    ("other", "chosen"),
    [
        pytest.param(vgpu("b", time=2), "a", id="a later pod waits"),
        pytest.param(vgpu("b", time=0), "b", id="an earlier pod loses its cards"),
        pytest.param(vgpu("b", time=1), "b", id="the last of one second loses its cards"),
        pytest.param(vgpu("b", time=0, phase="Failed"), "b", id="a failed pod still counts"),
        pytest.param(vgpu("b", (2,), CARD * 2, time=0), "a", id="another count is told apart"),
    ],
)
def test_vgpu_guesses_the_pod(other, chosen):
    assert list(admit(GpuMode.VGPU, vgpu(), other).annotations) == [chosen]


@pytest.mark.parametrize(
    ("mode", "pod", "error"),
    [
        (GpuMode.VGPU, vgpu(shares=""), "cannot get valid pod"),
        (GpuMode.VGPU, vgpu(shares="GPU-a,NVIDIA"), "cannot get valid pod"),
        (GpuMode.VGPU, vgpu(node="other"), "cannot get valid pod"),
        (GpuMode.VGPU, vgpu(amounts=(1, 1), shares=f"{CARD};{CARD}"), "cannot get valid pod"),
        (GpuMode.VGPU, vgpu(init=(1,)), "cannot get valid pod"),
        (GpuMode.VGPU, vgpu(amounts=(2,), shares=f"{CARD};{CARD}"), "device number not matched"),
        (GpuMode.GPU_SHARE, shared(index=""), "failed to find gpu ids"),
        (GpuMode.GPU_SHARE, shared(index="4"), "failed to find gpu device"),
        (GpuMode.GPU_SHARE, shared(amounts=(1000, 1000)), "failed to find candidate pod"),
        (GpuMode.GPU_SHARE, shared(amounts=(0,), init=(1000,)), "failed to find candidate pod"),
    ],
)
def test_what_a_real_plugin_fails_is_failed(mode, pod, error):
    assert error in admit(mode, pod).error


def test_gpu_share_marks_the_earliest_pending_pod_that_asks_for_as_much():
    others = shared("b", time=1), shared("c", (500,), time=0), shared("d", time=0, phase="Failed")
    admission = admit(GpuMode.GPU_SHARE, shared(time=2), *others)
    assert (admission.annotations, admission.error) == ({"b": {cards.GPU_ASSIGNED: "true"}}, "")
