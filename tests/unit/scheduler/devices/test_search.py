"""The search for devices, against trying every combination."""

import os
import random
from collections import Counter
from itertools import combinations, product

import pytest

from maar.scheduler.devices.search import (
    Alternative,
    Choice,
    DeviceSearch,
    Option,
    Problem,
    Request,
    TooManySteps,
)

SEEDS = int(os.environ.get("MAAR_HISTORIES", 5))
SHARES, COUNTER_SET, QUOTA = 8, 0, 1


def random_problem(rng):
    """With few kinds of devices, so that many are equal, or equal but for one respect."""

    def mostly(usual, *others):
        return rng.choice(others) if rng.random() < 0.3 else usual

    size, constraints = rng.randint(2, 6), range(rng.choice([0, 1, 1, 2]))
    are_shared = rng.choice([0, 0, 0.5, 1])
    shared = [rng.random() < are_shared for _ in range(size)]
    consumes = [mostly((), ((COUNTER_SET, 2),), ((COUNTER_SET, 3),)) for _ in range(size)]
    spreads = [rng.choice([2, 3, 50]) for _ in constraints]
    values = [[rng.randrange(each) for each in spreads] for _ in range(size)]
    capacities = [6, rng.choice([3, 5, 99])]
    spare = [rng.randint(2, 6), capacities[QUOTA]]
    for is_shared in shared:
        capacities += [SHARES, memory := mostly(4, 6)]
        is_used = rng.random() < 0.25
        spare += [SHARES - is_used, memory - is_used] if is_shared else [SHARES * (not is_used), 0]

    def alternative():
        is_admin, amount = rng.random() < 0.1, rng.randint(0, 4)
        covered = tuple(each for each in constraints if rng.random() < 0.7)
        options = []
        for device in (each for each in range(size) if rng.random() < 0.85):
            users, charge = 2 + 2 * device, ((QUOTA, 1),)
            if is_admin:
                takes = (), (), ()
            elif shared[device]:
                takes = ((users, 1), (users + 1, amount)), charge, consumes[device]
            else:
                takes = ((users, SHARES),), consumes[device] + charge, ()
            own = tuple(values[device][n] for n in covered)
            options.append(Option(device, *takes, own, is_admin and not shared[device]))
        return Alternative(rng.choice([1, 1, 1, 2, 2, 3]), tuple(options), covered)

    claims = sorted(rng.randrange(2) for _ in range(rng.randint(1, 3)))
    requests = [Request(n, tuple(alternative() for _ in range(mostly(1, 2)))) for n in claims]
    distinct = tuple(rng.random() < 0.5 for _ in constraints)
    return Problem(tuple(requests), tuple(capacities), distinct), spare


def left_after(problem, spare, picks):
    """None if the picks, each a claim, an alternative and an option, break a rule."""
    left, values = list(spare), [[] for _ in problem.distinct]
    for _, alternative, option in picks:
        users = option.own[0][0] if option.own else None
        is_first = option.first and left[users] == problem.capacities[users]
        for position, amount in option.own + option.common + (option.first if is_first else ()):
            if left[position] < max(amount, 1):
                return None
            left[position] -= amount
        for constraint, value in zip(alternative.constraints, option.values, strict=True):
            values[constraint].append(value)
    for each, is_distinct in zip(values, problem.distinct, strict=True):
        if len(set(each)) != (len(each) if is_distinct else min(len(each), 1)):
            return None
    times = Counter((claim, option.device) for claim, _, option in picks)
    is_twice = any(times[claim, option.device] > 1 for claim, _, option in picks if option.is_sole)
    return None if is_twice else left


def first_solution(problem, spare):
    ways = [
        [
            (place, [(claim, alternative, option) for option in options])
            for place, alternative in enumerate(alternatives)
            for options in combinations(alternative.options, alternative.number)
        ]
        for claim, alternatives in problem.requests
    ]
    for way in product(*ways):
        if left := left_after(problem, spare, [pick for _, picks in way for pick in picks]):
            return [Choice(place, [p[2].device for p in picks]) for place, picks in way], left
    return None, spare


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_pod_gets_the_first_solution_and_none_is_lost(seed):
    rng, outcomes = random.Random(seed), Counter()
    for _ in range(100):
        problem, spare = random_problem(rng)
        search = DeviceSearch(problem, spare)
        for _ in range(3):
            expected = first_solution(problem, list(spare))
            assert (search.next_pod(), spare) == expected, problem
            outcomes[expected[0] is None] += 1
            if expected[0] is None:
                break
    assert min(outcomes[True], outcomes[False]) > 20


def test_a_step_among_many_options_counts_as_several():
    """Or the bound on steps would be no bound on time."""
    options = tuple(Option(n, ((n, 1),), values=(n % 31,)) for n in range(124))
    request = Request(0, (Alternative(32, options, (0,)),))
    looks = []

    class Spare(list):
        def __getitem__(self, at):
            looks.append(at)
            return super().__getitem__(at)

    with pytest.raises(TooManySteps):
        DeviceSearch(Problem((request,), (1,) * 124, (True,)), Spare([1] * 124)).next_pod()
    assert len(looks) < 80_000
