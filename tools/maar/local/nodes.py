"""The Node objects that stand in for machines, and what their pods' annotations mean."""

from maar.api.kinds import Object
from maar.local.gpus import gpu_capacity, vgpu_register
from maar.local.hardware import DEFAULT_HARDWARE, GpuMode, Hardware
from maar.local.tools import KUBERNETES_VERSION, kubernetes_minor
from maar.pods.node_features import FEATURES

SIMULATED = "maar.dev/simulated"
"""A node label. The simulator acts as the kubelet of the nodes where it is "true"."""
RACK = "example.com/rack"
SPINE = "example.com/spine"

_FIRST_MINOR_WITH_FEATURES = 35
_ZONES = ("zone-a", "zone-b")
_CAPACITY = {"cpu": "32", "memory": "128Gi", "ephemeral-storage": "1Ti", "pods": "110"}


def ready_node(name: str, capacity: dict[str, str], labels: dict[str, str]) -> Object:
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    has_features = kubernetes_minor() >= _FIRST_MINOR_WITH_FEATURES
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name} | platform | labels},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "nodeInfo": {"kubeletVersion": f"v{KUBERNETES_VERSION}"},
            **({"declaredFeatures": list(FEATURES)} if has_features else {}),
        },
    }


def simulated_node(
    index: int,
    hardware: Hardware = DEFAULT_HARDWARE,
    *,
    prefix: str = "node",
    labels: dict[str, str] | None = None,
) -> Object:
    """With DRA, its GPUs are in a `resource_slice` instead."""
    name, spine = f"{prefix}-{index}", index // hardware.nodes_per_spine
    own = {SIMULATED: "true", "topology.kubernetes.io/zone": _ZONES[spine % len(_ZONES)]}
    if hardware.nodes_per_rack:
        # Each group of nodes has racks of its own.
        group = "" if prefix == "node" else f"{prefix}-"
        own[SPINE] = f"{group}spine-{spine}"
        own[RACK] = f"{group}rack-{index // hardware.nodes_per_rack}"
    capacity = _CAPACITY | gpu_capacity(hardware.gpu_mode, hardware.gpus)
    node = ready_node(name, capacity, own | (labels or {}))
    if hardware.gpu_mode is GpuMode.VGPU:
        node["metadata"]["annotations"] = vgpu_register(name, hardware.gpus)
    return node
