"""Gives back the devices of claims whose pods will not be bound, whatever left them so."""

import asyncio

from maar.api import kinds
from maar.kube.errors import RefusedError
from maar.kube.logs import Logger
from maar.kube.workqueue import WorkQueue
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.devices.claim_writer import IN_FLIGHT, ClaimWriter, WriteError

log = Logger(__name__)

# Less than a gang's first backoff, so that its next attempt starts afresh.
_POLL_SECONDS = 0.25


class ClaimReleaser:
    def __init__(self, context: Context, writer: ClaimWriter) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._claims = self._cache.tracker(Claims)
        self._writer = writer
        self._work = WorkQueue("abandoned claims")
        self._queued: set[str] = set()
        """The queue retries these itself, with a backoff."""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._work.run(self._reconcile, workers=IN_FLIGHT // 2))
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                for key in self._claims.unattached.abandoned().keys() - self._queued:
                    self._queued.add(key)
                    self._work.add(key)

    async def _reconcile(self, key: str) -> None:
        async with self._writer.lock(key):
            self._cache.settle_devices()
            if pods := self._claims.unattached.abandoned_by(key):
                self._claims.set_deallocating(key, True)
                try:
                    await self._release(key, pods)
                except WriteError as error:
                    raise RefusedError(str(error)) from None
                finally:
                    self._claims.set_deallocating(key, False)
                    self._context.wake()
        self._queued.discard(key)

    async def _release(self, key: str, pods: list[Pod]) -> None:
        claim = self._claims.known.claims[key]
        uids = {pod.view.metadata.uid for pod in pods if not await self._may_run(pod)}
        if not uids:
            return
        if claim.is_for_extended_resources:
            await self._writer.delete(claim, lambda: None)
        else:
            await self._writer.release(claim, uids, lambda: None)
        log.detail(2, "Released a claim", claim=key, pods=len(uids))

    async def _may_run(self, pod: Pod) -> bool:
        """The watch may have yet to show a bind, such as the last leader's."""
        if pod.view.finished:
            return False
        body = await self._context.client.get(kinds.POD, pod.key)
        is_same = body and body["metadata"]["uid"] == pod.view.metadata.uid
        return bool(body and is_same and body["spec"].get("nodeName"))
