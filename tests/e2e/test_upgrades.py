"""Maar's own pods come and go under a running Job."""

import pytest

from maar.api import kinds
from tests.e2e.release import NAMESPACE
from tests.e2e.workloads import UNTIL_TOLD, RealJob, shell_task
from tests.support.waiting import wait_until


@pytest.fixture
def check_undisturbed(kube, namespace):
    """Starts a Job that anything would restart. The check sees it, and a new one, to the end."""
    policies = [{"events": ["PodEvicted", "PodFailed", "Unknown"], "action": "RestartJob"}]
    task = shell_task(UNTIL_TOLD, replicas=2)
    job = RealJob(kube, namespace, task, policies=policies, plugins={"ssh": [], "svc": []})
    job.wait_for("Running", running=2)
    uids = job.pod_uids()

    def check():
        RealJob(kube, namespace, shell_task("true"), name="later").wait_for("Completed")
        assert job.pod_uids() == uids
        assert "id_rsa" in job.execute("worker-0", "ls /root/.ssh")
        job.end("worker-0")
        job.end("worker-1")
        job.wait_for("Completed", succeeded=2, retryCount=0)

    return check


def test_an_upgrade_and_a_rollback_restart_no_job(kube, release, check_undisturbed):
    def names():
        """With those that are still stopping: the node has no room for a third set."""
        pods = kube.list(kinds.POD, NAMESPACE, fieldSelector="status.phase=Running")
        return {pod["metadata"]["name"] for pod in pods}

    for step in (lambda: release.upgrade("--set=verbosity=3"), release.roll_back):
        before = names()
        step()
        wait_until(lambda before=before: not before & names())
    check_undisturbed()


def test_a_deleted_leader_restarts_no_job(release, check_undisturbed):
    leaders = {release.leader("operator"), release.leader("scheduler")}
    release.kubectl("delete", "pod", *leaders, "--force", "--grace-period=0")
    wait_until(lambda: not leaders & {release.leader("operator"), release.leader("scheduler")})
    release.wait_until_ready()
    check_undisturbed()


def test_a_killed_leader_restarts_no_job(guest, release, check_undisturbed):
    holders = {lease: release.holder(lease) for lease in ("operator", "scheduler")}
    leaders = set(map(release.leader, holders))
    for pod in release.pods("operator"):
        if pod["metadata"]["name"] in leaders:
            container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
            guest.machine.run(f"ctr --namespace k8s.io task kill --all --signal KILL {container}")
    wait_until(lambda: all(release.holder(each) not in ("", old) for each, old in holders.items()))
    check_undisturbed()
