"""Maar's own pods and kube-scheduler, where a job has taken all the room."""

import json

import pytest

from maar.api import kinds
from maar.local.cluster import CHART
from maar.local.controlplane import ControlPlane
from tests.benchmarks.scene import create_nodes, node_name
from tests.support import objects
from tests.support.waiting import wait_until


@pytest.fixture
def kube(tools, tmp_path):
    with ControlPlane(tmp_path, tools, crds=False, controllers=True) as plane:
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
            "leaderElection": {"leaderElect": False},
        }
        path = tmp_path / "kube-scheduler.json"
        path.write_text(json.dumps(config))
        plane.children.start("kube-scheduler", plane.kube_scheduler_command(path))
        yield plane.kube


def test_they_wait_for_room_and_preempt_nothing(kube):
    def refusals():
        statuses = (pod["status"] for pod in kube.list(kinds.POD, "y"))
        return [each["message"] for s in statuses for each in s.get("conditions", ())]

    create_nodes(kube, 1)
    cpu = kube.get(kinds.NODE, node_name(0))["status"]["allocatable"]["cpu"]
    wait_until(lambda: kube.get(kinds.SERVICE_ACCOUNT, "default/default"))
    kube.create(kinds.POD, objects.pod("job", cpu=cpu, nodeName=node_name(0)))
    kube.helm("install", "x", CHART, "-n", "y", "--create-namespace")

    wait_until(lambda: sum("Insufficient cpu" in each for each in refusals()) == 5)
    assert all("preemptionPolicy=Never" in each for each in refusals())
    assert "deletionTimestamp" not in kube.get(kinds.POD, "default/job")["metadata"]

    kube.kubectl("delete", "pod", "job", "--force", "--grace-period=0")
    wait_until(lambda: all(pod["spec"].get("nodeName") for pod in kube.list(kinds.POD, "y")))
