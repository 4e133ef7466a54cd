"""Attempts and usage, as tables and as CSV."""

import csv
import sys
import time
from collections.abc import Sequence

import typer

from maar.api.kinds import Object
from maar.api.times import format_duration, parse_time
from maar.frontend.text import NONE, pairs, printable

ATTEMPT_COLUMNS = (
    "namespace kind name attempt user queue priorityClass submitted queued started ended outcome"
    " reason message exitCode estimated pods resources nodes"
).split()
_FORMULA_STARTS = ("=", "+", "-", "@")
_MOST_NODES_SHOWN = 4


def attempt_row(attempt: Object, *, namespace: bool, wide: bool) -> Object:
    queued, started, ended = (
        parse_time(attempt[name]) if attempt[name] else None
        for name in ("queued", "started", "ended")
    )
    assert queued is not None
    code = attempt["exitCode"]
    causes = (attempt["reason"], code and f"exit {code}", attempt["estimated"] and "estimated")
    why = ", ".join(filter(None, causes))
    row = {"NAMESPACE": attempt["namespace"]} if namespace else {}
    row |= {
        "NAME": attempt["name"],
        "ATTEMPT": attempt["attempt"],
        "USER": attempt["user"] or NONE,
        "QUEUE": attempt["queue"],
        "PODS": attempt["pods"],
        "GPUS": _gpus(attempt["resources"]),
        "STARTED": attempt["started"] or NONE,
        "WAITED": _duration((started or ended or queued) - queued),
        "RAN": _duration((ended or time.time()) - started) if started else NONE,
        "OUTCOME": attempt["outcome"] + (f" ({why})" if why else ""),
    }
    if wide:
        nodes, more = attempt["nodes"][:_MOST_NODES_SHOWN], attempt["nodes"][_MOST_NODES_SHOWN:]
        row |= {
            "KIND": attempt["kind"],
            "RESOURCES": pairs(attempt["resources"]),
            "NODES": ",".join(nodes) + (f" and {len(more)} more" if more else "") or NONE,
            "MESSAGE": attempt["message"],
        }
    return row


def usage_rows(items: Sequence[Object], by: str) -> list[Object]:
    resources = _resources_in(items)
    rows = []
    for item in items:
        row = {by.upper(): item[by] or NONE} | ({"SINCE": item["since"]} if "since" in item else {})
        row |= {f"{name} HOURS": _number(item["resourceHours"].get(name, 0)) for name in resources}
        if "attemptsStarted" in item:
            wait = item["meanWaitSeconds"]
            row["STARTED"] = item["attemptsStarted"]
            row["MEAN WAIT"] = NONE if wait is None else _duration(wait)
        rows.append(row)
    return rows


def print_csv(items: Sequence[Object], columns: Sequence[str]) -> None:
    """The columns, and then one of hours for each resource."""
    resources = _resources_in(items)
    # Quotes keep a cell whole where the spreadsheet also splits at semicolons.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_cell, (*columns, *resources)))
    for item in items:
        hours = (item["resourceHours"].get(name, 0) for name in resources)
        writer.writerow([*(_cell(item[name]) for name in columns), *hours])


def _cell(value: object) -> object:
    """Tenants write names and messages, which a spreadsheet must not take for formulas."""
    if isinstance(value, dict):
        value = " ".join(f"{name}={amount}" for name, amount in sorted(value.items()))
    elif isinstance(value, list):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A cell begins after a semicolon too, for a reader that ignores quotes within a line.
    parts = (
        f"'{each}" if each.lstrip(' "').startswith(_FORMULA_STARTS) else each
        for each in text.split(";")
    )
    return ";".join(parts)


def _resources_in(items: Sequence[Object]) -> list[str]:
    """Devices first."""
    names = {name for item in items for name in item["resourceHours"]}
    return sorted(names, key=lambda name: ("/" not in name, name))


def _gpus(resources: Object) -> int:
    """A claimed GPU can be charged both as its class and as an extended resource."""
    gpus = {name: amount for name, amount in resources.items() if "gpu" in name}
    plain = (
        int(n)
        for name, n in gpus.items()
        if name.endswith(("/gpu", "gpu-number")) and "deviceclass/" not in name
    )
    return sum(plain) or sum(
        int(n) for name, n in gpus.items() if name.startswith("deviceclass/") and n.isdecimal()
    )


def _duration(seconds: float) -> str:
    return format_duration(max(round(seconds), 0))


def _number(hours: float) -> str:
    return f"{hours:.2g}" if 0.0001 <= hours < 0.1 else f"{hours:.1f}"


def warn_of_gap(warning: str) -> None:
    typer.echo(f"warning: {warning}", err=True)
