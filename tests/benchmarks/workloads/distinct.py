"""A burst in which no two pods ask for the same, so that no answer serves two."""

from math import ceil

from tests.benchmarks.burst import Burst


def race(scale):
    burst = Burst(nodes=ceil(1000 * scale), gangs=ceil(500 * scale), pod_options=_pod_options)
    return burst.race("every pod with its own CPU and memory requests")


def _pod_options(_, number):
    return {"cpu": f"{500 + number % 997}m", "memory": f"{1024 + number}Mi"}
