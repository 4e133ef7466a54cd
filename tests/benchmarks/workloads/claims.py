"""A burst in which each pod has a ResourceClaim of its own, with a CEL selector."""

from math import ceil

from maar.api import kinds
from maar.local import gpus
from tests.benchmarks import schedulers
from tests.benchmarks.burst import Burst
from tests.benchmarks.scene import node_name
from tests.support import devices

DEVICES_PER_NODE = 8
SELECTORS = [
    f'device.capacity["{gpus.DRIVER}"].memory.compareTo(quantity("40Gi")) >= 0',
    f'device.attributes["{gpus.DRIVER}"].productName.matches("H100")',
    f'device.attributes["{gpus.DRIVER}"].cudaComputeCapability.isGreaterThan(semver("8.0.0"))',
    f'device.attributes["{gpus.DRIVER}"].architecture in ["Hopper", "Blackwell"]',
]


def race(scale):
    burst = _Claims(nodes=ceil(500 * scale), gangs=ceil(200 * scale), pod_options=_pod_options)
    return burst.race(f"each with a claim and a selector, and {DEVICES_PER_NODE} devices a node")


def _pod_options(_, number):
    return {"cpu": 1, "memory": "1Gi", **devices.from_claim(f"claim-{number}")}


class _Claims(Burst):
    def _starts(self):
        """The bare binder allocates nothing."""
        return schedulers.STARTS

    def _fill(self, kube):
        super()._fill(kube)
        kube.create(kinds.DEVICE_CLASS, gpus.device_class())
        slices = (gpus.resource_slice(node_name(n), DEVICES_PER_NODE) for n in range(self.nodes))
        kube.create_all(kinds.RESOURCE_SLICE, slices)
        kube.create_all(kinds.RESOURCE_CLAIM, map(self._claim, range(self.pods)))

    def _claim(self, number):
        selector = SELECTORS[number * self.gangs // self.pods % len(SELECTORS)]
        return devices.claim(f"claim-{number}", devices.exactly(1, selector, of=gpus.DRIVER))

    def _check(self, kube):
        super()._check(kube)
        homes = {pod["metadata"]["uid"]: pod["spec"]["nodeName"] for pod in kube.list(kinds.POD)}
        held = set()
        for claim in kube.list(kinds.RESOURCE_CLAIM):
            (result,) = claim["status"]["allocation"]["devices"]["results"]
            (consumer,) = claim["status"]["reservedFor"]
            assert result["pool"] == homes[consumer["uid"]], f"{result} is not on its pod's node"
            held.add((result["pool"], result["device"]))
        assert len(held) == self.pods, "a device is held twice"
