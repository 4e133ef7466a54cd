"""`maar job list` against `kubectl get vcjob`, each from its start to its exit."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from maar.api import kinds
from maar.local.controlplane import ControlPlane
from tests.support import objects
from tests.support.actions import backdate_crds

_WARM_UP = 2


@dataclass(frozen=True)
class StartUp:
    """In the place of a Race: both commands take turns against one API server."""

    title: str
    sizes: tuple[int, ...]
    rounds: int

    def run(self, tools, directory, *, only=None, runs=1):
        commands = (
            [tools["kubectl"], "get", "vcjob"],
            [Path(sys.executable).with_name("maar"), "job", "list"],
        )
        print(f"  {'Jobs':>5}  {'kubectl':>9}  {'maar':>9}  {'ratio':>5}  {'in CPU':>6}")
        with ControlPlane(directory, tools) as plane:
            backdate_crds(plane.kube)
            for made, size in zip((0, *self.sizes), self.sizes, strict=False):
                plane.kube.create_all(kinds.JOB, (objects.job(f"j{n}") for n in range(made, size)))
                # The first rounds fill kubectl's discovery cache and Python's of bytecode.
                rounds = [
                    [
                        _timed(command, plane.kube.environment, lines=size + 1)
                        for command in commands
                    ]
                    for _ in range(_WARM_UP + self.rounds * runs)
                ][_WARM_UP:]
                (theirs, their_cpu), (ours, our_cpu) = (
                    map(statistics.median, zip(*times, strict=True))
                    for times in zip(*rounds, strict=True)
                )
                cells = f"{theirs * 1000:6.0f} ms  {ours * 1000:6.0f} ms  {ours / theirs:5.2f}"
                print(f"  {size:5}  {cells}  {our_cpu / their_cpu:6.2f}", flush=True)
        print("\n  The aim is a ratio of at most 2.")


def race(scale):
    rounds = max(round(30 * scale), 5)
    return StartUp(f"medians of {rounds} starts a run", (10, max(round(1000 * scale), 20)), rounds)


def _timed(command, environment, *, lines):
    """Its wall and CPU seconds."""
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert (status, len(output.splitlines())) == (0, lines), output
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime
