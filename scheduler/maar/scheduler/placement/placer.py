"""Puts interchangeable pods on the best nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import numpy as np

from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Assignment, quota_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import (
    DeviceOrder,
    DomainScorer,
    FilterPlugin,
    LoadScorer,
    ScorePlugin,
)
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.best_slots import best_slots
from maar.scheduler.placement.devices import DeviceAssigner
from maar.scheduler.placement.members import affordable
from maar.scheduler.placement.node_rules import NodeRules
from maar.scheduler.placement.ranking import NO_FIT, Ranking, Suitability

# Bounds the table of nodes by pods that one step scores.
_PODS_PER_STEP = 512


@dataclass(frozen=True, slots=True)
class Search:
    """How to look for nodes, when not in the usual way."""

    within: Mask | None = None
    scorer: LoadScorer | None = None
    """Takes the place of every plugin's preferences."""
    releasing: Columns | None = None
    """For a forecast: room to count as free, since the pods that take it will end."""
    ranks: Ints | None = None
    """By node. Scores choose only among those of the lowest rank that has room."""
    first_fit: bool = False
    """Takes places as they come. Only for pods that have no constraints."""
    stands_for_usual: bool = False
    """It differs from the usual search only in the bad nodes that it avoids."""

    @property
    def is_usual(self) -> bool:
        return self is USUAL or self.stands_for_usual

    def restricted(self, nodes: Mask | None) -> "Search":
        if nodes is None:
            return self
        return replace(self, within=nodes if self.within is None else nodes & self.within)

    def allowed_by(self, verdict: Verdict) -> Mask:
        if self.releasing is None or verdict.allowed_later is None:
            return verdict.allowed
        return verdict.allowed_later


USUAL = Search()


class Placer(NodeRules):
    def __init__(self, cache: Cache, framework: Framework) -> None:
        super().__init__(cache, framework)
        self.devices = DeviceAssigner(
            cache.nodes, framework.plugins(DeviceOrder), framework.group_caps
        )

    def place(
        self,
        pod_set: Sequence[Pod],
        statement: Statement,
        search: Search = USUAL,
        quota: Amounts | None = None,
    ) -> int:
        """Places pods from the front of the pod set while they fit. Returns how many.

        What they take comes off the `quota`, in which a resource that is not listed is unlimited.
        """
        if not pod_set:
            return 0
        before, nodes, quota = statement.savepoint, self.nodes.by_index, quota or {}
        if (shape := pod_set[0].shape).devices:
            self._place_with_devices(pod_set, statement, search, quota)
            return statement.savepoint - before
        pod_set = pod_set[: affordable(pod_set, quota)] if quota else pod_set
        for pod, index in zip(
            pod_set, self._choices(pod_set, search) if pod_set else (), strict=False
        ):
            statement.place(Assignment(pod, nodes[index], shape.requests))
        _spend(quota, shape.requests, statement.savepoint - before)
        return statement.savepoint - before

    def place_by_domain(
        self,
        pods: Sequence[Pod],
        statement: Statement,
        search: Search,
        tier: Tier,
        domains: Ints,
        counts: Ints,
    ) -> None:
        """Plain pods of one shape: so many in each of these domains in turn. They must fit."""
        if not pods:
            return
        ranking, places = self.ranking(pods[0].shape, search), np.full(len(tier.paths) + 1, -1)
        places[domains[counts > 0]] = np.arange(np.count_nonzero(counts))
        places = places[tier.codes]
        scores = ranking.scores(places >= 0)
        if (scorers := self._scorers(pods[0])) and not search.scorer:
            extra = sum(
                ranking.as_integer(each.score(pods[0], scores > NO_FIT)) for each in scorers
            )
        else:
            extra = 0
        chosen = best_slots(
            ranking, scores, counts[counts > 0].tolist(), search.ranks, places, extra
        )
        for pod, index in zip(pods, chosen, strict=True):
            statement.place(Assignment.of(pod, self.nodes.by_index[index]))

    def charge_with(
        self, placed: list[Assignment], pod: Pod, statement: Statement, search: Search = USUAL
    ) -> Amounts:
        """What those pods and this one would cost their queue, on the node that it would get."""
        before = statement.savepoint
        is_placed = pod.shape.devices and self.place([pod], statement, search)
        charge = quota_of(placed + statement.placements(since=before))
        statement.discard(since=before)
        add_to(charge, {} if is_placed else pod.shape.requests)
        return charge

    def follow(self, planned: Assignment, statement: Statement) -> bool:
        """Places the pod as it was planned to be, if it fits there now."""
        assignment = self.fits(planned.pod, planned.node) and self.devices.follow(planned)
        if assignment:
            statement.place(assignment)
        return bool(assignment)

    def places(self, pod_set: Sequence[Pod], search: Search) -> int:
        """How many of its pods the nodes have room for. The fewer, the harder the pod set."""
        return int(self.slots(pod_set[0].shape, search).sum(dtype=np.float64))

    def narrowed(self, pod: Pod, search: Search) -> Search:
        """Without the nodes that are closed to the pod for the rest of this cycle."""
        for each in self.constraints(pod):
            if (bounds := each.pre_filter_result(pod)) is not None:
                search = search.restricted(bounds)
        return search

    def allowed_now(self, pod: Pod, search: Search = USUAL) -> Mask:
        """The nodes that every rule allows, whether or not they have room."""
        allowed = self.suitability(pod.shape).allowed
        for verdict in self.verdicts(pod):
            allowed = allowed & search.allowed_by(verdict)
        return allowed

    def ranking(self, shape: Shape, search: Search = USUAL) -> Ranking:
        suitability, scorers = self.suitability(shape), self._framework.plugins(LoadScorer)
        if search.scorer is None and search.releasing is None:
            return self._usual_ranking(shape, suitability)
        if search.scorer:
            suitability = Suitability([], suitability.allowed, np.zeros(self.nodes.size))
            scorers = [search.scorer]
        return Ranking(self.nodes, shape, suitability, scorers, search.releasing)

    def slots(self, shape: Shape, search: Search) -> Ints:
        """How many such pods each node has room for."""
        allowed = self.suitable(shape, search.within)
        return self.nodes.inventory.after(search.releasing).slots(shape) * allowed

    def _choices(self, pod_set: Sequence[Pod], search: Search) -> Iterator[int]:
        """A node for each pod. The next is chosen once the one before has been placed."""
        first = pod_set[0]
        if search.first_fit:
            slots = self.slots(first.shape, search)
            return (at for at in slots.nonzero()[0].tolist() for _ in range(slots[at]))
        ranking, constraints = self.ranking(first.shape, search), self.constraints(first)
        if (scorers := self._scorers(first)) or constraints:
            rules = ranking, search, constraints, scorers
            chosen = (_best(self._scores(pod, *rules), search) for pod in pod_set)
            return takewhile(lambda index: index >= 0, chosen)
        return self._together(pod_set, ranking, search)

    def _scorers(self, pod: Pod) -> list[ScorePlugin]:
        scorers = self._framework.plugins(ScorePlugin)
        return [each for each in scorers if each.score_key(pod) is not None]

    def _place_with_devices(
        self, pod_set: Sequence[Pod], statement: Statement, search: Search, quota: Amounts
    ) -> None:
        """One by one. What a pod's devices cost may differ from node to node."""
        first, shared = pod_set[0], self.cache.shared
        rules = (
            self.ranking(first.shape, search),
            search,
            self.constraints(first),
            self._scorers(first),
        )
        too_dear = np.zeros(self.nodes.size, np.bool_)
        for pod in pod_set:
            if not affordable([pod], quota):
                return
            scores, assignment = self._scores(pod, *rules), None
            while assignment is None:
                if (index := _best(np.where(too_dear, NO_FIT, scores), search)) < 0:
                    return
                node = self.nodes.by_index[index]
                assignment = self.devices.assign(pod, node, search.releasing, quota)
                too_dear[index] = assignment is None
            _spend(quota, assignment.resources)
            for each in assignment.devices:
                if each.is_shared and not (
                    pod.gang and shared.is_used_by(each.holder, pod.gang.queue)
                ):
                    _spend(quota, each.charge)
            statement.place(assignment)

    def _together(self, pods: Sequence[Pod], ranking: Ranking, search: Search) -> Iterator[int]:
        """The choices of placing pods one by one, worked out on the few best nodes alone."""
        extra = self._domain_scores(pods, ranking, search)
        for done in range(0, len(pods), _PODS_PER_STEP):
            wanted, scores = min(len(pods) - done, _PODS_PER_STEP), ranking.scores(search.within)
            chosen = best_slots(ranking, scores, [wanted], search.ranks, extra=extra)
            yield from chosen
            if len(chosen) < wanted:
                return

    def _scores(
        self,
        pod: Pod,
        ranking: Ranking,
        search: Search,
        constraints: list[FilterPlugin],
        scorers: list[ScorePlugin],
    ) -> Ints:
        """For this pod alone, as things stand."""
        scores = ranking.scores(search.within)
        feasible = scores > NO_FIT
        for constraint in constraints:
            for verdict in constraint.filter(pod):
                feasible &= search.allowed_by(verdict)
        for scorer in scorers if feasible.any() and not search.scorer else ():
            scores = scores + ranking.as_integer(scorer.score(pod, feasible))
        return np.where(feasible, scores + self._domain_scores([pod], ranking, search), NO_FIT)

    def _domain_scores(self, pods: Sequence[Pod], ranking: Ranking, search: Search) -> Ints | int:
        if search.scorer or not self.cache.network.is_defined:
            return 0
        slots = partial(self.slots, pods[0].shape, search)
        scores = (each.score_domains(pods, slots) for each in self._framework.plugins(DomainScorer))
        return sum(ranking.as_integer(each) for each in scores if each is not None)


def _spend(quota: Amounts, amounts: Amounts, times: int = 1) -> None:
    for name in amounts.keys() & quota.keys():
        quota[name] -= amounts[name] * times


def _best(scores: Ints, search: Search) -> int:
    """The index of a node, or -1."""
    if search.ranks is not None and (fits := scores > NO_FIT).any():
        scores = np.where(search.ranks == search.ranks[fits].min(), scores, NO_FIT)
    return index if scores[index := int(scores.argmax())] > NO_FIT else -1
