"""Runs contestants one after another, and prints how they compare."""

import re
import statistics
from collections.abc import Callable
from dataclasses import astuple, dataclass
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

    def run(self, tools, directory, *, only=None, runs=1):
        """Contestants take turns, so that a change in the machine's speed touches them all."""
        results = {name: [] for name in self.contestants if only in (None, name)}
        if not results:
            raise SystemExit(f"no contestant {only!r}: choose from {', '.join(self.contestants)}")
        print(f"  {'':{self._width}}  {'wall':>9}  {'CPU':>8}  {'peak memory':>11}", flush=True)
        for run in range(runs):
            for name, so_far in results.items():
                folder = directory / re.sub(r"\W+", "-", f"{name} {run}")
                so_far.append(self.contestants[name](folder, tools))
                self._print(name, so_far[-1])
        medians = {name: _median(each) for name, each in results.items()}
        if runs > 1:
            print(f"\n  Medians of {runs} runs:")
            for name, result in medians.items():
                self._print(name, result)
        if len(medians) > 1:
            (maar, ours), (rival, theirs), *_ = medians.items()
            ratio = theirs.seconds / ours.seconds
            print(f"\n  {maar} runs at {ratio:.2f} times the speed of {rival}.")

    @property
    def _width(self):
        return max(map(len, self.contestants))

    def _print(self, name, result):
        print(
            f"  {name:{self._width}}  {result.seconds:7.2f} s  {result.cpu_seconds:6.1f} s"
            f"  {result.peak_mib:7.0f} MiB",
            flush=True,
        )


def _median(results):
    return Result(*map(statistics.median, zip(*map(astuple, results), strict=True)))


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
