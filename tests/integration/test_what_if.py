"""The commands that work from a snapshot, on a live cluster."""

import json
import shlex

import pytest

from maar.api import kinds
from maar.api.schedulerconfig import CONFIG_NAME
from maar.local.cluster import LocalCluster
from maar.local.hardware import Hardware
from maar.local.nodes import RACK
from tests.support import objects
from tests.support.networks import hard, hypernode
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


@pytest.mark.extended
def test_the_commands_follow_a_job_with_partitions_through_the_racks(tools, tmp_path):
    def said(*words):
        return maar(*words, "--kubeconfig", cluster.kubeconfig).stdout

    def fewer_partitions():
        answer = json.loads(said("explain", "job/j", "-o", "json"))
        changes = (each["changes"][0] for each in answer.get("suggestions", ()))
        return answer.get("tiers") and [each for each in changes if each["kind"] == "subgroups"]

    def viewed():
        text = " ".join(said("job", "view", "j").split())
        assert f"Domains: TIER SPANS NAMES {RACK} 2 rack-" in text, text
        assert "w 1 j-w-2 to j-w-3 2/2 node-" in text, text
        assert "w 2 j-w-4 to j-w-5 0/2 <none>" in text, text
        return True

    with LocalCluster(tmp_path, tools, nodes=6, hardware=Hardware(nodes_per_rack=3)) as cluster:
        kube = cluster.kube
        kube.patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": {"topologyLabels": [RACK]}})
        kube.create(kinds.HYPER_NODE, hypernode("unused", 1, nodes=["node-0"]))
        partitions = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": 3}
        partitions["networkTopology"] = hard(1)
        task = objects.task("w", 6, objects.template(gpu=4)) | {"partitionPolicy": partitions}
        kube.create(kinds.JOB, objects.job("j", tasks=[task]))
        (change,) = wait_until(fewer_partitions, describe=lambda: said("explain", "job/j"))

        (run,) = json.loads(maar("simulate", "-", "-o", "json", stdin=said("snapshot")).stdout)[
            "runs"
        ]
        assert "2 of the 3 subgroups" in run["jobs"][0]["message"]
        assert "The HyperNodes are not used" in run["notes"][0]

        kube.kubectl(*shlex.split(change["commands"][0])[1:])
        wait_until(viewed)
