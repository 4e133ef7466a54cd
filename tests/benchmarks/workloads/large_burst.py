"""The burst, on the largest cluster that Kubernetes supports."""

from math import ceil

from tests.benchmarks.burst import Burst


def race(scale):
    burst = Burst(nodes=ceil(5000 * scale), gangs=ceil(1000 * scale))
    return burst.race("from the scheduler's start to the last bind")
