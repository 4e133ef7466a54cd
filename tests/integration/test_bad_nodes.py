"""Fifteen nodes, of which one fails its pods, on a real API server with the chart's roles."""

import pytest
from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.cli.main import app
from maar.local.cluster import LocalCluster
from maar.operator.job.planning.record import Record
from tests.support import objects
from tests.support.actions import create_namespace
from tests.support.events import wait_for_event
from tests.support.jobs import SubmittedJob
from tests.support.waiting import wait_until

RESTART = [{"event": "PodFailed", "action": "RestartJob"}]


@pytest.fixture
def fifteen(tools, tmp_path):
    with LocalCluster(tmp_path, tools, nodes=15) as cluster:
        yield cluster


def run_job(kube):
    """In a namespace of its own. Returns the nodes where it failed, and where it succeeded."""
    task = objects.task("w", 1, objects.template(cpu=1, run_time="1s"))
    job = SubmittedJob(kube, create_namespace(kube), task, policies=RESTART)
    record = Record.parse(job.wait_for("Completed").get("controlledResources", {}))
    return [each.node for each in record.failures], job.pods()["w-0"]["spec"]["nodeName"]


@pytest.mark.extended
def test_retries_and_later_jobs_leave_the_bad_node_even_after_a_restart(fifteen):
    kube = fifteen.kube
    _, bad = run_job(kube)
    for how in ("Error", "UnexpectedAdmissionError", "Error"):
        kube.patch(kinds.NODE, bad, {"metadata": {"annotations": {keys.SIMULATED_FAILURE: how}}})
        failed_on, last = run_job(kube)
        assert (failed_on, last != bad) == ([bad], True)
    wait_for_event(kube, "default", bad, "NodeSuspect", "3 jobs of 3 namespaces")
    wait_until(lambda: kube.get(kinds.NODE_FAILURE_HISTORY, bad)["spec"]["suspicions"])
    doctor = CliRunner().invoke(app, ["doctor", f"--kubeconfig={fifteen.kubeconfig}"])
    assert f'warning  nodes: Node "{bad}" is suspect' in doctor.output

    operator = fifteen.children["operator"]
    assert "Traceback" not in operator.log()
    operator.stop()
    operator.start()
    assert run_job(kube)[0] == []

    kube.patch(kinds.NODE, bad, {"metadata": {"annotations": {keys.SIMULATED_FAILURE: None}}})
    kube.delete(kinds.NODE_FAILURE_HISTORY, bad)
    assert run_job(kube) == ([], bad)
