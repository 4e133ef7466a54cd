"""Tenants come and go under budgets and restarts. The records are checked against the pods."""

import math
import os
import random
from collections import Counter

import pytest

from maar.api import kinds
from maar.api.budgets import parse_period
from maar.scheduler import decisions
from tests.support.fair_share import DAY, HOUR, annotated_queue, usage_in
from tests.support.objects import node
from tests.support.sharing import CAPACITY
from tests.support.world import World, policy

HISTORIES = int(os.environ.get("MAAR_HISTORIES", 3))
STEPS = 18
POLICIES = [policy(), CAPACITY, policy().with_preemption()]
PARENTS = {"org": "root", "a": "org", "b": "org", "c": "root"}
BUDGETS = {"org": 25, "a": 10}
MIN_RUN_SECONDS = 1800
RATE = math.log(2) / (7 * DAY)


class Metered(World):
    """Keeps its own account of every pod's time on a node."""

    def __init__(self, settings):
        self.runs = {}
        super().__init__(node("x", cpu=4), node("y", cpu=4), policy=settings)
        for name, parent in PARENTS.items():
            budget = f"cpu={BUDGETS[name]}" if name in BUDGETS else None
            spec = {"parent": parent, "deserved": {"cpu": 4 if parent == "root" else 2}}
            body = annotated_queue(name, budget=budget, period="day", min_run_time="30m", **spec)
            self.put(kinds.QUEUE, body)

    def spans(self, queue, namespace=None):
        for key, (own, cpus, start, end) in self.runs.items():
            if queue in (own, PARENTS[own]) and namespace in (None, key.partition("/")[0]):
                yield cpus, start, min(end, self.now)

    def spent(self, queue):
        midnight, _ = parse_period("day").around(self.now)
        return sum(n * max(b - max(a, midnight), 0) for n, a, b in self.spans(queue)) / HOUR

    def recent(self, *whose):
        def weight(moment):
            return math.exp(RATE * (moment - self.now)) / RATE / HOUR

        return sum(n * (weight(b) - weight(a)) for n, a, b in self.spans(*whose))

    def bind(self, decision):
        queue = decision.gang.queue.name
        for name in {queue, PARENTS[queue]} & BUDGETS.keys():
            assert self.spent(name) < BUDGETS[name]
        super().bind(decision)
        for pod, *_ in decision.placements:
            self.runs[pod.key] = [
                queue,
                pod.shape.requests["cpu"] / 1000,
                self.now,
                self._ends[pod.key],
            ]

    def evict(self, decision):
        for pod in decision.victims:
            assert self.now >= self.runs[pod.key][2] + MIN_RUN_SECONDS
            self.runs[pod.key][3] = self.now
        super().evict(decision)


def play(seed, *, restarts):
    chance, world = random.Random(seed), Metered(POLICIES[seed % len(POLICIES)])
    for index in range(STEPS):
        submit = chance.choice([world.job, world.gang])
        group = {"queue": chance.choice("abc"), "runs": chance.randint(600, 4 * HOUR)}
        name = f"{chance.choice('pqr')}/g{index}"
        submit(name, chance.choice([1, 1, 2, 4]), cpu=chance.randint(1, 2), group=group)
        world.advance(chance.choice([1, 90, 1000, 2 * HOUR]))
        world.scheduler.queue.mark_stale()
        world.write_status()
        assert world.scheduler.placed_by_flush == 0
        if restarts:
            world.restart()
    for name in filter(lambda each: any(world.spans(each)), PARENTS):
        usage = usage_in(world, name)
        assert usage.recent_hours["cpu"] == pytest.approx(world.recent(name))
        assert usage.period.hours.get("cpu", 0) == pytest.approx(world.spent(name))
        for namespace, use in usage.namespaces.items():
            assert use.recent_hours["cpu"] == pytest.approx(world.recent(name, namespace))
    world.advance(30 * DAY)
    started = Counter(each.gang.key for each in world.decisions if type(each) is decisions.Placed)
    assert started.keys() == world.groups.keys()
    return world.log


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_records_are_exact_limits_hold_all_start_and_a_restart_changes_no_decision(seed):
    assert play(seed, restarts=True) == play(seed, restarts=False)
