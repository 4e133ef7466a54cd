"""Keeps a gang out of the network domains that hold the PodGroups which it selects."""

from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.api.selectors import matches
from maar.config.arguments import GroupAffinityArguments
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.diagnosis import Diagnosis, Reason, Verdict
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.group_terms import GroupTerm
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod, PodState, reported_state
from maar.scheduler.framework.interfaces import (
    MAX_SCORE,
    DomainScorer,
    FilterPlugin,
    PreFilterPlugin,
)

# As much as nodeorder gives to a pod's own preferences.
_POINTS = 2 * MAX_SCORE
_MOST_TRIES = 3
_LONGEST_NAME = 317


class Peers(Tracker):
    """Where the gangs are that a term selects. It remembers the answers for one gang at a time."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._basis: object = None
        self._taken: dict[GroupTerm, Mask] = {}
        self._selected: set[Gang] = set()

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if pod.gang in self._selected:
            self._basis = None

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.NAMESPACE:
            self._basis = None

    def tier(self, term: GroupTerm) -> Tier | None:
        network = self._cache.network
        number = network.tier_numbers.get(term.tier) if isinstance(term.tier, str) else term.tier
        return None if number is None else network.tiers.get(number)

    def taken(self, gang: Gang, term: GroupTerm) -> Mask:
        """The nodes that share a domain with one. A node in no domain counts as its own."""
        cache = self._cache
        generations = cache.groups.generation, cache.network.generation
        basis = gang.key, *generations, cache.nodes.generations.labels, cache.reservations.in_force
        if basis != self._basis:
            self._basis, self._taken, self._selected = basis, {}, set()
        if term not in self._taken:
            peers = {each for each in cache.gangs.values() if self._selects(gang, term, each)}
            self._selected |= peers
            taken = np.zeros(cache.nodes.size, np.bool_)
            taken[[node.index for node in self._nodes_of(peers)]] = True
            if tier := self.tier(term):
                taken |= np.isin(tier.codes, tier.codes[taken & (tier.codes >= 0)])
            self._taken[term] = taken
        return self._taken[term]

    def _selects(self, gang: Gang, term: GroupTerm, other: Gang) -> bool:
        if other is gang or not (other.group and matches(term.groups, other.group.metadata.labels)):
            return False
        if term.namespaces is None:
            return other.namespace == gang.namespace
        namespace = self._cache.objects[kinds.NAMESPACE].get(other.namespace, {})
        return matches(term.namespaces, namespace.get("metadata", {}).get("labels") or {})

    def _nodes_of(self, gangs: set[Gang]) -> Iterator[Node]:
        by_name = self._cache.nodes.by_name
        for pod in (pod for gang in gangs for pod in gang.pods.values()):
            if pod.node:
                yield pod.node
            # Where a Statement has only taken it away, it still counts: nobody is evicted or moved
            # for the sake of a term.
            is_there = reported_state(pod.view) in (PodState.PLACED, PodState.LEAVING)
            if is_there and (node := by_name.get(pod.view.spec.node_name)):
                yield node
        for reservation in self._cache.reservations.in_force:
            if reservation.gang in gangs:
                yield from (each.node for each in reservation.assignments)


class GroupAntiAffinity(PreFilterPlugin, FilterPlugin):
    hints = EventType.PODS | EventType.FREED

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        network = self._cache.network
        for place, term in enumerate(gang.spec.anti_affinity.required):
            if self._cache.tracker(Peers).tier(term):
                continue
            names = {number: f' ("{name}")' for name, number in network.tier_numbers.items()}
            known = ", ".join(f"{number}{names.get(number, '')}" for number in network.tiers)
            advice = "create HyperNodes, or set topologyLabels in the SchedulerConfig"
            name = ascii(str(term.tier)[:_LONGEST_NAME])[1:-1]
            message = (
                f"topologyAffinity.podGroupAntiAffinity.required[{place}] names the unknown tier"
                f' "{name}"; '
            ) + (f"the tiers are {known}" if known else f"no node is in a network tier: {advice}")
            return Diagnosis(Reason.UNSUPPORTED, message, EventType.NODES, unresolvable=True)
        return None

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def filter_key(self, pod: Pod) -> Hashable | None:
        return pod.gang.key if pod.gang and pod.gang.spec.anti_affinity.required else None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        assert pod.gang
        peers = self._cache.tracker(Peers)
        for term in pod.gang.spec.anti_affinity.required:
            noun = tier.name if (tier := peers.tier(term)) else "node"
            cause = f"its podGroupAntiAffinity rules out this {noun}, which another group has"
            yield Verdict(~peers.taken(pod.gang, term), cause)

    def pre_filter_result(self, pod: Pod) -> Mask:
        allowed: Mask = np.logical_and.reduce(
            [self._cache.nodes.present, *(each.allowed for each in self.filter(pod))]
        )
        return allowed


class PreferredGroupAntiAffinity(DomainScorer):
    def __init__(self, cache: Cache, arguments: GroupAffinityArguments) -> None:
        self._cache = cache
        self._scale = _POINTS * arguments.weight

    def score_domains(self, pods: Sequence[Pod], slots: Callable[[], Ints]) -> Floats | None:
        return self._scores(pods[0].gang) if pods[0].gang else None

    def best_first(self, gang: Gang) -> list[Mask]:
        """Ever larger sets of nodes, for which it gives up ever more. None has all nodes."""
        if (scores := self._scores(gang)) is None:
            return []
        levels = np.unique(scores[self._cache.nodes.present])[:0:-1]
        return [scores >= each for each in levels[:_MOST_TRIES]]

    def _scores(self, gang: Gang) -> Floats | None:
        if not gang.spec.anti_affinity.preferred:
            return None
        peers = self._cache.tracker(Peers)
        if not (terms := list(filter(peers.tier, gang.spec.anti_affinity.preferred))):
            return None
        broken = np.sum([term.weight * peers.taken(gang, term) for term in terms], axis=0)
        scores: Floats = broken * (-self._scale / sum(term.weight for term in terms))
        return scores
