import json
import os
import pty
import select
import signal
import subprocess
import sys
import tomllib

import pytest
import yaml

from maar.local.children import LOOPBACK, reserve_port
from tests.support import objects
from tests.support.cli import maar, printed, refusal
from tests.support.jobs import SubmittedJob
from tests.support.objects import GPU
from tests.support.paths import ROOT
from tests.support.queues import Queues
from tests.support.waiting import wait_until


@pytest.fixture
def tenant(cluster, namespace, tmp_path):
    """A kubeconfig with the chart's role in one namespace. Its other context has no server."""
    user = cluster.as_user(namespace)
    cluster.kube.kubectl(
        *f"create rolebinding tenant -n {namespace} --clusterrole maar-edit".split(),
        f"--user={namespace}",
    )
    config = yaml.safe_load(user.kubeconfig.read_text())
    context = config["contexts"][0]["context"]
    context["namespace"] = namespace
    config["contexts"].append({"name": "dead", "context": context | {"cluster": "dead"}})
    closed = {"server": f"https://{LOOPBACK}:{reserve_port()}"}
    config["clusters"].append({"name": "dead", "cluster": closed})
    path = tmp_path / "kubeconfig"
    path.write_text(yaml.safe_dump(config))
    wait_until(lambda: maar(path, "job list").exit_code == 0)
    return path


def test_a_tenant_sees_why_a_job_waits(cluster, namespace, tenant):
    assert maar(tenant, "job list").stderr == f'No jobs found in namespace "{namespace}".\n'
    job = SubmittedJob(cluster.kube, namespace, objects.task("big", 2, objects.template(gpu=99)))
    job.wait_for("Pending", saying=GPU)

    def row(kubeconfig, flags):
        lines = printed(kubeconfig, f"job list --no-headers {flags}").splitlines()
        return [line.split() for line in lines if GPU in line]

    assert wait_until(lambda: row(tenant, ""))[0][:4] == ["j", "default", "Pending", "0/2"]
    assert wait_until(lambda: row(tenant, "-o wide"))[0][5] == "2"
    wait_until(lambda: [namespace, "j"] in [each[:2] for each in row(cluster.kubeconfig, "-A")])
    assert printed(tenant, "job list -q other") == printed(tenant, "job list -l a=b") == ""
    view = wait_until(lambda: GPU in (text := printed(tenant, "job view job/j")) and text)
    assert "may not" not in view
    (listed,) = json.loads(printed(tenant, "job list -o json"))["items"]
    viewed = yaml.safe_load(printed(tenant, "job view j -o yaml"))
    assert listed["spec"] == viewed["spec"] == job.get()["spec"]
    assert (listed["kind"], "managedFields" in listed["metadata"]) == ("Job", False)


def test_a_tenant_suspends_resumes_and_deletes(cluster, namespace, tenant):
    job = SubmittedJob(cluster.kube, namespace, objects.task())
    job.wait_for("Running")
    assert printed(tenant, "job suspend j") == 'job "j" suspended\n'
    job.wait_for("Aborted", running=0)
    assert printed(tenant, "job suspend j") == 'job "j" was already suspended\n'
    assert printed(tenant, "job resume j") == 'job "j" resumed\n'
    job.wait_for("Running", running=1)
    job.end("worker-0")
    job.wait_for("Completed")
    assert refusal(tenant, "job resume j") == 'job "j" cannot be resumed: it is Completed'

    result = maar(tenant, "job delete absent j")
    assert (result.exit_code, result.stdout) == (1, 'job "j" deleted\n')
    assert result.stderr == f'error: job "absent" not found in namespace "{namespace}"\n'
    wait_until(lambda: job.get() is None and not job.pods())


def test_a_failure_is_one_line(tenant, tmp_path):
    for words, cause in {
        "job list --context dead": "cannot reach the cluster: GET https://",
        "job list --context nowhere": 'it has no context "nowhere"',
        "job list -n a/b": '-n "a/b" is not a namespace',
        "job list -A": 'cannot list resource "jobs"',
        "job delete j -n default": 'in the namespace "default"',
        "job view absent": 'job "absent" not found',
        "job view default/j": "give the name alone, and its namespace with -n",
        "job list -l ==": "found '=='",
        "queue close default": "forbidden",
        "top": "That takes the role maar-view in namespace",
    }.items():
        assert cause in refusal(tenant, words)
    config = yaml.safe_load(tenant.read_text())
    config["users"][0]["user"] = {"token": "expired"}
    tenant.write_text(yaml.safe_dump(config))
    assert refusal(tenant, "job list").startswith("the cluster refused your credentials")


def test_a_command_that_is_not_taken_in_time_is_reported_and_still_acts(
    cluster, namespace, monkeypatch
):
    monkeypatch.setattr("maar.frontend.requests.COMMAND_SECONDS", 0)
    job = SubmittedJob(cluster.kube, namespace, objects.task())
    job.wait_for("Running")
    assert "has not taken AbortJob" in refusal(cluster.kubeconfig, f"job suspend j -n {namespace}")
    job.wait_for("Aborted")


def test_queues_close_and_open_and_a_refusal_gives_its_cause(cluster, namespace):
    admin = cluster.kubeconfig
    with Queues(cluster.kube, prefix=f"{namespace}-") as queues:
        parent = queues.add("parent", capability={"cpu": "8"})
        child = queues.add("child", parent=parent)
        assert printed(admin, f"queue close {parent}") == f'queue "{parent}" closed\n'
        queues.wait_for({child: "Closed"})
        rows = [line.split() for line in printed(admin, "queue list -o wide").splitlines()]
        row = next(dict(zip(rows[0], each, strict=True)) for each in rows if each[0] == parent)
        assert (row["PARENT"], row["STATE"], row["CAPABILITY"]) == ("root", "Closed", "cpu=8")
        assert f'"{parent}" above it is closed' in refusal(admin, f"queue open {child}")
        assert "the root queue cannot be closed" in refusal(admin, "queue close root")
        assert refusal(admin, "queue open absent") == 'queue "absent" not found'
        assert printed(admin, f"queue open {parent}") == f'queue "{parent}" opened\n'
        queues.wait_for({parent: "Open", child: "Open"})


def test_top_follows_use_on_a_terminal_and_prints_one_frame_elsewhere(cluster, namespace):
    screen, terminal = pty.openpty()
    seen = bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            seen.extend(os.read(screen, 65536))
        return text.encode() in seen

    with Queues(cluster.kube, prefix=f"{namespace}-") as queues:
        name = queues.add("team", capability={"cpu": "8"})
        top = subprocess.Popen(
            [sys.executable, "-m", "maar.cli", "top", name, "--kubeconfig", cluster.kubeconfig],
            stdout=terminal,
            env={"TERM": "xterm", "COLUMNS": "160", "LINES": "24"},
            # A test run in the background would pass on its own deafness to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            wait_until(lambda: shows("[........] 0/8"), describe=seen.decode)
            task = objects.task(pod_template=objects.template(cpu=4))
            SubmittedJob(cluster.kube, namespace, task, queue=name)
            wait_until(lambda: shows("[####....] 4/8"), describe=seen.decode)
            top.send_signal(signal.SIGINT)
            wait_until(lambda: shows("\x1b[?1049l"))  # The user's own screen is back.
            assert top.wait(60) == 0
        finally:
            top.kill()
            top.wait()
            os.close(screen)
            os.close(terminal)
        _, row = printed(cluster.kubeconfig, f"top {name}").splitlines()
        assert row.startswith(name) and "[####....] 4/8" in row and "Gi)" in row
        assert refusal(cluster.kubeconfig, "top absent") == 'queue "absent" not found'


def test_kubectl_runs_it_as_a_plugin_and_completes_names(cluster, namespace, tenant, tools):
    folder = tenant.parent
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    for name, entry in scripts.items():
        module, function = entry.split(":")
        (folder / name).write_text(f"#!{sys.executable}\nimport {module}\n{module}.{function}()\n")
        (folder / name).chmod(0o755)
    for name in ("train", "other"):
        SubmittedJob(cluster.kube, namespace, objects.task(), name=name)

    def kubectl(*words):
        environment = {"PATH": str(folder), "HOME": str(folder), "KUBECONFIG": str(tenant)}
        # Linux shares the CPU by session, and in pytest's the other workers would crowd it out.
        return subprocess.check_output(
            [tools["kubectl"], *words], env=environment, text=True, start_new_session=True
        )

    def choices(*words):
        return kubectl("__complete", "maar", *words).splitlines()[:-1]

    assert "train" in kubectl("maar", "job", "list")
    assert choices("job", "su") == ["suspend"]
    assert choices("top", "--context", "d") == ["dead"]
    assert choices("job", "delete", "--context", "dead", "") == []
    # Completion gives up on a slow cluster, as a busy machine's may be.
    wait_until(lambda: choices("job", "view", "t") == ["train"])
