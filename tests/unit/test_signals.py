"""A signal ends the local cluster's owner, at whichever line it arrives."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, signal, sys, time
from pathlib import Path
from maar.local.children import Child
from maar.local.signals import interrupted_by_signals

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
    ],
)
def test_a_signal_is_not_lost_where_python_drops_exceptions(moment, lines, tmp_path):
    command = [sys.executable, "-c", PROGRAM, moment, tmp_path]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ended.stdout.splitlines(), ended.stderr) == (lines, "")
