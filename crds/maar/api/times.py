"""Go durations and RFC 3339 timestamps, to and from seconds."""

import re
from datetime import UTC, datetime

_UNIT_SECONDS = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "μs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
_TERM = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_TERM.pattern})+)")
_LONGEST_SECONDS = 2**63 / 1e9


def parse_duration(text: str) -> float:
    if len(text) > 64 or not _DURATION.fullmatch(text):
        raise ValueError(f"{text[:64]!r} is not a duration: write it like 90s, 5m or 1h30m")
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _TERM.findall(text))
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is too long a duration: stay under 290 years")
    return -seconds if text.startswith("-") else seconds


def format_duration(seconds: float) -> str:
    """As Go prints it, to the microsecond: `1m0s`, `1.5s`, `250ms`."""
    micros = round(seconds * 1e6)
    if micros < 0:
        return "-" + format_duration(-seconds)
    if 0 < micros < 1000:
        return f"{micros}µs"
    if 0 < micros < 1_000_000:
        return f"{micros / 1000:g}ms"
    minutes, micros = divmod(micros, 60_000_000)
    hours, minutes = divmod(minutes, 60)
    text = f"{micros / 1e6:.6f}".rstrip("0").removesuffix(".") + "s"
    if hours:
        return f"{hours}h{minutes}m{text}"
    return f"{minutes}m{text}" if minutes else text


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text.upper()).timestamp()


def format_time(seconds: float, *, micros: bool = False) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micros else "%Y-%m-%dT%H:%M:%SZ")
