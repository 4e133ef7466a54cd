"""What each version of Kubernetes must be told, to run Dynamic Resource Allocation in full."""

from maar.local.errors import LocalClusterError
from maar.local.hardware import GpuMode, Hardware
from maar.local.tools import KUBERNETES_VERSION, kubernetes_minor

FIRST_MINOR_WITH_CLAIMS = 34
"""The first that serves `resource.k8s.io/v1`."""

# On by default from 1.36. With a gate off, the API server silently drops its fields.
_ALPHA_MINORS = (34, 35)
_ALPHA_GATES = (
    "DRAConsumableCapacity",
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAPartitionableDevices",
)


def serves_claims() -> bool:
    return kubernetes_minor() >= FIRST_MINOR_WITH_CLAIMS


def check_supported(hardware: Hardware) -> None:
    if hardware.gpu_mode is GpuMode.DRA and not serves_claims():
        raise LocalClusterError(
            f"--gpu-mode dra needs Kubernetes 1.{FIRST_MINOR_WITH_CLAIMS} or later, not"
            f" {KUBERNETES_VERSION}: unset $MAAR_KUBERNETES_VERSION, or choose another mode"
        )


def claim_controllers() -> tuple[str, ...]:
    names = ("device-taint-eviction-controller", "resourceclaim-controller")
    return names if serves_claims() else ()


def gate_flags(*, extended_resources: bool = True) -> dict[str, str]:
    """For kube-apiserver, kube-controller-manager and kube-scheduler alike."""
    if kubernetes_minor() not in _ALPHA_MINORS:
        return {}
    gates = (*_ALPHA_GATES, "DRAExtendedResource") if extended_resources else _ALPHA_GATES
    return {"feature-gates": ",".join(f"{gate}=true" for gate in gates)}


def api_flags() -> dict[str, str]:
    """With device taints on, 1.34's scheduler and controller wait to list DeviceTaintRules."""
    if kubernetes_minor() != FIRST_MINOR_WITH_CLAIMS:
        return {}
    return {"runtime-config": "resource.k8s.io/v1alpha3=true"}
