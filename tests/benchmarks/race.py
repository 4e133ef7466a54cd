"""Runs contestants one after another, and prints how they compare."""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import psutil

from maar.local.tools import Tools
from tests.benchmarks.referee import await_last_write, count_writes

Figures: TypeAlias = dict[str, float]
"""By heading, with its unit. The first is the time that the race is about."""


@dataclass(frozen=True)
class Race:
    """A contestant starts its own fresh control plane in the folder that it is given.

    The first contestant is compared with each of the others.
    """

    title: str
    contestants: dict[str, Callable[[Path, Tools], Figures]]
    compares: bool = True

    def run(self, tools, directory, *, only=None, runs=1):
        """Contestants take turns, so that a change in the machine's speed touches them all."""
        results = {name: [] for name in self.contestants if only in (None, name)}
        if not results:
            raise SystemExit(f"no contestant {only!r}: choose from {', '.join(self.contestants)}")
        for run in range(runs):
            for name, so_far in results.items():
                folder = directory / re.sub(r"\W+", "-", f"{name} {run}")
                figures = self.contestants[name](folder, tools)
                if not any(results.values()):
                    self._print("", figures, figures)
                so_far.append(figures)
                self._print_figures(name, figures)
        medians = {name: _medians(each) for name, each in results.items()}
        if runs > 1:
            print(f"\n  Medians of {runs} runs:")
            for name, figures in medians.items():
                self._print_figures(name, figures)
        if self.compares and len(medians) > 1:
            self._compare(medians)

    def _compare(self, medians):
        times = ((name, next(iter(each.values()))) for name, each in medians.items())
        (first, ours), *others = times
        print()
        for other, theirs in others:
            print(f"  {first} runs at {theirs / ours:.2f} times the speed of {other}.")

    def _print_figures(self, name, figures):
        digits = (0 if each >= 100 else 1 if each >= 10 else 2 for each in figures.values())
        self._print(name, figures, map("{:,.{}f}".format, figures.values(), digits))

    def _print(self, name, headings, cells):
        row = (f"{cell:>{max(len(each), 7)}}" for each, cell in zip(headings, cells, strict=True))
        print("", name.ljust(max(map(len, self.contestants))), *row, sep="  ", flush=True)


def _medians(results):
    return {heading: statistics.median(each[heading] for each in results) for heading in results[0]}


class Meter:
    """What some children of a control plane cost from now on."""

    def __init__(self, plane, children):
        self.children = children
        self._kube = plane.kube
        self._cpu_before = cpu_seconds(children)
        self._servers = [plane.children[name] for name in ("etcd", "kube-apiserver")]
        self._server_cpu_before = cpu_seconds(self._servers)
        self._writes_before = count_writes(plane.kube)

    def read(self, seconds, *, own_writes=0):
        """At the finish. The CPU stops there; memory and writes count until the last write."""
        cpu = cpu_seconds(self.children) - self._cpu_before
        server_cpu = cpu_seconds(self._servers) - self._server_cpu_before
        trailing = await_last_write(self._kube)
        return {
            "wall s": seconds,
            "CPU s": cpu,
            "servers' CPU s": server_cpu,
            "peak MiB": peak_mib(self.children),
            "API writes": count_writes(self._kube) - self._writes_before - own_writes,
            "last write s": seconds + trailing,
        }


def cpu_seconds(children):
    """So far, for these children of a control plane and their descendants."""
    return sum(sum(process.cpu_times()[:2]) for process in _processes(children))


def peak_mib(children):
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in _processes(children))
    return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) / 1024


def _processes(children):
    for child in children:
        process = psutil.Process(child.pid)
        yield process
        yield from process.children(recursive=True)
