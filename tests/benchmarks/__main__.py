"""Races Maar against Kubernetes' own components: `python -m tests.benchmarks [WORKLOAD...]`.

A workload is a module in `workloads/`, with `race(scale)` that returns a `Race`.
"""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from maar.local.errors import LocalClusterError
from maar.local.tools import KUBERNETES_VERSION, install_tools

DEFAULT = ["burst", "idle", "churn", "preemption", "jobs"]
_ALL = sorted(path.stem for path in (Path(__file__).parent / "workloads").glob("*.py"))
WORKLOADS = list(dict.fromkeys(DEFAULT + _ALL))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    choices = f"all, or any of {', '.join(WORKLOADS)}; by default the first {len(DEFAULT)}"
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", default=DEFAULT, help=choices)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the cluster's size")
    parser.add_argument("--only", metavar="NAME", help="run one contestant, such as Maar")
    parser.add_argument("--runs", type=int, default=1, help="repeat, and print the medians")
    parser.add_argument("--dir", type=Path, help="keep the logs here")
    options = parser.parse_args()
    names = WORKLOADS if options.workloads == ["all"] else options.workloads
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"no workload {min(unknown)!r}: choose from {', '.join(WORKLOADS)}")
    if options.scale <= 0 or options.runs <= 0:
        parser.error("--scale and --runs must be more than 0")

    tools = install_tools(print)
    cores = len(os.sched_getaffinity(0))
    print(f"Kubernetes {KUBERNETES_VERSION}; {cores} cores, shared with the control plane")
    with tempfile.TemporaryDirectory(prefix="maar-bench-") as scratch:
        for name in names:
            race = importlib.import_module(f"tests.benchmarks.workloads.{name}").race(options.scale)
            print(f"\n{name}: {race.title}\n", flush=True)
            race.run(
                tools, (options.dir or Path(scratch)) / name, only=options.only, runs=options.runs
            )


if __name__ == "__main__":
    try:
        main()
    except LocalClusterError as error:
        raise SystemExit(f"Error: {error}") from error
