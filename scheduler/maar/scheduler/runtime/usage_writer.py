"""Stores each queue's use over time in its annotation, when the last record stops being true."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from maar.api import keys, kinds
from maar.api import queue as api
from maar.kube.client import JSON_PATCH
from maar.kube.errors import InvalidError, NotFoundError
from maar.kube.ratelimit import RateLimit
from maar.kube.workqueue import WorkQueue
from maar.scheduler.cache.queues import Queue
from maar.scheduler.runtime.context import Context

_GATHER_SECONDS = 1
# No watch tells of a jump of the clock.
_LOOK_SECONDS = 30
_RECORD = kinds.annotation_path(keys.USAGE)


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
        try:
            await self._replace_record(queue.resource, text)
        except NotFoundError:
            return
        queue.account.stored, queue.account.stored_at = (revision, text), now
        self._work.add_after(name, _GATHER_SECONDS)

    async def _replace_record(self, known: api.Queue, text: str) -> None:
        """Only the known one, so that a leader that was frozen cannot overwrite its successor's.

        The Queue's version would do too, but a busy queue's status changes that all the time.
        """
        client, metadata, annotations = self._context.client, known.metadata, {keys.USAGE: text}
        path = _RECORD if metadata.annotations else kinds.ANNOTATIONS_PATH
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": metadata.uid},
            {"op": "test", "path": path, "value": metadata.annotations.get(keys.USAGE)},
            {"op": "add", "path": path, "value": text if metadata.annotations else annotations},
        ]
        try:
            await client.patch(kinds.QUEUE, known.key, patch, type=JSON_PATCH)
        except InvalidError:
            # A test compares escaped text, so it can also fail on a record that somebody edited.
            change = {"resourceVersion": metadata.resource_version, "annotations": annotations}
            await client.patch(kinds.QUEUE, known.key, {"metadata": change})
