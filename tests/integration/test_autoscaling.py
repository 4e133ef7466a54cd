"""Maar, under its chart's roles, beside the local cluster's simulated autoscaler."""

import time
from collections import Counter

import pytest
import yaml
from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.api.autoscaler_status import LAST_UPDATED
from maar.api.autoscaling import (
    CONSUMED_CLASS,
    CONSUMED_REQUEST,
    GROUP_LABEL,
    KARPENTER_POOL,
    NOT_TO_DISRUPT,
    PROVISIONING_REQUEST,
    STATUS_CONFIG_MAP,
)
from maar.api.policy import default_policy
from maar.api.spans import Span, decode_spans
from maar.cli.main import app
from maar.local.nodes import simulated_node
from tests.support import objects, storage
from tests.support.claims import DeviceScene
from tests.support.live_settings import change, status_of
from tests.support.lone_scheduler import Scene
from tests.support.networks import hard
from tests.support.paths import ROOT
from tests.support.versions import needs_claims
from tests.support.waiting import wait_until

EXAMPLES = ROOT / "examples" / "autoscaling"
ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
ZONE = "topology.kubernetes.io/zone"
CRD = "provisioningrequests.autoscaling.x-k8s.io"


@pytest.fixture(scope="module")
def empty_cluster(cluster):
    """The shared cluster, without its nodes."""
    kube = cluster.kube
    nodes = kube.list(kinds.NODE)
    for node in nodes:
        kube.delete(kinds.NODE, kinds.key_of(node))
    yield cluster
    kube.delete(kinds.CRD, CRD)
    wait_until(lambda: not kube.get(kinds.CRD, CRD))
    kube.create_all(kinds.NODE, map(simulated_node, range(len(nodes))))


@pytest.fixture
def scene(empty_cluster):
    kube = empty_cluster.kube
    with Scene(kube) as scene:
        yield scene
        for job in kube.list(kinds.JOB, scene.namespace):
            kube.delete(kinds.JOB, kinds.key_of(job))
    if autoscaler := empty_cluster.children.get("autoscaler"):
        autoscaler.stop()
    for node in kube.list(kinds.NODE):
        kube.delete(kinds.NODE, node["metadata"]["name"])
    kube.delete(kinds.CONFIG_MAP, STATUS_CONFIG_MAP)
    change(kube, nodeGroups=None, autoscaler=None, tiers=None, topologyLabels=None)


def wait_for_groups(kube, wanted):
    def groups():
        shown = status_of(kube).get("nodeGroups", ())
        return {g["name"]: (g["nodes"], g.get("maxSize"), g["source"]) for g in shown}

    wait_until(lambda: groups() == wanted, describe=groups)


def wait_for_reasons(scene, **wanted):
    def reasons():
        pods = scene.kube.list(kinds.POD, scene.namespace)
        conditions = (each for pod in pods for each in pod["status"].get("conditions", ()))
        unscheduled = (
            c for c in conditions if (c["type"], c["status"]) == ("PodScheduled", "False")
        )
        return Counter(each["reason"] for each in unscheduled)

    wait_until(lambda: reasons() == wanted, describe=reasons)


def marks(scene):
    annotations = (
        p["metadata"]["annotations"] for p in scene.kube.list(kinds.POD, scene.namespace)
    )
    return Counter((each.get(CONSUMED_REQUEST), each.get(CONSUMED_CLASS)) for each in annotations)


def requests(scene):
    return scene.kube.list(PROVISIONING_REQUEST, scene.namespace)


def explanation(scene, reference):
    where = [f"--namespace={scene.namespace}", f"--kubeconfig={scene.kube.kubeconfig}"]
    return " ".join(CliRunner().invoke(app, ["explain", reference, *where]).output.split())


def install_crd(kube, path):
    kube.kubectl("apply", "--server-side", "--force-conflicts", "-f", path)
    kube.kubectl("wait", "--for=condition=Established", "--timeout=60s", f"crd/{CRD}")


def test_a_gpu_job_within_quota_gets_unschedulable_pods_where_no_node_has_a_gpu(scene):
    scene.nodes("cpu-only")
    scene.queue("gpus", capability={objects.GPU: 2})
    tasks = [objects.task("worker", 2, objects.template(gpu=1))]
    scene.kube.create(kinds.JOB, objects.job("train", scene.namespace, tasks=tasks, queue="gpus"))
    wait_for_reasons(scene, Unschedulable=2)


def test_only_the_executor_that_the_quota_covers_asks_for_a_node(scene):
    scene.nodes("small", cpu=1)
    scene.queue("spark", capability={"cpu": 5})
    scene.gang("app", group={"queue": "spark"}, task="driver")
    scene.wait_for({"app": 1})
    scene.pods("app", 5, task="executor", cpu=4)
    wait_for_reasons(scene, Unschedulable=1, OverQuota=4)
    scene.kube.patch(kinds.QUEUE, "spark", {"spec": {"capability": {"cpu": 9}}})
    wait_for_reasons(scene, Unschedulable=2, OverQuota=3)


def test_sizes_change_live_from_either_source_and_the_reason_follows(scene):
    kube = scene.kube
    scene.nodes("a", labels={"kubernetes.azure.com/agentpool": "batch"})
    wait_for_groups(kube, {"batch": (1, None, "unknown")})
    scene.gang("g", 3, cpu=4)
    wait_for_reasons(scene, Unschedulable=3)

    namespace, name = kinds.split_key(STATUS_CONFIG_MAP)
    text = "NodeGroups:\n  Name: aks-batch-123-vmss\n  Health: Healthy ((minSize=1, maxSize=2))\n"
    metadata = {"namespace": namespace, "name": name}
    kube.create(kinds.CONFIG_MAP, {"metadata": metadata, "data": {"status": text}})
    wait_for_groups(kube, {"batch": (1, 2, "autoscaler")})
    wait_for_reasons(scene, ExceedsNodeGroups=3)
    scene.wait_for_reason("g", "maximum size (batch: 2): at most 2 of the 3 pods would fit")
    assert "maximum size (batch: 2)" in explanation(scene, "podgroup/g")

    # It runs out within a second, with no further change to prompt a look.
    written = time.strftime("%Y-%m-%d %H:%M:%S +0000 UTC", time.gmtime(time.time() - 899))
    dated = {"metadata": {"annotations": {LAST_UPDATED: written}}}
    kube.patch(kinds.CONFIG_MAP, STATUS_CONFIG_MAP, dated)
    wait_until(lambda: "no autoscaler updates it" in str(status_of(kube).get("notes")))
    wait_for_reasons(scene, Unschedulable=3)

    broken = {"metadata": {"annotations": None}, "data": {"status": "nodeGroups: 7"}}
    kube.patch(kinds.CONFIG_MAP, STATUS_CONFIG_MAP, broken)
    wait_until(lambda: "is no autoscaler's status" in str(status_of(kube).get("notes")))
    change(kube, nodeGroups=[{"name": "batch", "minSize": 0, "maxSize": 3}])
    wait_for_groups(kube, {"batch": (1, 3, "settings")})
    wait_for_reasons(scene, Unschedulable=3)
    change(kube, nodeGroups=[{"name": "batch", "maxSize": 1}])
    assert "maximum size (batch: 1)" in explanation(scene, "podgroup/g")


def test_the_nodegroup_plugin_keeps_a_queue_on_its_groups(scene):
    tiers = default_policy().model_dump(exclude_none=True)["tiers"]
    change(scene.kube, tiers=[*tiers, {"plugins": [{"name": "nodegroup"}]}])
    for name in "ab":
        scene.nodes(name, labels={GROUP_LABEL: name})
    only_b = {"requiredDuringSchedulingIgnoredDuringExecution": ["b"]}
    scene.queue("confined", affinity={"nodeGroupAffinity": only_b})
    scene.gang("g", 2, minimum=1, cpu=4, group={"queue": "confined"})
    wait_for_reasons(scene, Unschedulable=1)
    assert list(scene.bound().values()) == ["b"]


def test_the_example_grows_a_group_from_zero_which_then_shrinks_again(empty_cluster, scene):
    kube = scene.kube
    empty_cluster.start_autoscaler(4, idle_seconds=0.5)
    job = yaml.safe_load((EXAMPLES / "job.yaml").read_text())
    job["spec"]["tasks"][0]["template"]["metadata"] = {}
    kube.create(kinds.JOB, job | {"metadata": {"name": "burst", "namespace": scene.namespace}})
    wait_until(lambda: len(scene.bound()) == 3)
    wait_for_groups(kube, {"elastic": (3, 4, "autoscaler")})
    kube.delete(kinds.JOB, scene.key("burst"))
    wait_for_groups(kube, {"elastic": (0, 4, "autoscaler")})


def test_a_gangs_nodes_are_kept_while_it_waits_for_a_volume_and_while_it_runs(scene):
    kube, (_, autoscaler) = scene.kube, NOT_TO_DISRUPT

    def annotations():
        pods = (each["metadata"] for each in kube.list(kinds.POD, scene.namespace))
        return {p["name"]: [p["annotations"].get(key) for key in NOT_TO_DISRUPT] for p in pods}

    scene.nodes("plain", cpu=5)
    scene.gang("rigid", 2, annotations={autoscaler: "true"})
    scene.gang("elastic", 2)
    scene.pods("elastic", first=2)
    scene.gang("loose", 2, minimum=1, cpu=None)
    scene.wait_for({"rigid": 2, "elastic": 3, "loose": 2})
    both, neither, own = ["true", "false"], [None, None], ["true", "true"]
    wanted = {"rigid-0": own, "rigid-1": own, "loose-0": neither, "loose-1": neither}
    wanted |= {"elastic-0": both, "elastic-1": both, "elastic-2": neither}
    assert annotations() == wanted

    scene.nodes("new", labels={KARPENTER_POOL: "default"})
    kube.patch(kinds.POD_GROUP, scene.key("elastic"), {"spec": {"minMember": 3}})
    wait_until(lambda: annotations() == wanted | {"elastic-2": both}, describe=annotations)

    scene.add(*storage.storage_class(scene.namespace))
    scene.add(*storage.claim("data", scene.namespace, class_name=scene.namespace))
    scene.gang("stateful", volumes=storage.uses("data"))

    def said():
        return kube.get(kinds.POD, scene.key("stateful-0"))["status"].get("conditions", [{}])[0]

    wait_until(lambda: "to be bound" in said().get("message", ""), describe=said)
    assert said()["reason"] == "Unschedulable"


def test_a_gang_asks_once_through_failure_and_restart_and_leaves_nothing(empty_cluster, scene):
    kube = scene.kube
    change(kube, autoscaler={"provisioningClass": ATOMIC})
    scene.group("g", 3)
    scene.pods("g", 1, task="leader")
    scene.pods("g", 2, task="worker", gpu=4)
    scene.wait_for_reason("g", f"lacks the CRD {CRD}")
    wait_for_reasons(scene, Unschedulable=3)
    wait_until(lambda: CRD in str(status_of(kube).get("notes")))

    install_crd(kube, EXAMPLES / "local-crd.yaml")
    wait_for_reasons(scene, WaitingForProvisioning=3)
    (first,) = requests(scene)
    name, key = first["metadata"]["name"], kinds.key_of(first)
    assert sorted(each["count"] for each in first["spec"]["podSets"]) == [1, 2]
    assert marks(scene) == {(name, ATOMIC): 3}

    def answer(type, **more):
        since = {"lastTransitionTime": "2020-01-01T00:00:00Z"}
        condition = {"type": type, "status": "True", "reason": type, "message": ""} | since | more
        patch = {"status": {"conditions": [condition]}}
        kube.patch(PROVISIONING_REQUEST, key, patch, subresource="status")

    def uids():
        return [each["metadata"]["uid"] for each in requests(scene)]

    answer("Failed")
    second = wait_until(lambda: [uid for uid in uids() if uid != first["metadata"]["uid"]])

    empty_cluster.children["operator"].stop()
    answer("Provisioned", status="False", message="out of stock")
    empty_cluster.children["operator"].start()
    scene.wait_for_reason("g", "is not provisioned yet (out of stock)")
    assert uids() == second

    empty_cluster.start_autoscaler(4)
    scene.wait_for({"g": 3})
    assert len(kube.list(kinds.NODE)) == 2
    wait_until(lambda: not requests(scene) and not kube.list(kinds.POD_TEMPLATE, scene.namespace))


def test_a_gang_that_fits_only_across_zones_gets_a_node_in_one_by_default(empty_cluster, scene):
    kube = scene.kube
    install_crd(kube, EXAMPLES / "local-crd.yaml")
    change(
        kube, nodeGroups=[{"name": "elastic", "maxSize": 1}], autoscaler={"provisioningClass": ""}
    )
    for zone in ("zone-0", "zone-b"):
        scene.nodes(zone, cpu=32, labels={ZONE: zone})
    scene.gang("g", 2, cpu=32, group={"annotations": {keys.REQUIRED_TOPOLOGY: ZONE}})
    scene.wait_for_reason("g", "so it orders no nodes for them. Give the pods a nodeSelector")
    assert "finds another reason" not in explanation(scene, "podgroup/g")
    assert not requests(scene)

    change(kube, autoscaler=None)
    scene.wait_for_reason("g", f"for {ZONE}=zone-0 awaits the autoscaler, which needs --enable")
    wait_for_reasons(scene, Unschedulable=2)

    # Its group has no nodes in zone-0, so it refuses that.
    empty_cluster.start_autoscaler(1)
    scene.wait_for({"g": 2})
    assert sorted(scene.bound().values()) == ["elastic-1", "zone-b"]
    wait_until(lambda: not requests(scene) and not kube.list(kinds.POD_TEMPLATE, scene.namespace))


def test_a_hard_network_topology_gets_a_node_in_one_domain_and_shows_it(empty_cluster, scene):
    kube = scene.kube
    install_crd(kube, EXAMPLES / "local-crd.yaml")
    change(kube, nodeGroups=[{"name": "elastic", "maxSize": 1}], topologyLabels=[ZONE])
    for zone in ("zone-0", "zone-b"):
        scene.nodes(zone, cpu=32, labels={ZONE: zone})
    apart = {"required": [{"podGroupSelector": {}, "topologyTierName": ZONE}]}
    spec = {"networkTopology": hard(ZONE), "topologyAffinity": {"podGroupAntiAffinity": apart}}
    scene.gang("g", 2, cpu=32, group=spec)
    scene.wait_for_reason("g", "An autoscaler does not see networkTopology")
    empty_cluster.start_autoscaler(1)
    scene.wait_for({"g": 2})
    assert sorted(scene.bound().values()) == ["elastic-1", "zone-b"]

    def spans():
        metadata = kube.get(kinds.POD_GROUP, f"{scene.namespace}/g")["metadata"]
        return decode_spans(metadata["annotations"].get(keys.DOMAINS, ""))

    wait_until(lambda: spans() == (Span(ZONE, 1, ("zone-b",)),), describe=spans)
    scene.gang("shy", 1, group=spec, nodeSelector={ZONE: "zone-b"})
    scene.wait_for_reason("shy", "its podGroupAntiAffinity rules out this")


@needs_claims
def test_pods_with_claims_ask_for_nodes_themselves_since_a_request_would_lack_the_claims(scene):
    install_crd(scene.kube, EXAMPLES / "local-crd.yaml")
    change(scene.kube, autoscaler={"provisioningClass": ATOMIC})
    scene.nodes("without-devices")
    with DeviceScene(scene.kube) as tenant:
        tenant.gang("g", 2, **tenant.own)
        tenant.wait_for_reason("g", "cannot describe pods with spec.resourceClaims")
        wait_for_reasons(tenant, Unschedulable=2)
        assert not requests(tenant)


def test_the_real_crd_takes_the_request_and_turning_it_off_frees_the_pods(scene, upstream):
    kube = scene.kube
    install_crd(kube, upstream / "autoscaler" / "autoscaling.x-k8s.io_provisioningrequests.yaml")
    parameters = {"ValidUntilSeconds": "600"}
    change(kube, autoscaler={"provisioningClass": ATOMIC, "provisioningParameters": parameters})
    scene.gang("g", 2, gpu=1, tolerations=[{"operator": "Exists"}])
    wait_for_reasons(scene, WaitingForProvisioning=2)
    assert [each["spec"]["parameters"] for each in requests(scene)] == [parameters]
    change(kube, autoscaler=None)
    wait_for_reasons(scene, Unschedulable=2)
    wait_until(lambda: not requests(scene) and marks(scene) == {(None, None): 2})
