"""Which Queues a namespace may use, and what it is shown of them."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec.structs import replace
from pydantic import ValidationError

from maar.api import keys
from maar.api.kinds import Object, key_of
from maar.api.queue import Queue
from maar.api.queue_access import closed_to_namespace
from maar.api.queue_usage import QueueUsage

# Only what is listed is shown: labels, other annotations and new fields may name tenants.
_METADATA = ("name", "uid", "creationTimestamp")
_ANNOTATIONS = (
    keys.ALLOWED_PRIORITY_CLASSES,
    keys.UNPREEMPTABLE_BORROWING,
    keys.NODE_GROUP_LIMITS,
    keys.DEFAULT_TIME_LIMIT,
    keys.MAX_TIME_LIMIT,
    keys.BUDGET,
    keys.BUDGET_PERIOD,
    keys.MIN_RUN_TIME,
)
_SPEC = (
    "parent", "weight", "priority", "capability", "deserved", "guarantee", "reclaimable",
    "dequeueStrategy",
)  # fmt: skip
_STATUS = ("state", "pending", "inqueue", "running", "unknown", "completed", "allocated")


class TenantQueues:
    def __init__(self, bodies: Iterable[Object]) -> None:
        self._bodies = {key_of(body): body for body in bodies}
        self._queues: dict[str, Queue] = {}
        for name, body in self._bodies.items():
            with suppress(ValidationError):
                self._queues[name] = Queue.model_validate(body)

    def names_for(self, namespace: str) -> list[str]:
        """With each queue come those above it, since their lists bind it too."""
        paths = {name: self._path(name) for name in sorted(self._queues)}
        return [name for name, path in paths.items() if not closed_to_namespace(path, namespace)]

    def bodies_for(self, namespace: str) -> list[Object]:
        return [_shown(self._bodies[name], namespace) for name in self.names_for(namespace)]

    def _path(self, name: str) -> list[Queue]:
        path: dict[str, Queue] = {}
        while name not in path and (queue := self._queues.get(name)):
            path[name], name = queue, queue.spec.parent or keys.ROOT_QUEUE
        if root := self._queues.get(keys.ROOT_QUEUE):
            path[root.key] = root
        return list(path.values())


def _shown(body: Object, namespace: str) -> Object:
    given = body["metadata"].get("annotations") or {}
    annotations = _only(given, _ANNOTATIONS)
    if usage := QueueUsage.of(given, body["metadata"].get("uid", "")):
        own = _only(usage.namespaces, [namespace])
        annotations[keys.USAGE] = replace(usage, namespaces=own).encode()
    return _only(body, ("apiVersion", "kind")) | {
        "metadata": _only(body["metadata"], _METADATA) | {"annotations": annotations},
        "spec": _only(body.get("spec"), _SPEC),
        "status": _only(body.get("status"), _STATUS),
    }


def _only(part: Object | None, fields: Collection[str]) -> Object:
    return {name: value for name, value in (part or {}).items() if name in fields}
