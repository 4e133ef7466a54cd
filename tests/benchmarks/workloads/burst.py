"""Many small gangs, with no constraint but their requests."""

from math import ceil

from tests.benchmarks.burst import Burst


def race(scale):
    burst = Burst(nodes=ceil(1000 * scale), gangs=ceil(500 * scale))
    return burst.race("from the scheduler's start to the last bind")
