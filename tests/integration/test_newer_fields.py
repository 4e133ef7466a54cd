"""What a newer Volcano or Maar stored is kept, and named."""

import pytest

from maar.api import kinds
from maar.api.job import Job
from maar.doctor.features import check_features
from maar.doctor.findings import Install
from maar.local.errors import LocalClusterError
from tests.support import objects
from tests.support.admission import manifest, refusal, warnings_of
from tests.support.jobs import SubmittedJob
from tests.support.networks import hypernode
from tests.support.queues import Queues
from tests.support.waiting import wait_until

NOVEL = {"novel": {"a": [1]}}


def paths(warnings):
    return sorted(each.split(": ")[1] for each in warnings)


def test_a_job_keeps_them_through_its_defaults_and_its_run(cluster, namespace):
    kube = cluster.kube
    volume = {"mountPath": "/data", "volumeClaimName": "absent"} | NOVEL
    body = objects.job("named", namespace, tasks=[objects.task(**NOVEL)], volumes=[volume], **NOVEL)
    warnings = warnings_of(cluster, kinds.JOB, body, "--dry-run=server")
    assert paths(warnings) == ["spec.novel", "spec.tasks[0].novel", "spec.volumes[0].novel"]

    job = SubmittedJob(kube, namespace, objects.task(**NOVEL), **NOVEL)
    job.wait_for("Running")
    kube.patch(kinds.JOB, job.key, {"status": NOVEL | {"state": NOVEL}}, subresource="status")
    group = kinds.key_of(job.group())
    kube.patch(kinds.POD_GROUP, group, {"spec": NOVEL, "status": NOVEL})
    job.command("AbortJob")
    status = job.wait_for("Aborted")
    spec = job.get()["spec"]
    for part in (spec, spec["tasks"][0], status, status["state"]):
        assert part["novel"] == NOVEL["novel"]


def test_a_group_and_its_queue_keep_them_through_the_schedulers_writes(cluster, namespace):
    kube = cluster.kube
    with Queues(kube, prefix=f"{namespace}-") as queues:
        queue = queues.add("q", guarantee=NOVEL, **NOVEL)
        kube.patch(kinds.QUEUE, queue, {"status": NOVEL}, subresource="status")
        status = NOVEL | {"conditions": [{"type": "Scheduled", "status": "False"} | NOVEL]}
        body = objects.pod_group("g", namespace, queue=queue, **NOVEL) | {"status": status}
        kube.create(kinds.POD_GROUP, body)
        kube.create(kinds.POD, objects.pod("p", namespace, group="g", cpu=1))
        wait_until(lambda: kube.get(kinds.QUEUE, queue)["status"]["running"])
        stored, group = kube.get(kinds.QUEUE, queue), kube.get(kinds.POD_GROUP, f"{namespace}/g")
    scheduled = group["status"]["conditions"][0]
    assert scheduled["status"] == "True"
    parts = [stored["spec"], stored["spec"]["guarantee"], stored["status"]]
    for part in (*parts, group["spec"], group["status"], scheduled):
        assert part["novel"] == NOVEL["novel"]


def test_a_hypernodes_condition_keeps_them(cluster, namespace):
    kube = cluster.kube
    body = hypernode(namespace, 1, nodes=["absent"])

    def condition():
        return kube.get(kinds.HYPER_NODE, namespace)["status"]["conditions"][0]

    kube.create(kinds.HYPER_NODE, body)
    try:
        status = {"conditions": [wait_until(condition) | NOVEL]}
        kube.patch(kinds.HYPER_NODE, namespace, {"status": status}, subresource="status")
        kube.patch(kinds.HYPER_NODE, namespace, {"spec": NOVEL})
        wait_until(lambda: condition()["observedGeneration"] == 2)
        assert condition()["novel"] == NOVEL["novel"]
    finally:
        kube.delete(kinds.HYPER_NODE, namespace)


@pytest.mark.parametrize(("slip", "meant"), [("capabilty", "capability"), ("wieght", "weight")])
def test_kubectl_still_refuses_a_misspelling(cluster, slip, meant):
    body = objects.queue("misspelt", **{slip: 1})
    with pytest.raises(LocalClusterError, match=f'spec.{slip}: .* did you mean "{meant}"'):
        cluster.kube.kubectl("create", "--dry-run=server", "-f-", stdin=manifest(kinds.QUEUE, body))
    warnings = warnings_of(cluster, kinds.QUEUE, body, "--dry-run=server", "--validate=warn")
    assert paths(warnings) == [f"spec.{slip}"]


def test_a_fields_name_in_python_is_an_unknown_field_like_any(cluster, namespace):
    tasks = [objects.task(replicas=2, min_available=1)]
    body = objects.job("snake", namespace, tasks=tasks, priority_class_name="system-node-critical")
    stored = cluster.kube.create(kinds.JOB, body, dryRun="All")
    assert stored["spec"]["minAvailable"] == 2
    assert Job.model_validate(stored).spec.priority_class_name == ""


def test_doctor_names_a_stored_one_and_volcanos_node_shards(cluster, namespace):
    kube = cluster.kube
    kube.create(kinds.POD_GROUP, objects.pod_group("g", namespace, **NOVEL))
    kube.apply(kinds.NAMESPACE, {"metadata": {"name": "volcano-system"}})
    metadata = {"name": "volcano-sharding-configmap", "namespace": "volcano-system"}
    shards = kube.create(kinds.CONFIG_MAP, {"metadata": metadata, "data": {"sharding.yaml": ""}})

    async def findings():
        return [each.text async for each in check_features(Install(kube.client, [], [], []))]

    found = "\n".join(kube.run(findings()))
    kube.delete(kinds.CONFIG_MAP, kinds.key_of(shards))
    assert f"PodGroup {namespace}/g: spec.novel: Maar keeps this field" in found
    assert "node shards are not supported" in found


@pytest.mark.parametrize(
    ("spec", "path", "home"),
    [
        ({"guarantee": {"cpu": 4}}, "spec.guarantee.cpu", "spec.guarantee.resource"),
        ({objects.GPU: "8"}, f"spec.{objects.GPU}", "spec.capability or spec.deserved"),
    ],
)
def test_a_misplaced_amount_is_refused_with_its_place(cluster, spec, path, home):
    faults = refusal(cluster.kube.create, kinds.QUEUE, objects.queue("misplaced", **spec))
    assert faults == {path: f"an amount has no effect here: put it under {home}"}
