"""Answers QueueQueries, from lists that all namespaces share for a while."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from maar.api import kinds
from maar.api.kinds import Object
from maar.explain.queues import read_cluster_size
from maar.explain.tenant_queues import TenantQueues
from maar.kube.client import Client

T = TypeVar("T")

_QUEUES_SECONDS = 1
_NODES_SECONDS = 60


class _Recent(Generic[T]):
    """However many ask, it reads at most once in so many seconds."""

    def __init__(self, read: Callable[[], Awaitable[T]], seconds: float) -> None:
        self._read = read
        self._seconds = seconds
        self._lock = asyncio.Lock()
        self._known: tuple[float, T] | None = None

    async def get(self) -> T:
        async with self._lock:
            if self._known is None or time.monotonic() > self._known[0]:
                value = await self._read()
                self._known = time.monotonic() + self._seconds, value
            return self._known[1]


class QueueAnswerer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._queues = _Recent(self._read_queues, _QUEUES_SECONDS)
        self._size = _Recent(partial(read_cluster_size, client), _NODES_SECONDS)

    async def answer(self, namespace: str, spec: Object) -> Object:
        answer: Object = {"queues": (await self._queues.get()).bodies_for(namespace)}
        if spec.get("withClusterSize"):
            # As text, since the API server would round a large number.
            answer["clusterSize"] = {name: str(n) for name, n in (await self._size.get()).items()}
        return answer

    async def _read_queues(self) -> TenantQueues:
        return TenantQueues(await self._client.list(kinds.QUEUE))
