"""A small gang behind thousands of pods that cannot start."""

from math import ceil

from tests.benchmarks.latency import MEMBERS, latency_race


def race(scale):
    nodes, pods = ceil(1000 * scale), ceil(5000 * scale)
    title = f"a gang of {MEMBERS} behind {pods:,} stuck pods on {nodes:,} nodes"
    return latency_race(title, nodes=nodes, stuck_pods=pods)
