"""Who may use a queue, and at which priority."""

from functools import partial

import pytest

from maar.api import keys, kinds
from maar.api.kinds import key_of
from maar.kube.errors import ForbiddenError
from maar.local.cluster import NAMESPACE
from tests.support.admission import (
    assert_faults,
    refusal,
)
from tests.support.objects import job, pod, pod_group, queue, task, template
from tests.support.tenant_admission import (
    OTHER,
    TEAM,
    annotate,
    annotated,
)


def test_a_tenant_cannot_close_a_queue(tenant):
    target = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue", "name": "default", "uid": ""}
    body = {"metadata": {"name": "c", "namespace": TEAM}, "action": "CloseQueue", "target": target}
    with pytest.raises(ForbiddenError, match='"ada" may not update queue "default"'):
        tenant.create(kinds.COMMAND, body)


def test_a_parents_namespaces_hold_for_its_children(admin, tenant, send):
    admin.create(kinds.QUEUE, annotated(queue("theirs"), {keys.ALLOWED_NAMESPACES: OTHER}))
    admin.create(kinds.QUEUE, queue("their-lab", parent="theirs"))
    for kind, build in ((kinds.JOB, job), (kinds.POD_GROUP, pod_group)):
        faults = refusal(tenant.create, kind, build("a", TEAM, queue="their-lab"))
        assert_faults(faults, {"spec.queue": 'annotation of queue "theirs" above it'})
        admin.create(kind, build("a", OTHER, queue="their-lab"), dryRun="All")
    assert "their-lab" not in send(tenant, kinds.JOB, job("a", TEAM, queue="theirs"))
    assert "may use their-lab" in send(admin, kinds.JOB, job("a", OTHER, queue="theirs"))


def test_a_queue_and_its_parents_limit_priority_classes(admin, tenant):
    listed = {keys.ALLOWED_PRIORITY_CLASSES: "low, system-cluster-critical"}
    admin.create(kinds.QUEUE, annotated(queue("modest"), listed))
    admin.create(kinds.QUEUE, queue("modest-lab", parent="modest"))
    refused = {"spec.priorityClassName": 'annotation of queue "modest" above it'}
    high = {"spec": {"priorityClassName": "high"}}
    for kind, build in ((kinds.JOB, job), (kinds.POD_GROUP, pod_group)):
        make = partial(build, "ranked", TEAM, queue="modest-lab")
        assert_faults(refusal(tenant.create, kind, make(priorityClassName="high")), refused)
        key = key_of(tenant.create(kind, make(priorityClassName="low")))
        assert_faults(refusal(tenant.patch, kind, key, high), refused)
        tenant.patch(kind, key, {"spec": {"priorityClassName": "system-cluster-critical"}})

    tasks = [task(pod_template=template(priorityClassName="high"))]
    faults = refusal(tenant.create, kinds.JOB, job("a", TEAM, queue="modest-lab", tasks=tasks))
    assert_faults(faults, {"spec.tasks[0].template.spec.priorityClassName": '"high"'})
    key = key_of(tenant.create(kinds.POD_GROUP, pod_group("mover", TEAM, **high["spec"])))
    move = {"spec": {"queue": "modest-lab"}}
    assert_faults(refusal(tenant.patch, kinds.POD_GROUP, key, move), refused)

    # What is inside can still be resized once its class is no longer allowed.
    annotate(admin, kinds.QUEUE, "modest", {keys.ALLOWED_PRIORITY_CLASSES: ""})
    tenant.patch(kinds.POD_GROUP, f"{TEAM}/ranked", {"spec": {"minMember": 2}})


@pytest.mark.parametrize("name", ["system-node-critical", "maar-critical"])
def test_a_system_class_is_for_kube_system(admin, tenant, name):
    critical = partial(job, "a", priorityClassName=name)
    faults = refusal(tenant.create, kinds.JOB, critical(TEAM))
    assert_faults(faults, {"spec.priorityClassName": keys.ALLOWED_PRIORITY_CLASSES})
    admin.create(kinds.JOB, critical("kube-system"), dryRun="All")


@pytest.mark.parametrize(
    "spec", [{"schedulerName": "default-scheduler"}, {"schedulerName": "volcano", "nodeName": "n"}]
)
def test_a_pod_that_maar_does_not_place_cannot_have_maars_class(admin, tenant, spec):
    critical = partial(pod, "a", priorityClassName="maar-critical")
    with pytest.raises(ForbiddenError, match="is for Maar's own pods"):
        tenant.create(kinds.POD, critical(TEAM, **spec), dryRun="All")
    tenant.create(kinds.POD, critical(TEAM, schedulerName="volcano"), dryRun="All")
    for namespace in (NAMESPACE, "kube-system"):
        admin.create(kinds.POD, critical(namespace, **spec), dryRun="All")


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        (keys.ALLOWED_PRIORITY_CLASSES, "low, a.b", "low;high"),
        (keys.UNPREEMPTABLE_BORROWING, "false", "no"),
    ],
)
def test_a_change_to_a_queues_annotation_alone_is_checked(admin, key, good, bad):
    admin.apply(kinds.QUEUE, queue("marked"))
    annotate(admin, kinds.QUEUE, "marked", {key: good})
    faults = refusal(annotate, admin, kinds.QUEUE, "marked", {key: bad})
    assert_faults(faults, {f"metadata.annotations[{key}]": bad})
