"""Kubernetes' own preferences among the nodes that fit."""

from collections.abc import Iterator

from maar.api.arguments import NodeOrderArguments
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.plugins.nodeorder.load import LoadPreferences
from maar.scheduler.plugins.peers import peer_preferences


def node_order(cluster: Cluster, arguments: NodeOrderArguments) -> Iterator[object]:
    yield LoadPreferences(arguments)
    yield from peer_preferences(cluster, arguments)
