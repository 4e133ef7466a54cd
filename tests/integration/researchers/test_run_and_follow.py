"""`maar job run`, `logs`, `view`, `wait`, `retry` and `exec`."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPSConnection

import pytest

from maar.api import keys, kinds
from maar.local.children import LOOPBACK
from maar.local.cluster import LocalCluster
from tests.support import objects, waiting
from tests.support.cli import maar, printed, refusal, rows_in
from tests.support.objects import GPU
from tests.support.queues import Queues
from tests.support.researchers import user_in
from tests.support.waiting import wait_until

ENDS = f"--annotation {keys.SIMULATED_RUN_TIME}=0s"


@contextmanager
def running(kubeconfig, words):
    """Yields the process, and a function that reads its output up to a line with some text."""
    command = [sys.executable, "-m", "maar.cli", f"--kubeconfig={kubeconfig}", *words.split()]
    lines, seen = queue.Queue(), []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        reader = threading.Thread(target=lambda: [*map(lines.put, process.stdout), lines.put(None)])
        reader.start()

        def until(*texts):
            while not (seen and all(text in seen[-1] for text in texts)):
                seen.append(lines.get(timeout=waiting.TIMEOUT))
                assert seen[-1] is not None, seen
            return seen

        try:
            yield process, until
        finally:
            process.kill()
            reader.join()


def annotate_pod(cluster, key, **values):
    given = {f"maar.dev/simulated-{name.replace('_', '-')}": v for name, v in values.items()}
    cluster.kube.patch(kinds.POD, key, {"metadata": {"annotations": given}})


def await_phase(kubeconfig, name, phase):
    wait_until(
        lambda: (
            json.loads(printed(kubeconfig, f"job view {name} -o json"))["status"]["state"]["phase"]
            == phase
        )
    )


def test_a_job_is_run_followed_and_read_by_rank(me):
    words = f"job run train --image torch --replicas 3 --gpus 2 --framework pytorch -f {ENDS}"
    result = maar(me, words, "python", "-n", "a b", "$(HOME)")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (0, 'job "train" is Completed')
    logs = printed(me, "job logs train").splitlines()
    assert sorted(logs) == sorted(result.stdout.splitlines())
    pods = ["[train-master-0]", "[train-worker-0]", "[train-worker-1]"]
    assert [line.split()[:2] for line in logs] == [
        [pod, "[simulated]"] for pod in pods for _ in "ab"
    ]
    assert logs[0].endswith("torch: python -n 'a b' '$(HOME)'")
    assert printed(me, "job logs train --rank 2").splitlines() == [
        line.partition(" ")[2] for line in logs[4:]
    ]
    assert printed(me, "job logs train --task worker --tail 1").splitlines() == logs[3::2]
    assert printed(me, "job wait train") == 'job "train" is Completed\n'
    (row,) = rows_in(printed(me, "job list"))
    assert (row["GPUS"], row["SUBMITTER"], row["DURATION"][-1]) == ("6", "ann", "s")
    for words, cause in {
        "job logs train --rank 3": "has 3 pods, counted from 0",
        "job logs train --task ps": "it has master, worker",
        "job logs train -c other": "choose from main",
        "job run train --image a": 'job "train" exists',
        "job run other --image a --queue absent": 'queue "absent" does not exist',
    }.items():
        assert cause in refusal(me, words)


@pytest.mark.parametrize("framework", ["mpi", "tensorflow", "ray"])
def test_each_frameworks_job_is_admitted_without_a_warning(ann, framework):
    words = (
        f"job run j --image a --replicas 2 --gpus 1 --cpu 1 --memory 1Gi --framework {framework}"
    )
    words += " -e A=b -v data:/data:ro -v secret/s:/s --time-limit 1h --estimate 5m --dry-run"
    manifest = printed("unused", words, "true")
    ann.kubectl("create", "--dry-run=server", "--warnings-as-errors", "-f-", stdin=manifest)


def test_a_failure_names_its_pod_node_code_cause_and_last_lines(cluster, namespace, me):
    with running(me, "job run oom --image a --replicas 2 --retries 1 --follow") as (process, until):
        for retry, fields in enumerate(
            [{"exit_code": "3", "run_time": "0s"}, {"failure": "OOMKilled"}]
        ):
            key = f"{namespace}/oom-worker-{retry}"

            def is_running(key=key, retry=retry):
                pod = cluster.kube.get(kinds.POD, key)
                is_new = pod["metadata"]["annotations"][keys.JOB_RETRY_COUNT] == str(retry)
                return is_new and pod["status"]["phase"] == "Running" and pod["spec"]["nodeName"]

            node = wait_until(is_running)
            annotate_pod(
                cluster, key, log=f"step {retry}\n\x1b[2Jout of \x1b]0;title\x07memory\x9b"
            )
            until(f"[oom-worker-{retry}] out of memory")
            annotate_pod(cluster, key, **fields)
        seen = until("| [simulated] exit code 137 (OOMKilled)")
        assert process.wait(waiting.TIMEOUT) == 137
    assert seen.count("[oom-worker-1] step 1\n") == 1
    view = printed(me, "job view oom")
    assert all(line.isprintable() for line in (view + "".join(seen)).split("\n"))
    words = " ".join(view.split())
    assert (
        f"Pod: oom-worker-1 Container: main Node: {node} Exit code: 137 Cause: OOMKilled" in words
    )
    assert "| step 1 | out of memory | [simulated] exit code 137" in words
    attempts = rows_in(view.partition("Attempts:\n")[2].partition("\n\n")[0])
    assert [
        (each["ATTEMPT"], each["RESULT"], each["FIRST-FAILED"], each["EXIT"]) for each in attempts
    ] == [
        ("1", "Error", "oom-worker-0", "3"),
        ("2", "OOMKilled", "oom-worker-1", "137"),
    ]
    assert maar(me, "job wait oom").exit_code == 1

    viewer = user_in(cluster, namespace, "vic", "maar-view").kubeconfig
    words = " ".join(printed(viewer, "job view oom").split())
    assert "Exit code: 137" in words
    assert "Log: you may not read pods" in words
    assert "Events: you may not list them" in words
    assert "forbidden" in refusal(viewer, "job logs oom")


def test_a_job_without_policies_says_which_pod_failed(namespace, ann, me):
    template = objects.template() | {
        "metadata": {"annotations": {keys.SIMULATED_FAILURE: "OOMKilled"}}
    }
    ann.create(kinds.JOB, objects.job("j", namespace, tasks=[objects.task("a", 1, template)]))
    said = maar(me, "job wait j").stdout
    assert re.search(
        r"Pod j-a-0 failed first, on node node-\d, with exit code 137 \(OOMKilled\)", said
    )


def test_a_retry_is_a_new_job_of_whoever_asks(cluster, namespace, me):
    printed(me, f"job run j --image a {ENDS} --annotation {keys.SIMULATED_EXIT_CODE}=4")
    assert maar(me, "job wait j").exit_code == 1
    bob = user_in(cluster, namespace, "bob", "maar-edit").kubeconfig
    result = maar(bob, "job retry j -f")
    assert (result.exit_code, result.stderr.splitlines()[0]) == (
        4,
        'job "j" retried as job "j-retry-1"',
    )
    assert [row["NAME"] for row in rows_in(printed(bob, "job list --mine"))] == ["j-retry-1"]
    assert "exit code 4" in printed(me, "job logs j")

    printed(me, "job run long --image a")
    assert "has not ended" in refusal(me, "job retry long")
    assert refusal(me, "job wait long --timeout 100ms").startswith("timed out while")
    printed(me, "job suspend long")
    assert maar(me, "job wait long").exit_code == 1
    assert printed(me, "job retry long") == 'job "long" resumed\n'
    await_phase(me, "long", "Running")


def test_a_waiting_job_shows_its_reason_and_start_until_it_is_deleted(cluster, namespace, me):
    with Queues(cluster.kube, prefix=f"{namespace}-") as queues:
        flags = f"--image a --gpus 1 --queue {queues.add('small', capability={GPU: '1'})}"
        printed(me, f"job run first {flags} --estimate 3h")
        await_phase(me, "first", "Running")
        with running(me, "job list -w --mine") as (watcher, listed):
            listed("first", "Running")
            with running(me, f"job run second {flags} -f") as (process, until):
                until("is Pending", "is capped at 1", "redicted start")
                listed("second", "Pending", "is capped at 1")
                assert rows_in(printed(me, "job list"))[1]["START"].startswith(("2h5", "3h"))
                assert "predicted for" in printed(me, "job view second")
                assert "add -f to wait" in refusal(me, "job logs second")
                printed(me, "job delete second")
                until("was deleted before it ended")
                assert process.wait(waiting.TIMEOUT) == 1
            listed("second", "Deleted")
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait(waiting.TIMEOUT) == 0
        printed(me, "job delete first")


def test_ctrl_c_leaves_the_job_running(me):
    with running(me, "job run j --image a -f") as (process, until):
        until("[simulated]")
        process.send_signal(signal.SIGINT)
        until("goes on. To stop it: maar job delete j")
        assert process.wait(waiting.TIMEOUT) == 130
    await_phase(me, "j", "Running")


def test_exec_needs_its_role_and_hands_over_to_kubectl(cluster, namespace, me, monkeypatch):
    monkeypatch.setenv("PATH", f"{cluster.tools['kubectl'].parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(cluster.state))
    printed(me, "job run j --image a --replicas 2")
    await_phase(me, "j", "Running")
    assert "ask for the role maar-exec" in refusal(me, "job exec j", "true")
    bob = user_in(cluster, namespace, "bob", "maar-exec", "maar-edit").kubeconfig
    with running(bob, "job exec j --rank 1 -- ls -n") as (process, until):
        until("this node is simulated, and runs no containers")
        assert process.wait(waiting.TIMEOUT) == 1
    calls = []
    monkeypatch.setattr(os, "execv", lambda _, arguments: calls.append(arguments))
    printed(bob, "job exec j --rank 1", "ls", "-n", "$(A)")
    assert calls[0][-5:] == ["j-worker-1", "--", "ls", "-n", "$(A)"]


@pytest.mark.extended
def test_following_outlives_the_kubelet_and_repeats_no_line(tools, tmp_path):
    with LocalCluster(tmp_path, tools, nodes=1) as cluster:
        key, kubelet = "default/j-worker-0", cluster.children["simulator"]
        with running(cluster.kubeconfig, "job run j --image a -f") as (process, until):
            until("[simulated]")
            annotate_pod(cluster, key, log="one")
            until("one\n")
            kubelet.stop()
            annotate_pod(cluster, key, log="one\ntwo")
            until("cannot read the log of pod j-worker-0", "trying again")
            kubelet.start()
            until("two\n")
            annotate_pod(cluster, key, run_time="0s")
            seen = until("is Completed")
            assert process.wait(waiting.TIMEOUT) == 0
    assert [seen.count(line) for line in ("one\n", "two\n")] == [1, 1]
    assert sum("[simulated]" in line for line in seen) == 2


def test_the_simulated_kubelet_shows_logs_only_to_the_api_server(cluster, namespace, ann):
    def port():
        status = cluster.kube.get(kinds.NODE, "node-0")["status"]
        return status["daemonEndpoints"]["kubeletEndpoint"]["Port"]

    tls = ann.run(ann.client.credentials()).tls
    with closing(HTTPSConnection(LOOPBACK, wait_until(port), context=tls)) as connection:
        connection.request("GET", f"/containerLogs/{namespace}/j-worker-0/main")
        assert connection.getresponse().status == 403


def test_a_job_that_can_never_start_is_accepted_with_a_warning(cluster, namespace, ann, me):
    with Queues(cluster.kube, prefix=f"{namespace}-") as queues:
        small = queues.add("small", capability={GPU: "2"})
        for flags, why in {
            "--gpus 5": f"a pod asks for 5 {GPU}, and no node has more than 4",
            "--gpus 3 --replicas 5": "it needs 5 of these pods at once, and the nodes can hold 4",
            "--node-selector pool=a100": "no node matches its nodeSelector",
            f"--gpus 1 --replicas 3 -q {small}": f'queue "{small}" is capped at 2',
        }.items():
            command = [cluster.tools["kubectl"], "apply", "--dry-run=server", "-f-"]
            manifest = printed(me, f"job run j --image a {flags} --dry-run -o yaml")
            result = subprocess.run(
                command,
                input=manifest,
                env=ann.environment,
                capture_output=True,
                text=True,
                check=True,
            )
            (line,) = result.stderr.splitlines()
            assert line.startswith("Warning: spec.")
            assert why in line
    assert (
        "Warning: spec.tasks[0].template.spec: this Job can never"
        in maar(me, "job run j --image a --gpus 5").stderr
    )
    assert maar(me, "job run fits --image a --gpus 4 --replicas 4").stderr == ""
