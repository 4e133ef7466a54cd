"""The rules for the time limit that a Job or a PodGroup asks for."""

from collections.abc import Iterator, Mapping, Sequence

from maar.api import keys
from maar.api.field_errors import FieldError
from maar.api.model import Resource
from maar.api.queue import Queue
from maar.api.time_limits import granted, syntax_faults


def maximum_faults(path: Sequence[Queue], annotations: Mapping[str, str]) -> Iterator[FieldError]:
    """A limit that cannot be read is refused with the object's other faults."""
    is_readable = not any(syntax_faults(annotations, keys.TIME_LIMIT))
    if is_readable and isinstance(fault := granted(annotations, path), FieldError):
        yield fault


def changes_limit(new: Resource, old: Resource) -> bool:
    before, after = (each.metadata.annotations.get(keys.TIME_LIMIT) for each in (old, new))
    return before != after


KEEPS_DEADLINE = (
    f"metadata.annotations[{keys.TIME_LIMIT}]: the pods that run keep their deadline, if they have"
    " one; the change counts from the next attempt"
)
