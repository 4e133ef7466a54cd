"""A small gang on a cluster that has nothing else to do."""

from math import ceil

from tests.benchmarks.latency import MEMBERS, latency_race
from tests.benchmarks.schedulers import WITH_THE_BEST


def race(scale):
    nodes = ceil(1000 * scale)
    title = f"a gang of {MEMBERS} on {nodes:,} idle nodes"
    return latency_race(title, nodes=nodes, stuck_pods=0, starts=WITH_THE_BEST)
