"""How many seeded histories a test plays."""

import os

import pytest


def seeds(quick, extended, *, start=0):
    """`quick` for `make test`, `extended` in all for `make test-all`, or MAAR_HISTORIES."""
    if asked := os.environ.get("MAAR_HISTORIES"):
        quick = extended = int(asked)
    return [
        pytest.param(start + index, marks=[pytest.mark.extended] * (index >= quick))
        for index in range(extended)
    ]
