"""How long a gang may run. A `path` is its queue, and then that queue's ancestors."""

import math
from collections.abc import Iterator, Mapping, Sequence

from maar.api import keys
from maar.api.field_errors import FieldError
from maar.api.queue import Queue
from maar.api.times import format_duration, parse_duration

QUEUE_LIMITS = (keys.DEFAULT_TIME_LIMIT, keys.MAX_TIME_LIMIT)


def limit_in(annotations: Mapping[str, str], key: str = keys.TIME_LIMIT) -> float:
    """Infinity if there is none. Raises ValueError."""
    if key not in annotations:
        return math.inf
    if (seconds := parse_duration(annotations[key])) < 1:
        raise ValueError("write a duration of 1s or more, like 2h, or remove it")
    return seconds


def syntax_faults(annotations: Mapping[str, str], *names: str) -> Iterator[FieldError]:
    for key in names:
        try:
            limit_in(annotations, key)
        except ValueError as error:
            yield FieldError(_path(key), str(error))


def queue_limit_faults(queue: Queue) -> Iterator[FieldError]:
    annotations = queue.metadata.annotations
    if faults := list(syntax_faults(annotations, *QUEUE_LIMITS)):
        yield from faults
        return
    default, most = (limit_in(annotations, key) for key in QUEUE_LIMITS)
    if most < default < math.inf:
        yield FieldError(
            _path(keys.DEFAULT_TIME_LIMIT),
            f"{format_duration(default)} is more than {keys.MAX_TIME_LIMIT},"
            f" {format_duration(most)}: lower the one or raise the other",
        )


def has_maximum(path: Sequence[Queue]) -> bool:
    return any(keys.MAX_TIME_LIMIT in each.metadata.annotations for each in path)


def is_limited(annotations: Mapping[str, str], path: Sequence[Queue]) -> bool:
    of_queues = (key in each.metadata.annotations for each in path for key in QUEUE_LIMITS)
    return keys.TIME_LIMIT in annotations or any(of_queues)


def granted(annotations: Mapping[str, str], path: Sequence[Queue]) -> float | FieldError:
    """The seconds that a Job or a PodGroup with these annotations gets, or why it gets none.

    The nearest default counts, and the lowest maximum. With no default, the maximum is one.
    """
    field = _path(keys.TIME_LIMIT)
    try:
        asked = limit_in(annotations)
    except ValueError as error:
        return FieldError(field, str(error))
    default, most, strictest = math.inf, math.inf, ""
    for queue in path:
        given = queue.metadata.annotations
        if fault := next(syntax_faults(given, *QUEUE_LIMITS), None):
            return FieldError("spec.queue", f'queue "{queue.key}" has a faulty {fault}')
        if default == math.inf:
            default = limit_in(given, keys.DEFAULT_TIME_LIMIT)
        if (own := limit_in(given, keys.MAX_TIME_LIMIT)) < most:
            most, strictest = own, queue.key
    if most < asked < math.inf:
        return FieldError(
            field,
            f'{annotations[keys.TIME_LIMIT]} is more than the maximum of queue "{strictest}",'
            f" {_maximum_text(path, strictest)}: ask for that or less, or name another queue",
        )
    return asked if asked < math.inf else min(default, most)


def _maximum_text(path: Sequence[Queue], name: str) -> str:
    return next(each for each in path if each.key == name).metadata.annotations[keys.MAX_TIME_LIMIT]


def _path(key: str) -> str:
    return f"metadata.annotations[{key}]"
