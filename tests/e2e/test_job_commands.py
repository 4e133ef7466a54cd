"""`maar job run`, `logs`, `view` and `exec`, with real containers."""

import os
import subprocess
import sys

import pytest

from maar.local.tools import install_tools
from tests.e2e.workloads import BUSYBOX, UNTIL_STOPPED, example, image_of_example
from tests.support import waiting


@pytest.fixture
def maar(kube, namespace):
    path = f"{install_tools()['kubectl'].parent}{os.pathsep}{os.environ['PATH']}"

    def call(words, *command):
        arguments = ["-n", namespace, "job", *words.split(), *(["--", *command] if command else [])]
        return subprocess.run(
            [sys.executable, "-m", "maar.cli", *arguments],
            env=kube.environment | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=waiting.TIMEOUT,
        )

    return call


def test_arguments_reach_the_container_as_typed(maar):
    words = ["a b", "$(HOME)", "$(A)", "$$", "$$(A)", "'\"", "", "--help", "é"]
    result = maar(f"run j --image {BUSYBOX} -e A=set -f", "printf", r"<%s>\n", *words)
    assert (result.returncode, result.stdout.splitlines()) == (0, [f"<{each}>" for each in words])


def test_every_line_of_every_rank_comes_once_and_without_escapes(maar):
    script = r"seq 500; sleep 3; seq 501 1000; printf '\033[2Jdone'"
    followed = maar(f"run j --image {BUSYBOX} --replicas 2 -f", "sh", "-c", script).stdout
    lines = [*map(str, range(1, 1001)), "done"]
    for text in (followed, maar("logs j").stdout):
        for pod in ("[j-worker-0] ", "[j-worker-1] "):
            assert [each.removeprefix(pod) for each in text.splitlines() if pod in each] == lines
    assert maar("logs j --rank 1 --tail 2").stdout.splitlines() == lines[-2:]


def test_an_oom_kill_is_named_with_the_last_lines(maar):
    script = "echo loading; sleep 2; exec dd if=/dev/zero of=/dev/null bs=200M"
    assert maar(f"run j --image {BUSYBOX} --memory 32Mi -f", "sh", "-c", script).returncode == 137
    view = " ".join(maar("view j").stdout.split())
    assert "Exit code: 137 Cause: OOMKilled" in view
    assert "| loading" in view


def test_exec_reaches_the_rank_and_exits_as_its_command(maar):
    maar(f"run j --image {BUSYBOX} --replicas 2", "sh", "-c", UNTIL_STOPPED)
    waiting.wait_until(lambda: "2/2" in maar("list").stdout)
    result = maar("exec j --rank 1", "sh", "-c", "echo $VC_TASK_INDEX; exit 5")
    assert (result.returncode, result.stdout) == (5, "1\n")


def test_pytorch_ranks_find_each_other(maar):
    command = example("pytorch")["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["command"]
    flags = f"--image {image_of_example('pytorch')} --framework pytorch --replicas 2"
    result = maar(f"run j {flags} -f", *command)
    assert result.returncode == 0, result.stderr
    assert "[j-worker-0] rank 1 of 2: the sum is 1" in result.stdout


def test_mpirun_finds_the_workers_with_no_flag(maar):
    flags = f"--image {image_of_example('mpi')} --framework mpi --replicas 2"
    result = maar(f"run j {flags} -f", "mpirun", "--allow-run-as-root", "--pernode", "hostname")
    assert result.returncode == 0, result.stderr
    assert {"[j-launcher-0] j-worker-0", "[j-launcher-0] j-worker-1"} <= set(
        result.stdout.splitlines()
    )
