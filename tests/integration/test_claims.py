"""Pods with claims, under the chart's roles, with the real claim controller."""

import msgspec
import pytest

from maar.api import kinds
from maar.api.views import PodView
from maar.scheduler.cache.admission import record_of
from maar.scheduler.devices.claims.charges import CLASS_KEY
from maar.scheduler.devices.claims.objects import FINALIZER
from tests.support import devices
from tests.support.actions import end_pod
from tests.support.claims import DeviceScene, consumers_of, devices_of
from tests.support.versions import needs_claims
from tests.support.waiting import wait_for_value, wait_until

pytestmark = needs_claims


@pytest.fixture
def scene(cluster):
    with DeviceScene(cluster.kube) as scene:
        yield scene


def wait_until_running(scene, count):
    """The simulated kubelet starts a pod only once its claims are reserved for it."""

    def phases():
        return [pod["status"]["phase"] for pod in scene.kube.list(kinds.POD, scene.namespace)]

    wait_for_value(lambda: phases().count("Running"), count)


def records(scene):
    """They tell the history what each pod's devices cost."""
    pods = scene.kube.list(kinds.POD, scene.namespace)
    return [record_of(msgspec.convert(pod, PodView)) for pod in pods]


def test_a_gang_gets_its_devices_and_the_next_gets_them_when_it_ends(scene):
    scene.gpus("node-0", 2)
    scene.gpus("node-1", 1)
    scene.gang("first", 3, **scene.own)
    wait_until_running(scene, 3)
    assert scene.held() == ["node-0/gpu-0", "node-0/gpu-1", "node-1/gpu-0"]
    for claim in scene.claims():
        pod = claim["metadata"]["ownerReferences"][0]["name"]
        assert devices.results_of(claim)[0]["pool"] == scene.bound()[pod]
        assert FINALIZER in claim["metadata"]["finalizers"]
    for record in records(scene):
        assert [n for name, n in record.resources.items() if name.startswith(CLASS_KEY)] == [1]
    scene.gang("second", 3, **scene.own)
    for index in range(3):
        end_pod(scene.kube, scene.key(f"first-{index}"))
    scene.wait_for({"second": 3})
    scene.wait_until_sound()


def test_pods_above_the_minimum_join_a_shared_claim(scene):
    scene.gpus("node-2", 2)
    shared = scene.claim("shared")
    scene.gang("g", 6, minimum=2, **shared)
    wait_until_running(scene, 6)
    (claim,) = scene.claims()
    assert (devices_of(claim), len(consumers_of(claim))) == (["node-2/gpu-0"], 6)
    assert [list(each.shared) for each in records(scene)] == [[scene.key("shared")]] * 6


def test_an_extended_resource_gets_a_claim_that_ends_with_the_pod(scene):
    scene.gpus("node-0", 2)
    scene.gang("g", 2, **scene.extended)
    wait_until_running(scene, 2)
    pods = scene.kube.list(kinds.POD, scene.namespace)
    told = [pod["status"]["extendedResourceClaimStatus"]["resourceClaimName"] for pod in pods]
    assert told == [claim["metadata"]["name"] for claim in scene.claims()]
    end_pod(scene.kube, scene.key("g-0"))
    wait_until(lambda: len(scene.held()) == 1)


def test_a_pod_says_which_claim_it_lacks_although_its_gang_runs(scene):
    scene.gpus("node-0", 2)
    scene.gang("g", **scene.own)
    scene.pods("g", first=1, **devices.from_claim("late"))
    scene.pods("g", first=2, **devices.from_template("never"))
    wanted = 'ResourceClaim "late" does not exist; create it'
    wait_for_value(lambda: scene.condition("g-1"), ("WaitingForDevices", wanted))
    wanted = 'ResourceClaimTemplate "never" does not exist; create it'
    wait_for_value(lambda: scene.condition("g-2"), ("WaitingForDevices", wanted))
    scene.claim("late")
    scene.wait_for({"g": 2})


class TestBindingConditions:
    @pytest.fixture(autouse=True)
    def waiting_gang(self, scene):
        conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"]}
        scene.gpus("node-0", [devices.device(f"gpu-{n}", **conditions) for n in range(2)])
        scene.gang("g", 2, **scene.own)
        scene.wait_for_reason("g", "to report Attached")

    def report(self, scene, claim, type):
        condition = {"type": type, "status": "True", "reason": "Test", "message": ""}
        condition["lastTransitionTime"] = "2026-01-01T00:00:00Z"
        device = {key: devices.results_of(claim)[0][key] for key in ("driver", "pool", "device")}
        scene.set_status(claim, devices=[device | {"conditions": [condition]}])

    def test_the_whole_gang_waits_and_nobody_else(self, scene):
        first, second = scene.claims()
        self.report(scene, first, "Attached")
        scene.wait_for_reason("g", second["metadata"]["name"])
        wait_until(lambda: scene.condition("g-0")[0] == "WaitingForDevices")
        scene.gang("plain")
        scene.wait_for({"plain": 1})
        self.report(scene, second, "Attached")
        scene.wait_for({"plain": 1, "g": 2})

    def test_a_failure_gives_back_the_devices_and_their_status(self, scene):
        first, second = scene.claims()
        self.report(scene, first, "Attached")
        self.report(scene, second, "Broken")
        wait_until(lambda: not any("devices" in each["status"] for each in scene.claims()))
        assert scene.counts() == {}
        wait_until(lambda: len(scene.held()) == 2)
        for claim in scene.claims():
            self.report(scene, claim, "Attached")
        scene.wait_for({"g": 2})

    def test_a_gang_whose_group_is_deleted_gives_them_back(self, scene):
        scene.kube.delete(kinds.POD_GROUP, scene.key("g"))
        wait_for_value(scene.held, [])

    def test_it_yields_a_device_that_another_scheduler_gave_out(self, scene):
        scene.claim("rival")
        rival = scene.kube.get(kinds.RESOURCE_CLAIM, scene.key("rival"))
        result = {"request": "a", "driver": devices.DRIVER, "pool": "node-0", "device": "gpu-0"}
        scene.set_status(rival, allocation={"devices": {"results": [result]}})
        wait_for_value(scene.held, ["node-0/gpu-0"])
        assert scene.counts() == {}
