"""What may change in a Job that exists."""

from collections.abc import Iterator
from typing import Any

from maar.api.faults import Fault
from maar.api.job import JobSpec
from maar.api.kinds import Object
from maar.api.quantity import parse_quantity

_EMPTY: tuple[object, ...] = (None, "", [])
_FIX = (
    "cannot change: only minAvailable, priorityClassName and each task's replicas and "
    "minAvailable can. To change anything else, delete the Job and create it again"
)


def immutable_faults(new: JobSpec, old: JobSpec) -> Iterator[Fault]:
    for path in _differences("spec", _fixed_part(new), _fixed_part(old)):
        yield Fault(path, _FIX)


def _fixed_part(spec: JobSpec) -> Object:
    per_task = {"__all__": {"replicas", "min_available"}}
    fixed = spec.model_dump(
        exclude={"min_available": True, "priority_class_name": True, "tasks": per_task}
    )
    for volume in fixed["volumes"]:
        if volume["volumeClaim"] is not None:
            del volume["volumeClaimName"]
    return fixed


def _differences(path: str, new: Any, old: Any) -> Iterator[str]:
    if new == old:
        return
    if isinstance(new, dict | None) and isinstance(old, dict | None) and path != "spec.plugins":
        # Typed clients add `resources: {}` and `creationTimestamp: null`, which mean nothing.
        new, old = new or {}, old or {}
        for key in new | old:
            yield from _differences(f"{path}.{key}", new.get(key), old.get(key))
    elif isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        for position, pair in enumerate(zip(new, old, strict=True)):
            yield from _differences(f"{path}[{position}]", *pair)
    elif not _means_the_same(path, new, old):
        yield path


def _means_the_same(path: str, new: Any, old: Any) -> bool:
    """Typed clients also drop empty values, and write each quantity in its canonical form."""
    if new in _EMPTY and old in _EMPTY:
        return True
    try:
        return ".resources." in path and parse_quantity(new) == parse_quantity(old)
    except ValueError:
        return False
