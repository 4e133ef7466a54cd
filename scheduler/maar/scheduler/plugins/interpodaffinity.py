"""Pod affinity and anti-affinity: a pod's own, and that of the other pods toward it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from maar.api.views import PodView
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import MAX_SCORE, FilterPlugin, Score, ScorePlugin
from maar.scheduler.plugins.podindex.index import PodIndexer
from maar.scheduler.plugins.podindex.selectors import SelectorIndex
from maar.scheduler.plugins.podindex.tally import Tally, around
from maar.scheduler.plugins.podindex.terms import Term, terms_of


class PodAffinity(FilterPlugin):
    hints = EventType.PODS | EventType.FREED

    def __init__(self, cache: Cache) -> None:
        self._nodes = cache.nodes
        self._pods = cache.tracker(PodIndexer)
        self._last_read: tuple[PodView | None, int] = (None, 0)
        self._gang_sets = SelectorIndex(self._pods.namespaces)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return any(index.anti_affinity.tallies for index, _ in self._pods.obstacles()) or bool(
            pods[0].gang and self._sets_named_by(pods[0].gang).handles
        )

    def filter_key(self, pod: Pod) -> Hashable | None:
        # Its gang's terms count before their bearers are placed: pod sets are made only once.
        sets = self._sets_named_by(pod.gang).having(pod) if pod.gang else []
        for index, _ in self._pods.obstacles():
            sets += index.anti_affinity.index.having(pod)
        terms = terms_of(pod)
        return frozenset(sets) if sets or terms.affinity or terms.anti_affinity else None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        terms = terms_of(pod)
        if terms.affinity:
            yield from self._near_matches(pod, terms.affinity)
        for index, aside in self._pods.obstacles():
            own = ((term, index.members.of(term.pods)) for term in terms.anti_affinity)
            for term, counts in _counts(self._nodes, own):
                reason = f"its pod anti-affinity rules out this {term.label}{aside}"
                yield Verdict(counts == 0, reason)
            for term, counts in _counts(self._nodes, index.anti_affinity.aimed_at(pod)):
                reason = f"another pod's anti-affinity rules out this {term.label}{aside}"
                yield Verdict(counts == 0, reason)

    def shared_labels(self, pods: Sequence[Pod]) -> Iterable[str]:
        labels: dict[str, None] = {}
        for terms in dict.fromkeys(terms_of(pod).affinity for pod in pods):
            if not terms:
                continue
            wanted = [pod for pod in pods if terms[0].pods.has(pod, self._pods.namespaces)]
            # Pods that must join running pods themselves bring no new domain into play.
            follow = all(terms_of(pod).affinity == terms for pod in wanted)
            if wanted and not (follow and any(each.any() for each in self._match_counts(terms))):
                labels.update(dict.fromkeys(term.label for term in terms))
        return list(labels)

    def _near_matches(self, pod: Pod, terms: Sequence[Term]) -> Iterator[Verdict]:
        counts = self._match_counts(terms)
        # The first of a series of pods that want each other may go anywhere.
        is_first = not any(each.any() for each in counts)
        is_first = is_first and terms[0].pods.has(pod, self._pods.namespaces)
        for term, count in zip(terms, counts, strict=True):
            labelled = self._nodes.label_values(term.label).codes >= 0
            yield Verdict(labelled, f"no label {term.label} for its pod affinity")
            if not is_first:
                yield Verdict(count > 0, f"no pod in this {term.label} meets its pod affinity")

    def _match_counts(self, terms: Sequence[Term]) -> list[Ints]:
        tallies = [self._pods.placed.members.of(terms[0].pods)]
        return [around(tallies, self._nodes.label_values(term.label).codes) for term in terms]

    def _sets_named_by(self, gang: Gang) -> SelectorIndex:
        """Read once for a run of questions. A pod that joins or changes goes last in its gang."""
        newest = next(reversed(gang.pods.values())).view
        if self._last_read[0] is not newest or self._last_read[1] != len(gang.pods):
            self._last_read = newest, len(gang.pods)
            self._gang_sets = SelectorIndex(self._pods.namespaces)
            bearers = {pod.shape: pod for pod in gang.pods.values() if pod.shape.peer_terms}
            for terms in map(terms_of, bearers.values()):
                for term in terms.affinity + terms.anti_affinity:
                    if term.pods not in self._gang_sets.handles:
                        self._gang_sets.add(term.pods)
        return self._gang_sets


class PreferredPodAffinity(ScorePlugin):
    def __init__(self, cache: Cache, weight: int) -> None:
        self._nodes = cache.nodes
        self._index = cache.tracker(PodIndexer).placed
        self._weight = weight

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return bool(self._index.pulls.tallies)

    def score_key(self, pod: Pod) -> Hashable | None:
        sets = self._index.pulls.index.having(pod)
        return frozenset(sets) if sets or terms_of(pod).preferences else None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        own = [(term, self._index.members.of(term.pods)) for term in terms_of(pod).preferences]
        points = np.zeros(self._nodes.size)
        for term, counts in _counts(self._nodes, (*own, *self._index.pulls.aimed_at(pod))):
            points += term.weight * counts
        least, most = points[feasible].min(), points[feasible].max()
        if least == most:
            return 0.0
        score: Score = self._weight * MAX_SCORE * (points - least) / (most - least)
        return score


def _counts(nodes: Nodes, tallies: Iterable[tuple[Term, Tally]]) -> Iterator[tuple[Term, Ints]]:
    """The pods around each node. Terms with the same label and weight are counted as one."""
    alike: dict[tuple[str, int], tuple[Term, list[Tally]]] = {}
    for term, tally in tallies:
        if tally.by_node:
            alike.setdefault((term.label, term.weight), (term, []))[1].append(tally)
    for _, (term, together) in sorted(alike.items()):
        yield term, around(together, nodes.label_values(term.label).codes)
