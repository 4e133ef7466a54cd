"""Runs contestants one after another, and prints how they compare."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from maar.local.tools import Tools


@dataclass(frozen=True)
class Result:
    seconds: float
    cpu_seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Race:
    """A contestant starts its own fresh control plane in the folder that it is given.

    The first contestant is Maar, and the second is the one to beat.
    """

    title: str
    contestants: dict[str, Callable[[Path, Tools], Result]]

    def run(self, tools, directory, *, only=None):
        width = max(map(len, self.contestants))
        print(f"  {'':{width}}  {'wall':>9}  {'CPU':>8}  {'peak memory':>11}", flush=True)
        results = {}
        for name, contestant in self.contestants.items():
            if only in (None, name):
                print(f"  {name:{width}}", end="", flush=True)
                result = contestant(directory / re.sub(r"\W+", "-", name), tools)
                results[name] = result
                print(
                    f"  {result.seconds:7.2f} s  {result.cpu_seconds:6.1f} s"
                    f"  {result.peak_mib:7.0f} MiB",
                    flush=True,
                )
        if len(results) > 1:
            (maar, ours), (rival, theirs), *_ = results.items()
            ratio = theirs.seconds / ours.seconds
            print(f"\n  {maar} runs at {ratio:.2f} times the speed of {rival}.")


def cpu_seconds(children):
    """So far, for these children of a control plane and their descendants."""
    return sum(sum(process.cpu_times()[:2]) for process in _processes(children))


def result_of(children, seconds, *, cpu_before=0):
    """`cpu_before` leaves out what the children used before the clock started."""
    peaks_kib = [
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        for process in _processes(children)
    ]
    return Result(seconds, cpu_seconds(children) - cpu_before, sum(peaks_kib) / 1024)


def _processes(children):
    for child in children:
        process = psutil.Process(child.pid)
        yield process
        yield from process.children(recursive=True)
