"""Victims come back, as a controller would bring them. Evictions still help, and come to an end."""

import random

import pytest

from maar.scheduler import decisions
from tests.support.eviction_histories import POLICIES, random_world, submit
from tests.support.seeds import seeds


@pytest.mark.parametrize("seed", seeds(5, 10))
def test_every_gang_that_evicts_starts_and_evictions_come_to_an_end(seed):
    chance = random.Random(seed)
    world = random_world(chance, POLICIES[seed % len(POLICIES)])
    for index in range(10):
        before = len(world.decisions)
        submit(world, chance, f"g{index}")
        world.advance(50)
        owed = set()
        for decision in world.decisions[before:]:
            if isinstance(decision, decisions.Evicted):
                assert decision.gang.key not in owed, "its first victims were not enough"
                owed.add(decision.gang.key)
            elif isinstance(decision, decisions.Placed):
                owed.discard(decision.gang.key)
        assert not owed
    evicted = world.evicted()
    world.advance(300)
    assert world.evicted() == evicted


@pytest.mark.parametrize("seed", seeds(5, 10))
def test_evictions_come_to_an_end_when_gangs_arrive_amid_them(seed):
    chance = random.Random(seed)
    world = random_world(chance, POLICIES[seed % len(POLICIES)])
    for index in range(12):
        submit(world, chance, f"g{index}")
        world.advance(chance.randint(0, 20))
    world.advance(300)
    evicted = world.evicted()
    world.advance(100)
    assert world.evicted() == evicted
