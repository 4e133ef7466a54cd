"""Schedules, in the dialect of Go's robfig/cron, which Volcano and Kubernetes use.

cronsim finds the times. It reads Debian's dialect, so each schedule is first rewritten into a form
on which the two agree. Daylight saving is left to Debian's rule: a schedule with a fixed hour and
minute is due once on such a day, where Go would skip it or give it twice.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from maar.api.field_errors import suggestion
from maar.api.times import parse_duration

_LONGEST_SCHEDULE = 1000
SHORTEST_INTERVAL_SECONDS = 60
"""A Job is named after its minute."""
_EVERY = "@every "
_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_TERM = re.compile(r"(?:[*?]|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)


class _Field(NamedTuple):
    name: str
    first: int
    last: int
    words: tuple[str, ...] = ()


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, tuple("jan feb mar apr may jun jul aug sep oct nov dec".split())),
    _Field("day of the week", 0, 6, tuple("sun mon tue wed thu fri sat".split())),
)
_TIME_FIELDS = _FIELDS[:2]


@dataclass(frozen=True, slots=True)
class Calendar:
    expression: str
    zone: tzinfo

    def next_after(self, moment: int, *, origin: int) -> int:
        times = CronSim(self.expression, datetime.fromtimestamp(moment, self.zone))
        return next(due for each in times if (due := int(each.timestamp())) > moment)


@dataclass(frozen=True, slots=True)
class Interval:
    asked_seconds: float
    zone: tzinfo

    def next_after(self, moment: int, *, origin: int) -> int:
        seconds = max(int(self.asked_seconds), SHORTEST_INTERVAL_SECONDS)
        return moment + seconds - (moment - origin) % seconds


Schedule: TypeAlias = Calendar | Interval


def latest_due(schedule: Schedule, *, since: int, now: int) -> int | None:
    """The last due time after `since`. It bisects, so years of missed times cost a few steps."""
    due, none_after = schedule.next_after(since, origin=since), now
    if due > now:
        return None
    probe = due
    while due < none_after:
        if (later := schedule.next_after(probe, origin=since)) <= now:
            due = later
        else:
            none_after = probe
        probe = (due + none_after) // 2
    return due


def count_due(schedule: Schedule, *, since: int, now: int, at_most: int) -> int:
    due = since
    for count in range(at_most):
        if (due := schedule.next_after(due, origin=since)) > now:
            return count
    return at_most


def parse_zone(name: str | None) -> tzinfo:
    """Raises ValueError."""
    if name is None:
        return UTC
    if name not in _zone_names():
        fix = suggestion(name, _zone_names())
        fix = fix if fix.endswith("?") else "use an IANA name, such as Europe/Berlin"
        raise ValueError(f'"{name[:100]}" is not a time zone: {fix}')
    return ZoneInfo(name)


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime"})


@lru_cache(maxsize=4096)
def parse_schedule(text: str, zone: tzinfo = UTC) -> Schedule:
    """Raises ValueError."""
    if len(text) > _LONGEST_SCHEDULE:
        raise ValueError(f"is too long: use at most {_LONGEST_SCHEDULE} characters")
    if "TZ=" in text:
        raise ValueError("cannot hold a time zone: put that in spec.timeZone")
    if text.startswith(_EVERY):
        if (seconds := parse_duration(text.removeprefix(_EVERY))) <= 0:
            raise ValueError("the interval must be above zero: write it like @every 90m")
        return Interval(seconds, zone)
    if text.startswith("@") and text not in _DESCRIPTORS:
        fix = suggestion(text, [*_DESCRIPTORS, "@every 1h"])
        raise ValueError(f'"{text}" is not a schedule: {fix}')
    parts = _DESCRIPTORS.get(text, text).split()
    if len(parts) != len(_FIELDS):
        names = ", ".join(field.name for field in _FIELDS)
        raise ValueError(f'has {len(parts)} fields: give five ({names}), such as "30 2 * * *"')
    expression = " ".join(map(_rewritten, parts, _FIELDS))
    try:
        CronSim(expression, datetime.fromtimestamp(0, UTC))
    except CronSimError:
        raise ValueError("that day never comes: to run nothing, set spec.suspend") from None
    return Calendar(expression, zone)


def _rewritten(text: str, field: _Field) -> str:
    """If neither day field is a star, either may match. In Go `*/2` is no star, and `1,*` is."""
    terms = [_rewritten_term(term, field) for term in text.split(",") if term]
    if not terms:
        raise ValueError(f"the {field.name} is empty: write * for any")
    return "*" if "*" in terms else ",".join(terms)


def _rewritten_term(text: str, field: _Field) -> str:
    if not (term := _TERM.fullmatch(text)):
        raise ValueError(f'the {field.name} cannot be "{text}": write it like *, 5, 1-5 or */2')
    first, last, step = field.first, field.last, int(term["step"] or 1)
    if term["first"]:
        first = _number(term["first"], field)
        if term["last"]:
            last = _number(term["last"], field)
        elif not term["step"]:
            last = first
    elif step == 1:
        return "*"
    if first > last or not step:
        raise ValueError(f'the {field.name} "{text}" must go upward, in steps of 1 or more')
    if not term["first"] and field in _TIME_FIELDS:
        return f"*/{step}"
    return f"{first}-{last}/{step}"


def _number(text: str, field: _Field) -> int:
    if text.lower() in field.words:
        return field.first + field.words.index(text.lower())
    if text.isdecimal() and field.first <= int(text) <= field.last:
        return int(text)
    words = f", or {field.words[0]} to {field.words[-1]}" if field.words else ""
    raise ValueError(
        f'the {field.name} cannot be "{text}": use {field.first} to {field.last}{words}'
    )
