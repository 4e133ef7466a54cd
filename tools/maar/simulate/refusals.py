"""Why admission would keep a Job out of its queue."""

from collections.abc import Iterator

from maar.api.field_errors import FieldError
from maar.api.job import Job
from maar.api.namespace_queue import namespace_queue_key
from maar.scheduler.cache.cache import Cache
from maar.webhooks.rules.namespace_queue import entry_faults
from maar.webhooks.rules.submission import (
    leaf_faults,
    namespace_faults,
    priority_class_faults,
    priority_classes_of,
    state_faults,
)
from maar.webhooks.rules.time_limits import maximum_faults


def queue_refusals(cache: Cache, job: Job) -> Iterator[FieldError]:
    name, queues = job.spec.queue, cache.queues.by_name
    namespace, classes = job.metadata.namespace, priority_classes_of(job.spec)
    if key := namespace_queue_key(namespace, name):
        name, queues = key, cache.queues.namespaced
        lineage = cache.namespace_queues.lineage_of(key)
        yield from entry_faults(key, lineage, classes, namespace=namespace)
        path = list(lineage.queues) if lineage else []
    else:
        path = queues[name].resources if name in queues and queues[name].resource else []
        yield from state_faults(name, path[0] if path else None)
        yield from namespace_faults(path, namespace)
        yield from priority_class_faults(path, classes, namespace=namespace)
    yield from maximum_faults(path, job.metadata.annotations)
    below = [key for key, each in queues.items() if each.resource and each.resource.parent == name]
    yield from leaf_faults(name, below)
