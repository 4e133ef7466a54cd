"""Many small gangs, with no constraint but their requests."""

from math import ceil

from tests.benchmarks.burst import Burst
from tests.benchmarks.race import Race


def race(scale):
    burst = Burst(
        nodes=ceil(1000 * scale),
        gangs=ceil(500 * scale),
        pod_options=lambda gang: {"cpu": 1, "memory": "1Gi"},
    )
    return Race(f"{burst.size}, from the scheduler's start to the last bind", burst.contestants())
