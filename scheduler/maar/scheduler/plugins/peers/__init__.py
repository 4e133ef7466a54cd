"""Rules and preferences that depend on the other pods: ports, affinity and spread."""

from collections.abc import Iterator

from maar.api.arguments import NodeOrderArguments, PredicatesArguments
from maar.scheduler.cluster.state import Cluster


def peer_rules(cluster: Cluster, arguments: PredicatesArguments) -> Iterator[object]:
    yield from ()


def peer_preferences(cluster: Cluster, arguments: NodeOrderArguments) -> Iterator[object]:
    yield from ()
