import asyncio
import sys

import psutil
import pytest

from maar.operator import supervisor
from maar.operator.supervisor import Supervisor, next_backoff
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("last", "ran_seconds", "expected"),
    [
        pytest.param(0, 1, 0.25, id="the first restart is quick"),
        pytest.param(2, 1, 4, id="a crash loop doubles the wait"),
        pytest.param(30, 1, 30, id="up to a limit"),
        pytest.param(30, 600, 0.25, id="a long run starts afresh"),
    ],
)
def test_backoff(last, ran_seconds, expected):
    assert next_backoff(last, ran_seconds=ran_seconds) == expected


def test_a_child_that_ignores_sigterm_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_STOP_SECONDS", 0.1)
    pid_file = tmp_path / "pid"
    script = (
        "import os, signal, sys; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
        "print(os.getpid(), file=open(sys.argv[1], 'w'), flush=True); signal.pause()"
    )
    with Supervisor([sys.executable, "-c", script, str(pid_file)]):
        pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))
    assert not psutil.pid_exists(pid)


def test_a_child_that_exited_is_a_fault():
    with Supervisor([sys.executable, "-c", "raise SystemExit(3)"]) as child:
        wait_until(lambda: child.fault() == "the scheduler exited with status 3")


def test_a_child_without_a_heartbeat_is_a_fault_until_it_is_killed_and_replaced(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(supervisor, "_UNHEALTHY_SILENCE_SECONDS", 0.3)
    stuck = tmp_path / "stuck"
    script = 'if rm "$0"; then exec sleep 600; fi; while printf . >&0; do sleep 0.05; done'
    stuck.touch()

    async def until(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.02)

    async def supervise(child):
        restarting = asyncio.create_task(child.restart_on_exit())
        await until(lambda: "stuck for" in child.fault() and not stuck.exists())
        with monkeypatch.context() as patch:
            patch.setattr(supervisor, "_FATAL_SILENCE_SECONDS", 0.3)
            await until(lambda: child.fault() == "the scheduler exited with status -9")
        await asyncio.sleep(1)
        await until(lambda: child.fault() == "")
        restarting.cancel()

    with Supervisor(["sh", "-c", script, str(stuck)]) as child:
        asyncio.run(supervise(child))
