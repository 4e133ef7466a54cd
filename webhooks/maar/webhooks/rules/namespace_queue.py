"""The rules for a NamespaceQueue, and for work that names one."""

from collections.abc import Iterator, Mapping

from maar.api import keys
from maar.api.dns_names import is_object_name
from maar.api.field_errors import FieldError
from maar.api.namespace_queue import IN_CLUSTER, NamespaceQueue
from maar.api.queue_lineage import Lineage
from maar.api.time_limits import QUEUE_LIMITS
from maar.webhooks.rules.queue import annotation_path, queue_faults
from maar.webhooks.rules.submission import QUEUE, priority_class_faults

PARENT = "spec.parent"
_OF_QUEUES = (
    keys.ALLOWED_NAMESPACES,
    keys.ALLOWED_PRIORITY_CLASSES,
    keys.UNPREEMPTABLE_BORROWING,
    keys.NODE_GROUP_LIMITS,
    *QUEUE_LIMITS,
    keys.BUDGET,
    keys.BUDGET_PERIOD,
    keys.MIN_RUN_TIME,
)


def namespace_queue_faults(
    queue: NamespaceQueue, old: NamespaceQueue | None
) -> Iterator[FieldError]:
    """Those that need no look at other objects."""
    parent = queue.spec.parent
    is_new = old is None or old.spec.parent != parent
    if is_new and parent and not is_object_name(parent.removeprefix(IN_CLUSTER)):
        yield FieldError(
            PARENT,
            f'"{parent[:100]}" names no parent: write {IN_CLUSTER}<name> for a Queue, or <name> '
            "for a NamespaceQueue in this namespace",
        )
    yield from queue_faults(queue.as_queue(), old.as_queue() if old else None)


def ignored_in_namespace_queue(queue: NamespaceQueue) -> Iterator[str]:
    for key in _OF_QUEUES:
        if key in queue.metadata.annotations:
            yield f"{annotation_path(key)}: has no effect here: have it set on the Queue above"


def entry_faults(
    key: str, lineage: Lineage | None, classes: Mapping[str, str], *, namespace: str
) -> Iterator[FieldError]:
    """Whether the NamespaceQueue takes new work. `lineage` is None if it does not exist."""
    if lineage is None:
        fix = "create it, or name one that does"
        yield FieldError(QUEUE, f'NamespaceQueue "{key}" does not exist: {fix}')
    elif fault := lineage.fault or lineage.closure:
        yield FieldError(QUEUE, fault)
    else:
        yield from priority_class_faults(lineage.queues, classes, namespace=namespace)
