"""Compares Maar with kube-scheduler on random clusters: `python -m tests.differential`."""

import argparse
import tempfile
from pathlib import Path

from maar.local.controlplane import ControlPlane
from maar.local.errors import LocalClusterError
from maar.local.tools import KUBERNETES_VERSION, install_tools
from tests.differential.compare import compare
from tests.differential.scene import TOPICS

_REPORT_EVERY = 500


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential")
    parser.add_argument("--questions", type=int, default=5000, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the first cluster")
    parser.add_argument("--topics", nargs="+", choices=TOPICS, default=TOPICS)
    options = parser.parse_args()
    if options.questions <= 0:
        parser.error("--questions must be more than 0")

    tools = install_tools(print)
    print(f"kube-scheduler {KUBERNETES_VERSION}; topics: {', '.join(options.topics)}", flush=True)
    placeable = pairs = fitting = wrong = 0
    with (
        tempfile.TemporaryDirectory(prefix="maar-differential-") as scratch,
        ControlPlane(Path(scratch), tools, crds=False) as plane,
    ):
        answers = compare(plane, options.questions, first_seed=options.seed, topics=options.topics)
        for count, answer in enumerate(answers, 1):
            placeable += bool(answer.expected)
            pairs += answer.nodes
            fitting += len(answer.expected)
            if not answer.agrees:
                wrong += 1
                print(answer)
            if count % _REPORT_EVERY == 0 or count == options.questions:
                print(
                    f"{count:,} pods ({placeable:,} fit somewhere), {pairs:,} pairs of a pod and"
                    f" a node ({fitting:,} fit): {wrong:,} disagreements",
                    flush=True,
                )
    return bool(wrong)


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except LocalClusterError as error:
        raise SystemExit(f"Error: {error}") from error
