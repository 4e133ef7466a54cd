"""Who may use a queue, and how. Each function takes the queue, then its ancestors."""

from collections.abc import Sequence

from maar.api import keys
from maar.api.queue import Queue

_MAARS_CLASS = "maar-critical"
"""The chart makes it, for Maar's own pods."""
_SYSTEM_NAMESPACE = "kube-system"


def closed_to_namespace(path: Sequence[Queue], namespace: str) -> Queue | None:
    """The first queue whose list leaves the namespace out."""
    return _first_without(path, keys.ALLOWED_NAMESPACES, namespace)


def is_system_class(name: str) -> bool:
    return name.startswith("system-") or name == _MAARS_CLASS


def closed_to_priority_class(path: Sequence[Queue], name: str, namespace: str) -> Queue | None:
    """The queue that would have to list the class. Work that names none is always allowed."""
    if not (name and path):
        return None
    is_listed = any(keys.ALLOWED_PRIORITY_CLASSES in each.metadata.annotations for each in path)
    if is_system_class(name) and not is_listed and namespace != _SYSTEM_NAMESPACE:
        return path[0]
    return _first_without(path, keys.ALLOWED_PRIORITY_CLASSES, name)


def allows_unpreemptable_borrowing(path: Sequence[Queue]) -> bool:
    marks = (each.metadata.annotations.get(keys.UNPREEMPTABLE_BORROWING, "") for each in path)
    return not any(mark.strip().lower() == "false" for mark in marks)


def _first_without(path: Sequence[Queue], annotation: str, name: str) -> Queue | None:
    lists = ((queue, queue.listed(annotation)) for queue in path)
    return next((queue for queue, names in lists if names is not None and name not in names), None)
