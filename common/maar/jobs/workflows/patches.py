"""Merges a step's patch into its template, by the rules of Volcano's design for it."""

from typing import Any

from maar.api import keys
from maar.api.job import DEFAULT_MAX_RETRY
from maar.api.kinds import Object
from maar.api.unchecked import without_nulls

_MERGE_KEYS = {
    "tasks": "name",
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
    "tolerations": "key",
    "hostAliases": "ip",
}
_MERGED_ITEMS = {"tasks", "containers", "initContainers"}
"""In the other lists an item is replaced whole, since its fields exclude each other."""
_REPLACED = {
    *("networkTopology", "affinity", "securityContext"),
    *("livenessProbe", "readinessProbe", "startupProbe"),
}
_VOLCANOS_DEFAULTS = {"queue": keys.DEFAULT_QUEUE, "maxRetry": DEFAULT_MAX_RETRY}


def filled_in(patch: Object) -> list[str]:
    """Volcano's CRD adds both of these to every patch, and they must not undo the template's."""
    if not _VOLCANOS_DEFAULTS.keys() <= patch.keys():
        return []
    return [field for field, value in _VOLCANOS_DEFAULTS.items() if patch[field] == value]


def patched(spec: Object, patch: Object) -> Object:
    """Changes neither argument."""
    patch = without_nulls({k: v for k, v in patch.items() if k not in filled_in(patch)})
    tasks = [
        task | {"name": task.get("name") or f"default{position}"}
        for position, task in enumerate(spec.get("tasks", ()))
    ]
    for task, original in zip(patch.get("tasks", ()), tasks, strict=False):
        task["name"] = task.get("name") or original["name"]
    merged = _merged(spec | {"tasks": tasks}, patch)
    if "volumes" in patch:
        # Unlike a pod's, a Job's volumes have no names.
        by_path = {each["mountPath"]: each for each in spec.get("volumes", []) + patch["volumes"]}
        merged["volumes"] = list(by_path.values())
    return merged


def _merged(base: Object, patch: Object) -> Object:
    """A pod template may have any shape. What has the wrong one is left for admission to name."""
    result = dict(base)
    for field, new in patch.items():
        old = base.get(field)
        if isinstance(old, dict) and isinstance(new, dict) and field not in _REPLACED:
            result[field] = _merged(old, new)
        elif field in _MERGE_KEYS and _holds_objects(old) and _holds_objects(new):
            result[field] = _merged_list(field, base[field], new)
        else:
            result[field] = new
    return result


def _merged_list(field: str, base: list[Object], patch: list[Object]) -> list[Object]:
    key, result = _MERGE_KEYS[field], list(base)
    positions = {repr(item.get(key)): position for position, item in enumerate(base)}
    for item in patch:
        if (position := positions.pop(repr(item.get(key)), None)) is None:
            result.append(item)
        else:
            result[position] = _merged(base[position], item) if field in _MERGED_ITEMS else item
    return result


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
