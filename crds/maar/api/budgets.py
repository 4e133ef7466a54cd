"""A Queue's budget of resource-hours, the period that it is for, and its minimum run time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from maar.api import keys
from maar.api.dns_names import is_object_name
from maar.api.field_errors import FieldError
from maar.api.quantity import CPU, MEMORY, PODS, parse_quantity
from maar.api.times import parse_duration

_DAY = 86_400
_NAMED_PERIODS = {"day": _DAY, "week": 7 * _DAY, "month": None}
_FIRST_MONDAY = 4 * _DAY
_LONGEST_PERIOD = 3660 * _DAY
_MOST_RESOURCES = 16
_LONGEST_BUDGET = 4096
_FORM = "write resource-hours like nvidia.com/gpu=1000,cpu=20k"


class Period(NamedTuple):
    seconds: int | None = None
    """None for a calendar month."""

    def around(self, now: float) -> tuple[float, float]:
        """The start and the end of the period that has this moment. Days begin at midnight UTC."""
        if self.seconds:
            start = _FIRST_MONDAY + (now - _FIRST_MONDAY) // self.seconds * self.seconds
            return start, start + self.seconds
        today = datetime.fromtimestamp(now // 1, UTC)
        first = datetime(today.year, today.month, 1, tzinfo=UTC)
        return first.timestamp(), (first + timedelta(days=31)).replace(day=1).timestamp()


def parse_period(text: str) -> Period:
    if text in _NAMED_PERIODS:
        return Period(_NAMED_PERIODS[text])
    with suppress(ValueError):
        if 1 <= (seconds := parse_duration(text)) <= _LONGEST_PERIOD and not seconds % 1:
            return Period(int(seconds))
    raise ValueError(
        f"{text[:64]!r} is not a period: write day, week or month, or whole seconds up to ten"
        " years as a duration like 12h"
    )


def parse_budget(text: str) -> dict[str, float]:
    """Hours of a core, a byte or a device."""
    if len(text) > _LONGEST_BUDGET or text.count(",") >= _MOST_RESOURCES:
        raise ValueError(f"is too long: list at most {_MOST_RESOURCES} resources")
    hours: dict[str, float] = {}
    for entry in text.split(","):
        name, _, amount = (part.strip() for part in entry.partition("="))
        if not (name and amount):
            raise ValueError(f"{entry.strip()[:64]!r} is not a budget: {_FORM}")
        if not _is_resource(name):
            raise ValueError(f"{name[:64]!r} is not a resource: {_FORM}")
        if name in hours:
            raise ValueError(f"{name} is listed twice: keep one")
        hours[name] = float(parse_quantity(amount))
        if hours[name] < 0:
            raise ValueError(f"{name}={amount[:64]} is negative: use 0 or more")
    return hours


def parse_min_run_time(text: str) -> float:
    if (seconds := parse_duration(text)) < 0:
        raise ValueError(f"{text} is negative: write it like 90s, 5m or 1h30m")
    return seconds


def _is_resource(name: str) -> bool:
    """A budget for `gpu` would never be spent."""
    domain, has_domain, rest = name.partition("/")
    if has_domain:
        return is_object_name(domain) and is_object_name(rest.lower().replace("_", "-"))
    return name in (CPU, MEMORY, PODS, "ephemeral-storage") or name.startswith("hugepages-")


_PARSERS: Mapping[str, Callable[[str], object]] = {
    keys.BUDGET: parse_budget,
    keys.BUDGET_PERIOD: parse_period,
    keys.MIN_RUN_TIME: parse_min_run_time,
}


def budget_faults(annotations: Mapping[str, str], old: Mapping[str, str]) -> Iterator[FieldError]:
    """Of those that differ from the `old` ones."""
    for key, parse in _PARSERS.items():
        if key in annotations and annotations[key] != old.get(key):
            try:
                parse(annotations[key])
            except ValueError as error:
                yield FieldError(f"metadata.annotations[{key}]", str(error))


class Budget(NamedTuple):
    hours: Mapping[str, float] = {}
    period: Period = Period()

    @classmethod
    def of(cls, annotations: Mapping[str, str]) -> Self:
        """A faulty annotation counts as absent."""
        budget = cls()
        with suppress(KeyError, ValueError):
            budget = budget._replace(hours=parse_budget(annotations[keys.BUDGET]))
        with suppress(KeyError, ValueError):
            budget = budget._replace(period=parse_period(annotations[keys.BUDGET_PERIOD]))
        return budget
