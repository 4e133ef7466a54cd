"""Asks the history component, page by page, and says what it may have missed."""

import re
import time
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING

import typer

from maar.api.kinds import CLUSTER_HISTORY_QUERY, HISTORY_QUERY, Object
from maar.api.times import format_time, parse_duration, parse_time

if TYPE_CHECKING:
    from maar.kube.client import Client

_ANSWER_SECONDS = 20
_MOST_GAPS_SHOWN = 3
_LONG_UNITS = re.compile(r"(?:([0-9]{1,5})w)?(?:([0-9]{1,5})d)?(.*)", re.DOTALL)
_LAST_YEAR = parse_time("9999-01-01T00:00:00Z")
_HINT = "Is the chart's history.enabled set? `maar doctor` checks the component"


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
        raise typer.BadParameter(f"{text[:64]!r} is not a duration: write it like 90m, 12h or 7d")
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


def _print_warning(warning: str) -> None:
    typer.echo(f"warning: {warning}", err=True)


async def items_of(
    client: "Client", namespace: str, spec: Object, *, warn: Callable[[str], None] = _print_warning
) -> AsyncGenerator[Object]:
    """Of all namespaces, if none is given. `warn` is told of gaps in the period."""
    spec = {name: value for name, value in spec.items() if value}
    answer = await _ask(client, namespace, spec)
    for warning in _warnings(answer, has_start="since" in spec):
        warn(warning)
    if spec.get("report") == "Usage":
        spec |= {"since": answer["since"], "until": answer["until"]}
    seen = set()
    while True:
        for item in answer["items"]:
            # An attempt that ends between two pages is on both.
            if "id" not in item or item["id"] not in seen:
                seen.add(item.get("id"))
                yield item
        if "continue" not in answer:
            return
        answer = await _ask(client, namespace, spec | {"continue": answer["continue"]})


async def _ask(client: "Client", namespace: str, spec: Object) -> Object:
    from maar.kube.errors import ForbiddenError
    from maar.kube.queries import UnansweredError, ask

    kind = HISTORY_QUERY if namespace else CLUSTER_HISTORY_QUERY
    try:
        return await ask(client, kind, namespace, spec, seconds=_ANSWER_SECONDS)
    except UnansweredError as error:
        raise UnansweredError(f"{error}. {_HINT}") from None
    except ForbiddenError as error:
        hint = "The role maar-view allows it where it is bound, if history.enabled is set"
        raise ForbiddenError(f"{error}. {hint}", code=error.code) from None


def _warnings(answer: Object, *, has_start: bool) -> list[str]:
    gaps = answer["gaps"]
    warnings = [
        f"gap in the history from {gap['since']} to {gap['until']}: "
        "work that was deleted in that time is missing or incomplete"
        for gap in gaps[:_MOST_GAPS_SHOWN]
    ]
    if len(gaps) > _MOST_GAPS_SHOWN:
        warnings.append("there are more gaps, none longer: a shorter period shows them")
    if has_start and answer["since"] < answer["recordedSince"]:
        warnings.insert(0, f"the history is complete only since {answer['recordedSince']}")
    if parse_time(answer["until"]) - parse_time(answer["recordedUntil"]) > 60:
        warnings.append(f"gap in the history: nothing is recorded since {answer['recordedUntil']}")
    return warnings
