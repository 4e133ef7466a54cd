"""Checks for the field types that several resources share."""

from collections.abc import Iterator, Mapping

from maar.api.dns_names import LONGEST_SUBDOMAIN, is_object_name
from maar.api.field_errors import FieldError
from maar.api.quantity import Quantity, parse_quantity
from maar.api.times import parse_duration


def object_name_faults(path: str, name: str) -> Iterator[FieldError]:
    """For a field that names another object, if it is set."""
    if name and not is_object_name(name):
        yield FieldError(
            path,
            f'"{name}" cannot name an object: use up to {LONGEST_SUBDOMAIN} lower-case letters, '
            "digits, '-' and '.', with a letter or digit at each end",
        )


def duration_faults(path: str, text: str) -> Iterator[FieldError]:
    try:
        if text and parse_duration(text) < 0:
            yield FieldError(path, f"{text} is negative: write it like 90s, 5m or 1h30m")
    except ValueError as error:
        yield FieldError(path, str(error))


def quantity_faults(path: str, resources: Mapping[str, Quantity]) -> Iterator[FieldError]:
    for name, quantity in resources.items():
        try:
            if parse_quantity(quantity) < 0:
                yield FieldError(f"{path}[{name}]", f"{quantity} is negative: use 0 or more")
        except ValueError as error:
            yield FieldError(f"{path}[{name}]", str(error))
