"""What a Queue has used over time, as its annotation has it. Amounts are cores, bytes or devices.

A record stays true for as long as `holding` does, so a reader works out the present from it.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Self, TypeAlias

import msgspec
from msgspec.structs import replace

from maar.api import keys
from maar.api.budgets import Period
from maar.api.quantity import CPU, MEMORY
from maar.api.times import format_time, parse_time

Figures: TypeAlias = dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e30)]]
"""By resource."""

HOUR = 3600


class _Part(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", kw_only=True):
    """Its names are a stored and public format."""


class Use(_Part, frozen=True, kw_only=True):
    holding: Figures = {}
    """What the pods take on nodes."""
    recent_hours: Figures = {}
    """Resource-hours, each halved for every half-life that has passed since."""


class Spending(_Part, frozen=True, kw_only=True):
    start: str
    end: str
    hours: Figures = {}


class QueueUsage(Use, frozen=True, kw_only=True):
    """It includes the queues below, but for `namespaces`."""

    uid: str = ""
    """Of the Queue, so that a copy of its manifest starts with no history."""
    at: str
    half_life_seconds: Annotated[float, msgspec.Meta(gt=0, le=1e12)]
    period: Spending | None = None
    previous_period: Spending | None = None
    namespaces: dict[str, Use] = {}

    @classmethod
    def of(cls, annotations: Mapping[str, str], uid: str) -> Self | None:
        """None also for one that is faulty, or another Queue's."""
        with suppress(KeyError, ValueError, OverflowError, msgspec.DecodeError):
            usage = msgspec.json.decode(annotations[keys.USAGE], type=cls)
            periods = filter(None, (usage.period, usage.previous_period))
            for moment in (usage.at, *(t for each in periods for t in (each.start, each.end))):
                parse_time(moment)
            return usage if usage.uid in ("", uid) else None
        return None

    def encode(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    def as_of(self, now: float, period: Period) -> Self:
        """As it will be then, if its queue holds the same until then."""
        seconds = max(now - parse_time(self.at), 0)

        def recent(use: Use) -> Figures:
            return decayed(use.recent_hours, use.holding, seconds, self.half_life_seconds)

        periods = spend(self.period, self.previous_period, self.holding, seconds, now, period)
        return replace(
            self,
            at=format_time(now, micros=True),
            recent_hours=recent(self),
            period=periods[0],
            previous_period=periods[1],
            namespaces={k: replace(v, recent_hours=recent(v)) for k, v in self.namespaces.items()},
        )


def decayed(hours: Figures, holding: Figures, seconds: float, half_life: float) -> Figures:
    """After so long with the same holding. It is exact, so nothing is sampled."""
    rate = math.log(2) / half_life
    kept, added = math.exp(-rate * seconds), -math.expm1(-rate * seconds) / rate / HOUR
    after = {name: amount * kept for name, amount in hours.items()}
    for name, amount in holding.items():
        after[name] = after.get(name, 0) + amount * added
    return after


def spend(
    current: Spending | None,
    previous: Spending | None,
    holding: Figures,
    seconds: float,
    now: float,
    period: Period,
) -> tuple[Spending, Spending | None]:
    """The present period and the one before, after the `seconds` up to `now`."""
    start, end = period.around(now)
    fresh = Spending(start=format_time(start), end=format_time(end))
    if current is None:
        current = fresh
    elif (current.start, current.end) != (fresh.start, fresh.end):
        if previous and (previous.start, previous.end) == (fresh.start, fresh.end):
            fresh = previous  # The clock jumped out of this period, and has come back.
        elif parse_time(current.start) >= start:
            fresh = replace(fresh, hours=current.hours)  # It jumped back, or periods are longer.
        if now - seconds < (ended := parse_time(current.end)) <= start:
            current = _plus(current, holding, ended - (now - seconds))
        current, previous = fresh, current
    return _plus(current, holding, min(seconds, now - start)), previous


def _plus(spending: Spending, holding: Figures, seconds: float) -> Spending:
    hours = dict(spending.hours)
    for name, amount in holding.items():
        hours[name] = hours.get(name, 0) + amount * seconds / HOUR
    return replace(spending, hours=hours)


def in_base_units(resource: str, amount: float) -> float:
    return amount / 1000 if resource == CPU else amount


def format_hours(resource: str, hours: float) -> str:
    """For people: about three digits, as a quantity."""
    suffix = ""
    is_plain = resource.startswith("volcano.sh/")
    if not is_plain and any(word in resource for word in (MEMORY, "storage", "hugepages-")):
        for larger in ("Ki", "Mi", "Gi", "Ti", "Pi"):
            if hours >= 1024:
                hours, suffix = hours / 1024, larger
    digits = min(max(2 - math.floor(math.log10(hours)), 0), 6) if hours > 0 else 0
    text = f"{hours:.{digits}f}"
    return (text.rstrip("0").removesuffix(".") if digits else text) + suffix
