"""What goes wrong with a pod's shared cards or its NUMA policy. Nothing has checked the pod."""

import re
from collections.abc import Iterator
from contextlib import suppress

from maar.api import cards, keys
from maar.api.field_errors import FieldError
from maar.api.job import JobSpec
from maar.api.kinds import Object
from maar.api.numatopology import POLICIES
from maar.api.views import Container, PodSpec
from maar.pods.cpus import may_have_exclusive_cpus, whole_cpus
from maar.pods.requests import container_requests, template_spec

_PART_OF_AN_NPU = re.compile(r"huawei\.com/(Ascend.*-(memory|core)|npu-core)")
_NOT_GUARANTEED = (
    "has no effect unless the pod is Guaranteed: give each container limits for cpu and memory "
    "that equal its requests, and the pod itself no resources"
)


def topology_policy_faults(spec: JobSpec) -> Iterator[FieldError]:
    for position, task in enumerate(spec.tasks):
        # The API server's dry run names what is wrong with a template that cannot be read.
        with suppress(ValueError):
            pod = template_spec(task.template) if task.topology_policy in POLICIES else PodSpec()
            for path, container in _containers(pod):
                if whole_cpus(container) <= 0:
                    yield FieldError(
                        f"spec.tasks[{position}].template.{path}.resources",
                        f"the topologyPolicy {task.topology_policy} aligns only whole CPUs: "
                        "ask for a whole number of them, or remove the policy",
                    )


def numa_warnings(pod: Object, path: str, policy: object) -> Iterator[str]:
    """`path` is where the policy is written."""
    if policy in (None, "", "none"):
        return
    if policy not in POLICIES:
        yield f"{path}: is no policy: write one of none, {', '.join(POLICIES)}"
        return
    with suppress(ValueError):
        if not may_have_exclusive_cpus(template_spec(pod)):
            yield f"{path}: {_NOT_GUARANTEED}"


def device_warnings(pod: Object, under: str) -> Iterator[str]:
    match pod:
        case {"metadata": {"annotations": dict(annotations)}}:
            path = f"{under}metadata.annotations"
            policy = annotations.get(keys.NUMA_POLICY)
            yield from numa_warnings(pod, f"{path}[{keys.NUMA_POLICY}]", policy)
            if annotations.get(cards.MODE) not in (None, "", cards.HAMI_CORE):
                yield (
                    f"{path}[{cards.MODE}]: this mode is not supported, so a pod that asks for "
                    f"vGPU waits: remove it, or write {cards.HAMI_CORE}"
                )
    with suppress(ValueError):
        spec = template_spec(pod)
        yield from (under + each for each in _vgpu_warnings(spec))
        yield from map(str, _vnpu_faults(spec, under))


def vnpu_faults(spec: JobSpec) -> Iterator[FieldError]:
    for position, task in enumerate(spec.tasks):
        under = f"spec.tasks[{position}].template."
        with suppress(ValueError):
            yield from _vnpu_faults(template_spec(task.template), under)


def _vnpu_faults(spec: PodSpec, under: str) -> Iterator[FieldError]:
    for path, container in _containers(spec):
        for name in filter(_PART_OF_AN_NPU.fullmatch, container_requests(container)):
            yield FieldError(
                f"{under}{path}.resources.limits[{name}]",
                "Ascend vNPU is not supported, as Maar picks no NPU for a pod: remove it, and ask "
                "for whole NPUs",
            )


def _vgpu_warnings(spec: PodSpec) -> Iterator[str]:
    is_first = True
    for path, container in _containers(spec):
        asked, limits = container_requests(container), f"{path}.resources.limits"
        if not any(map(asked.get, cards.VGPU_RESOURCES)):
            continue
        if path.startswith("spec.initContainers"):
            yield f"{limits}: an init container gets no vGPU, so the pod waits: move the limits"
            continue
        if not is_first:
            yield f"{limits}: the device plugin fails a pod with vGPU in two containers: keep one"
        is_first = False
        if not asked.get(cards.VGPU_NUMBER):
            yield f"{limits}: the device plugin serves nothing without {cards.VGPU_NUMBER}: add it"
        for name in (cards.VGPU_CORES, cards.VGPU_MEMORY_PERCENTAGE):
            if asked.get(name, 0) > 100:
                yield f"{limits}[{name}]: is for each card, so the pod waits: use at most 100"


def _containers(spec: PodSpec) -> Iterator[tuple[str, Container]]:
    for field, group in (("initContainers", spec.init_containers), ("containers", spec.containers)):
        yield from ((f"spec.{field}[{position}]", each) for position, each in enumerate(group))
