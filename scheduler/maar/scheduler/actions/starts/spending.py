"""What the queues that have a budget spend, as a prediction plays forward."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from maar.api.queue_usage import HOUR, in_base_units
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.queues import Queue


@dataclass(slots=True)
class _Tally:
    """In the model's amounts times seconds."""

    budget: Floats
    spent: Floats
    renewal: float


class Spending:
    def __init__(self, used: Mapping[Queue, Floats], names: Sequence[str], now: float) -> None:
        """`used` is the model's, and is read as that changes."""
        self._used = used
        self._at = now
        self._tallies: dict[Queue, _Tally] = {}

        def row(hours: Mapping[str, float], default: float) -> Floats:
            return np.array([hours.get(n, default) * HOUR / in_base_units(n, 1) for n in names])

        for queue in used:
            if (budget := queue.account.budget).hours:
                spent = row(queue.account.periods_at(now)[0].hours, 0)
                renewal = budget.period.around(now)[1]
                self._tallies[queue] = _Tally(row(budget.hours, math.inf), spent, renewal)

    def advance(self, now: float) -> None:
        """Call it before `used` changes."""
        for queue, tally in self._tallies.items():
            since = self._at
            if now >= tally.renewal:
                since, tally.renewal = queue.account.budget.period.around(now)
                tally.spent[:] = 0
            tally.spent += self._used[queue] * max(now - since, 0)
        self._at = max(now, self._at)

    def closed_until(self, queue: Queue, amounts: Floats) -> float:
        """When new work that asks for these may start again. It is 0 if it may now."""
        until = 0.0
        for tally in filter(None, map(self._tallies.get, queue.path if self._tallies else ())):
            is_spent = (amounts > 0) & (tally.spent >= tally.budget * (1 - 1e-9))
            if is_spent.any():
                until = max(until, tally.renewal if tally.budget[is_spent].all() else math.inf)
        return until
