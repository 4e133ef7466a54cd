"""The actions and plugins that Maar has, and the arguments that each one takes."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from maar.config.argument_types import Arguments, Seconds, Weight, gathered
from maar.config.deviceshare import DeviceShareArguments
from maar.config.extender import ExtenderArguments
from maar.config.fairshare import FairShareArguments
from maar.config.rescheduling import ReschedulingArguments
from maar.config.tdm import TdmArguments
from maar.config.usage import UsageArguments


def _listed(names: str) -> list[str]:
    return names.replace(",", " ").split()


class ActionArguments(Arguments):
    # Accepted for compatibility: pods of one shape always share their answers.
    error_cache: bool = Field(True, alias="predicateErrorCacheEnable")


class AllocateArguments(ActionArguments):
    avoids_bad_nodes: bool = Field(True, alias="badNodes.enable")
    bad_node_seconds: Seconds = Field(7200, gt=0, le=30 * 86400, alias="badNodes.timeout")
    claim_seconds: Seconds = Field(60, alias="claim.timeout")
    repair_seconds: Seconds = Field(300, alias="repair.timeout")
    reserve: bool = Field(True, alias="reservation.enable")
    reservation_wait_seconds: Seconds = Field(60, alias="reservation.wait")
    reservation_seconds: Seconds = Field(1800, gt=0, alias="reservation.timeout")
    reservations: int = Field(4, ge=1, le=100, alias="reservation.gangs")
    learn: bool = Field(True, alias="runTimes.learn")
    volume_seconds: Seconds = Field(600, gt=0, alias="volumes.timeout")


class PreemptArguments(ActionArguments):
    # Accepted for compatibility: every node is considered, under every placement rule.
    topology_aware: bool = Field(False, alias="enableTopologyAwarePreemption")
    workers: int = Field(16, alias="topologyAwarePreemptWorkerNum")
    least_nodes_percent: int = Field(10, alias="minCandidateNodesPercentage")
    least_nodes: int = Field(1, alias="minCandidateNodesAbsolute")
    most_nodes: int = Field(100, alias="maxCandidateNodesAbsolute")


class GangEvictionArguments(Arguments):
    whole_gangs: bool = Field(True, alias="allowWholeBundle")
    domains: int = Field(8, ge=1, alias="maxDomains")


class SlaArguments(Arguments):
    waiting_seconds: Seconds = Field(0, alias="sla-waiting-time")


class CapacityArguments(Arguments):
    ancestor_reclaim_level: int = Field(0, ge=0, alias="ancestorReclaimLevel")
    # Accepted for compatibility: devices always count in quotas.
    resource_claims: bool = Field(False, alias="capacity.DynamicResourceAllocationEnable")
    consumable_capacity: bool = Field(False, alias="capacity.DRAConsumableCapacityEnable")


class NodeGroupArguments(Arguments):
    strict: bool = Field(True, alias="strict")
    preferred_order: bool = Field(False, alias="enablePreferredOrder")


class NumaAwareArguments(Arguments):
    weight: Weight = Field(1, alias="weight")


class OvercommitArguments(Arguments):
    factor: float = Field(1.2, ge=1, le=1_000_000, alias="overcommit-factor")


class PredicatesArguments(Arguments):
    node_affinity: bool = Field(True, alias="predicate.NodeAffinityEnable")
    node_ports: bool = Field(True, alias="predicate.NodePortsEnable")
    taints: bool = Field(True, alias="predicate.TaintTolerationEnable")
    pod_affinity: bool = Field(True, alias="predicate.PodAffinityEnable")
    volume_limits: bool = Field(True, alias="predicate.NodeVolumeLimitsEnable")
    volume_zone: bool = Field(True, alias="predicate.VolumeZoneEnable")
    topology_spread: bool = Field(True, alias="predicate.PodTopologySpreadEnable")
    volume_binding: bool = Field(True, alias="predicate.VolumeBindingEnable")
    # Accepted for compatibility: answers are always cached, and claims always allocated.
    cache: bool = Field(False, alias="predicate.CacheEnable")
    resource_claims: bool = Field(False, alias="predicate.DynamicResourceAllocationEnable")
    # Where Volcano had deviceshare's switches up to v1.8.2. Cards are shared without them.
    gpu_sharing: bool = Field(False, alias="predicate.GPUSharingEnable")
    gpu_number: bool = Field(False, alias="predicate.GPUNumberEnable")


class NodeOrderArguments(Arguments):
    least_requested: Weight = Field(1, alias="leastrequested.weight")
    most_requested: Weight = Field(0, alias="mostrequested.weight")
    balanced: Weight = Field(1, alias="balancedresource.weight")
    node_affinity: Weight = Field(2, alias="nodeaffinity.weight")
    pod_affinity: Weight = Field(2, alias="podaffinity.weight")
    taints: Weight = Field(3, alias="tainttoleration.weight")
    image_locality: Weight = Field(1, alias="imagelocality.weight")
    topology_spread: Weight = Field(2, alias="podtopologyspread.weight")


class BinpackArguments(Arguments):
    weight: Weight = Field(1, alias="binpack.weight")
    cpu: Weight = Field(1, alias="binpack.cpu")
    memory: Weight = Field(1, alias="binpack.memory")
    resources: str = Field("", alias="binpack.resources")
    resource_weights: dict[str, Weight] = Field({}, alias="binpack.resources.<name>")

    @model_validator(mode="before")
    @classmethod
    def _gather_weights(cls, given: dict[str, Any]) -> dict[str, Any]:
        return gathered(given, "binpack.resources.")

    @property
    def weights(self) -> dict[str, int]:
        extra = {name: self.resource_weights.get(name, 1) for name in _listed(self.resources)}
        return {"cpu": self.cpu, "memory": self.memory, **extra}


class GpuPackArguments(Arguments):
    weight: Weight = Field(1, alias="gpupack.weight")


class NetworkTopologyArguments(Arguments):
    weight: Weight = Field(1, alias="weight")
    cpu: Weight = Field(1, alias="hypernode.binpack.cpu")
    memory: Weight = Field(1, alias="hypernode.binpack.memory")
    resources: str = Field("", alias="hypernode.binpack.resources")
    resource_weights: dict[str, Weight] = Field({}, alias="hypernode.binpack.resources.<name>")
    packs: bool = Field(True, alias="hypernode.binpack.normal-pod.enable")
    fading: float = Field(0.8, ge=0, le=1_000_000, alias="hypernode.binpack.normal-pod.fading")
    domains: int = Field(8, ge=1, alias="hypernode.gradient.evict.max-hypernodes")

    @model_validator(mode="before")
    @classmethod
    def _gather_weights(cls, given: dict[str, Any]) -> dict[str, Any]:
        # As in Volcano, a negative value stands for the default.
        kept = {k: v for k, v in given.items() if not (isinstance(v, int | float) and v < 0)}
        return gathered(kept, "hypernode.binpack.resources.")

    @property
    def weights(self) -> dict[str, int]:
        extra = dict.fromkeys(_listed(self.resources), 1) | self.resource_weights
        return {"cpu": self.cpu, "memory": self.memory, **extra}


class GroupAffinityArguments(Arguments):
    weight: Weight = Field(1, alias="weight")


class TaskTopologyArguments(Arguments):
    weight: Weight = Field(1, alias="task-topology.weight")


class ResourceStrategy(Arguments):
    type: Literal["LeastAllocated", "MostAllocated"] = "LeastAllocated"
    weight: Weight = 1


class ScarceArguments(Arguments):
    enable: bool = False
    resources: str = ""
    weight: Weight = 0
    resource_weights: dict[str, Weight] = Field({}, alias="resourceWeight")

    @property
    def weights(self) -> dict[str, int]:
        return {name: self.resource_weights.get(name, 1) for name in _listed(self.resources)}


class ProportionalArguments(Arguments):
    enable: bool = False
    resources: str = ""
    proportions: dict[str, Annotated[float, Field(ge=0, le=1_000_000)]] = Field(
        {}, alias="resourceProportion"
    )

    @model_validator(mode="after")
    def _refuse_stray_proportions(self) -> Self:
        for key in self.proportions if self.enable else ():
            scarce, _, name = key.rpartition(".")
            if name not in self.ratios.get(scarce, ()):
                raise ValueError(
                    f'resourceProportion has "{key[:100]}"; write a name that is listed in'
                    " resources, followed by .cpu or .memory"
                )
        return self

    @property
    def ratios(self) -> dict[str, dict[str, float]]:
        return {
            scarce: {
                name: self.proportions.get(f"{scarce}.{name}", 1) for name in ("cpu", "memory")
            }
            for scarce in _listed(self.resources)
        }


class StrategyFitArguments(Arguments):
    weight: Weight = Field(10, alias="resourceStrategyFitWeight")
    resources: dict[str, ResourceStrategy] = Field({}, alias="resources")
    sra: ScarceArguments = Field(default_factory=ScarceArguments, alias="sra")
    proportional: ProportionalArguments = Field(
        default_factory=ProportionalArguments, alias="proportional"
    )

    @field_validator("resources")
    @classmethod
    def _refuse_bad_patterns(cls, given: dict[str, Any]) -> dict[str, Any]:
        for name in given:
            if name in ("", "*") or "*" in name[:-1]:
                raise ValueError(
                    f'"{name[:100]}" is no resource or pattern; write a name, or a prefix and'
                    " one star, like nvidia.com/*"
                )
        return given

    @property
    def strategies(self) -> dict[str, ResourceStrategy]:
        return self.resources or {"cpu": ResourceStrategy(), "memory": ResourceStrategy()}


ACTIONS: Mapping[str, type[Arguments]] = {
    "enqueue": Arguments,
    "allocate": AllocateArguments,
    "backfill": ActionArguments,
    "preempt": PreemptArguments,
    "reclaim": ActionArguments,
    "gangpreempt": GangEvictionArguments,
    "gangreclaim": GangEvictionArguments,
    "shuffle": GangEvictionArguments,
}

PLUGINS: Mapping[str, type[Arguments]] = {
    "priority": Arguments,
    "gang": Arguments,
    "conformance": Arguments,
    "overcommit": OvercommitArguments,
    "drf": Arguments,
    "predicates": PredicatesArguments,
    "proportion": Arguments,
    "nodeorder": NodeOrderArguments,
    "binpack": BinpackArguments,
    "capacity": CapacityArguments,
    "cdp": Arguments,
    "deviceshare": DeviceShareArguments,
    "extender": ExtenderArguments,
    "fairshare": FairShareArguments,
    "gpupack": GpuPackArguments,
    "group-topology-affinity": GroupAffinityArguments,
    "hwameistor": Arguments,
    "network-topology-aware": NetworkTopologyArguments,
    "nodegroup": NodeGroupArguments,
    "numa-aware": NumaAwareArguments,
    "pdb": Arguments,
    "rescheduling": ReschedulingArguments,
    "resource-strategy-fit": StrategyFitArguments,
    "resourcequota": Arguments,
    "sla": SlaArguments,
    "task-topology": TaskTopologyArguments,
    "tdm": TdmArguments,
    "usage": UsageArguments,
}
