"""A simulated node's H100s, as NVIDIA's DRA driver and the device plugins publish them."""

import uuid

from maar.api import cards
from maar.api.kinds import Object
from maar.local.hardware import GpuMode

GPU = "nvidia.com/gpu"
DRIVER = "gpu.nvidia.com"
"""Also the name of its DeviceClass."""
PRODUCT = "NVIDIA H100 80GB HBM3"
MEMORY_MIB = 81559

_SLOTS = 10
_GPUS_PER_PCIE_ROOT = 2


def gpu_uuid(node_name: str, index: int) -> str:
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node_name}')}"


def gpu_capacity(mode: GpuMode, count: int) -> dict[str, str]:
    """The node's extended resources."""
    amounts = {
        GpuMode.EXTENDED: {GPU: 1},
        GpuMode.DRA: {},
        GpuMode.VGPU: {
            cards.VGPU_NUMBER: _SLOTS,
            cards.VGPU_MEMORY: MEMORY_MIB,
            cards.VGPU_CORES: cards.ALL_CORES,
        },
        GpuMode.GPU_SHARE: {cards.GPU_NUMBER: 1, cards.GPU_MEMORY: MEMORY_MIB},
    }[mode]
    return {name: str(amount * count) for name, amount in amounts.items()}


def vgpu_register(node_name: str, count: int) -> dict[str, str]:
    """The node's annotation."""
    registered = (
        cards.RegisteredCard(gpu_uuid(node_name, index), _SLOTS, MEMORY_MIB, f"NVIDIA-{PRODUCT}")
        for index in range(count)
    )
    return {cards.REGISTER: cards.format_register(registered)}


def device_class() -> Object:
    expression = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"
    return {
        "metadata": {"name": DRIVER},
        "spec": {"selectors": [{"cel": {"expression": expression}}], "extendedResourceName": GPU},
    }


def resource_slice(node_name: str, count: int, *, node_uid: str = "") -> Object:
    """With the node's UID, it is deleted when the node is."""
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_uid}
    owners = {"ownerReferences": [owner | {"controller": True}]} if node_uid else {}
    return {
        "metadata": {"name": f"{node_name}-{DRIVER}", **owners},
        "spec": {
            "driver": DRIVER,
            "nodeName": node_name,
            "pool": {"name": node_name, "generation": 1, "resourceSliceCount": 1},
            "devices": [_device(node_name, index) for index in range(count)],
        },
    }


def _device(node_name: str, index: int) -> Object:
    root, slot = divmod(index, _GPUS_PER_PCIE_ROOT)
    bus = 0x10 * (root + 1)
    strings = {
        "type": "gpu",
        "uuid": gpu_uuid(node_name, index),
        "productName": PRODUCT,
        "architecture": "Hopper",
        "brand": "Nvidia",
        "resource.kubernetes.io/pcieRoot": f"pci0000:{bus:02x}",
        "resource.kubernetes.io/pciBusID": f"0000:{bus + slot + 1:02x}:00.0",
    }
    versions = {
        "cudaComputeCapability": "9.0.0",
        "driverVersion": "580.95.5",
        "cudaDriverVersion": "13.0.0",
    }
    return {
        "name": f"gpu-{index}",
        "attributes": {name: {"string": value} for name, value in strings.items()}
        | {name: {"version": value} for name, value in versions.items()},
        "capacity": {"memory": {"value": f"{MEMORY_MIB}Mi"}},
    }
