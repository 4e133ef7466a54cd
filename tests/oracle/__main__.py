"""Prints how often the scheduler misses a placement that exists: python -m tests.oracle"""

import argparse
import sys

from tests.oracle.puzzles import FAMILIES
from tests.oracle.trials import try_family

parser = argparse.ArgumentParser(prog="python -m tests.oracle", description=__doc__)
parser.add_argument("--puzzles", type=int, default=1000, help="of each family (default: 1000)")
parser.add_argument("--seed", type=int, default=0, help="of the first puzzle (default: 0)")
options = parser.parse_args()

print(f"{'Gang':26}{'Could fit':>10}{'Missed':>8}{'Rate':>8}{'Wrong':>7}  First seeds")
any_wrong = False
for family in FAMILIES:
    outcome = try_family(family, range(options.seed, options.seed + options.puzzles))
    missed, wrong = len(outcome.missed), len(outcome.wrong)
    rate = missed / max(outcome.solvable, 1)
    seeds = " ".join(map(str, (outcome.wrong + outcome.missed)[:5]))
    print(f"{family:26}{outcome.solvable:10}{missed:8}{rate:8.2%}{wrong:7}  {seeds}", flush=True)
    any_wrong |= bool(wrong)
sys.exit(any_wrong)
