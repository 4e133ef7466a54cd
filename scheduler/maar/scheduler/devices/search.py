"""The backtracking search for one pod's devices on one node. It knows them only as numbers.

So nodes that are built alike pose the same Problem, and share its answers.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

MOST_STEPS = 4096
"""A step gives one device to one request. Taken back among many, it counts as several."""
_OPTIONS_PER_STEP = 16
# Each takes up to three frames of Python's stack.
_MOST_PICKS = 192
MOST_DEVICES = 32
"""Of one claim. It is the API's limit."""

Takes: TypeAlias = tuple[tuple[int, int], ...]
"""Pairs of a counter's position and an amount. An amount of zero needs something to be left."""


class Option(NamedTuple):
    """A device, as one alternative would use it."""

    device: int
    own: Takes
    """Of counters that are this device's alone. Empty for admin access."""
    common: Takes = ()
    first: Takes = ()
    """Also taken, if nobody uses the device yet. Its first own counter tells."""
    values: tuple[int, ...] = ()
    """Of the attributes that the alternative's constraints name."""
    is_sole: bool = False
    """No other request of its claim may have the device, whatever the counters say."""


class Alternative(NamedTuple):
    number: int
    options: tuple[Option, ...]
    constraints: tuple[int, ...] = ()
    """Indexes into `Problem.distinct`."""


class Request(NamedTuple):
    claim: int
    alternatives: tuple[Alternative, ...]


class Problem(NamedTuple):
    requests: tuple[Request, ...]
    capacities: tuple[int, ...]
    distinct: tuple[bool, ...] = ()
    """For each constraint, whether its values must all differ. If not, they must all be equal."""


class Choice(NamedTuple):
    """For one request."""

    alternative: int
    devices: list[int]


class TooManySteps(Exception):
    pass


class DeviceSearch:
    def __init__(self, problem: Problem, spare: list[int], steps: int = MOST_STEPS) -> None:
        """What it finds is taken off `spare`."""
        self.wasted = 0
        """Steps that were taken back."""
        self._problem = problem
        self._spare = spare
        self._steps = steps
        self._values: list[list[int]] = []
        self._picked: list[tuple[int, Option]] = []
        """Each with its claim."""
        self._kinds: dict[int, tuple[object, list[int]]] = {}

    def next_pod(self) -> list[Choice] | None:
        """The first solution, in the order of the options. Raises TooManySteps."""
        self._values, self._picked = [[] for _ in self._problem.distinct], []
        return self._solve(0)

    def _solve(self, number: int) -> list[Choice] | None:
        if number == len(self._problem.requests):
            return []
        claim, alternatives = self._problem.requests[number]
        before = len(self._picked)
        room = MOST_DEVICES - sum(each == claim for each, _ in self._picked)
        for place, alternative in enumerate(alternatives):
            if 0 < (count := alternative.number) <= room:
                rest = self._pick(number, alternative, alternative.options, count)
                if rest is not None:
                    devices = [each.device for _, each in self._picked[before : before + count]]
                    return [Choice(place, devices), *rest]
        return None

    def _pick(
        self, number: int, alternative: Alternative, options: Sequence[Option], count: int
    ) -> list[Choice] | None:
        if not count:
            return self._solve(number + 1)
        claim = self._problem.requests[number].claim
        has = {each.device: each.is_sole for owner, each in self._picked if owner == claim}
        fitting = [
            each
            for each in options
            if each.device not in has or not (each.is_sole or has[each.device])
            if self._fits(alternative, each)
        ]
        failed: set[object] = set()
        for place, option in enumerate(fitting[: max(len(fitting) - count + 1, 0)]):
            if failed and self._equivalence(option.device) in failed:
                continue
            self._steps -= 1
            if self._steps < 0 or len(self._picked) >= _MOST_PICKS:
                raise TooManySteps
            takes = self._takes(option)
            self._count(claim, alternative, option, takes, 1)
            rest = self._pick(number, alternative, fitting[place + 1 :], count - 1)
            if rest is not None:
                return rest
            self._count(claim, alternative, option, takes, -1)
            self._steps -= len(options) // _OPTIONS_PER_STEP
            self.wasted += 1 + len(options) // _OPTIONS_PER_STEP
            failed.add(self._equivalence(option.device))
        return None

    def _fits(self, alternative: Alternative, option: Option) -> bool:
        spare = self._spare
        for position, amount in self._takes(option):
            if spare[position] < (amount or 1):
                return False
        for constraint, value in zip(alternative.constraints, option.values, strict=True):
            others = self._values[constraint]
            if others and (value in others) == self._problem.distinct[constraint]:
                return False
        return True

    def _takes(self, option: Option) -> Takes:
        takes = option.own + option.common
        if option.first:
            users = option.own[0][0]
            if self._spare[users] == self._problem.capacities[users]:
                return takes + option.first
        return takes

    def _count(
        self, claim: int, alternative: Alternative, option: Option, takes: Takes, sign: int
    ) -> None:
        for position, amount in takes:
            self._spare[position] -= amount * sign
        if sign > 0:
            self._picked.append((claim, option))
            for constraint, value in zip(alternative.constraints, option.values, strict=True):
                self._values[constraint].append(value)
        else:
            self._picked.pop()
            for constraint in alternative.constraints:
                self._values[constraint].pop()

    def _equivalence(self, device: int) -> object:
        """Equal for devices that could change places in every solution, as things stand."""
        if any(each.device == device for _, each in self._picked):
            return device
        self._kinds = self._kinds or _kinds(self._problem)
        kind, own = self._kinds[device]
        return kind, *(self._spare[each] for each in own)


def _kinds(problem: Problem) -> dict[int, tuple[object, list[int]]]:
    """By device, a number for all that the problem says of it, and its own counters."""
    alternatives = [each for request in problem.requests for each in request.alternatives]
    holders = Counter(
        (constraint, value)
        for constraint, value, _ in {
            (constraint, value, option.device)
            for each in alternatives
            for option in each.options
            for constraint, value in zip(each.constraints, option.values, strict=True)
        }
    )
    signatures: dict[int, list[object]] = {}
    counters: dict[int, dict[int, int]] = {}
    for place, alternative in enumerate(alternatives):
        for device, own, common, first, values, is_sole in alternative.options:
            mine = counters.setdefault(device, {})
            sizes = [(mine.setdefault(at, len(mine)), n, problem.capacities[at]) for at, n in own]
            # Values that one device alone has, such as UUIDs, are as good as each other.
            pairs = zip(alternative.constraints, values, strict=True)
            shared = [pair[1] if holders[pair] > 1 else None for pair in pairs]
            signatures.setdefault(device, []).append(
                (place, *sizes, common, first, is_sole, *shared)
            )
    numbers: dict[object, int] = {}
    return {
        device: (numbers.setdefault(tuple(each), len(numbers)), list(counters[device]))
        for device, each in signatures.items()
    }
