"""Ties a Problem to the counters of one node, and remembers its answers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Ints
from maar.scheduler.cache.counters import LARGEST_COUNT, NO_COUNTER, DeviceCounter, Tally
from maar.scheduler.cache.devices import PLENTY, Budget
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.devices.search import (
    MOST_STEPS,
    Choice,
    DeviceSearch,
    Problem,
    Request,
    Takes,
    TooManySteps,
)

_MOST_COPIES = 128
_MOST_ANSWERS = 4096
# A request whose searches have taken back so many steps gets few steps on the other nodes.
_MOST_WASTED_STEPS = 4 * MOST_STEPS
_FEW_STEPS = 128


class Answer(NamedTuple):
    slots: int
    preference: int = 0
    """As `DeviceRequest.preference`."""
    gave_up: bool = False


class Answers:
    """For one request, on all nodes."""

    def __init__(self) -> None:
        self.wasted = 0
        self.by_problem: dict[Problem, dict[bytes, Answer]] = {}


class Positions:
    """Numbers the counters of a Problem. A string stands for a queue's quota of that resource."""

    def __init__(self) -> None:
        self.known: dict[DeviceCounter | str, int] = {}

    def takes(self, amounts: Iterable[tuple[DeviceCounter | str, int]]) -> Takes:
        known = self.known
        return tuple((known.setdefault(each, len(known)), amount) for each, amount in amounts)


class NodeProblem:
    def __init__(
        self,
        requests: Iterable[Request],
        positions: Positions,
        capacity: Tally,
        answers: Answers,
        distinct: tuple[bool, ...] = (),
    ) -> None:
        requests, known = tuple(requests), positions.known
        self.counters: Ints = np.array(
            [NO_COUNTER if isinstance(each, str) else each.index for each in known], np.int64
        )
        self._quotas = {at: name for name, at in known.items() if isinstance(name, str)}
        self._problem = Problem(requests, tuple(capacity.at(self.counters).tolist()), distinct)
        self._answers = answers
        self._known = answers.by_problem.setdefault(self._problem, {})

    def answer(self, inventory: Inventory) -> Answer:
        spare = inventory.spare(self.counters)
        if (answer := self._known.get(key := spare.tobytes())) is None:
            if len(self._known) >= _MOST_ANSWERS:
                self._known.clear()
            answer = self._known[key] = self._count(self._with_quota(spare, {}))
        return answer

    def solve(self, budget: Budget) -> list[Choice] | None:
        problem, spare = self._problem, self._with_quota(budget.spare(self.counters), budget.quota)
        orders = [problem]
        if budget.costs:
            orders.insert(0, _ordered(problem, budget.costs(self.counters).tolist()))
        for each in orders:
            try:
                return DeviceSearch(each, spare.copy()).next_pod()
            except TooManySteps:
                # The usual order has just found a solution in time, for `answer`.
                continue
        return None

    def _count(self, spare: list[int]) -> Answer:
        steps = MOST_STEPS if self._answers.wasted < _MOST_WASTED_STEPS else _FEW_STEPS
        search, slots, preference = DeviceSearch(self._problem, spare, steps), 0, 0
        try:
            while slots < _MOST_COPIES and (choices := search.next_pod()) is not None:
                preference = preference if slots else -sum(each.alternative for each in choices)
                slots += 1
        except TooManySteps:
            if not slots:
                return Answer(0, gave_up=True)
            slots = _MOST_COPIES
        finally:
            # Short searches are free, or a request would wear out as the nodes' loads change.
            self._answers.wasted += max(search.wasted - _FEW_STEPS, 0)
        return Answer(slots if slots < _MOST_COPIES else PLENTY, preference)

    def _with_quota(self, spare: Ints, quota: Amounts) -> list[int]:
        amounts: list[int] = spare.tolist()
        for position, name in self._quotas.items():
            amounts[position] = quota.get(name, LARGEST_COUNT)
        return amounts


def _ordered(problem: Problem, costs: list[float]) -> Problem:
    """A device costs what its first own counter does."""
    requests = []
    for claim, alternatives in problem.requests:
        ordered = []
        for each in alternatives:
            options = sorted(each.options, key=lambda o: costs[o.own[0][0]] if o.own else 0)
            ordered.append(each._replace(options=tuple(options)))
        requests.append(Request(claim, tuple(ordered)))
    return problem._replace(requests=tuple(requests))
