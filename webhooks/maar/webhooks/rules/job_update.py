"""What may change in a Job that exists."""

from collections.abc import Iterator
from typing import Any

from maar.api.field_errors import FieldError
from maar.api.job import Job, JobSpec
from maar.api.kinds import Object
from maar.api.quantity import parse_quantity
from maar.webhooks.rules.job import mutable_faults

_EMPTY: tuple[object, ...] = (None, "", [])
# In most other fields of a pod, false or 0 differs from saying nothing.
_ZERO_BY_DEFAULT = (
    *(".hostIPC", ".hostNetwork", ".hostPID", ".hostPort", ".initialDelaySeconds"),
    *(".readOnly", ".stdin", ".stdinOnce", ".tty"),
)
_FIX = (
    "cannot change: only minAvailable, priorityClassName and each task's replicas, minAvailable, "
    "totalPartitions and minPartitions can. To change anything else, delete the Job and create it "
    "again"
)


def update_faults(new: Job, old: Job) -> Iterator[FieldError]:
    for path in _differences("spec", _fixed_part(new.spec), _fixed_part(old.spec)):
        yield FieldError(path, _FIX)
    # A Job from before Maar may have faults that this update did not cause, and cannot mend.
    known = set(mutable_faults(old))
    yield from (fault for fault in mutable_faults(new) if fault not in known)


def _fixed_part(spec: JobSpec) -> Object:
    counts = {"total_partitions", "min_partitions"}
    per_task: Any = {
        "__all__": {"replicas": True, "min_available": True, "partition_policy": counts}
    }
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
    if path.endswith(_ZERO_BY_DEFAULT):
        return not new and not old
    try:
        return ".resources." in path and parse_quantity(new) == parse_quantity(old)
    except ValueError:
        return False
