"""What one queue has used over time: in all, by namespace, and against its budget."""

import math
from dataclasses import dataclass, field
from heapq import nlargest

from msgspec.structs import replace

from maar.api.budgets import Budget
from maar.api.quantity import PODS, Amounts
from maar.api.queue_usage import (
    HOUR,
    Figures,
    QueueUsage,
    Spending,
    Use,
    decayed,
    in_base_units,
    spend,
)
from maar.api.times import format_time, parse_time

REFRESH_SECONDS = HOUR
"""A record of a queue that holds anything is written this often. An older one shows an outage."""

_MOST_NAMESPACES = 200
_LARGEST_RECORD = 48 * 1024
_NEGLIGIBLE_HOURS = 1e-9
# A burst changes a holding thousands of times a second.
_RESOLUTION_SECONDS = 0.02


@dataclass(slots=True, eq=False)
class Meter:
    held: Amounts = field(default_factory=dict)
    claimed: Amounts = field(default_factory=dict)
    """Kept for the pods of admitted gangs. It counts in the order, and is never charged."""
    hours: Figures = field(default_factory=dict)
    """Decayed, as of `at`."""
    at: float = 0.0
    score: tuple[object, float] | None = None
    """For the `fairshare` plugin to keep one in, until the meter changes."""

    @property
    def holding(self) -> Figures:
        return {name: in_base_units(name, amount) for name, amount in self.held.items() if amount}

    def hours_at(self, moment: float, half_life: float) -> Figures:
        return decayed(self.hours, self.holding, max(moment - self.at, 0), half_life)

    def accrue(self, now: float, half_life: float) -> None:
        self.hours, self.at = self.hours_at(now, half_life), now

    def before_change(self, now: float, half_life: float) -> None:
        self.score = None
        if now - self.at > _RESOLUTION_SECONDS:
            self.accrue(now, half_life)

    def use_at(self, now: float, half_life: float) -> Use:
        return Use(holding=self.holding, recent_hours=_brief(self.hours_at(now, half_life)))

    def recover(self, stored: Use, seconds: float, now: float, half_life: float) -> None:
        hours = stored.recent_hours
        for holding, span in _presumed(stored.holding, self.holding, seconds):
            hours = decayed(hours, holding, span, half_life)
        self.hours, self.at, self.score = hours, now, None


@dataclass(slots=True, eq=False)
class Account(Meter):
    """It includes the queues below, but for `namespaces`."""

    namespaces: dict[str, Meter] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    """The namespaces whose meters changed since the ActiveQueue last looked."""
    budget: Budget = field(default_factory=Budget)
    period: Spending | None = None
    previous_period: Spending | None = None
    exhausted: tuple[str, ...] = ()
    """The resources of which the budget is spent."""
    renewal: str = ""
    """When the period ends, if any is."""
    is_recovered: bool = False
    revision: int = 0
    """Rises when the stored record stops being true."""
    stored: tuple[int, str] = (0, "")
    """The revision that was last written or read, and the annotation that it gave."""
    stored_at: float = 0.0
    changed_at: float = 0.0

    def accrue(self, now: float, half_life: float) -> None:
        self.period, self.previous_period = self.periods_at(now)
        Meter.accrue(self, now, half_life)

    def periods_at(self, now: float) -> tuple[Spending, Spending | None]:
        seconds, period = max(now - self.at, 0), self.budget.period
        return spend(self.period, self.previous_period, self.holding, seconds, now, period)

    def judge_budget(self, now: float) -> float:
        """Sets `exhausted` and `renewal`. Returns when time alone will change them."""
        self.exhausted, self.renewal = (), ""
        if not self.budget.hours:
            return math.inf
        period, holding = self.periods_at(now)[0], self.holding
        exhausted, moments = [], []
        for name, limit in sorted(self.budget.hours.items()):
            left = limit - period.hours.get(name, 0)
            seconds = left / holding[name] * HOUR if name in holding else math.inf
            if left <= limit * 1e-9 or seconds < 0.001:
                exhausted.append(name)
            else:
                moments.append(now + seconds)
        if exhausted:
            self.exhausted, self.renewal = tuple(exhausted), period.end
        if any(self.budget.hours[name] for name in exhausted):
            moments.append(parse_time(period.end))
        return min(moments, default=math.inf)

    def restore(self, stored: QueueUsage, now: float, half_life: float) -> None:
        """Call it once all of the queue's gangs are counted."""
        at = parse_time(stored.at)
        seconds = max(now - at, 0)
        periods, moment = (stored.period, stored.previous_period), now - seconds
        for holding, span in _presumed(stored.holding, self.holding, seconds):
            moment = min(moment + span, now)
            periods = spend(*periods, holding, span, moment, self.budget.period)
        self.period, self.previous_period = periods
        self.recover(stored, seconds, now, half_life)
        for name, use in stored.namespaces.items():
            self.namespaces.setdefault(name, Meter()).recover(use, seconds, now, half_life)
        self.changed.update(self.namespaces)
        self.stored_at = at
        holdings = (
            (use.holding, self.namespaces[k].holding) for k, use in stored.namespaces.items()
        )
        is_true = stored.holding == self.holding and all(old == new for old, new in holdings)
        if is_true and at <= now + 1 and stored.half_life_seconds == half_life:
            self.revision = 0
        else:
            self.revision += 1

    def refresh_at(self) -> float:
        return self.stored_at + REFRESH_SECONDS if any(self.held.values()) else math.inf

    def record(self, uid: str, now: float, half_life: float, total: Amounts) -> QueueUsage:
        """With the namespaces that have used the most of `total`, as many as fit."""
        own, (period, previous) = self.use_at(now, half_life), self.periods_at(now)
        record = QueueUsage(
            uid=uid,
            at=format_time(now, micros=True),
            half_life_seconds=half_life,
            holding=own.holding,
            recent_hours=own.recent_hours,
            period=replace(period, hours=_brief(period.hours)),
            previous_period=previous and replace(previous, hours=_brief(previous.hours)),
        )
        uses = {name: each.use_at(now, half_life) for name, each in self.namespaces.items()}
        names = [name for name, use in uses.items() if use.holding or use.recent_hours]
        names = nlargest(_MOST_NAMESPACES, sorted(names), key=lambda n: _weight(uses[n], total))
        while True:
            record = replace(record, namespaces={name: uses[name] for name in names})
            if not names or len(record.encode()) <= _LARGEST_RECORD:
                return record
            names = names[: len(names) * 3 // 4]

    def forget_namespaces(self, now: float, half_life: float, total: Amounts) -> None:
        """Of those that hold nothing, it keeps as many as a record could."""
        idle = {
            name: _weight(each.use_at(now, half_life), total)
            for name, each in sorted(self.namespaces.items())
            if not any((*each.held.values(), *each.claimed.values()))
        }
        for name in idle.keys() - nlargest(_MOST_NAMESPACES, idle, key=idle.__getitem__):
            del self.namespaces[name]
            self.changed.discard(name)


def dominant(figures: Figures, total: Amounts) -> float:
    """The largest part that they are of any resource. The count of pods is left out."""
    parts = (
        amount / in_base_units(name, total[name])
        for name, amount in figures.items()
        if name != PODS and total.get(name)
    )
    return max(parts, default=0.0)


def _weight(use: Use, total: Amounts) -> float:
    return dominant(use.recent_hours, total) + dominant(use.holding, total)


def _presumed(then: Figures, now: Figures, seconds: float) -> list[tuple[Figures, float]]:
    """What was held since a record, and for how long. An outage costs only what outlasted it."""
    if then == now or seconds <= REFRESH_SECONDS:
        return [(then, seconds)]
    kept = {name: min(amount, now[name]) for name, amount in then.items() if name in now}
    return [(then, REFRESH_SECONDS), (kept, seconds - REFRESH_SECONDS)]


def _brief(hours: Figures) -> Figures:
    return {name: float(f"{n:.12g}") for name, n in hours.items() if n > _NEGLIGIBLE_HOURS}
