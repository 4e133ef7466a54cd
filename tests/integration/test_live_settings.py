"""The scheduler alone on a bare control plane, where no webhook keeps bad settings out."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from maar.api import keys, kinds
from maar.api.policy import default_policy
from maar.api.times import format_time
from maar.kube.errors import InvalidError
from tests.support.actions import create_namespace, create_open_queue
from tests.support.live_settings import change, condition, current_status, mount
from tests.support.log_socket import ask, level_at
from tests.support.objects import node, pod, pod_group
from tests.support.plugins import source
from tests.support.waiting import await_crds, stays, wait_until

CONFIG = kinds.SCHEDULER_CONFIG
TAINTED = {"nodeSelector": {"pool": "tainted"}}


def policy(**arguments):
    """The default policy, with arguments for some of its plugins."""
    spec = default_policy().model_dump(exclude_none=True)
    for tier in spec["tiers"]:
        for plugin in tier["plugins"]:
            if plugin["name"] in arguments:
                plugin["arguments"] = arguments[plugin["name"]]
    return spec


IGNORE_TAINTS = policy(predicates={"predicate.TaintTolerationEnable": False})
WRONG_TYPE = policy(binpack={"binpack.weight": "heavy"})


class Stage:
    """One test's schedulers, SchedulerConfig and namespace."""

    def __init__(self, plane, folder):
        self.plane, self.kube, self.folder = plane, plane.kube, folder
        self.namespace = create_namespace(self.kube)
        self.socket = folder / "scheduler" / "klog.sock"
        self.schedulers = []

    def start(self, *flags, name="scheduler", kubeconfig=None):
        child = self.plane.children.start(
            f"{self.namespace}-{name}",
            [
                *(sys.executable, "-m", "maar.cli", "scheduler"),
                *(f"--kubeconfig={kubeconfig or self.plane.kubeconfig}", *flags),
            ],
            environment={"DEBUG_SOCKET_DIR": str(self.folder / name)},
        )
        self.schedulers.append(child)
        return child

    def create(self, **spec):
        return self.kube.create(CONFIG, {"metadata": {"name": "default"}, "spec": spec})

    def change(self, **spec):
        return change(self.kube, describe=self.logs, **spec)

    def status(self):
        return current_status(self.kube, describe=self.logs)

    def restart(self, scheduler):
        """Returns the status that the new process writes."""
        scheduler.kill()
        forget = {"status": {"effective": None}}
        self.kube.patch(CONFIG, "default", forget, subresource="status")
        scheduler.start()
        wait_until(lambda: "effective" in self.status(), describe=self.logs)
        return self.status()

    def submit(self, name, size=1, **options):
        self.kube.create(kinds.POD_GROUP, pod_group(name, self.namespace, min_member=size))
        for index in range(size):
            self.kube.create(
                kinds.POD, pod(f"{name}-{index}", self.namespace, group=name, **options)
            )

    def bound(self):
        """How many of each gang's pods are on a node."""
        pods = self.kube.list(kinds.POD, self.namespace, fieldSelector="spec.nodeName!=")
        return Counter(each["metadata"]["annotations"][keys.GROUP_NAME] for each in pods)

    def runs(self, name, **options):
        self.submit(name, cpu="10m", **options)
        return wait_until(lambda: self.bound()[name], describe=self.logs)

    def refusals(self):
        uid = self.kube.get(CONFIG, "default")["metadata"]["uid"]
        events = self.kube.list(kinds.EVENT, fieldSelector=f"involvedObject.uid={uid},type=Warning")
        return " ".join(event["message"] for event in events)

    def logs(self):
        return "\n".join(each.log()[-4000:] for each in self.schedulers)


@pytest.fixture(scope="module")
def plane(control_plane):
    create_open_queue(control_plane.kube)
    taints = [{"key": "reserved", "effect": "NoSchedule"}]
    nodes = [node(f"plain-{index}", cpu=51, labels={"pool": "plain"}) for index in range(2)]
    nodes.append(node("tainted", labels=TAINTED["nodeSelector"], taints=taints))
    control_plane.kube.create_all(kinds.NODE, nodes)
    return control_plane


@pytest.fixture
def stage(plane, tmp_path):
    stage = Stage(plane, tmp_path)
    yield stage
    for scheduler in stage.schedulers:
        scheduler.kill()
    plane.kube.delete(CONFIG, "default")
    plane.kube.kubectl(
        "delete", "--raw", f"/api/v1/namespaces/{stage.namespace}/pods?gracePeriodSeconds=0"
    )


def test_verbosity_follows_the_socket_then_the_resource_then_the_flag(stage):
    stage.create()
    scheduler = stage.start("-v", "1", "--kube-api-qps=500")
    assert stage.status()["effective"]["verbosity"] == {"value": 1, "source": "flag"}

    effective = stage.change(verbosity=4, kubeApiQps=900)["effective"]
    assert level_at(stage.socket) == 4
    assert effective["verbosity"]["overrides"] == [{"value": 1, "source": "flag"}]
    assert effective["kubeApiQps"]["value"] == 900
    row = stage.kube.kubectl("get", "schedulerconfig", "--no-headers").split()
    assert row[:4] == ["default", "4", "resource", "True"]

    ask(stage.socket, "/setlevel?level=5&duration=1h")
    assert stage.change(verbosity=3)["effective"]["verbosity"]["source"] == "socket"
    assert level_at(stage.socket) == 5
    ask(stage.socket, "/setlevel?level=5&duration=50ms")
    wait_until(lambda: stage.status()["effective"]["verbosity"]["value"] == 3)
    assert level_at(stage.socket) == 3

    stage.change(verbosity=None, logFormat="json")
    assert level_at(stage.socket) == 1
    assert json.loads(scheduler.log().splitlines()[-1])["msg"]
    assert scheduler.log().count("Configured the policy") == 1


def test_temporary_verbosity_outlasts_a_restart_and_then_expires(stage):
    until = format_time(time.time() + 3600)
    stage.create(verbosity=1, temporaryVerbosity={"level": 4, "until": until})
    scheduler = stage.start()
    stage.status()
    verbosity = stage.restart(scheduler)["effective"]["verbosity"]
    assert verbosity == {"value": 4, "source": "resource", "until": until}

    stage.change(temporaryVerbosity={"until": format_time(time.time() + 0.5, micros=True)})
    wait_until(lambda: stage.status()["effective"]["operatorVerbosity"]["value"] == 1)
    assert level_at(stage.socket) == 1


def test_a_node_filter_is_switched_off_and_on_without_a_restart(stage):
    stage.create()
    scheduler = stage.start()
    stage.submit("early", cpu=1, **TAINTED)
    assert stage.runs("untainted")
    assert not stage.bound()["early"]

    stage.change(**IGNORE_TAINTS)
    assert stage.runs("late", **TAINTED)
    wait_until(lambda: stage.bound()["early"])

    stage.change(tiers=None)
    stage.submit("too-late", cpu=1, **TAINTED)
    assert stage.runs("untainted-again")
    assert not stage.bound()["too-late"]
    assert scheduler.running


def test_a_bad_spec_is_refused_whole_and_the_last_good_outlasts_a_restart(stage):
    stage.create(**IGNORE_TAINTS)
    scheduler = stage.start()
    stage.status()

    for spec, named in [
        (policy() | {"actions": "enqueue, alocate"}, 'did you mean "allocate"?'),
        (policy() | {"metrics": {"type": "prometheus"}}, "spec.metrics: the type prometheus needs"),
        (WRONG_TYPE | {"metrics": None}, "spec.tiers[1].plugins[5].arguments.binpack.weight"),
    ]:
        refused = condition(stage.change(verbosity=5, **spec))
        assert refused["status"] == "False"
        assert named in refused["message"]
        wait_until(lambda named=named: named in stage.refusals())
    assert level_at(stage.socket) == 2
    assert stage.runs("before", **TAINTED)

    status = stage.restart(scheduler)
    assert condition(status) == refused
    assert status["effective"]["tiers"]["value"] == IGNORE_TAINTS["tiers"]
    assert stage.runs("after", **TAINTED)

    assert condition(stage.change(**policy()))["status"] == "True"
    assert level_at(stage.socket) == 5


def test_deleting_the_resource_keeps_its_policy_until_it_is_set_again(stage):
    stage.create(verbosity=4, **IGNORE_TAINTS)
    scheduler = stage.start()
    stage.status()

    stage.kube.delete(CONFIG, "default")
    wait_until(lambda: level_at(stage.socket) == 2)
    assert stage.runs("while-absent", **TAINTED)

    stage.create()
    assert "Kept from a deleted SchedulerConfig" in condition(stage.status())["message"]
    assert stage.restart(scheduler)["effective"]["tiers"]["source"] == "deleted"

    stage.change(tiers=policy()["tiers"])
    assert stage.change(tiers=None)["effective"]["tiers"]["source"] == "default"


def mount_conf(folder, spec):
    mount(folder, {"scheduler.conf": yaml.safe_dump(spec)})
    return folder / "scheduler.conf"


def test_a_mounted_file_reloads_and_its_last_good_content_outlasts_a_restart(stage):
    scheduler = stage.start(f"--scheduler-conf={mount_conf(stage.folder, policy())}")
    assert stage.status()["effective"]["tiers"]["source"] == "file"

    mount_conf(stage.folder, IGNORE_TAINTS)
    assert stage.runs("reloaded", **TAINTED)

    mount_conf(stage.folder, WRONG_TYPE)
    wait_until(lambda: "binpack.weight" in stage.refusals())
    status = stage.restart(scheduler)
    assert [each["status"] for each in status["conditions"]] == ["True", "False"]
    assert stage.runs("restarted", **TAINTED)

    tiers = stage.change(tiers=policy()["tiers"])["effective"]["tiers"]
    assert tiers["overrides"] == [{"value": IGNORE_TAINTS["tiers"], "source": "file"}]


def test_a_bad_file_with_nothing_to_fall_back_on_ends_the_process_naming_the_field(stage):
    scheduler = stage.start(f"--scheduler-conf={mount_conf(stage.folder, WRONG_TYPE)}")
    wait_until(lambda: scheduler.crashed)
    assert "arguments.binpack.weight" in scheduler.log().splitlines()[-1]
    assert "Traceback" not in scheduler.log()


def test_a_standby_follows_the_settings_and_reports_only_once_it_leads(stage):
    stage.create(verbosity=3)
    election = ("--leader-elect", f"--leader-elect-resource-namespace={stage.namespace}")
    leader = stage.start(*election)
    stage.status()
    stage.change(verbosity=4)
    stage.change(verbosity=5, actions="alocate")
    stage.start(*election, "--kube-api-qps=77", name="standby")
    wait_until(lambda: level_at(stage.folder / "standby" / "klog.sock") == 4)
    stays(lambda: stage.status()["effective"]["kubeApiQps"]["source"] == "default", seconds=0.3)

    leader.stop()
    wait_until(lambda: stage.status()["effective"]["kubeApiQps"]["value"] == 77)
    assert stage.status()["effective"]["verbosity"]["value"] == 4
    assert not any(stage.socket.parent.iterdir())


def test_a_standby_that_lacks_the_leaders_plugin_places_nothing_until_it_has_it(stage):
    files = {"mine.py": source("def sort(self, gang): return 0")}
    election = ("--leader-elect", f"--leader-elect-resource-namespace={stage.namespace}")
    mount(stage.folder / "early", files)
    mount(stage.folder / "late", {})
    stage.create()
    leader = stage.start(*election, f"--plugins-dir={stage.folder / 'early'}")
    stage.status()
    standby = stage.start(*election, f"--plugins-dir={stage.folder / 'late'}", name="standby")
    wait_until(lambda: "Configured the policy" in standby.log())
    stage.change(tiers=[*policy()["tiers"], {"plugins": [{"name": "python/mine"}]}])
    wait_until(lambda: "Cannot load a plugin" in standby.log())

    leader.stop()
    stage.submit("held")
    wait_until(lambda: "cannot be loaded" in str(stage.kube.list(kinds.POD_GROUP, stage.namespace)))
    assert not stage.bound()
    mount(stage.folder / "late", files)
    wait_until(lambda: stage.bound()["held"], describe=stage.logs)


def test_two_schedulers_of_different_names_do_not_fight_over_the_status(stage):
    stage.create()
    stage.start("-v", "1")
    stage.status()
    stage.start("-v", "3", "--scheduler-name=other", name="other")
    wait_until(lambda: stage.status()["effective"]["verbosity"]["value"] == 3)
    stays(lambda: stage.status()["effective"]["verbosity"]["value"] == 3, seconds=0.5)


@pytest.mark.extended
def test_a_hundred_changes_during_a_burst_split_no_gang_and_need_no_restart(stage):
    stage.create()
    scheduler = stage.start()
    stage.status()

    with ThreadPoolExecutor(4) as submitters:
        submitted = []
        for turn in range(100):
            # There is room for 25 of these 50 gangs, and for half of another.
            if turn % 2 == 0:
                submitted.append(submitters.submit(stage.submit, f"gang-{turn}", 4, cpu=1))
            spec = policy(binpack={"binpack.weight": turn})
            spec["actions"] = ("enqueue, allocate, backfill", "allocate")[turn % 2]
            stage.kube.patch(CONFIG, "default", {"spec": spec | {"verbosity": 1 + turn % 3}})
        for submission in submitted:
            submission.result()

    status = stage.status()
    assert (status["observedGeneration"], condition(status)["status"]) == (101, "True")
    wait_until(lambda: stage.bound().total() >= 100, describe=stage.logs)
    stays(lambda: list(stage.bound().values()) == [4] * 25, seconds=0.5)
    assert scheduler.running
    assert scheduler.log().count("Configured the policy") == 101


def test_the_scheduler_exits_when_its_supervisor_closes_stdin(stage):
    command = [sys.executable, "-m", "maar.cli", "scheduler", "--exit-with-stdin"]
    with subprocess.Popen(
        [*command, f"--kubeconfig={stage.plane.kubeconfig}"],
        stdin=subprocess.PIPE,
        env=os.environ | {"DEBUG_SOCKET_DIR": str(stage.socket.parent)},
    ) as process:
        try:
            wait_until(lambda: level_at(stage.socket) == 2)
            process.stdin.close()
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_the_api_server_itself_refuses_another_name(plane):
    with pytest.raises(InvalidError, match='named "default"'):
        plane.kube.create(CONFIG, {"metadata": {"name": "mine"}})


def test_the_scheduler_runs_without_the_settings_crd(stage):
    name = CONFIG.group_resource
    definition = stage.kube.get(kinds.CRD, name) | {"metadata": {"name": name}}
    stage.kube.kubectl("delete", "crd", name)
    try:
        stage.start(f"--scheduler-conf={mount_conf(stage.folder, IGNORE_TAINTS)}")
        assert stage.runs("alone", **TAINTED)
    finally:
        stage.kube.create(kinds.CRD, definition)
        await_crds(stage.kube)
