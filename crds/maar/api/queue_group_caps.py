"""A Queue's cap for each node group, which is JSON in an annotation."""

from typing import NamedTuple

import msgspec

from maar.api import keys
from maar.api.field_errors import FieldError
from maar.api.quantity import Amounts, amount_of, parse_quantity
from maar.api.queue import Queue

_PATH = f"metadata.annotations[{keys.NODE_GROUP_LIMITS}]"
_EXAMPLE = '{"a100": {"nvidia.com/gpu": "8"}}'
_decode = msgspec.json.Decoder(dict[str, dict[str, str | int | float] | None] | None).decode


class GroupCaps(NamedTuple):
    by_group: dict[str, Amounts]
    faults: list[FieldError]


def group_caps_of(queue: Queue) -> GroupCaps:
    text, caps = queue.metadata.annotations.get(keys.NODE_GROUP_LIMITS, ""), GroupCaps({}, [])
    try:
        given = _decode(text) if text.strip() else None
    except msgspec.DecodeError as error:
        return GroupCaps({}, [FieldError(_PATH, f"{error}: write JSON like {_EXAMPLE}")])
    if given and "" in given:
        return GroupCaps({}, [FieldError(_PATH, f"a node group needs a name, as in {_EXAMPLE}")])
    for group, resources in (given or {}).items():
        for name, quantity in (resources or {}).items():
            try:
                if parse_quantity(str(quantity)) < 0:
                    raise ValueError(f"{quantity} is negative: use 0 or more")
                caps.by_group.setdefault(group, {})[name] = amount_of(name, str(quantity))
            except ValueError as error:
                caps.faults.append(FieldError(f"{_PATH}[{group}][{name}]", str(error)))
    return caps
