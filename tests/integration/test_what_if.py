"""`maar snapshot` and `maar config preview`, on a cluster where one job waits for another."""

import json

import pytest

from maar.api import kinds
from maar.api.schedulerconfig import CONFIG_NAME
from tests.support import objects
from tests.support.simulating import maar, priority_class
from tests.support.waiting import wait_until

SECRET = "hunter2"


@pytest.fixture
def contended(cluster, namespace):
    """`low` has every GPU, and `high` waits for half of them."""
    kube = cluster.kube

    def submit(name, size, **spec):
        template = objects.template(gpu=4, annotations={"example.com/token": SECRET})
        template["spec"]["containers"][0] |= {
            "command": [SECRET],
            "args": [SECRET],
            "env": [{"name": "TOKEN", "value": SECRET}],
        }
        template["spec"]["volumes"] = [{"name": "keys", "secret": {"secretName": SECRET}}]
        body = objects.job(name, namespace, tasks=[objects.task("w", size, template)], **spec)
        body["metadata"]["annotations"] = {
            "kubectl.kubernetes.io/last-applied-configuration": SECRET
        }
        kube.create(kinds.JOB, body)

    def state(name):
        return kube.get(kinds.JOB, f"{namespace}/{name}").get("status", {}).get("state", {})

    kube.create(kinds.PRIORITY_CLASS, priority_class(namespace, 9))
    submit("low", 4, runningEstimate="10h")
    wait_until(lambda: state("low").get("phase") == "Running")
    submit("high", 2, priorityClassName=namespace, runningEstimate="1h")
    wait_until(lambda: objects.GPU in state("high").get("message", ""))
    yield namespace
    kube.delete(kinds.PRIORITY_CLASS, namespace)


def test_a_snapshot_holds_no_secret_and_its_work_goes_on(cluster, contended):
    saved = maar("snapshot", "--kubeconfig", cluster.kubeconfig).stdout
    assert SECRET not in saved

    result = maar("simulate", "-", "-o", "json", stdin=saved)
    assert result.exit_code == 0, result.stderr
    jobs = {job["name"]: job for job in json.loads(result.stdout)["runs"][0]["jobs"]}
    low, high = jobs[f"{contended}/low"], jobs[f"{contended}/high"]
    assert (low["state"], low["waitSeconds"], high["state"]) == ("Completed", None, "Completed")
    assert low["started"] <= 0 < 9 * 3600 < high["started"] <= low["ended"] <= 10 * 3600
    assert high["ended"] - high["started"] == 3600


def test_a_preview_names_what_would_start_and_leave_and_changes_nothing(cluster, contended):
    def preview(settings, *options):
        where = ("--kubeconfig", cluster.kubeconfig)
        return maar("config", "preview", "-", *where, *options, stdin=settings).stdout

    def generation():
        return cluster.kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME)["metadata"]["generation"]

    before = generation()
    found = json.loads(preview("preemption: true", "-o", "json"))
    assert found["settings"]["preemption"] == {"from": False, "to": True}
    assert f"{contended}/high" in [each["name"] for each in found["starts"]]
    (victim,) = (each for each in found["evictions"] if each["name"] == f"{contended}/low")
    assert victim["pods"] == [f"low-w-{index}" for index in range(4)]
    assert "+preemption: true" in preview("preemption: true")
    assert "Would evict" not in preview("preemption: false")

    pods = cluster.kube.list(kinds.POD, contended)
    assert not any("deletionTimestamp" in pod["metadata"] for pod in pods)
    assert sum("nodeName" in pod["spec"] for pod in pods) == 4
    assert generation() == before
