"""Kubernetes' own hard rules about where a pod may run."""

from collections.abc import Iterator

from maar.api.arguments import PredicatesArguments
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.plugins.peers import peer_rules
from maar.scheduler.plugins.predicates.node_affinity import NodeAffinity
from maar.scheduler.plugins.predicates.taints import Cordons, Taints
from maar.scheduler.plugins.volumes import volume_rules


def predicates(cluster: Cluster, arguments: PredicatesArguments) -> Iterator[object]:
    yield Cordons(cluster.nodes)
    if arguments.node_affinity:
        yield NodeAffinity(cluster.nodes)
    if arguments.taints:
        yield Taints(cluster.nodes)
    yield from peer_rules(cluster, arguments)
    yield from volume_rules(cluster, arguments)
