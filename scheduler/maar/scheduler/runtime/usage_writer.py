"""Stores each queue's use over time in its annotation, when the last record stops being true."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from maar.api import keys, kinds
from maar.kube.errors import NotFoundError
from maar.kube.ratelimit import RateLimit
from maar.kube.workqueue import WorkQueue
from maar.scheduler.cache.queues import Queue
from maar.scheduler.runtime.context import Context

_GATHER_SECONDS = 1
# No watch tells of a jump of the clock.
_LOOK_SECONDS = 30


class UsageWriter:
    def __init__(self, context: Context, *, lull: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._lull = lull
        self._work = WorkQueue("Queue usage")
        self._rate = RateLimit(per_second=10, burst=50)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._work.run(self._write, workers=1))
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                self._cache.accounting.advance(time.time())
                self.changed()

    def changed(self) -> None:
        for queue in self._cache.queues.by_name.values():
            if (seconds := self._due_in(queue)) < math.inf:
                self._work.add_after(queue.name, max(seconds, _GATHER_SECONDS))

    def _due_in(self, queue: Queue) -> float:
        account = queue.account
        if not (queue.resource and account.is_recovered):
            return math.inf
        due = account.refresh_at()
        if self._cache.accounting.is_outdated(queue):
            flush = self._context.scheduler.framework.fair_share.arguments.flush_seconds
            due = min(account.stored_at + flush, account.changed_at + _GATHER_SECONDS)
            if max(account.stored_at, account.changed_at) > time.time():
                due = 0  # The clock has jumped back.
        return due - time.time()

    async def _write(self, name: str) -> None:
        queue = self._cache.queues.by_name.get(name)
        if queue is None or (seconds := self._due_in(queue)) == math.inf:
            return
        if seconds > 0:
            self._work.add_after(name, seconds)
            return
        await self._rate.wait()
        await self._lull()
        await self._context.while_leading()
        if queue.resource is None:
            return
        accounting, now, revision = self._cache.accounting, time.time(), queue.account.revision
        accounting.advance(now)
        text = accounting.record(queue, now).encode()
        # With the version, a leader that was frozen cannot overwrite its successor's record.
        version = queue.resource.metadata.resource_version
        metadata = {"resourceVersion": version, "annotations": {keys.USAGE: text}}
        try:
            await self._context.client.patch(kinds.QUEUE, name, {"metadata": metadata})
        except NotFoundError:
            return
        queue.account.stored, queue.account.stored_at = (revision, text), now
        self._work.add_after(name, _GATHER_SECONDS)
