"""Settings with the operator and the webhook, under the chart's ServiceAccounts."""

import json
import subprocess
import sys

import pytest

from maar.api import kinds
from maar.api.policy import default_policy
from maar.local.errors import LocalClusterError
from tests.support.jobs import SubmittedJob
from tests.support.log_socket import ask, level_at
from tests.support.objects import job, task, template
from tests.support.waiting import stays, wait_until

CONFIG = kinds.SCHEDULER_CONFIG


def maar(*arguments, stdin=None):
    command = [sys.executable, "-m", "maar.cli", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def patch(cluster, **spec):
    change = json.dumps({"spec": spec})
    cluster.kube.kubectl("patch", "schedulerconfig", "default", "--type", "merge", "-p", change)


def effective(cluster, name):
    return cluster.kube.get(CONFIG, "default").get("status", {}).get("effective", {}).get(name, {})


@pytest.fixture(autouse=True)
def restore_settings(cluster):
    before = cluster.kube.get(CONFIG, "default")["spec"]
    yield
    changed = cluster.kube.get(CONFIG, "default")["spec"]
    patch(cluster, **dict.fromkeys(changed) | before)

    def is_applied():
        body = cluster.kube.get(CONFIG, "default")
        return body["status"]["observedGeneration"] == body["metadata"]["generation"]

    wait_until(is_applied)


def test_each_component_follows_its_own_verbosity_and_the_format(cluster):
    logs = [cluster.children[name] for name in ("operator", "webhook")]
    starts = [len(child.log()) for child in logs]

    def levels():
        texts = (child.log()[start:] for child, start in zip(logs, starts, strict=True))
        lines = [line for text in texts for line in text.splitlines() if line.endswith("}")]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return sorted(each["value"] for each in entries if each.get("name") == "verbosity")

    patch(cluster, verbosity=5, componentVerbosity={"operator": 3, "webhook": 4}, logFormat="json")
    wait_until(lambda: levels() == [3, 4, 5], describe=levels)
    assert level_at(cluster.sockets / "klog.sock") == 5
    wait_until(lambda: effective(cluster, "webhookVerbosity").get("value") == 4)


def test_the_socket_overrides_the_level_until_it_expires(cluster):
    socket = cluster.directory / "socks" / "klog.sock"
    before = level_at(socket)
    ask(socket, "/setlevel?level=9&duration=60s")
    wait_until(lambda: effective(cluster, "verbosity").get("source") == "socket")
    ask(socket, "/setlevel?level=9&duration=1ms")
    wait_until(lambda: level_at(socket) == before)
    wait_until(lambda: effective(cluster, "verbosity")["source"] != "socket")


def test_the_webhook_refuses_a_misspelling_with_a_suggestion(cluster):
    plugins = [{"name": "gang", "enablePreemptible": False}, {"name": "binpak"}]
    with pytest.raises(LocalClusterError) as refusal:
        patch(cluster, actions="alocate", tiers=[{"plugins": plugins}], verbosty=3)
    for advice in ('"allocate"?', '"enablePreemptable"?', '"verbosity"?', '"binpack"?'):
        assert advice in str(refusal.value)


def test_an_imported_file_is_applied_with_kubectl_and_keeps_the_verbosity(cluster):
    patch(cluster, verbosity=3)
    imported = maar("config", "import", "-", stdin=default_policy().model_dump_json())
    cluster.kube.kubectl("apply", "-f", "-", stdin=imported)
    wait_until(lambda: effective(cluster, "tiers").get("source") == "resource")
    assert effective(cluster, "verbosity")["value"] == 3


def test_debug_shows_why_a_job_waited_though_nothing_was_logged(cluster, namespace):
    patch(cluster, verbosity=0)
    for name, cpu in (("fits", "10m"), ("huge", 33)):
        tasks = [task(replicas=2, pod_template=template(cpu=cpu))]
        cluster.kube.create(kinds.JOB, job(name, namespace, tasks=tasks))

    def decisions(name):
        flags = (f"--dir={cluster.directory}", f"--job={namespace}/{name}", "--json")
        entries = map(json.loads, maar("debug", *flags).splitlines())
        return {entry["decision"]: json.dumps(entry["details"]) for entry in entries}

    wait_until(lambda: "cpu" in decisions("huge").get("Waiting", ""))
    assert "Placed" not in decisions("huge")
    wait_until(lambda: "fits-worker-1" in decisions("fits").get("Placed", ""))


def test_one_setting_lets_an_urgent_job_preempt(cluster, namespace, request):
    cluster.kube.kubectl("create", "priorityclass", namespace, "--value=1000")
    request.addfinalizer(lambda: cluster.kube.kubectl("delete", "priorityclass", namespace))
    every_node = task(replicas=4, pod_template=template(cpu=20))
    routine = SubmittedJob(cluster.kube, namespace, every_node, name="routine")
    routine.wait_for("Running", running=4)
    urgent = SubmittedJob(cluster.kube, namespace, every_node, priorityClassName=namespace)
    wait_until(lambda: (urgent.group() or {}).get("status", {}).get("conditions"))
    stays(lambda: routine.status().get("running") == 4)

    patch(cluster, preemption=True)
    urgent.wait_for("Running", running=4)
    assert not any(pod["spec"].get("nodeName") for pod in routine.pods().values())
    wait_until(lambda: effective(cluster, "preemption") == {"value": True, "source": "resource"})
