"""The simulated nodes' GPUs, with pods that are bound by hand or by the real kube-scheduler."""

import json

import pytest

from maar.api import cards, kinds
from maar.kube.client import path_of
from maar.local.cluster import LocalCluster
from maar.local.device_plugins import GPU_SHARE_LOCK, VGPU_LOCK
from maar.local.gpus import DRIVER, gpu_uuid
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import simulated_node
from tests.support import objects
from tests.support.actions import end_pod
from tests.support.versions import needs_claims
from tests.support.waiting import stays, wait_until


def add_pod(kube, namespace, name, limits=None, **options):
    body = objects.pod(name, namespace, schedulerName="default-scheduler", **options)
    if limits:
        body["spec"]["containers"][0]["resources"] = {"limits": limits}
    return kinds.key_of(kube.create(kinds.POD, body))


def await_phase(kube, key, phase):
    def pod():
        return kube.get(kinds.POD, key)

    wait_until(lambda: pod()["status"]["phase"] == phase, describe=pod)
    return pod()


def claim_spec(**exactly):
    request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER, **exactly}}
    return {"devices": {"requests": [request]}}


@pytest.mark.parametrize(
    ("mode", "resource", "lock", "written"),
    [
        (GpuMode.VGPU, cards.VGPU_NUMBER, VGPU_LOCK, {cards.BIND_PHASE: "success"}),
        (GpuMode.GPU_SHARE, cards.GPU_MEMORY, GPU_SHARE_LOCK, {cards.GPU_ASSIGNED: "true"}),
    ],
)
def test_a_pod_runs_only_with_its_cards(cluster, namespace, request, mode, resource, lock, written):
    kube, body = cluster.kube, simulated_node(0, Hardware(mode), prefix=namespace)
    body["metadata"].setdefault("annotations", {})[lock] = "2026-01-01T00:00:00Z"
    node = kinds.key_of(kube.create(kinds.NODE, body | {"spec": {"unschedulable": True}}))
    request.addfinalizer(lambda: kube.delete(kinds.NODE, node))
    annotations = {
        cards.NODE: node,
        cards.BIND_PHASE: cards.ALLOCATING,
        cards.TO_ALLOCATE: cards.format_shares([[cards.CardShare(gpu_uuid(node, 3), 1000, 0)]]),
        cards.GPU_INDEX: "3",
    }
    key = add_pod(kube, namespace, "served", {resource: 1})
    binding = {"metadata": {"name": "served", "annotations": annotations}, "target": {"name": node}}
    kube.run(kube.client.send("POST", path_of(kinds.POD, key, "binding"), binding))
    assert await_phase(kube, key, "Running")["metadata"]["annotations"].items() >= written.items()
    assert lock not in kube.get(kinds.NODE, node)["metadata"].get("annotations", {})

    bare = add_pod(kube, namespace, "bare", {resource: 1}, nodeName=node)
    assert await_phase(kube, bare, "Failed")["status"]["reason"] == "UnexpectedAdmissionError"


@needs_claims
def test_a_bound_pod_waits_until_its_claim_is_reserved(cluster, namespace):
    kube, metadata = cluster.kube, {"namespace": namespace, "name": "gpu"}
    claim = kinds.key_of(
        kube.create(kinds.RESOURCE_CLAIM, {"metadata": metadata, "spec": claim_spec()})
    )
    entries = [{"name": "gpu", "resourceClaimName": "gpu"}]
    key = add_pod(kube, namespace, "task", nodeName="node-0", resourceClaims=entries)

    def state():
        return kube.get(kinds.POD, key)["status"]["containerStatuses"][0]["state"]

    wait_until(lambda: "gpu is not allocated" in state()["waiting"]["message"])
    stays(lambda: "waiting" in state(), seconds=0.7)
    result = {"request": "gpu", "driver": DRIVER, "pool": "node-0", "device": "gpu-0"}
    uid = kube.get(kinds.POD, key)["metadata"]["uid"]
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": "task", "uid": uid}],
    }
    kube.patch(kinds.RESOURCE_CLAIM, claim, {"status": status}, subresource="status")
    await_phase(kube, key, "Running")


@needs_claims
@pytest.mark.extended
class TestWithKubeScheduler:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tools, tmp_path_factory):
        directory, hardware = tmp_path_factory.mktemp("dra"), Hardware(GpuMode.DRA)
        with LocalCluster(directory, tools, nodes=1, hardware=hardware) as cluster:
            config = {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "clientConnection": {"kubeconfig": str(cluster.kubeconfig)},
                "leaderElection": {"leaderElect": False},
            }
            path = cluster.state / "kube-scheduler.json"
            path.write_text(json.dumps(config))
            command = cluster.kube_scheduler_command(path, extended_resources=True)
            cluster.children.start("kube-scheduler", command)
            yield cluster

    def add_claimant(self, kube, namespace, name, **exactly):
        metadata, spec = {"namespace": namespace, "name": name}, claim_spec(**exactly)
        kube.create(kinds.RESOURCE_CLAIM_TEMPLATE, {"metadata": metadata, "spec": {"spec": spec}})
        entries = [{"name": "gpu", "resourceClaimTemplateName": name}]
        return add_pod(kube, namespace, name, resourceClaims=entries)

    def test_a_claim_selects_an_h100_and_ends_with_its_pod(self, cluster, namespace):
        expression = (
            f"device.attributes['{DRIVER}'].productName.contains('H100')"
            f" && device.capacity['{DRIVER}'].memory == quantity('81559Mi')"
        )
        kube, selectors = cluster.kube, [{"cel": {"expression": expression}}]
        key = self.add_claimant(kube, namespace, "task", selectors=selectors)
        await_phase(kube, key, "Running")
        end_pod(kube, key)
        wait_until(lambda: not kube.list(kinds.RESOURCE_CLAIM, namespace))

    def test_a_plain_gpu_request_runs_with_a_claim(self, cluster, namespace):
        key = add_pod(cluster.kube, namespace, "task", gpu=4)
        assert await_phase(cluster.kube, key, "Running")["status"]["extendedResourceClaimStatus"]

    def test_a_taint_on_its_device_evicts_a_pod(self, cluster, namespace):
        kube, name = cluster.kube, f"node-0-{DRIVER}"
        key = self.add_claimant(kube, namespace, "task")
        await_phase(kube, key, "Running")
        spec = kube.get(kinds.RESOURCE_SLICE, name)["spec"]
        tainted = [
            each | {"taints": [{"key": "hot", "effect": "NoExecute"}]} for each in spec["devices"]
        ]
        kube.patch(kinds.RESOURCE_SLICE, name, {"spec": {"devices": tainted}})
        try:
            wait_until(lambda: not kube.get(kinds.POD, key))
        finally:
            kube.patch(kinds.RESOURCE_SLICE, name, {"spec": spec})

    def test_the_autoscalers_nodes_come_and_go_with_their_slices(self, cluster, namespace):
        kube = cluster.kube
        keys = [self.add_claimant(kube, namespace, name, count=3) for name in ("a", "b")]
        cluster.start_autoscaler(3, idle_seconds=2)
        nodes = {await_phase(kube, key, "Running")["spec"]["nodeName"] for key in keys}
        assert nodes == {"node-0", "elastic-0"}
        for key in keys:
            end_pod(kube, key)
        wait_until(lambda: len(kube.list(kinds.RESOURCE_SLICE)) == 1)
