"""The ways to place a gang's minimum on a set of nodes, from the quickest to the most thorough."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from maar.api.quantity import PODS, Amounts
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, Load, Score
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import domains, members
from maar.scheduler.placement.backtracking import Backtracking
from maar.scheduler.placement.bounds import Demand, could_hold
from maar.scheduler.placement.filling import Filling
from maar.scheduler.placement.members import Goal, PodSet
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.quota import Headroom
from maar.scheduler.placement.shortfall import Confinement, explain_shortfall

# For more pods than this, counting the room is cheaper than placing them in vain.
_FEW_PODS = 16
# With more pod sets than this, nobody works out which of them must share a domain.
_MOST_POD_SETS_TO_SIFT = 16


class TightestFit:
    def score_load(self, shape: Shape, load: Load) -> Score:
        return MAX_SCORE * sum((load.of(name) for name in shape.requests if name != PODS), 0.0)


class Minimum:
    """For one scheduling cycle of one gang."""

    def __init__(
        self,
        placer: Placer,
        gang: Goal,
        pod_sets: list[PodSet],
        statement: Statement,
        quota: Amounts,
    ) -> None:
        self._nodes = placer.nodes
        self._placer = placer
        self._gang = gang
        self._pod_sets = pod_sets
        self._statement = statement
        self._quota = quota
        self._before = statement.savepoint
        self._missing = gang.missing

    def place(self, search: Search, *, is_doubtful: bool = False) -> bool:
        """Leaves the statement as it was if it fails."""
        pod_sets, counts_first = self._pod_sets, is_doubtful or self._missing > _FEW_PODS
        if counts_first and not self._could_fit(search):
            return False
        if self._fill((pod_sets, search)):
            return True
        if self._is_uniform:
            return False
        if not counts_first and not self._could_fit(search):
            return False
        is_placed = any(self._fill(*steps) for steps in self._other_ways(search))
        return is_placed or self._backtracking.reach_minimum(self._quota, search)

    @property
    def effort(self) -> int:
        """So far, counted in plain tries."""
        return 1 + self._backtracking.steps_taken

    def explain(
        self,
        gang: Gang,
        headroom: Headroom,
        search: Search,
        domain: Confinement | None,
        *,
        besides: Sequence[Assignment] = (),
    ) -> Diagnosis | None:
        """Places what fits, to word the reason. None if all of it does, in an untried domain."""
        placer, statement = self._placer, self._statement
        search = replace(search, within=domain.nodes) if domain else search
        pod_sets = self._cheapest or self._pod_sets
        # Pods that will take every place need no scores to choose among them.
        if self._is_uniform:
            shape = pod_sets[0][0].shape
            slots = placer.slots(shape, search)
            places = int(slots.sum(dtype=np.float64))
            if (
                places < min(self._missing, len(pod_sets[0]))
                and gang is self._gang
                and not shape.devices
            ):
                # Its quota is known to suffice, so counting tells as much as placing.
                after = self._nodes.inventory.with_pods(shape, slots)
                fitting = places, self._missing
                return explain_shortfall(placer, gang, pod_sets[0][places], fitting, domain, after)
            if places < self._missing:
                search = replace(search, first_fit=True)
        if self._filling().reach_minimum(pod_sets, search):
            return None
        rests = list(filter(None, map(members.waiting, pod_sets)))
        stuck = next(filter(None, members.choose_members(self._gang, rests)))[0]
        placed = statement.placements(since=self._before)
        refusal = headroom.refusal(
            placer.charge_with([*besides, *placed], stuck, statement, search)
        )
        fitting = len(placed), self._missing
        diagnosis = refusal or explain_shortfall(placer, gang, stuck, fitting, domain)
        statement.discard(since=self._before)
        return diagnosis

    def _could_fit(self, search: Search) -> bool:
        inventory = self._nodes.inventory.after(search.releasing)
        return could_hold(self._placer, self._demand, inventory, search.within)

    def _fill(self, *steps: tuple[list[PodSet], Search]) -> bool:
        """Each step but the last must place all of its pods."""
        filling = self._filling()
        for pod_sets, search in steps:
            if filling.reach_minimum(pod_sets, search):
                return True
            if any(map(members.waiting, pod_sets)):
                break
        self._statement.discard(since=self._before)
        return False

    def _filling(self) -> Filling:
        return Filling(self._placer, self._gang, self._statement, self._quota)

    def _other_ways(self, search: Search) -> Iterator[list[tuple[list[PodSet], Search]]]:
        pod_sets = self._cheapest or self._pod_sets
        if self._cheapest:
            yield [(pod_sets, search)]
        chosen = list(filter(None, members.choose_members(self._gang, pod_sets)))
        for label in self._placer.shared_labels(chosen):
            anchors = self._anchors(chosen, label)
            tier, demand = self._nodes.tier(label), Demand.whole(anchors)
            for domain in domains.tightest_first(self._placer, tier, demand, search):
                yield [(anchors, replace(search, within=domain)), (pod_sets, search)]
        if len(pod_sets) > 1:
            yield [(pod_sets, replace(search, scorer=TightestFit()))]

    def _anchors(self, chosen: list[PodSet], label: str) -> list[PodSet]:
        """The fewest and largest pod sets that settle the label's value. The rest are free."""
        anchors = chosen
        for pod_set in sorted(chosen, key=len) if len(chosen) <= _MOST_POD_SETS_TO_SIFT else ():
            others = [each for each in anchors if each is not pod_set]
            if others and label in self._placer.shared_labels(others):
                anchors = others
        return anchors

    @cached_property
    def _is_uniform(self) -> bool:
        """Whether its pods fit in any order, or in none."""
        return len(self._pod_sets) == 1 and not self._placer.constraints(self._pod_sets[0][0])

    @cached_property
    def _cheapest(self) -> list[PodSet] | None:
        """The pod sets by price, if that makes for another choice of members."""
        if len(self._pod_sets) == 1 or sum(map(len, self._pod_sets)) == self._missing:
            return None
        cheapest = members.cheapest_first(self._pod_sets, self._nodes.total | self._quota)
        return None if cheapest == self._pod_sets else cheapest

    @cached_property
    def _demand(self) -> Demand:
        return Demand.of(self._gang, self._pod_sets)

    @cached_property
    def _backtracking(self) -> Backtracking:
        return Backtracking(self._placer, self._gang, self._pod_sets, self._statement)
