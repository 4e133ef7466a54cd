"""The NamespaceQueues, as admission needs to know them. Only private hooks may ask."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import ValidationError

from maar.api import kinds
from maar.api.dns_names import is_object_name
from maar.api.field_errors import FieldError
from maar.api.namespace_queue import NamespaceQueue, kind_of_queue
from maar.api.queue import Queue
from maar.api.queue_lineage import MOST_LEVELS, Break, Lineage, lineage_of
from maar.kube.client import Client
from maar.kube.informer import Informer
from maar.kube.store import Index
from maar.webhooks.queues import QueueStore
from maar.webhooks.review import AdmissionResult, Request, first_faults
from maar.webhooks.rules.namespace_queue import (
    PARENT,
    entry_faults,
    ignored_in_namespace_queue,
    namespace_queue_faults,
)
from maar.webhooks.rules.queue import listing
from maar.webhooks.rules.submission import leaf_faults


class NamespaceQueueStore:
    """As with Queues, the cache may allow work, and only the API server's answer refuses it."""

    def __init__(self, client: Client, queues: QueueStore) -> None:
        self._client = client
        self._queues = queues
        decode = NamespaceQueue.model_validate_json
        self._informer = Informer(client, kinds.NAMESPACE_QUEUE, decode, optional=True)
        self._by_parent = Index(
            self._informer.store, key=lambda queue: queue.key, groups=lambda q: [q.parent]
        )

    async def run(self) -> None:
        await self._informer.run()

    async def validate(self, request: Request) -> AdmissionResult:
        queue = NamespaceQueue.model_validate(request.body)
        queue.metadata.namespace = request.namespace
        old = NamespaceQueue.model_validate(request.old_object) if request.old_object else None
        faults = first_faults(namespace_queue_faults(queue, old))
        warnings = list(ignored_in_namespace_queue(queue))
        if not faults and (old is None or old.parent != queue.parent):
            lineage = await self._lineage(queue, live=True)
            lacks_own = kind_of_queue(lineage.own[-1].parent) is kinds.NAMESPACE_QUEUE
            # A namespace's queues may be applied in any order.
            if lineage.reason is Break.NOT_FOUND and lacks_own:
                warnings.append(f"{PARENT}: {lineage.fault}")
            elif lineage.fault:
                faults.append(FieldError(PARENT, lineage.fault))
        return AdmissionResult(faults, warnings=warnings)

    async def refusals(self, key: str, classes: Mapping[str, str]) -> list[FieldError]:
        async def judge(*, live: bool) -> list[FieldError]:
            queue = await self._find(key, live=live)
            lineage = await self._lineage(queue, live=live) if queue else None
            namespace = key.partition("/")[0]
            return first_faults(entry_faults(key, lineage, classes, namespace=namespace))

        return await judge(live=False) and await judge(live=True)

    async def path(self, key: str) -> list[Queue]:
        """It and its ancestors, from the caches where they have them."""
        queue = await self._find(key, live=False) or await self._find(key, live=True)
        if not queue:
            return []
        lineage = await self._lineage(queue, live=False)
        return [*(each.as_queue() for each in lineage.own), *lineage.queues]

    async def queue_above(self, key: str) -> str | None:
        queue = await self._find(key, live=True)
        above = (await self._lineage(queue, live=False)).queues if queue else ()
        return above[0].key if above else None

    def orphan_warnings(self, queue: Queue, old: Queue | None) -> list[str]:
        """Not a refusal, or a tenant could keep its access against the administrator's will."""
        lost = [
            key
            for key, each in self._by_parent[queue.key].items()
            if old
            and old.takes_namespace_queues_of(each.metadata.namespace)
            and not queue.takes_namespace_queues_of(each.metadata.namespace)
        ]
        return (
            [f"spec.allowedNamespaces: no more work will start in {listing(lost)}"] if lost else []
        )

    async def leaf_refusals(self, key: str) -> list[FieldError]:
        for name in list(self._by_parent[key]):
            if (child := await self._find(name, live=True)) and child.parent == key:
                return list(leaf_faults(key, [name]))
        return []

    async def _lineage(self, start: NamespaceQueue, *, live: bool) -> Lineage:
        own, key = {start.key: start}, start.parent
        while key not in own and len(own) <= MOST_LEVELS:
            if (parent := await self._find(key, live=live)) is None:
                break
            own[key], key = parent, parent.parent
        queues = {each.key: each for each in await self._queues.path(key, live=live)}
        return lineage_of(start, own.get, queues.get)

    async def _find(self, key: str, *, live: bool) -> NamespaceQueue | None:
        if not live:
            return self._informer.store.get(key)
        if is_object_name(key.partition("/")[2]):
            with suppress(ValidationError):
                body = await self._client.get(kinds.NAMESPACE_QUEUE, key)
                return NamespaceQueue.model_validate(body) if body else None
        return None
