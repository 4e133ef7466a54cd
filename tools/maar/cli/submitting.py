"""Creating an object from flags: their checks, `--dry-run`, and admission's warnings."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from maar.api.dns_names import LONGEST_SUBDOMAIN, is_object_name
from maar.api.kinds import Object
from maar.api.quantity import parse_quantity
from maar.api.times import format_duration, parse_duration
from maar.cli.output import print_object, print_yaml
from maar.cli.periods import seconds_in

Texts = list[str] | None
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print the manifest, and send nothing to the cluster.")
]


def object_name(text: str) -> str:
    if text and not is_object_name(text):
        form = f"up to {LONGEST_SUBDOMAIN} of a-z, 0-9 and inner hyphens"
        raise typer.BadParameter(f"{text[:64]!r} is not a name: use {form}")
    return text


def quantity(text: str) -> str:
    try:
        if text and parse_quantity(text) < 0:
            raise ValueError(f"{text[:64]!r} is negative")
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return text.strip()


def _duration(text: str) -> str:
    """Weeks and days become hours, as a manifest takes only Go's durations."""
    if not text:
        return text
    seconds = seconds_in(text)
    if seconds < 1:
        raise typer.BadParameter("write 1s or more")
    if "d" in text or "w" in text:
        text = format_duration(seconds).replace("h0m0s", "h")
    try:
        parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return text


def duration_text_option(flag: str, meaning: str) -> Any:
    return typer.Option(flag, callback=_duration, metavar="DURATION", help=meaning)


def assignments(texts: Iterable[str] | None, flag: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise typer.BadParameter(f"write NAME=VALUE, not {text[:64]!r}", param_hint=flag)
        found[name] = value
    return found


def amounts(texts: Iterable[str] | None, flag: str) -> dict[str, str]:
    """Each text may list several, with commas between."""
    given = assignments((each for text in texts or () for each in text.split(",")), flag)
    try:
        return {name: quantity(amount or " ") for name, amount in given.items()}
    except typer.BadParameter as error:
        raise typer.BadParameter(error.message, param_hint=flag) from None


def print_manifest(body: Object, form: str | None) -> None:
    if form == "json":
        print_object(body, form)
    else:
        print_yaml(body, sort_keys=False)
