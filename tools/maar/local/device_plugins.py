"""What Volcano's two device plugins do when the kubelet admits a pod that asks for shared cards.

The kubelet asks once for each container, and gives only an amount, so a plugin has to guess which
pod is meant. These guess as the real ones do, and so go wrong where those would.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import msgspec

from maar.api import cards
from maar.api.quantity import amount_of
from maar.api.views import Container, NodeView, PodView

VGPU_LOCK = "hamivgpu"
GPU_SHARE_LOCK = "gpu"

_LATEST_TIME = str(2**64 - 1)


@dataclass(slots=True)
class Admission:
    annotations: dict[str, dict[str, str]] = field(default_factory=dict)
    """To write, by pod key."""
    error: str = ""


@dataclass(frozen=True, slots=True)
class DevicePlugin:
    resource: str
    lock: str
    """The node annotation that it removes after every admission, if a scheduler has set it."""
    allocate: Callable[[str, int, NodeView, Sequence[PodView]], Admission]

    def amounts(self, pod: PodView) -> list[int]:
        """One for each call by the kubelet, in order."""
        containers = (*pod.spec.init_containers, *pod.spec.containers)
        return [amount for each in containers if (amount := _limit(each, self.resource))]

    def admit(self, pod: PodView, node: NodeView, pods: Sequence[PodView]) -> Admission:
        """`pods` are all on the node, in the API server's order."""
        whole = Admission()
        for amount in self.amounts(pod):
            current = [_annotated(each, whole.annotations) for each in pods]
            call = self.allocate(self.resource, amount, node, current)
            for key, annotations in call.annotations.items():
                whole.annotations.setdefault(key, {}).update(annotations)
            if call.error:
                whole.error = (
                    "Allocate failed due to rpc error: code = Unknown"
                    f" desc = {call.error}, which is unexpected"
                )
                break
        return whole


def plugin_of(node: NodeView) -> DevicePlugin | None:
    """When gpu-share offers memory, it writes `gpu-number` on the node but never checks it."""
    plugins = (
        DevicePlugin(cards.VGPU_NUMBER, VGPU_LOCK, _allocate_vgpu),
        DevicePlugin(cards.GPU_MEMORY, GPU_SHARE_LOCK, _allocate_gpu_share),
        DevicePlugin(cards.GPU_NUMBER, GPU_SHARE_LOCK, _allocate_gpu_share),
    )
    return next((each for each in plugins if each.resource in node.status.allocatable), None)


def _allocate_vgpu(_: str, amount: int, node: NodeView, pods: Sequence[PodView]) -> Admission:
    # One container's cards are compared with all that a pod has left, whatever its phase.
    candidates = [
        pod
        for pod in pods
        if pod.metadata.annotations.get(cards.NODE) == node.metadata.name
        and sum(map(len, _to_allocate(pod))) == amount
    ]
    if not candidates:
        return Admission(error="cannot get valid pod")
    # The last one listed wins a tie.
    pod = min((candidates[-1], *candidates), key=lambda each: _time(each, cards.TIME))
    containers = _to_allocate(pod)
    if len(next(filter(None, containers))) != amount:
        failed = {cards.BIND_PHASE: "failed", cards.TIME: _LATEST_TIME}
        return Admission({pod.metadata.key: failed}, "device number not matched")
    done = {
        cards.TO_ALLOCATE: cards.format_shares([] for _ in containers),
        cards.BIND_PHASE: "success",
        cards.TIME: _LATEST_TIME,
    }
    return Admission({pod.metadata.key: done})


def _allocate_gpu_share(
    resource: str, amount: int, node: NodeView, pods: Sequence[PodView]
) -> Admission:
    candidates = [
        pod
        for pod in pods
        if pod.status.phase == "Pending"
        and not pod.metadata.deletion_timestamp
        and pod.metadata.annotations.get(cards.GPU_ASSIGNED, "false") == "false"
        and any(_limit(each, resource) == amount for each in pod.spec.containers)
    ]
    if not candidates:
        return Admission(error="failed to find candidate pod")
    pod = min(candidates, key=lambda each: _time(each, cards.PREDICATE_TIME))
    try:
        indexes = list(map(int, pod.metadata.annotations.get(cards.GPU_INDEX, "").split(",")))
    except ValueError:
        return Admission(error="failed to find gpu ids")
    count = amount_of(cards.GPU_NUMBER, node.status.allocatable.get(cards.GPU_NUMBER, 0))
    if not all(0 <= index < count for index in indexes):
        return Admission(error="failed to find gpu device")
    return Admission({pod.metadata.key: {cards.GPU_ASSIGNED: "true"}})


def _limit(container: Container, resource: str) -> int:
    limits = container.resources.limits if container.resources else {}
    return amount_of(resource, limits.get(resource, 0))


def _to_allocate(pod: PodView) -> list[list[cards.CardShare]]:
    try:
        return cards.parse_shares(pod.metadata.annotations.get(cards.TO_ALLOCATE, ""))
    except ValueError:
        return []


def _time(pod: PodView, key: str) -> float:
    text = pod.metadata.annotations.get(key, "")
    return int(text) if text.isdecimal() and len(text) <= len(_LATEST_TIME) else math.inf


def _annotated(pod: PodView, changes: dict[str, dict[str, str]]) -> PodView:
    annotations = pod.metadata.annotations | changes.get(pod.metadata.key, {})
    metadata = msgspec.structs.replace(pod.metadata, annotations=annotations)
    return msgspec.structs.replace(pod, metadata=metadata)
