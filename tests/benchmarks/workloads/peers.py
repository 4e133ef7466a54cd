"""Gangs whose members keep off each other's nodes, and spread evenly over the zones."""

from collections import Counter, defaultdict
from math import ceil

from tests.benchmarks.burst import GANG_SIZE, Burst
from tests.benchmarks.scene import ZONES
from tests.support.peers import ZONE, apart_from, spread


def race(scale):
    burst = Burst(
        nodes=max(ceil(1000 * scale), GANG_SIZE),
        gangs=ceil(500 * scale),
        pod_options=_pod_options,
        check=_check,
    )
    return burst.race(f"each gang with anti-affinity by node and a spread over {ZONES} zones")


def _pod_options(gang, _):
    return {
        "cpu": 1,
        "memory": "1Gi",
        "labels": {"app": "training", "gang": gang},
        "affinity": apart_from({"app": "training", "gang": gang}),
        "topologySpreadConstraints": [spread({"gang": gang}, ZONE)],
    }


def _check(pods):
    homes = defaultdict(list)
    for pod in pods:
        homes[pod["metadata"]["labels"]["gang"]].append(pod["spec"]["nodeName"])
    for gang, nodes in homes.items():
        assert len(set(nodes)) == len(nodes), f"{gang} has two members on one node"
        zones = Counter(int(node.removeprefix("node-")) % ZONES for node in nodes)
        counts = [zones[zone] for zone in range(ZONES)]
        assert max(counts) - min(counts) <= 1, f"{gang} is spread unevenly: {counts}"
