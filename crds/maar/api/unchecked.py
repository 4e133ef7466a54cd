"""Reading decoded JSON that may have any shape, such as a pod template or a user's file."""

from typing import Any

from maar.api.kinds import Object

MAX_NESTING = 200
"""Levels of objects and lists. A real Job has under 20, and code may recurse through them."""


def is_too_deep(value: object) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True


def objects_in(parent: object, field: str) -> list[Object]:
    """The objects in the list `parent[field]`, passing over whatever has another type."""
    found = parent.get(field) if isinstance(parent, dict) else None
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def without_nulls(value: Any) -> Any:
    """Kubernetes reads a key with nothing after it, like `resources:`, as an absent one."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
