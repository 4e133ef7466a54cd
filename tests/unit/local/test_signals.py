"""A signal ends the local cluster's owner, at whichever line it arrives."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, subprocess, sys, time, traceback
from pathlib import Path
from maar.local.children import Child, Children
from maar.local.signals import interrupted_by_signals
from maar.local.tools import install_tools

def in_a_fork_hook():
    os.register_at_fork(after_in_parent=lambda: (signal.raise_signal(15), print("hook ended")))
    child = Child("sleeper", ["sleep", "600"], Path(sys.argv[2], "log"))
    try:
        child.start()
    finally:
        print("child known" if child.running else "child lost")

def in_a_finalizer():
    class Garbage:
        def __del__(self):
            signal.raise_signal(15)
    Garbage()

def twice_in_a_finalizer():
    def again(frame, event, _):
        callers = [each.f_code for each, _ in traceback.walk_stack(frame)]
        if event == "c_return" and sys.unraisablehook.__code__ in callers:
            signal.raise_signal(15)
    sys.setprofile(again)
    in_a_finalizer()
    sys.setprofile(None)

def while_children_stop():
    children = Children(Path(sys.argv[2]), temporary=Path(sys.argv[2]))
    first, last = (children.start(name, ["sleep", "600"]) for name in "ab")
    stop = Child.stop
    Child.stop = lambda *args, **options: (signal.raise_signal(15), stop(*args, **options))
    try:
        children.stop()
    finally:
        print("left running" if first.running or last.running else "all stopped")

def during_a_download():
    popen, started = subprocess.Popen, []
    def start(_, **options):
        started.append(popen(["sleep", "600"], **options))
        signal.raise_signal(15)
        return started[0]
    subprocess.Popen = start
    os.environ["XDG_CACHE_HOME"] = sys.argv[2]
    try:
        install_tools()
    finally:
        print("left running" if started[0].poll() is None else "all stopped")

try:
    with interrupted_by_signals():
        globals()[sys.argv[1]]()
        time.sleep(600)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    ("moment", "lines"),
    [
        ("in_a_fork_hook", ["hook ended", "child known", "interrupted"]),
        ("in_a_finalizer", ["interrupted"]),
        ("twice_in_a_finalizer", ["interrupted"]),
        ("while_children_stop", ["all stopped", "interrupted"]),
        ("during_a_download", ["all stopped", "interrupted"]),
    ],
)
def test_a_signal_is_not_lost_and_leaves_no_child(moment, lines, tmp_path):
    command = [sys.executable, "-c", PROGRAM, moment, tmp_path]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.stdout.splitlines(), ended.stderr) == (lines, "")
