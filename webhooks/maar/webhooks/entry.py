"""Whether a queue takes a Job or a PodGroup."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from maar.api import keys
from maar.api.field_errors import FieldError
from maar.api.job import Job
from maar.api.namespace_queue import IN_NAMESPACE, namespace_queue_key
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.webhooks.namespace_queues import NamespaceQueueStore
from maar.webhooks.queues import QueueStore
from maar.webhooks.review import Request
from maar.webhooks.rules.fields import object_name_faults
from maar.webhooks.rules.submission import (
    PRIORITY_CLASS,
    QUEUE,
    namespace_faults,
    priority_class_faults,
    priority_classes_of,
    state_faults,
)
from maar.webhooks.rules.time_limits import changes_limit, maximum_faults

Work = Job | PodGroup


class Entry:
    def __init__(self, queues: QueueStore, namespace_queues: NamespaceQueueStore) -> None:
        self._queues = queues
        self._namespace_queues = namespace_queues

    async def faults(
        self, request: Request, queue: str, classes: Mapping[str, str]
    ) -> list[FieldError]:
        # What a namespace has is for a private hook to tell.
        if queue.startswith(IN_NAMESPACE):
            return list(object_name_faults(QUEUE, queue.removeprefix(IN_NAMESPACE) or queue))

        def judge(path: Sequence[Queue]) -> Iterator[FieldError]:
            return chain(
                state_faults(queue, path[0] if path else None),
                priority_class_faults(path, classes, namespace=request.namespace),
            )

        return await self._queues.refusals(queue, judge)

    async def limit_faults(self, work: Work, queue: str) -> list[FieldError]:
        judge = partial(maximum_faults, annotations=work.metadata.annotations)
        return await self._queues.refusals(queue, judge)

    async def class_faults(self, request: Request, queue: str, name: str) -> list[FieldError]:
        classes = {PRIORITY_CLASS: name}
        judge = partial(priority_class_faults, classes=classes, namespace=request.namespace)
        return await self._queues.refusals(queue, judge)

    # The rest is for private hooks only.

    async def namespace_faults(
        self, request: Request, work: Work, old: Work | None = None
    ) -> list[FieldError]:
        """Work in a NamespaceQueue is held to the rules of the Queue above. Work that stays in its
        queue is held only to what it changes."""
        queue, name = queue_of(work), work.spec.priority_class_name
        own = namespace_queue_key(request.namespace, queue)
        if old and queue_of(old) == queue:
            is_new = own and name != old.spec.priority_class_name
            above = await self._namespace_queues.queue_above(own) if own and is_new else None
            return await self.class_faults(request, above, name) if above else []
        if not own:
            judge = partial(namespace_faults, namespace=request.namespace)
            return await self._queues.refusals(queue, judge)
        if isinstance(work, PodGroup):
            return await self._namespace_queues.refusals(own, {PRIORITY_CLASS: name})
        faults = await self._namespace_queues.refusals(own, priority_classes_of(work.spec))
        return faults or await self._namespace_queues.leaf_refusals(own)

    async def limit_faults_above(
        self, request: Request, work: Work, old: Work | None = None
    ) -> list[FieldError]:
        """As `limit_faults`, for work in a NamespaceQueue."""
        own = namespace_queue_key(request.namespace, queue_of(work))
        is_new = old is None or queue_of(old) != queue_of(work) or changes_limit(work, old)
        if not (own and is_new and keys.TIME_LIMIT in work.metadata.annotations):
            return []
        above = await self._namespace_queues.queue_above(own)
        return await self.limit_faults(work, above) if above else []

    async def job_faults(
        self, request: Request, job: Job, old: Job | None = None
    ) -> list[FieldError]:
        faults = await self.namespace_faults(request, job, old)
        return faults or await self.limit_faults_above(request, job, old)


def queue_of(work: Work) -> str:
    return work.spec.queue or keys.DEFAULT_QUEUE
