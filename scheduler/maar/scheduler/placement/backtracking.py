"""The thorough way to place a small gang: takes a pod back when the rest do not fit after it."""

from collections import Counter

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.nodes import quota_of
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members
from maar.scheduler.placement.members import Goal, Lack, PodSet
from maar.scheduler.placement.placer import Placer, Search

_MOST_PODS = 32
_MOST_POD_SETS = 8
_MOST_STEPS = 128


class Backtracking:
    """Its steps are counted over all calls, which bounds one cycle of the gang."""

    def __init__(
        self, placer: Placer, gang: Goal, pod_sets: list[PodSet], statement: Statement
    ) -> None:
        self._nodes = placer.nodes
        self._placer = placer
        self._gang = gang
        self._pod_sets = pod_sets
        self._statement = statement
        # One pod set seldom fails for a poor choice, and often for want of nodes.
        is_worthwhile = gang.missing <= _MOST_PODS and 1 < len(pod_sets) <= _MOST_POD_SETS
        self._steps = self._most_steps = _MOST_STEPS if is_worthwhile else 0

    @property
    def steps_taken(self) -> int:
        return self._most_steps - self._steps

    def reach_minimum(self, quota: Amounts, search: Search) -> bool:
        """Leaves the statement as it was if it fails."""
        if not self._steps:
            return False
        suitable = [self._placer.suitable(each[0].shape, search.within) for each in self._pod_sets]
        return self._descend(np.array(suitable), quota, search)

    def _descend(self, untried: Mask, quota: Amounts, search: Search) -> bool:
        """`untried` has a row for each pod set: the nodes that may still get a pod of it."""
        lack = Lack(self._gang)
        if not lack.total:
            return True
        rests = [members.waiting(each)[: lack.wanted(each[0].task)] for each in self._pod_sets]
        rests = [rest[: members.affordable(rest, quota)] if rest else rest for rest in rests]
        slots, allowed = np.zeros(untried.shape, np.int64), np.zeros_like(untried)
        inventory = self._nodes.inventory.after(search.releasing)
        for row, rest in enumerate(rests):
            if rest:
                slots[row] = np.minimum(inventory.slots(rest[0].shape), _MOST_PODS)
                allowed[row] = self._placer.allowed_now(rest[0], search)
        untried, before = untried & (slots > 0), self._statement.savepoint
        while self._steps and _adds_up(self._gang, rests, (slots * untried).sum(axis=1)):
            choices = untried & allowed
            rows = np.flatnonzero(choices.any(axis=1))
            if not len(rows):
                break
            self._steps -= 1
            # The pod set with the fewest places, on the node where it leaves the least unused.
            row = rows[(slots * choices).sum(axis=1)[rows].argmin()]
            at = np.flatnonzero(choices[row])
            tightness = slots[row, at] * self._nodes.size + self._nodes.name_ranks[at]
            index = int(at[tightness.argmin()])
            node = self._nodes.by_index[index]
            if assignment := self._placer.devices.assign(
                rests[row][0], node, search.releasing, quota
            ):
                taken = quota_of([assignment])
                self._statement.place(assignment)
                if self._descend(
                    untried, {r: n - taken.get(r, 0) for r, n in quota.items()}, search
                ):
                    return True
            self._statement.discard(since=before)
            untried[row] &= ~self._equivalents(index, untried, search)
        return False

    def _equivalents(self, index: int, untried: Mask, search: Search) -> Mask:
        """The nodes that would fare as this one did, itself included."""
        pods = (pod_set[0] for pod_set in self._pod_sets)
        if any(pod.shape.devices or self._placer.constraints(pod) for pod in pods):
            alone: Mask = np.arange(self._nodes.size) == index
            return alone
        alike = (untried == untried[:, index, None]).all(axis=0)
        for free in map(self._nodes.inventory.after(search.releasing).free, self._gang.asked):
            alike &= free == free[index]
        return np.asarray(alike)


def _adds_up(gang: Goal, rests: list[PodSet], places: Ints) -> bool:
    possible: Counter[str] = Counter()
    for rest, count in zip(rests, places.tolist(), strict=True):
        if rest:
            possible[rest[0].task] += min(count, len(rest))
    return gang.is_completed_by(possible)
