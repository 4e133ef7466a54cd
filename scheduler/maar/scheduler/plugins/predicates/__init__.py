"""Kubernetes' own hard rules about where a pod may run."""

from collections.abc import Iterator

from maar.api.arguments import PredicatesArguments
from maar.scheduler.cluster.state import Cluster

# As modules, because they import this package's rules about nodes in turn.
from maar.scheduler.plugins import peers, volumes
from maar.scheduler.plugins.predicates.node_affinity import NodeAffinity
from maar.scheduler.plugins.predicates.taints import Cordons, Taints


def predicates(cluster: Cluster, arguments: PredicatesArguments) -> Iterator[object]:
    yield Cordons(cluster.nodes)
    if arguments.node_affinity:
        yield NodeAffinity(cluster.nodes)
    if arguments.taints:
        yield Taints(cluster.nodes)
    yield from peers.peer_rules(cluster, arguments)
    yield from volumes.volume_rules(cluster, arguments)
