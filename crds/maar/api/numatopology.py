"""The Numatopology resource, which Volcano's resource exporter writes."""

from pydantic import Field

from maar.api import kinds
from maar.api.model import Model, Resource

CPU_MANAGER_POLICY = "CPUManagerPolicy"
TOPOLOGY_MANAGER_POLICY = "TopologyManagerPolicy"

BEST_EFFORT = "best-effort"
RESTRICTED = "restricted"
SINGLE_NUMA_NODE = "single-numa-node"
POLICIES = (BEST_EFFORT, RESTRICTED, SINGLE_NUMA_NODE)
"""Those of the kubelet's topology manager that align anything."""


class CpuDetail(Model):
    numa: int = Field(0, ge=0, description="Its NUMA node.")
    socket: int = Field(0, ge=0, description="Its socket.")
    core: int = Field(0, ge=0, description="Its core, within the socket.")


class NumaResource(Model):
    allocatable: str = Field("", description="The CPUs that no container has, like 0-3,8.")
    capacity: int = Field(0, description="How many there are in all.")


class ContainerAllocation(Model):
    name: str = Field("", description="The name of the container.")
    allocations: dict[str, str] = Field(
        default_factory=dict, description="What it has, by resource. For cpu, a list like 0,2-4."
    )


class PodAllocation(Model):
    uid: str = Field("", description="The UID of the pod, unless its name is given.")
    namespace: str = Field("", description="The namespace of the pod.")
    name: str = Field("", description="The name of the pod.")
    container_allocations: list[ContainerAllocation] = Field(
        default_factory=list, description="What each of its containers has."
    )


class NumatopologySpec(Model):
    policies: dict[str, str] = Field(
        default_factory=dict,
        description="The kubelet's CPUManagerPolicy and TopologyManagerPolicy.",
    )
    res_reserved: dict[str, str] = Field(
        default_factory=dict, description="What is kept for the system, by resource."
    )
    numares: dict[str, NumaResource] = Field(
        default_factory=dict, description="What is free, by resource. Maar reads only cpu."
    )
    cpu_detail: dict[str, CpuDetail] = Field(
        default_factory=dict, description="Where each CPU is, by its number."
    )
    pod_allocations: list[PodAllocation] = Field(
        default_factory=list, description="The pods that have CPUs to themselves."
    )


class Numatopology(Resource):
    """A Numatopology tells where the CPUs of the node of its name are, and which are free."""

    KIND = kinds.NUMA_TOPOLOGY
    SHORT_NAMES = ("numatopo",)

    spec: NumatopologySpec = Field(
        default_factory=NumatopologySpec, description="What the node's exporter found."
    )
