"""What the simulated autoscaler decides. As Cluster Autoscaler does, it packs waiting pods into
the free room first, and adds nodes for the rest."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Self

import msgspec

from maar.api import cards
from maar.api.autoscaling import CONSUMED_REQUEST, GROUP_LABEL
from maar.api.kinds import Object
from maar.api.quantity import PODS, Amounts, add_to, amounts_of
from maar.api.selectors import equal_to, matches, requirements_of, tolerates
from maar.api.views import Container, NodeView, PodSpec, PodView
from maar.local.gpus import GPU, MEMORY_MIB
from maar.local.hardware import DEFAULT_HARDWARE, GpuMode, Hardware
from maar.local.nodes import SIMULATED, simulated_node
from maar.pods.requests import pod_requests, pod_total

GROUP = "elastic"
_ZONES = 2
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def group_node(index: int, hardware: Hardware = DEFAULT_HARDWARE) -> Object:
    return simulated_node(index, hardware, prefix=GROUP, labels={GROUP_LABEL: GROUP})


def is_in_group(node: NodeView) -> bool:
    return node.metadata.labels.get(GROUP_LABEL) == GROUP


def asks_for_a_node(pod: PodView) -> bool:
    said = pod.status.condition("PodScheduled")
    return (
        said is not None
        and (said.status, said.reason) == ("False", "Unschedulable")
        and not (pod.spec.node_name or pod.finished or pod.metadata.deletion_timestamp)
        and CONSUMED_REQUEST not in pod.metadata.annotations
    )


@dataclass(slots=True)
class Layout:
    """The nodes, with the pods that are on them or are meant for them."""

    most: int
    hardware: Hardware
    nodes: dict[str, NodeView]
    free: dict[str, Amounts]
    needed: set[str]
    """The nodes that have such a pod."""
    added: list[Object]

    @classmethod
    def of(
        cls,
        nodes: Iterable[NodeView],
        pods: Iterable[PodView],
        *,
        most: int,
        hardware: Hardware = DEFAULT_HARDWARE,
    ) -> Self:
        by_name = {node.metadata.name: node for node in nodes}
        free = {name: _room(node, hardware) for name, node in by_name.items()}
        layout = cls(most, hardware, by_name, free, set(), [])
        for pod in pods:
            if pod.spec.node_name in free and not pod.finished:
                layout._take(pod.spec.node_name, _requests(pod.spec))
        return layout

    @property
    def size(self) -> int:
        return sum(map(is_in_group, self.nodes.values()))

    def place(self, spec: PodSpec) -> NodeView | None:
        """On a node with room, or else on a new one, if the group may grow and that helps."""
        requests = _requests(spec)
        for name, node in self.nodes.items():
            if _fits(requests, self.free[name]) and _suits(node, spec):
                self._take(name, requests)
                return node
        if self.size >= self.most:
            return None
        # Spines are in the zones by turns, so the next few names cover them all.
        unused = (index for index in count() if f"{GROUP}-{index}" not in self.nodes)
        for index in islice(unused, _ZONES * max(self.most, self.hardware.nodes_per_spine)):
            body = group_node(index, self.hardware)
            node = msgspec.convert(body, NodeView)
            free = _room(node, self.hardware)
            if _fits(requests, free) and _suits(node, spec):
                self.nodes[node.metadata.name], self.free[node.metadata.name] = node, free
                self.added.append(body)
                self._take(node.metadata.name, requests)
                return node
        return None

    def with_all(self, specs: Iterable[PodSpec]) -> Self | None:
        """A copy in which all of them are placed, or None if one cannot be.

        A pod affinity is taken to be to the others, so the first pod's node decides the domain.
        """
        trial = replace(
            self,
            nodes=dict(self.nodes),
            free={name: dict(free) for name, free in self.free.items()},
            needed=set(self.needed),
            added=list(self.added),
        )
        domain: dict[str, str] = {}
        for spec in specs:
            selector = (spec.node_selector or {}) | domain
            if not (node := trial.place(msgspec.structs.replace(spec, node_selector=selector))):
                return None
            for term in ((spec.affinity or {}).get("podAffinity") or {}).get(_REQUIRED, ()):
                if value := node.metadata.labels.get(term["topologyKey"]):
                    domain[term["topologyKey"]] = value
        return trial

    def _take(self, name: str, requests: Amounts) -> None:
        add_to(self.free[name], requests, -1)
        self.needed.add(name)


def _room(node: NodeView, hardware: Hardware) -> Amounts:
    """A slice's devices count as the extended resource that their class stands for."""
    has_slice = hardware.gpu_mode is GpuMode.DRA and SIMULATED in node.metadata.labels
    return ({GPU: hardware.gpus} if has_slice else {}) | amounts_of(node.status.allocatable)


def _requests(spec: PodSpec) -> Amounts:
    requests = pod_requests(spec) | pod_total(spec, _vgpu_totals) | {PODS: 1}
    requests.pop(cards.VGPU_MEMORY_PERCENTAGE, None)
    return requests


def _vgpu_totals(container: Container) -> Amounts:
    """Its limits are for each card."""
    limits = amounts_of(container.resources.limits if container.resources else None)
    if limits.keys().isdisjoint(cards.VGPU_RESOURCES):
        return {}
    number = limits.get(cards.VGPU_NUMBER, 1)
    by_percentage = limits.get(cards.VGPU_MEMORY_PERCENTAGE, 0) * MEMORY_MIB // 100
    return {
        cards.VGPU_NUMBER: number,
        cards.VGPU_MEMORY: number * (by_percentage or limits.get(cards.VGPU_MEMORY) or MEMORY_MIB),
        cards.VGPU_CORES: number * limits.get(cards.VGPU_CORES, 0),
    }


def _fits(requests: Amounts, free: Amounts) -> bool:
    return all(free.get(name, 0) >= amount for name, amount in requests.items())


def _suits(node: NodeView, spec: PodSpec) -> bool:
    labels = node.metadata.labels
    affinity = (spec.affinity or {}).get("nodeAffinity") or {}
    required = affinity.get(_REQUIRED) or {}
    terms = required.get("nodeSelectorTerms") or [{}]
    hard_taints = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return (
        not node.spec.unschedulable
        and matches(equal_to(spec.node_selector), labels)
        and any(matches(requirements_of(term.get("matchExpressions")), labels) for term in terms)
        and all(tolerates(spec.tolerations, taint) for taint in hard_taints)
    )
