"""Volcano's rule for a pod's disruption annotations. No hook sees pods, so their Job answers."""

import re
from collections.abc import Iterator

from maar.api import keys
from maar.api.faults import Fault
from maar.api.job import Job
from maar.api.kinds import Object

_KEYS = (keys.JDB_MIN_AVAILABLE, keys.JDB_MAX_UNAVAILABLE)
_COUNT_OR_PERCENTAGE = re.compile(r"0*[1-9][0-9]*|0*[1-9][0-9]?%")


def budget_faults(job: Job) -> Iterator[Fault]:
    yield from _faults("metadata.annotations", job.metadata.annotations)
    for position, task in enumerate(job.spec.tasks):
        match task.template:
            case {"metadata": {"annotations": dict(annotations)}}:
                yield from _faults(
                    f"spec.tasks[{position}].template.metadata.annotations", annotations
                )


def _faults(path: str, annotations: Object) -> Iterator[Fault]:
    given = {key: str(annotations[key]) for key in _KEYS if key in annotations}
    if len(given) > 1:
        yield Fault(path, f"sets both {' and '.join(given)}: keep one")
    for key, value in given.items():
        if not _COUNT_OR_PERCENTAGE.fullmatch(value):
            yield Fault(f"{path}[{key}]", f'"{value}": use a positive whole number, or 1% to 99%')
