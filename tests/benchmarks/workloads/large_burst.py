"""The burst, on the largest cluster that Kubernetes supports."""

from math import ceil

from tests.benchmarks.burst import Burst
from tests.benchmarks.schedulers import WITH_THE_BEST


def race(scale):
    burst = Burst(nodes=ceil(5000 * scale), gangs=ceil(1000 * scale), starts=WITH_THE_BEST)
    return burst.race("from the scheduler's start to the last bind")
