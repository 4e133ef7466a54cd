"""`maar shadow` beside the real kube-scheduler, on clusters that have no Maar."""

import json
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

from maar.api import kinds
from maar.api.crds import definitions
from maar.local.controlplane import ControlPlane
from tests.support import objects
from tests.support.actions import backdate_crds, bind_pod, end_pod
from tests.support.docs import yaml_example
from tests.support.proxy import FaultProxy
from tests.support.shadowing import PREEMPTED
from tests.support.simulating import maar
from tests.support.waiting import await_crds, wait_until

KUBE = {"schedulerName": "default-scheduler"}


class Shadowing:
    def __init__(self, kubeconfig, directory, flags):
        self.directory = directory / "out"
        command = [sys.executable, "-m", "maar.cli", "shadow", f"--kubeconfig={kubeconfig}"]
        command += [f"--dir={self.directory}", "--interval=300ms", *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)

    def found(self, name):
        assert self.process.poll() is None, self.process.communicate()
        file = self.directory / "report.json"
        assert file.exists()
        report = json.loads(file.read_text())
        return (report["observed"] | report["simulated"])[name]

    def names(self, name):
        return {each["name"].partition("/")[2] for each in self.found(name)["items"]}

    def end(self, how=None):
        if how:
            self.process.send_signal(how)
        stdout, stderr = self.process.communicate(timeout=120)
        assert self.process.returncode == 0, stderr
        return stdout


@contextmanager
def shadowing(kubeconfig, directory, *flags):
    shadow = Shadowing(kubeconfig, directory, flags)
    try:
        yield shadow
    finally:
        shadow.process.kill()
        shadow.process.communicate()


@pytest.fixture(scope="module")
def bare(tools, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("bare"), tools, crds=False) as plane:
        plane.kube.create_all(kinds.NODE, (objects.node(name, gpu=4) for name in "ab"))
        plane.kube.kubectl("apply", "-f", "-", stdin=maar("shadow", "--print-role").stdout)
        binding = ("clusterrolebinding", "reader", "--clusterrole=maar-shadow", "--user=reader")
        plane.kube.kubectl("create", *binding)
        yield plane


@pytest.fixture
def plane(bare):
    yield bare
    for pod in bare.kube.list(kinds.POD):
        bare.kube.delete(kinds.POD, kinds.key_of(pod), gracePeriodSeconds=0)


def install_volcanos_crds(kube):
    for crd in definitions():
        if crd["spec"]["group"].endswith("volcano.sh"):
            kube.apply(kinds.CRD, crd)
    await_crds(kube)
    backdate_crds(kube)


@contextmanager
def kube_scheduler(plane):
    path = plane.state / "kube-scheduler.json"
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
        "leaderElection": {"leaderElect": False},
    }
    path.write_text(json.dumps(config))
    child = plane.children.start("kube-scheduler", plane.kube_scheduler_command(path))
    try:
        yield
    finally:
        child.kill()


@pytest.mark.extended
def test_with_no_crds_it_outlasts_an_outage_and_an_expired_watch(plane, tmp_path):
    kube = plane.kube
    with (
        FaultProxy(plane, plane.as_user("reader")) as proxy,
        shadowing(proxy.kubeconfig, tmp_path, "-o", "json") as shadow,
    ):
        kube.create(kinds.POD, objects.pod("victim", gpu=4, nodeName="a", **KUBE))
        wait_until(lambda: shadow.found("gangs") == 1)
        kube.patch(
            kinds.POD,
            "default/victim",
            {"status": {"conditions": [PREEMPTED]}},
            subresource="status",
        )
        kube.delete(kinds.POD, "default/victim", gracePeriodSeconds=0)
        wait_until(lambda: shadow.names("evictionsThatStartedNothing") == {"victim"})

        with proxy.answering(503, resource="pods"):
            proxy.cut("watch", "pods")
            kube.create(kinds.POD, objects.pod("unseen", gpu=4, **KUBE))
            wait_until(lambda: shadow.found("gaps")["seconds"] > 0.5)
            assert shadow.found("gangs") == 1
            proxy.expire("pods")
        wait_until(lambda: shadow.names("wouldHaveStarted") == {"unseen"})
        report = json.loads(shadow.end(signal.SIGTERM))
        assert len(proxy.seen("list", "pods")) > 2
    assert (report["schedulerNames"], report["settings"]) == (
        ["default-scheduler"],
        "Maar's defaults",
    )
    assert report["observed"]["gaps"]["items"][0]["why"].startswith("pods: ")
    assert [each["name"] for each in report["simulated"]["replay"]["sooner"]["items"]] == [
        "default/unseen"
    ]


def test_beside_kube_scheduler_it_finds_a_deadlock_and_writes_nothing(plane, tmp_path):
    kube = plane.kube
    install_volcanos_crds(kube)
    kube.create(kinds.NAMESPACE, {"metadata": {"name": "volcano-system"}})
    conf = "actions: enqueue, allocate, backfill\ntiers:\n- plugins:\n  - name: gang\n"
    metadata = {"namespace": "volcano-system", "name": "volcano-scheduler-configmap"}
    kube.create(kinds.CONFIG_MAP, {"metadata": metadata, "data": {"volcano-scheduler.conf": conf}})
    kube.create(kinds.JOB, objects.job("odd", plugins={"<b>magic</b>": []}))

    def add_pod(gang, index):
        kube.create(kinds.POD, objects.pod(f"{gang}-{index}", group=gang, gpu=4, **KUBE))

    # The proxy passes on every call, with an administrator's rights.
    with (
        FaultProxy(plane) as proxy,
        shadowing(proxy.kubeconfig, tmp_path, "--scheduler-name=default-scheduler") as shadow,
        kube_scheduler(plane),
    ):
        wait_until(lambda: shadow.found("refusals")["count"])
        for gang in "xy":
            kube.create(kinds.POD_GROUP, objects.pod_group(gang, min_member=2))
            add_pod(gang, 0)
        wait_until(lambda: all(pod["spec"]["nodeName"] for pod in kube.list(kinds.POD)))
        for gang in "xy":
            add_pod(gang, 1)
        wait_until(lambda: shadow.names("splitGangs") == {"x", "y"})
        wait_until(lambda: shadow.found("wouldHaveStarted")["seconds"] > 1)
        assert shadow.names("wouldHaveStarted") == {"x"}
        text = shadow.end(signal.SIGINT)
        assert {call.verb for call in proxy.calls} == {"get", "list", "watch"}
    assert "with the ConfigMap volcano-system/volcano-scheduler-configmap" in text
    assert "Gangs that held nodes without being whole (observed): 2" in text
    assert "Gangs that Maar would have started sooner (simulated): 1" in text
    assert "&lt;b&gt;magic" in (shadow.directory / "report.html").read_text()


@pytest.mark.extended
def test_what_a_killed_run_leaves_can_be_replayed(plane, tmp_path, monkeypatch):
    kube = plane.kube
    install_volcanos_crds(kube)
    with shadowing(plane.as_user("reader").kubeconfig, tmp_path) as shadow:
        wait_until(lambda: shadow.found("gaps"))
        kube.create(kinds.POD, objects.pod("brief", gpu=4))
        bind_pod(kube, "default/brief", "a")
        end_pod(kube, "default/brief")
        wait_until(lambda: "simulated-run-time" in (shadow.directory / "workload.json").read_text())
        wait_until(lambda: shadow.found("gangs") == 1)
    monkeypatch.chdir(shadow.directory)
    _, *command = shlex.split(
        json.loads((shadow.directory / "report.json").read_text())["replayCommand"]
    )
    (run,) = json.loads(maar(*command, "-o", "json").stdout)["runs"]
    assert run["states"] == {"Completed": 1}


def test_it_ends_by_itself_and_overwrites_no_report(plane, tmp_path):
    (config := tmp_path / "mine.yaml").write_text("preemption: true")
    flags = (f"--kubeconfig={plane.kubeconfig}", f"--dir={tmp_path}", "--for=200ms")
    assert "with the file mine.yaml" in maar("shadow", *flags, f"--config={config}").stdout
    again = maar("shadow", *flags)
    assert (again.exit_code, "has an earlier report" in again.stderr) == (1, True)


@pytest.mark.extended
def test_a_silent_network_is_a_gap(plane, tmp_path):
    with FaultProxy(plane) as proxy, shadowing(proxy.kubeconfig, tmp_path) as shadow:
        wait_until(lambda: shadow.found("gaps"))
        with proxy.holding():
            (gap,) = wait_until(lambda: shadow.found("gaps")["items"])
        assert gap["why"].startswith("the API server: no answer")


@pytest.mark.extended
def test_beside_maar_itself_the_replay_agrees_with_what_happened(private_cluster, tmp_path):
    kube = private_cluster.kube
    flags = ("--interval=5s", "-o", "json")
    with shadowing(private_cluster.kubeconfig, tmp_path, *flags) as shadow:
        wait_until(lambda: shadow.found("gaps"))
        for name in "xy":
            tasks = [objects.task("w", 4, objects.template(gpu=4, run_time="8s"))]
            kube.create(kinds.JOB, objects.job(name, tasks=tasks, plugins={"svc": []}))
            # Of two that come at once, either may be first.
            wait_until(lambda: any(pod["spec"].get("nodeName") for pod in kube.list(kinds.POD)))
        wait_until(
            lambda: (
                {job["status"]["state"]["phase"] for job in kube.list(kinds.JOB)} == {"Completed"}
            )
        )
        report = json.loads(shadow.end(signal.SIGINT))
    replay = report["simulated"]["replay"]
    assert (replay["gangs"], replay["sooner"]["count"], replay["later"]["count"]) == (2, 0, 0)
    assert replay["simulatedMeanWaitSeconds"] > 3
    assert report["simulated"]["wouldHaveStarted"]["count"] == 0
    assert report["observed"]["splitGangs"]["count"] == 0


def test_missing_rights_are_named_at_once(plane, tmp_path):
    kubeconfig = plane.as_user("nobody").kubeconfig
    result = maar("shadow", f"--kubeconfig={kubeconfig}", f"--dir={tmp_path / 'out'}")
    assert result.exit_code == 1
    assert "nodes, " in result.stderr
    assert "--print-role" in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_role_only_reads_and_is_the_one_in_the_docs():
    role = yaml.safe_load(maar("shadow", "--print-role").stdout)
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert role == yaml.safe_load(yaml_example("shadow.md", containing="kind: ClusterRole"))
