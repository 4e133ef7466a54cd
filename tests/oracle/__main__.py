"""Prints how often the scheduler misses a placement that exists: python -m tests.oracle"""

import argparse
import sys

from tests.oracle import puzzles, rack_trials, racks, trials

_TRIALS = dict.fromkeys(puzzles.FAMILIES, trials) | dict.fromkeys(racks.FAMILIES, rack_trials)

parser = argparse.ArgumentParser(prog="python -m tests.oracle", description=__doc__)
parser.add_argument("families", nargs="*", metavar="FAMILY", help="; ".join(_TRIALS))
parser.add_argument("--puzzles", type=int, default=1000, help="of each family (default: 1000)")
parser.add_argument("--seed", type=int, default=0, help="of the first puzzle (default: 0)")
options = parser.parse_args()
if unknown := set(options.families) - _TRIALS.keys():
    parser.error(f"no family {min(unknown)!r}: choose from {'; '.join(_TRIALS)}")

print(
    f"{'Gang':26}{'Could fit':>10}{'Missed':>8}{'Rate':>8}{'Wrong':>7}"
    f"{'More spines':>13}{'More racks':>12}  First seeds"
)
any_wrong = False
for family in options.families or _TRIALS:
    seeds = range(options.seed, options.seed + options.puzzles)
    outcome = _TRIALS[family].try_family(family, seeds)
    missed, wrong = len(outcome.missed), len(outcome.wrong)
    rate = missed / max(outcome.solvable, 1)
    faulty, wider = outcome.wrong + outcome.missed, ""
    if isinstance(outcome, rack_trials.RackOutcome):
        faulty += outcome.more_spines + outcome.more_racks
        wider = f"{len(outcome.more_spines):13}{len(outcome.more_racks):12}"
    first = " ".join(map(str, faulty[:5]))
    print(
        f"{family:26}{outcome.solvable:10}{missed:8}{rate:8.2%}{wrong:7}{wider:25}  {first}",
        flush=True,
    )
    any_wrong |= bool(wrong)
sys.exit(any_wrong)
