"""`make soak`. See CONTRIBUTING.md."""

import argparse
import random
import signal
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

from maar.local.cluster import LocalCluster
from maar.local.tools import install_tools
from tests.soak.run import cluster_has_claims, plan, run
from tests.soak.stage import staged


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--deadly", type=float, default=0.6, help="the share of the run that kills")
    given = parser.parse_args()
    if given.faults < 1 or not 0 <= given.deadly <= 1:
        parser.error("--faults must be at least 1, and --deadly from 0 to 1")
    say = partial(print, flush=True)
    directory = Path(tempfile.mkdtemp(prefix="maar-soak-"))
    say(f"Logs: {directory}")
    say("Replay:", parser.prog, *(f"--{name}={value}" for name, value in vars(given).items()))
    has_claims = cluster_has_claims()
    faults = plan(given.seed, given.faults, deadly_share=given.deadly, has_claims=has_claims)
    with LocalCluster(directory, install_tools(), nodes=4) as cluster, staged(cluster) as stage:
        interrupted = _first_interrupt()
        outcome = run(
            stage,
            faults,
            seed=given.seed,
            seconds=given.minutes * 60,
            say=say,
            is_cut_short=interrupted.is_set,
        )
    say(outcome.summary)
    say(", ".join(f"{name} {count}" for name, count in sorted(outcome.struck.items())))
    for moment, count in sorted(outcome.moments.items()):
        say(f"Faults that struck {moment}: {count}")
    say(*outcome.growths or ["No process lived long enough to judge its memory."], sep="\n")
    problems = outcome.problems + [f"grew: {each}" for each in outcome.growths if not each.is_flat]
    problems += outcome.untested()
    problems += ["Interrupted before the last fault."] * interrupted.is_set()
    say(*problems or ["Passed."], sep="\n")
    return bool(problems)


def _first_interrupt():
    """One Ctrl-C ends the faults, and the run is judged as usual. A second one aborts it."""
    interrupted = threading.Event()

    def on_interrupt(*_):
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, on_interrupt)
    return interrupted


if __name__ == "__main__":
    sys.exit(main())
