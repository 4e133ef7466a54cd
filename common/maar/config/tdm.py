"""The arguments of the tdm plugin, and the daily windows that they describe."""

import math
import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from maar.config.argument_types import Arguments, Seconds, gathered

_ZONE_PREFIX = "tdm.revocable-zone."
_TIME = r"([01]?[0-9]|2[0-3]):([0-5][0-9])"
_WINDOW = re.compile(f"{_TIME}-{_TIME}")


class Span(NamedTuple):
    """A time during which a zone stays open, or stays closed."""

    is_open: bool
    since: float
    until: float


class Window(NamedTuple):
    """In minutes after midnight. Equal ends mean the whole day."""

    opens: int
    closes: int

    def span_at(self, now: float, zone: tzinfo) -> Span:
        if self.opens == self.closes:
            return Span(True, -math.inf, math.inf)
        midnight = datetime.fromtimestamp(now, zone).replace(
            hour=0, minute=0, second=0, microsecond=0, fold=0
        )
        closes = self.closes + 24 * 60 * (self.closes < self.opens)
        since = -math.inf
        for day in range(-2, 3):
            start, end = (
                (midnight + timedelta(day, minutes=each)).timestamp()
                for each in (self.opens, closes)
            )
            if start >= end:
                continue  # The clocks went forward over it.
            if now < start:
                return Span(False, since, start)
            if now < end:
                return Span(True, start, end)
            since = end
        raise AssertionError("a window opens within two days")

    def __str__(self) -> str:
        return "-".join(f"{each // 60:02}:{each % 60:02}" for each in self)


def _window(given: object) -> Window:
    if not (isinstance(given, str) and (found := _WINDOW.fullmatch(given.strip()))):
        raise ValueError("write two times of day from 00:00 to 23:59, like 22:00-06:00")
    hour, minute, last_hour, last_minute = map(int, found.groups())
    return Window(60 * hour + minute, 60 * last_hour + last_minute)


def _zone(name: str) -> tzinfo:
    return UTC if name == "UTC" else ZoneInfo(name)


def _known_zone(name: str) -> str:
    try:
        _zone(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("write the name of a time zone, like Europe/Paris") from None
    return name


class TdmArguments(Arguments):
    windows: dict[str, Annotated[Window, PlainValidator(_window)]] = Field(
        {}, alias=f"{_ZONE_PREFIX}<name>"
    )
    period_seconds: Seconds = Field(60, ge=1, alias="tdm.evict.period")
    time_zone_name: Annotated[str, AfterValidator(_known_zone)] = Field("UTC", alias="tdm.timeZone")

    @model_validator(mode="before")
    @classmethod
    def _gather_windows(cls, given: dict[str, Any]) -> dict[str, Any]:
        return gathered(given, _ZONE_PREFIX)

    @property
    def time_zone(self) -> tzinfo:
        return _zone(self.time_zone_name)
