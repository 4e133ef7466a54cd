"""Many small gangs, with no constraint but their requests."""

from math import ceil

from tests.benchmarks.burst import Burst
from tests.benchmarks.schedulers import WITH_THE_BEST


def race(scale):
    burst = Burst(nodes=ceil(1000 * scale), gangs=ceil(500 * scale), starts=WITH_THE_BEST)
    return burst.race("from the scheduler's start to the last bind")
