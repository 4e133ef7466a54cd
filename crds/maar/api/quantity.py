"""Resource quantities as exact integers: CPU in millicores, all else in whole units."""

import math
import re
from collections.abc import Mapping
from decimal import ROUND_05UP, Context
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

Quantity: TypeAlias = str | int | float
Amounts: TypeAlias = dict[str, int]
"""Resource name to amount, in the units of `amount_of`."""

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}

# For the CRDs, which bound the digits. Kubernetes' own kinds do not, and must be read as well.
QUANTITY_PATTERN = (
    r"^([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))"
    r"(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?$"
)
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++))(?:([KMGTPE]i|[numkMGTPE])|([eE][+-]?[0-9]++))?"
)
# No input makes the arithmetic slow: a number stops short of 1e100, and never rounds to zero.
_BOUNDED = Context(prec=80, Emin=-99, Emax=99, rounding=ROUND_05UP, traps=[])


def parse_quantity(quantity: Quantity) -> Fraction:
    text = str(quantity).strip()
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:64]!r} is not a quantity: write it like 500m, 2 or 16Gi")
    number, suffix, exponent = match.groups("")
    unit = 1 << _BINARY[suffix] if suffix in _BINARY else Fraction(10) ** _DECIMAL[suffix]
    return Fraction(_BOUNDED.create_decimal(number + exponent)) * unit


@lru_cache(maxsize=8192)
def amount_of(resource: str, quantity: Quantity) -> int:
    """Rounded up, as Kubernetes does."""
    return math.ceil(parse_quantity(quantity) * (1000 if _is_cpu(resource) else 1))


def amounts_of(resources: Mapping[str, Quantity] | None) -> Amounts:
    return {name: amount_of(name, quantity) for name, quantity in (resources or {}).items()}


@lru_cache(maxsize=1024)
def format_amount(resource: str, amount: int) -> str:
    """The shortest exact quantity in the units that people use for this resource."""
    if _is_cpu(resource):
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if not (amount and is_in_bytes(resource)):
        return str(amount)
    units = [(suffix, 1 << bits) for suffix, bits in _BINARY.items()]
    units += [(suffix, 10**power) for suffix, power in _DECIMAL.items() if power >= 0]
    return min(
        (f"{amount // size}{suffix}" for suffix, size in units if not amount % size), key=len
    )


def format_amounts(amounts: Mapping[str, int]) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in sorted(amounts.items())}


def add_to(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount * times


def raise_to(total: Amounts, amounts: Mapping[str, int]) -> None:
    for name, amount in amounts.items():
        total[name] = max(total.get(name, 0), amount)


def is_in_bytes(resource: str) -> bool:
    # Volcano's device plugins count a card's memory in MiB.
    is_sized = any(word in resource for word in (MEMORY, "storage", "hugepages-"))
    return is_sized and not resource.startswith("volcano.sh/")


def _is_cpu(resource: str) -> bool:
    return resource in (CPU, "requests.cpu", "limits.cpu")
