"""The record of who submitted a Job."""

import pytest

from maar.api import keys, kinds
from maar.kube.errors import ForbiddenError
from tests.support import objects
from tests.support.cli import printed, rows_in
from tests.support.researchers import user_in
from tests.support.waiting import wait_until


def submitter_of(body):
    return body["metadata"].get("annotations", {}).get(keys.SUBMITTER)


def forged(body, name="eve"):
    return body | {"metadata": body["metadata"] | {"annotations": {keys.SUBMITTER: name}}}


def test_nobody_forges_changes_or_removes_a_submitter(cluster, namespace, ann):
    bob = user_in(cluster, namespace, "bob", "maar-edit")
    job = ann.create(kinds.JOB, forged(objects.job("j", namespace)))
    own = f"{namespace}/j-{job['metadata']['uid']}"
    assert submitter_of(wait_until(lambda: ann.get(kinds.POD_GROUP, own))) == "ann"
    ann.create(kinds.POD_GROUP, forged(objects.pod_group("g", namespace)))
    for kind, key in (
        (kinds.JOB, f"{namespace}/j"),
        (kinds.POD_GROUP, f"{namespace}/g"),
        (kinds.POD_GROUP, own),
    ):
        for annotations in ({keys.SUBMITTER: "bob"}, {keys.SUBMITTER: None}, None):
            assert (
                submitter_of(bob.patch(kind, key, {"metadata": {"annotations": annotations}}))
                == "ann"
            )


def test_a_workflows_jobs_belong_to_whoever_wrote_what_it_runs(cluster, namespace, ann, me):
    bob, spec = user_in(cluster, namespace, "bob", "maar-edit"), objects.job("j")["spec"]
    metadata, key = {"name": "w", "namespace": namespace}, f"{namespace}/w"
    try:
        ann.create(kinds.JOB_TEMPLATE, {"metadata": metadata, "spec": spec})
        ann.create(
            kinds.JOB_FLOW, forged({"metadata": metadata, "spec": {"flows": [{"name": "w"}]}})
        )
        assert submitter_of(wait_until(lambda: ann.get(kinds.JOB, f"{key}-w"))) == "ann"
        schedule = {"schedule": "@yearly", "jobTemplate": forged({"metadata": {}, "spec": spec})}
        ann.create(kinds.CRON_JOB, forged({"metadata": metadata, "spec": schedule}))
        assert submitter_of(bob.patch(kinds.CRON_JOB, key, {"spec": {"suspend": True}})) == "ann"
        change = {"spec": {"suspend": False, "jobTemplate": {"spec": {"maxRetry": 9}}}}
        assert submitter_of(bob.patch(kinds.CRON_JOB, key, change)) == "bob"
        (cron,), (flow,), (template,) = (
            rows_in(printed(me, f"{each} list")) for each in ("cronjob", "jobflow", "jobtemplate")
        )
        assert (cron["SCHEDULE"], cron["SUBMITTER"], cron["NEXT"][0].isdecimal()) == (
            "@yearly",
            "bob",
            True,
        )
        assert (flow["COMPLETED"], flow["SUBMITTER"], template["PODS"]) == (
            "0/1",
            "ann",
            str(spec["tasks"][0]["replicas"]),
        )
    finally:
        for kind in kinds.WORKFLOWS:
            ann.delete(kind, key)


@pytest.mark.extended
def test_a_submitter_cannot_be_changed_while_the_webhook_is_down(private_cluster):
    ann = user_in(private_cluster, "default", "ann", "maar-edit")
    ann.create(kinds.JOB, objects.job("j", "default"))
    private_cluster.children["webhook"].stop()
    for name in ("eve", None):
        with pytest.raises(ForbiddenError, match="record of who sent this"):
            ann.patch(kinds.JOB, "default/j", {"metadata": {"annotations": {keys.SUBMITTER: name}}})
    ann.patch(kinds.JOB, "default/j", {"metadata": {"annotations": {"note": "still works"}}})
