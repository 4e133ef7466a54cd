"""Durations and periods as people type them: `7d`, `12h`, `2026-01-31`."""

import re
import time

import typer

from maar.api.kinds import Object
from maar.api.times import format_time, parse_duration, parse_time

_LONG_UNITS = re.compile(r"(?:([0-9]{1,5})w)?(?:([0-9]{1,5})d)?(.*)", re.DOTALL)
_LAST_YEAR = parse_time("9999-01-01T00:00:00Z")


def seconds_in(text: str) -> float:
    """A Go duration that may begin with weeks and days."""
    match = _LONG_UNITS.fullmatch(text)
    assert match
    weeks, days, rest = match.groups("")
    try:
        seconds = parse_duration(rest) if rest or not text else 0
    except ValueError:
        seconds = -1
    if seconds < 0:
        raise typer.BadParameter(f"{text[:64]!r} is not a duration: write it like 90s, 12h or 7d")
    return (int(weeks or 0) * 7 + int(days or 0)) * 86400 + seconds


def period(since: str | None, until: str | None) -> Object:
    """The fields of a query. Each is given as a time, or as how long ago."""
    now = time.time()
    given = {"since": since, "until": until}
    moments = {name: _moment(text, now) for name, text in given.items() if text is not None}
    if moments.get("since", 0) > min(moments.get("until", now), now):
        raise typer.BadParameter("the period must begin before it ends, and before now")
    return {name: format_time(moment) for name, moment in moments.items()}


def _moment(text: str, now: float) -> float:
    try:
        moment = parse_time(text) if re.match(r"[0-9]{4}-", text) else now - seconds_in(text)
    except (ValueError, OverflowError, typer.BadParameter):
        raise typer.BadParameter(
            f"{text[:64]!r} is not a time: write it like 7d, 12h, 2026-01-31 or 2026-01-31T09:00Z"
        ) from None
    return min(max(moment, 0), _LAST_YEAR)
