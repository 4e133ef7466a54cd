"""Topology spread constraints."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, FilterPlugin, Score, ScorePlugin
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.podindex.index import PodIndexer
from maar.scheduler.plugins.podindex.tally import Tally, around, by_domain, each_node_alone
from maar.scheduler.plugins.podindex.terms import SpreadTerm, terms_of
from maar.scheduler.plugins.predicates.node_affinity import NodeAffinity
from maar.scheduler.plugins.predicates.taints import Taints

_HOSTNAME = "kubernetes.io/hostname"
_CACHED_CONSTRAINTS = 128


class _Eligible(NamedTuple):
    """The nodes that a constraint spreads over."""

    codes: Ints
    """Each node's domain, or -1 if its pods do not count."""
    domains: Ints


class _Spreading:
    def __init__(self, cache: Cache) -> None:
        self._nodes = cache.nodes
        self._pods = cache.tracker(PodIndexer)
        self._affinity = NodeAffinity(cache.nodes)
        self._taints = Taints(cache.nodes)
        generations = cache.nodes.generations
        self._eligibles = Memo(self._find, lambda: generations.predicates, _CACHED_CONSTRAINTS)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return any(pod.shape.peer_terms for pod in pods)

    def _key(self, pod: Pod, terms: Sequence[SpreadTerm]) -> Hashable | None:
        sets = (term.selector_for(pod) for term in terms)
        return tuple((pods, pods.has(pod, self._pods.namespaces)) for pods in sets) or None

    def _tallies(self, pod: Pod, term: SpreadTerm) -> list[Tally]:
        pods = term.selector_for(pod)
        # Unlike other empty selectors, this one counts no pod.
        return [self._pods.placed.members.of(pods)] if pods.selector else []

    def _eligible(self, shape: Shape, term: SpreadTerm, terms: Sequence[SpreadTerm]) -> _Eligible:
        labels = tuple(each.label for each in terms)
        key = (shape.node_terms, labels, term.label, term.honours_affinity, term.honours_taints)
        return self._eligibles(shape, term, terms, key=key)

    def _find(self, shape: Shape, term: SpreadTerm, terms: Sequence[SpreadTerm]) -> _Eligible:
        masks = [self._labelled(terms)]
        if term.honours_affinity:
            masks += [each.allowed for each in self._affinity.filter_nodes(shape)]
        if term.honours_taints:
            masks += [each.allowed for each in self._taints.filter_nodes(shape)]
        counted, codes = np.logical_and.reduce(masks), self._nodes.label_values(term.label).codes
        return _Eligible(np.where(counted, codes, -1), np.unique(codes[counted]))

    def _labelled(self, terms: Sequence[SpreadTerm]) -> Mask:
        masks = [self._nodes.label_values(term.label).codes >= 0 for term in terms]
        labelled: Mask = np.logical_and.reduce(masks)
        return labelled


class Spread(_Spreading, FilterPlugin):
    hints = EventType.PODS | EventType.FREED

    def filter_key(self, pod: Pod) -> Hashable | None:
        return self._key(pod, terms_of(pod).spread) if pod.shape.peer_terms else None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        terms = terms_of(pod).spread
        for term in terms:
            codes = self._nodes.label_values(term.label).codes
            yield Verdict(codes >= 0, f"no label {term.label} to spread over")
            eligible = self._eligible(pod.shape, term, terms)
            counts = by_domain(self._tallies(pod, term), eligible.codes)
            too_few = len(eligible.domains) < term.min_domains
            least = 0 if too_few else counts[eligible.domains].min()
            itself = term.selector_for(pod).has(pod, self._pods.namespaces)
            reason = f"the spread over {term.label} would exceed maxSkew {term.max_skew}"
            if too_few:
                reason += f", with fewer domains than minDomains {term.min_domains}"
            yield Verdict(counts[codes] <= least + term.max_skew - itself, reason)


class PreferredSpread(_Spreading, ScorePlugin):
    def __init__(self, cache: Cache, weight: int) -> None:
        super().__init__(cache)
        self._weight = weight

    def score_key(self, pod: Pod) -> Hashable | None:
        return self._key(pod, terms_of(pod).preferred_spread) if pod.shape.peer_terms else None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        terms = terms_of(pod).preferred_spread
        scored = feasible & self._labelled(terms)
        if not scored.any():
            return 0.0
        crowding = np.zeros(self._nodes.size)
        for term in terms:
            if term.label == _HOSTNAME:
                codes = each_node_alone(self._nodes.size)
                counts = around(self._tallies(pod, term), codes)
            else:
                codes = self._nodes.label_values(term.label).codes
                eligible = self._eligible(pod.shape, term, terms)
                counts = by_domain(self._tallies(pod, term), eligible.codes)[codes]
            # A pod weighs more among many small domains, and a wide maxSkew dulls the contrast.
            domains = np.count_nonzero(np.bincount(codes[scored]))
            crowding += counts * math.log(domains + 2) + (term.max_skew - 1)
        crowding = np.floor(crowding + 0.5)
        least, most = crowding[scored].min(), crowding[scored].max()
        part = (most + least - crowding) / most if most else 1.0
        return np.where(scored, self._weight * MAX_SCORE * part, 0.0)
