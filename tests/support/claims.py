"""A Scene with devices, and the rules that a cluster's claims must keep."""

from collections import Counter

from maar.api import kinds
from tests.support import devices
from tests.support.lone_scheduler import Scene
from tests.support.waiting import wait_until

RESOURCE = "example.com/gpu"
"""The class's extendedResourceName."""


def devices_of(claim):
    return [f"{each['pool']}/{each['device']}" for each in devices.results_of(claim)]


def consumers_of(claim):
    return [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]


def held_twice(claims):
    holders = Counter(device for claim in claims for device in devices_of(claim))
    return sorted(device for device, count in holders.items() if count > 1)


def _uids_on_nodes(pods):
    live = (pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running"))
    return {pod["metadata"]["uid"] for pod in live if pod["spec"].get("nodeName")}


class DeviceScene(Scene):
    """It has a DeviceClass, and a template for one of its devices."""

    def __enter__(self):
        self.add(kinds.DEVICE_CLASS, devices.device_class(extendedResourceName=RESOURCE))
        self.own = self.template("own")
        self.extended = devices.limits({RESOURCE: 1})
        return self

    def __exit__(self, *_):
        super().__exit__()
        wait_until(lambda: not self.held(), describe=self.claims)

    def gpus(self, node, count):
        self.add(kinds.RESOURCE_SLICE, devices.resource_slice(node, count))

    def template(self, name, *requests):
        body = devices.claim_template(name, *requests, namespace=self.namespace)
        self.kube.create(kinds.RESOURCE_CLAIM_TEMPLATE, body)
        return devices.from_template(name)

    def claim(self, name, *requests):
        self.add(kinds.RESOURCE_CLAIM, devices.claim(name, *requests, namespace=self.namespace))
        return devices.from_claim(name)

    def claims(self):
        return self.kube.list(kinds.RESOURCE_CLAIM, self.namespace)

    def held(self):
        return sorted(device for claim in self.claims() for device in devices_of(claim))

    def set_status(self, claim, **status):
        key = kinds.key_of(claim)
        self.kube.patch(kinds.RESOURCE_CLAIM, key, {"status": status}, subresource="status")

    def condition(self, pod):
        """The reason and the message of its PodScheduled condition."""
        conditions = self.kube.get(kinds.POD, self.key(pod))["status"].get("conditions", ())
        found = next((each for each in conditions if each["type"] == "PodScheduled"), {})
        return found.get("reason"), found.get("message")

    def wait_until_sound(self):
        """Each device is held once, for a bound pod, and each bound pod is a consumer."""
        __tracebackhide__ = True

        def is_sound():
            claims, pods = self.claims(), self.kube.list(kinds.POD, self.namespace)
            assert not held_twice(claims)
            assert all(consumers_of(claim) for claim in claims if devices_of(claim))
            bound = _uids_on_nodes(pods)
            return bound == {uid for claim in claims for uid in consumers_of(claim)}

        wait_until(is_sound, describe=self.claims)
