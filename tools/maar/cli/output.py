"""Printing objects as kubectl does: aligned columns, JSON or YAML."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import typer

from maar.api.kinds import Object
from maar.frontend.text import printable, table

Output = Annotated[
    Literal["json", "yaml", "wide"] | None,
    typer.Option("-o", "--output", help="The whole objects, or more columns."),
]
DocumentOutput = Annotated[
    Literal["json", "yaml"] | None, typer.Option("-o", "--output", help="The whole object.")
]
NoHeaders = Annotated[bool, typer.Option("--no-headers", help="Leave out the line of headings.")]

# Text to PyYAML, but a boolean or a number to kubectl, unless it is quoted.
_AMBIGUOUS = re.compile(r"(?:[yYnN]|0o[0-7]+|[-+]?[0-9._]+(?:[eE][-+]?[0-9]+)?)$")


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
        def ignore_aliases(self, data: object) -> bool:
            return True

    Dumper.add_implicit_resolver("!ambiguous", _AMBIGUOUS, None)
    typer.echo(yaml.dump(document, Dumper=Dumper, sort_keys=sort_keys), nl=False)
