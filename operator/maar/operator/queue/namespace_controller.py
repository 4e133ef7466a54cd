"""Keeps the status of each NamespaceQueue."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.namespace_queue import NamespaceQueue
from maar.api.podgroup import GroupPhase
from maar.api.queue_lineage import Lineage, lineage_of
from maar.kube.client import Client
from maar.kube.errors import NotFoundError
from maar.kube.ratelimit import RateLimit
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Caches
from maar.operator.queue.namespace_plan import status_change

_DELAY_SECONDS = 0.5
# Tenants choose how many there are, so their writes have a limit apart from the Queues'.
_WRITES_A_SECOND = 20
_BURST = 100


class NamespaceQueueController:
    def __init__(
        self, client: Client, caches: Caches, groups_under: Callable[[str], Counter[GroupPhase]]
    ) -> None:
        self._client = client
        self._caches = caches
        self._groups_under = groups_under
        self._work = WorkQueue("NamespaceQueues")
        self._rate = RateLimit(per_second=_WRITES_A_SECOND, burst=_BURST)

    async def run(self) -> None:
        await self._work.run(self._reconcile, workers=2)

    def changed(self, key: str) -> None:
        self._work.add_after(key, _DELAY_SECONDS)

    def lineage_of(self, queue: NamespaceQueue) -> Lineage:
        return lineage_of(queue, self._caches.namespace_queues.get, self._caches.queues.get)

    async def _reconcile(self, key: str) -> None:
        await self._caches.synced()
        if self._plan(key):
            await self._rate.wait()
            if status := self._plan(key):
                with suppress(NotFoundError):
                    await self._client.patch(
                        kinds.NAMESPACE_QUEUE, key, {"status": status}, subresource="status"
                    )

    def _plan(self, key: str) -> Object:
        if (queue := self._caches.namespace_queues.get(key)) is None:
            return {}
        return status_change(self.lineage_of(queue), self._groups_under(key), time.time())
