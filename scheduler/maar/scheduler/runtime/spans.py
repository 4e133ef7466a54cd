"""The annotations that say where in the network a gang is."""

from maar.api import keys
from maar.api.spans import Span, encode_spans
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import PodState
from maar.scheduler.cache.states import Finished


def span_annotations(cache: Cache, gang: Gang) -> dict[str, str | None]:
    """None removes one. A finished gang keeps those that it has."""
    topology, network = gang.spec.root.topology, cache.network
    tiers = list(network.tiers.values()) if network.is_defined else []
    labels = dict.fromkeys(filter(None, (topology.required, topology.preferred)))
    own = [cache.nodes.tier(each) for each in labels if all(each != t.label for t in tiers)]
    nodes = _nodes_of(cache, gang) if tiers or own else []
    if not nodes and isinstance(gang.state, Finished):
        return {}
    spans = [
        Span.of(tier.name, names)
        for tier in (
            sorted([*tiers[::-1], *own], key=lambda each: len(each.paths)) if nodes else ()
        )
        if (names := [tier.paths[code][-1] for code in tier.domains_of(nodes).tolist()])
    ]
    hypernode = None
    for tier in tiers if nodes and not network.labels else ():
        if (codes := tier.codes[nodes]).min() == codes.max() >= 0:
            hypernode = tier.paths[codes[0]][-1]
            break
    return {
        keys.DOMAINS: encode_spans(spans) if spans else None,
        keys.ALLOCATED_HYPERNODE: hypernode,
    }


def _nodes_of(cache: Cache, gang: Gang) -> list[int]:
    """Members that succeeded count, or the record would shrink as the gang ends."""
    done = (pod for pod in gang.pods.values() if pod.state is PodState.SUCCEEDED)
    nodes = [pod.node for pod in gang.placed.values()]
    nodes += [cache.nodes.by_name.get(pod.view.spec.node_name) for pod in done]
    return [node.index for node in nodes if node]
