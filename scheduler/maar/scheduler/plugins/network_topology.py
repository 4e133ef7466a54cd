"""Keeps whole racks whole: pods without a topology go where gangs have pods already."""

from collections.abc import Callable, Sequence

import numpy as np

from maar.api.quantity import PODS
from maar.config.arguments import NetworkTopologyArguments
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, DomainScorer
from maar.scheduler.plugins.gpupack.supply import is_device
from maar.scheduler.plugins.podindex.terms import terms_of
from maar.scheduler.plugins.predicates.node_affinity import node_affinity_of

# Together they stay below the least that gpupack gives for a node.
_BEGUN, _FULLNESS = 0.8, 0.28
# With gpupack's points they would outweigh a stated preference, so there they only break ties.
_BESIDE_PREFERENCES = 0.05


class DomainPack(DomainScorer):
    """Arrays by domain have one more entry, in front, for the nodes that are in none."""

    def __init__(self, cache: Cache, arguments: NetworkTopologyArguments) -> None:
        self._nodes = cache.nodes
        self._network = cache.network
        self._scale = MAX_SCORE * arguments.weight
        self._weights = arguments.weights
        self._fading = arguments.fading

    def score_domains(self, pods: Sequence[Pod], slots: Callable[[], Ints]) -> Floats | None:
        pod = pods[0]
        if pod.shape.is_service or _has_topology(pod):
            return None
        # Tier 0 is single nodes, which are for the other plugins to choose among.
        tiers = [tier for number, tier in self._network.tiers.items() if number]
        if not tiers:
            return None
        inventory = self._nodes.inventory
        has_pods = inventory.used[PODS] > inventory.foreign[PODS]
        weights = self._fading ** np.arange(len(tiers))
        leaves, begun = tiers[0].codes + 1, _begun(tiers[0], has_pods)
        fullness = weights[0] * self._fullness(tiers[0], pod.shape)[leaves]
        for tier, weight in zip(tiers[1:], weights[1:], strict=True):
            own = (self._fullness(tier, pod.shape) + _begun(tier, has_pods)) / 2
            fullness += weight * own[tier.codes + 1]
        fullness /= weights.sum()
        if len(pods) > 1:
            begun = _to_begin(tiers, begun, fullness, slots(), len(pods))
        scale = self._scale * (_BESIDE_PREFERENCES if _has_preferences(pod) else 1)
        scores: Floats = scale * (_BEGUN * begun[leaves] + _FULLNESS * fullness)
        return scores

    def _fullness(self, tier: Tier, shape: Shape) -> Floats:
        """Of what other schedulers' pods leave, with one more such pod."""
        inventory, codes, size = self._nodes.inventory, tier.codes + 1, len(tier.paths) + 1
        parts, total = np.zeros(size), 0
        for name, amount in shape.requests.items():
            if weight := self._weights.get(name, int(is_device(name))):
                foreign = inventory.foreign[name]
                offered = np.bincount(codes, inventory.allocatable[name] - foreign, size)
                used = np.bincount(codes, inventory.used[name] - foreign, size)
                parts += weight * np.minimum((used + amount) / np.maximum(offered, 1), 1)
                total += weight
        parts /= max(total, 1)
        parts[0] = 1
        return parts


def _begun(tier: Tier, has_pods: Mask) -> Mask:
    """A node in no domain breaks none, so it is as good as one in a begun domain."""
    begun = np.zeros(len(tier.paths) + 1, np.bool_)
    begun[tier.codes[has_pods] + 1] = begun[0] = True
    return begun


def _to_begin(tiers: list[Tier], begun: Mask, fullness: Floats, slots: Ints, count: int) -> Mask:
    """The begun leaves, and just enough whole ones for the pods that those cannot take."""
    leaves = tiers[0].codes + 1
    room = np.bincount(leaves, slots, len(begun))
    if (left := count - room[begun].sum()) <= 0:
        return begun
    whole = np.flatnonzero(~begun & (room > 0))
    members = np.zeros(len(begun), np.int64)
    members[leaves] = np.arange(len(leaves))
    nodes = members[whole]
    whole = whole[np.lexsort([*(tier.codes[nodes] for tier in tiers), -fullness[nodes]])]
    wanted = begun.copy()
    wanted[whole[: np.searchsorted(room[whole].cumsum(), left) + 1]] = True
    return wanted


def _has_topology(pod: Pod) -> bool:
    of_gang = pod.gang and any(pod.gang.spec.root.topology)
    return bool(of_gang or (pod.subjob and any(pod.subjob.policy.topology)))


def _has_preferences(pod: Pod) -> bool:
    rules = pod.gang.spec.task_rules if pod.gang else None
    if (pod.gang and pod.gang.spec.anti_affinity.preferred) or (
        rules and pod.task in rules.related
    ):
        return True
    if pod.shape.peer_terms and (terms_of(pod).preferences or terms_of(pod).preferred_spread):
        return True
    return bool(node_affinity_of(pod.shape).get("preferredDuringSchedulingIgnoredDuringExecution"))
