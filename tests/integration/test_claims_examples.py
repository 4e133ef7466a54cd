"""The drivers' own examples, with only `schedulerName` added.

MAAR_DEVICE_EXAMPLES names a folder with three others: `dra-example-driver` has the examples of
kubernetes-sigs/dra-example-driver, `nvidia-dra` the specs of kubernetes-sigs/dra-driver-nvidia-gpu,
and `volcano-vgpu-device-plugin` the examples of Project-HAMi/volcano-vgpu-device-plugin.
"""

import os
from pathlib import Path

import pytest
import yaml

from maar.api import cards, keys, kinds
from maar.local import gpus
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import simulated_node
from tests.support import devices
from tests.support.actions import remove_work
from tests.support.claims import RESOURCE
from tests.support.devices import device
from tests.support.lone_scheduler import Scene
from tests.support.versions import needs_claims
from tests.support.waiting import wait_for_value, wait_until

FOLDER = os.environ.get("MAAR_DEVICE_EXAMPLES", "")
pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(not FOLDER, reason="MAAR_DEVICE_EXAMPLES is not set"),
    needs_claims,
]


def shareable(name, attributes=None, **capacity):
    sizes = {
        key: each if isinstance(each, dict) else {"value": each} for key, each in capacity.items()
    }
    return device(name, attributes=attributes) | {
        "allowMultipleAllocations": True,
        "capacity": sizes,
    }


def on_node(listed, driver=devices.DRIVER):
    return devices.resource_slice("node-0", listed, driver=driver)


def mig(name, profile, parent):
    return device(name, attributes={"type": "mig", "profile": profile, "parentUUID": parent})


GPU = {"type": "gpu"}
EXAMPLE = on_node([device(f"gpu-{n}", attributes={"model": "LATEST-GPU-MODEL"}) for n in range(2)])
SHARED = on_node([shareable("gpu-0", memory="80Gi", compute="100")])
NIC = on_node([shareable("nic", ingressBandwidth="100G", egressBandwidth="10G")], "net.example.com")
H100 = gpus.resource_slice("node-0", 2)
A100 = on_node(
    [device(f"gpu-{n}", attributes=GPU | {"productName": "A100", "index": n}) for n in range(8)],
    gpus.DRIVER,
)
PROFILES = ("1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb")
MIGS = [mig(f"mig-{p}-{n}", each, f"p{p}") for p in range(4) for n, each in enumerate(PROFILES)]
QUARTERS = {"value": "4", "requestPolicy": {"default": "1", "validValues": ["1"]}}
ONE, TWO = ["gpu-0"], ["gpu-0", "gpu-1"]

CLAIMS = {
    # The slice, how many pods run, and the devices of each claim.
    "dra-example-driver/admin-access": (EXAMPLE, 1, [TWO]),
    "dra-example-driver/basic-multiple-requests": (EXAMPLE, 1, [TWO]),
    "dra-example-driver/basic-resourceclaim-opaque-config": (EXAMPLE, 1, [TWO]),
    "dra-example-driver/basic-resourceclaimtemplate": (EXAMPLE, 2, [ONE, ["gpu-1"]]),
    "dra-example-driver/basic-shared-claim-across-containers": (EXAMPLE, 1, [ONE]),
    "dra-example-driver/basic-shared-claim-across-pods": (EXAMPLE, 2, [ONE]),
    "dra-example-driver/cel-selector": (EXAMPLE, 1, [ONE]),
    "dra-example-driver/extended-resource-request": (EXAMPLE, 2, [ONE, ["gpu-1"]]),
    "dra-example-driver/gpu-allow-multiple-allocations": (SHARED, 2, [ONE, ONE]),
    "dra-example-driver/initcontainer-shared-gpu": (EXAMPLE, 1, [ONE]),
    "dra-example-driver/net-consumable-capacity": (NIC, 2, [["nic"], ["nic"]]),
    "dra-example-driver/prioritized-alternatives": (EXAMPLE, 2, [ONE, ["gpu-1"]]),
    "dra-example-driver/device-taint-pod-toleration/2-basic-resourceclaimtemplate": (
        on_node(
            [
                device(
                    name,
                    taints=[
                        {"key": "gpu.example.com/unhealthy", "value": "true", "effect": "NoExecute"}
                    ],
                )
                for name in TWO
            ]
        ),
        1,
        [[], ONE],
    ),
    "nvidia-dra/quickstart/v1/gpu-test1": (H100, 2, [ONE, ["gpu-1"]]),
    "nvidia-dra/quickstart/v1/gpu-test2": (H100, 1, [ONE]),
    "nvidia-dra/quickstart/v1/gpu-test3": (H100, 2, [ONE]),
    "nvidia-dra/quickstart/v1/gpu-test4": (
        on_node(MIGS, gpus.DRIVER),
        4,
        [[f"mig-{p}-{n}" for n in range(4)] for p in range(4)],
    ),
    "nvidia-dra/quickstart/v1/gpu-test5": (H100, 1, [TWO]),
    "nvidia-dra/quickstart/v1/gpu-test6": (A100, 4, [[f"gpu-{n}"] for n in (0, 2, 4, 6)]),
    "nvidia-dra/quickstart/v1/gpu-test-mps": (H100, 1, [ONE]),
    "nvidia-dra/extended-resources/mig-1g-12gb": (
        on_node([*MIGS, mig("wanted", "1g.12gb", "p9")], gpus.DRIVER),
        1,
        [["wanted"]],
    ),
    "nvidia-dra/consumable-shares/integer-sharing": (
        on_node([shareable("gpu-0", GPU, shares=QUARTERS)], gpus.DRIVER),
        4,
        [ONE] * 4,
    ),
    "nvidia-dra/consumable-shares/memory-sharing": (
        on_node([shareable("gpu-0", GPU, memory="8Gi")], gpus.DRIVER),
        2,
        [ONE] * 2,
    ),
}
CARDS = {
    # The mode, how many pods run, and the MiB on each card of each container of a vGPU pod.
    "gpu-share.yml": (GpuMode.GPU_SHARE, 1, [[]]),
    "vgpu-case01.yml": (GpuMode.VGPU, 1, [[1024]]),
    "vgpu-case02.yml": (GpuMode.VGPU, 1, [[10240]]),
    "vgpu-deployment.yaml": (GpuMode.VGPU, 10, [[16384]]),
}


@pytest.fixture
def scene(private_cluster):
    with Scene(private_cluster.kube) as scene:
        yield scene
        remove_work(scene.kube, scene.namespace)
        wait_until(lambda: not any(map(devices.results_of, claims(scene))))


def claims(scene):
    return scene.kube.list(kinds.RESOURCE_CLAIM, scene.namespace)


def apply(scene, path):
    """In the scene's namespace, which gets the labels of the file's own."""
    for body in filter(None, yaml.safe_load_all(Path(FOLDER, path).read_text())):
        if body["kind"] == "Namespace":
            labels = body["metadata"].get("labels") or {}
            scene.kube.patch(kinds.NAMESPACE, scene.namespace, {"metadata": {"labels": labels}})
        elif body["kind"] == "DeviceClass":
            scene.add(kinds.DEVICE_CLASS, body)
        else:
            body["metadata"]["namespace"] = scene.namespace
            if body["kind"] in ("Pod", "Deployment"):
                body["spec"].get("template", body)["spec"]["schedulerName"] = keys.SCHEDULER_NAME
            scene.kube.kubectl("create", "-f-", stdin=yaml.safe_dump(body))


def wait_until_running(scene, count):
    def running():
        pods = scene.kube.list(kinds.POD, scene.namespace)
        return [pod for pod in pods if pod["status"]["phase"] == "Running"]

    wait_for_value(lambda: len(running()), count)
    return running()


@pytest.mark.parametrize("name", CLAIMS)
def test_an_example_gets_its_devices(scene, name):
    resource_slice, pods, wanted = CLAIMS[name]
    for body in (
        devices.device_class(devices.DRIVER, extendedResourceName=RESOURCE),
        devices.device_class("net.example.com", "device.driver == 'net.example.com'"),
        devices.device_class(gpus.DRIVER, f"device.driver == '{gpus.DRIVER}'"),
        devices.device_class("mig.nvidia.com", f"device.driver == '{gpus.DRIVER}'"),
    ):
        scene.add(kinds.DEVICE_CLASS, body)
    scene.add(kinds.RESOURCE_SLICE, resource_slice)
    apply(scene, f"{name}.yaml")
    wait_until_running(scene, pods)
    found = claims(scene)
    assert (
        sorted([each["device"] for each in devices.results_of(claim)] for claim in found) == wanted
    )
    for claim in filter(devices.results_of, found):
        asked = claim["spec"]["devices"].get("config", [])
        given = claim["status"]["allocation"]["devices"].get("config", [])
        assert given == [each | {"source": "FromClaim"} for each in asked]


@pytest.mark.parametrize("name", CARDS)
def test_an_example_gets_its_cards(scene, name):
    mode, count, wanted = CARDS[name]
    scene.add(kinds.NODE, simulated_node(0, Hardware(mode), prefix="cards"))
    apply(scene, f"volcano-vgpu-device-plugin/{name}")
    for pod in wait_until_running(scene, count):
        shares = cards.parse_shares(pod["metadata"]["annotations"].get(cards.IDS, ""))
        assert [[each.memory_mib for each in container] for container in shares] == wanted
