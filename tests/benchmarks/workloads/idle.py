"""A small gang on a cluster that has nothing else to do."""

from math import ceil

from tests.benchmarks.latency import MEMBERS, latency_race


def race(scale):
    nodes = ceil(1000 * scale)
    return latency_race(f"a gang of {MEMBERS} on {nodes:,} idle nodes", nodes=nodes, stuck_pods=0)
