"""Finds the Queue that a NamespaceQueue is under. Admission, status and scheduling share it."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from maar.api import keys, kinds
from maar.api.namespace_queue import NamespaceQueue, kind_of_queue
from maar.api.queue import Queue, QueueState
from maar.api.queue_access import closed_to_namespace

MOST_LEVELS = 5
"""Of NamespaceQueues, below their Queue."""


class Break(StrEnum):
    """Volcano's reasons for the condition Ready."""

    INVALID_PARENT = "InvalidParentReference"
    NOT_FOUND = "ParentNotFound"
    NOT_ALLOWED = "NamespaceNotAllowed"
    CYCLE = "HierarchyCycle"
    TOO_DEEP = "HierarchyDepthExceeded"


class Lineage(NamedTuple):
    own: Sequence[NamespaceQueue]
    """The NamespaceQueue, then those above it."""
    queues: Sequence[Queue] = ()
    """Their Queue, then its ancestors. Empty if there is a fault."""
    reason: Break | None = None
    fault: str = ""

    @property
    def closure(self) -> str:
        """Why it is closed, if it is. It closes with its Queue."""
        for queue in self.queues[:1]:
            if queue.state is not QueueState.OPEN:
                return f'queue "{queue.key}" is {queue.state}; open it'
        return ""


def lineage_of(
    start: NamespaceQueue,
    find_own: Callable[[str], NamespaceQueue | None],
    find_queue: Callable[[str], Queue | None],
) -> Lineage:
    own = [start]

    def broken(reason: Break, fault: str) -> Lineage:
        return Lineage(own, (), reason, f'the parent of NamespaceQueue "{own[-1].key}" {fault}')

    while kind_of_queue(key := own[-1].parent) is kinds.NAMESPACE_QUEUE:
        if any(each.key == key for each in own):
            return broken(Break.CYCLE, "is itself or below it; name another")
        if (parent := find_own(key)) is None:
            return broken(Break.NOT_FOUND, f'does not exist; create NamespaceQueue "{key}"')
        if len(own) == MOST_LEVELS:
            return broken(Break.TOO_DEEP, f"makes over {MOST_LEVELS} levels; name a higher one")
        own.append(parent)
    if key == keys.ROOT_QUEUE:
        return broken(Break.INVALID_PARENT, "cannot be the root; name a queue below it")
    if not (queues := with_ancestors(key, find_queue)):
        return broken(Break.NOT_FOUND, f'does not exist; have queue "{key}" created')
    namespace = start.metadata.namespace
    if not queues[0].takes_namespace_queues_of(namespace):
        fix = f'have "{namespace}" added to spec.allowedNamespaces of queue "{key}"'
        return broken(Break.NOT_ALLOWED, f"does not allow it; {fix}")
    if closed := closed_to_namespace(queues, namespace):
        fix = f'have "{namespace}" added to {keys.ALLOWED_NAMESPACES} of queue "{closed.key}"'
        return broken(Break.NOT_ALLOWED, f"does not allow it; {fix}")
    return Lineage(own, queues)


def with_ancestors(name: str | None, find: Callable[[str], Queue | None]) -> list[Queue]:
    found: dict[str, Queue] = {}
    while name and name not in found and (queue := find(name)):
        found[name], name = queue, queue.parent
    return list(found.values())
