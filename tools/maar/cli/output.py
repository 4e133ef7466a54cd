"""Printing objects as kubectl does: aligned columns, JSON or YAML."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import typer

from maar.api.kinds import Object
from maar.api.times import parse_time
from maar.cli.connection import printable

Output = Annotated[
    Literal["json", "yaml", "wide"] | None,
    typer.Option("-o", "--output", help="The whole objects, or more columns."),
]
DocumentOutput = Annotated[
    Literal["json", "yaml"] | None, typer.Option("-o", "--output", help="The whole object.")
]
NoHeaders = Annotated[bool, typer.Option("--no-headers", help="Leave out the line of headings.")]

NONE = "<none>"
_AGE_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))
# Text to PyYAML, but a boolean or a number to kubectl, unless it is quoted.
_AMBIGUOUS = re.compile(r"(?:[yYnN]|0o[0-7]+|[-+]?[0-9._]+(?:[eE][-+]?[0-9]+)?)$")


def aligned(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def table(rows: Sequence[Object], *, headers: bool = True) -> list[str]:
    """Each row maps the same headings to its cells."""
    lines = aligned([list(rows[0]), *(list(row.values()) for row in rows)])
    return lines if headers else lines[1:]


def print_table(rows: Sequence[Object], *, headers: bool, if_empty: str) -> None:
    if rows:
        typer.echo("\n".join(table(rows, headers=headers)))
    else:
        typer.echo(printable(if_empty), err=True)


def print_list(bodies: Iterable[Object], form: str) -> None:
    print_document(
        {"apiVersion": "v1", "kind": "List", "items": [_tidy(each) for each in bodies]}, form
    )


def print_object(body: Object, form: str) -> None:
    print_document(_tidy(body), form)


def _tidy(body: Object) -> Object:
    metadata = {name: value for name, value in body["metadata"].items() if name != "managedFields"}
    return body | {"metadata": metadata}


def print_document(document: Object | list[Object], form: str) -> None:
    """Both forms escape all but printable ASCII."""
    if form == "json":
        typer.echo(json.dumps(document, indent=4))
    else:
        print_yaml(document, sort_keys=True)


def print_yaml(document: Object | list[Object], *, sort_keys: bool) -> None:
    """In a form that kubectl reads back as it is."""
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_implicit_resolver("!ambiguous", _AMBIGUOUS, None)
    typer.echo(yaml.dump(document, Dumper=Dumper, sort_keys=sort_keys), nl=False)


def age(timestamp: str | None) -> str:
    """In the largest unit of which two have passed: `90s`, `5m`, `47h`."""
    if not timestamp:
        return NONE
    seconds = max(int(time.time() - parse_time(timestamp)), 0)
    for unit, size in _AGE_UNITS:
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def pairs(values: Object | None) -> str:
    return ",".join(f"{name}={value}" for name, value in sorted((values or {}).items())) or NONE
