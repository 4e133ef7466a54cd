import pytest

from maar.api import kinds
from maar.api.keys import SIMULATED_RUN_TIME
from maar.api.times import parse_time
from maar.local.nodes import SIMULATED
from tests.support import objects
from tests.support.actions import end_pod
from tests.support.versions import needs_claims
from tests.support.waiting import stays, wait_until


@pytest.fixture
def kube(cluster):
    return cluster.kube


def place(kube, namespace, name, node="node-0", **options):
    kube.create(
        kinds.POD, objects.pod(name, namespace, nodeName=node, schedulerName="other", **options)
    )
    return f"{namespace}/{name}"


def status_of(kube, key):
    return kube.get(kinds.POD, key)["status"]


def await_phase(kube, key, phase):
    wait_until(lambda: status_of(kube, key)["phase"] == phase)
    return status_of(kube, key)


def test_a_pod_becomes_ready_and_runs_until_it_is_deleted(kube, namespace):
    setup = [{"name": "setup", "image": "a"}]
    key = place(kube, namespace, "server", initContainers=setup)
    await_phase(kube, key, "Running")
    kube.kubectl("wait", "--for=condition=Ready", "-n", namespace, "pod/server")
    assert "1/1     Running" in kube.kubectl("get", "pods", "-n", namespace)
    kube.delete(kinds.POD, key, gracePeriodSeconds=600)
    wait_until(lambda: kube.get(kinds.POD, key) is None)


@pytest.mark.parametrize(("exit_code", "phase"), [(None, "Succeeded"), (137, "Failed")])
def test_a_pod_ends_as_its_annotations_say(kube, namespace, exit_code, phase):
    key = place(kube, namespace, "task", run_time="1s", exit_code=exit_code)
    ended = await_phase(kube, key, phase)["containerStatuses"][0]["state"]["terminated"]
    assert ended["exitCode"] == (exit_code or 0)
    assert parse_time(ended["finishedAt"]) - parse_time(ended["startedAt"]) >= 1


def test_annotating_a_running_pod_ends_it(kube, namespace):
    key = place(kube, namespace, "task", restartPolicy="Always")
    await_phase(kube, key, "Running")
    kube.kubectl("annotate", "-n", namespace, "pod/task", f"{SIMULATED_RUN_TIME}=0s")
    await_phase(kube, key, "Succeeded")


def test_a_bad_annotation_fails_the_pod_and_says_why(kube, namespace):
    status = await_phase(kube, place(kube, namespace, "task", run_time="5"), "Failed")
    assert status["message"].startswith(f"{SIMULATED_RUN_TIME}: '5' is not a duration")


def test_an_ending_that_someone_else_wrote_is_kept(kube, namespace):
    key = place(kube, namespace, "task")
    ended = end_pod(kube, key, 7)["status"]
    kube.patch(kinds.POD, key, {"metadata": {"annotations": {SIMULATED_RUN_TIME: "0s"}}})
    await_phase(kube, place(kube, namespace, "later"), "Running")
    assert status_of(kube, key) == ended


def test_pods_of_a_hand_made_node_are_left_alone_until_it_is_labelled(kube, namespace, request):
    kube.create(kinds.NODE, objects.node(namespace, unschedulable=True))
    request.addfinalizer(lambda: kube.delete(kinds.NODE, namespace))
    key = place(kube, namespace, "task", node=namespace)
    await_phase(kube, place(kube, namespace, "later"), "Running")
    stays(lambda: status_of(kube, key)["phase"] == "Pending", seconds=0.5)
    kube.kubectl("label", "node", namespace, f"{SIMULATED}=true")
    await_phase(kube, key, "Running")


def test_an_ephemeral_volume_gets_its_claim(kube, namespace):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
    place(kube, namespace, "task", volumes=[volume])
    wait_until(lambda: kube.get(kinds.VOLUME_CLAIM, f"{namespace}/task-scratch"))


@needs_claims
def test_a_claim_template_gets_its_claim(kube, namespace):
    request = {"name": "gpu", "exactly": {"deviceClassName": "example.com"}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    metadata = {"namespace": namespace, "name": "gpu"}
    kube.create(kinds.RESOURCE_CLAIM_TEMPLATE, {"metadata": metadata, "spec": spec})
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    key = place(kube, namespace, "task", node="", resourceClaims=claims)
    (made,) = wait_until(lambda: status_of(kube, key).get("resourceClaimStatuses"))
    assert kube.get(kinds.RESOURCE_CLAIM, f"{namespace}/{made['resourceClaimName']}")
