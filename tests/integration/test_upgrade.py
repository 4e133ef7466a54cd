"""From 0.1.0 to this checkout and back, by the changelog's steps, under running Jobs."""

import json

import pytest

from maar.api import keys, kinds
from maar.api.schedulerconfig import APPLIED, CONFIG_NAME
from maar.kube.errors import ApiError
from maar.local.cluster import COMPONENTS
from maar.local.tools import install_packages
from tests.support import objects
from tests.support.actions import create_namespace
from tests.support.first_release import CURRENT, UpgradableCluster, install_first_release
from tests.support.installs import run
from tests.support.jobs import SubmittedJob
from tests.support.waiting import once_accepted, wait_for_value, wait_until
from tests.support.work_in_progress import (
    QUEUE,
    QUEUE_SPEC,
    RESTART,
    Work,
    WorkWithNewFeatures,
    bound_pods,
    finish,
    workers,
)

pytestmark = [pytest.mark.extended, pytest.mark.timeout(900)]

SETTINGS = {"verbosity": 3, "preemption": True}
NEW_SETTINGS = {
    "tiers": [{"plugins": [{"name": "gang"}, {"name": "proportion"}, {"name": "gpupack"}]}],
    "configurations": [{"name": "allocate", "arguments": {"runTimes.learn": False}}],
}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return install_first_release(tmp_path_factory.mktemp("first"))


@pytest.fixture(
    params=[(4, True), (3, False)], ids=["Helm 4 and Maar's CRDs", "Helm 3 and your own CRDs"]
)
def installed(tools, tmp_path, first, request):
    helm, applies_crds = request.param
    helm_tools = tools if helm == 4 else install_packages("helm-3", ("kubernetes-helm==3.19.0",))
    with UpgradableCluster(
        tmp_path, tools, first, applies_crds=applies_crds, helm_tools=helm_tools
    ) as cluster:
        assert cluster.kube.get(kinds.CRD, "hypernodes.topology.volcano.sh") is None
        cluster.kube.create(kinds.QUEUE, objects.queue(QUEUE, **QUEUE_SPEC))
        wait_until(lambda: cluster.kube.get(kinds.QUEUE, QUEUE)["status"]["state"] == "Open")
        change_settings(cluster.kube, SETTINGS)
        yield cluster


def settings(kube):
    return kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME)


def wait_for_settings(kube, *, applied="True"):
    def read():
        config = settings(kube)
        [condition] = (each for each in config["status"]["conditions"] if each["type"] == APPLIED)
        assert condition["observedGeneration"] == config["metadata"]["generation"]
        return condition["status"]

    wait_for_value(read, applied)


def change_settings(kube, spec):
    kube.patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": spec})
    wait_for_settings(kube)


def complete_a_job(kube):
    """A sign that the operator and the scheduler have each had their chance to do harm."""
    namespace = create_namespace(kube)
    job = once_accepted(lambda: SubmittedJob(kube, namespace, workers(2, run_time="0s")), ApiError)
    job.wait_for("Completed", succeeded=2)


def switch(cluster, run_helm, work):
    spec = settings(cluster.kube)["spec"]
    run_helm()
    # One version's processes, under the other's roles and webhook configurations.
    complete_a_job(cluster.kube)
    cluster.roll_out()
    complete_a_job(cluster.kube)
    work.check_undisturbed()
    assert settings(cluster.kube)["spec"] == spec
    work.finish()


def check_health(cluster):
    wait_for_settings(cluster.kube)
    effective = settings(cluster.kube)["status"]["effective"]
    assert {name: effective[name]["value"] for name in SETTINGS} == SETTINGS
    # The gpupack plugin is in the default tiers of only the newer scheduler.
    assert ("gpupack" in str(effective["tiers"])) == (cluster.version is CURRENT)
    for component in COMPONENTS:
        assert cluster.children[component].running
        assert "Traceback" not in cluster.children[component].log()


def simulated(version, *arguments):
    """Each run's jobs, by name."""
    runs = json.loads(version.maar("simulate", *arguments, "--output=json"))["runs"]
    return [{job["name"].partition("/")[2]: job for job in each["jobs"]} for each in runs]


def check_files_of_the_first_release(cluster, snapshot):
    [jobs] = simulated(CURRENT, snapshot)
    # Without a run time, a Job takes an hour.
    assert jobs["running"]["started"] <= 0
    assert jobs["lacks-nodes"]["started"] == jobs["lacks-quota"]["started"] == 3600
    for example in ("pytorch", "mpi", "ray", "deployment"):
        path = cluster.first.source / f"examples/{example}.yaml"
        assert "created" in cluster.kube.kubectl("create", "--dry-run=server", f"--filename={path}")


def test_jobs_run_on_through_an_upgrade_a_rollback_and_another_upgrade(installed, tmp_path):
    cluster, kube = installed, installed.kube
    oldest = SubmittedJob(kube, create_namespace(kube), workers(2), policies=RESTART)
    oldest.wait_for("Running", running=2)
    oldest_pods = bound_pods(kube, oldest.namespace)

    work = Work(kube)
    snapshot = tmp_path / "snapshot.yaml"
    snapshot.write_text(cluster.maar("snapshot"))
    switch(cluster, cluster.upgrade, work)
    check_health(cluster)
    assert cluster.problems(CURRENT) == []
    check_files_of_the_first_release(cluster, snapshot)

    work, newer = Work(kube), WorkWithNewFeatures(kube)
    # 0.1.0 will start it, and leave on its group the newer scheduler's record that it waits.
    late_task = workers(2, nodeSelector={"late": "true"})
    late = SubmittedJob(kube, create_namespace(kube), late_task, policies=RESTART)
    wait_until(lambda: late.group()["metadata"]["annotations"][keys.DIAGNOSIS])
    change_settings(kube, NEW_SETTINGS)
    problems = cluster.problems(cluster.first)
    named = {each.split()[2].removeprefix(f"{newer.namespace}/") for each in problems}
    assert named == {"cron:", "flow:", "flagged:", "racked:", "ranked:"}
    # In the other case the new settings are forgotten, and removed only afterwards.
    if cluster.applies_crds:
        change_settings(kube, dict.fromkeys(NEW_SETTINGS))
        stored = kube.kubectl("get", "schedulerconfig", CONFIG_NAME, "--output=yaml")
        run(*cluster.first.command("config", "check", "-"), input=stored)
    switch(cluster, cluster.roll_back, work)
    if not cluster.applies_crds:
        wait_for_settings(kube, applied="False")
        change_settings(kube, dict.fromkeys(NEW_SETTINGS))
    check_health(cluster)
    assert cluster.problems(cluster.first) == problems
    newer.check_undisturbed()
    newer.finish()
    kube.patch(kinds.NODE, "node-0", {"metadata": {"labels": {"late": "true"}}})
    late.wait_for("Running", running=2)
    late_pods = bound_pods(kube, late.namespace)

    switch(cluster, cluster.upgrade, Work(kube))
    check_health(cluster)
    # The JobFlow goes on, and neither its first step nor the CronJob's Job runs again.
    newer.wait_for("Completed", jobs=newer.JOBS + 1)
    is_kept = "allowedNamespaces" in kube.get(kinds.QUEUE, "default")["spec"]
    assert is_kept != cluster.applies_crds
    for job, pods in ((oldest, oldest_pods), (late, late_pods)):
        assert bound_pods(kube, job.namespace) == pods
        assert job.group()["status"]["phase"] == "Running"
        finish(job)


def test_the_first_releases_workload_files_still_simulate(first):
    folder = first.source / "examples/simulation"
    arguments = folder, f"--compare={folder / 'changes/preemption.yaml'}"

    def outcomes(version):
        runs = simulated(version, *arguments)
        return [{name: job["state"] for name, job in jobs.items()} for jobs in runs]

    before = outcomes(first)
    assert list(map(len, before)) == [14, 14]
    assert outcomes(CURRENT) == before
