"""Gets the claims of placed pods bound, before the pods are."""

import asyncio
import time
from collections.abc import Callable

from maar.api.times import format_duration
from maar.kube.errors import (
    ConflictError,
    NotFoundError,
    RefusedError,
    ThrottledError,
    UnavailableError,
)
from maar.kube.logs import Logger
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import FilterPlugin
from maar.scheduler.plugins.hwameistor.replicas import replica_annotations
from maar.scheduler.plugins.volumes.objects import SELECTED_NODE
from maar.scheduler.plugins.volumes.progress import ClaimWrite, Done, Failed, progress_of
from maar.scheduler.plugins.volumes.rules import VolumeRules
from maar.scheduler.plugins.volumes.storage import Binding, Storage
from maar.scheduler.runtime.binding.waiting_pods import WaitingPods, names_of
from maar.scheduler.runtime.context import Context

log = Logger(__name__)

_IN_FLIGHT = 16
# Waiting pods look at the caches, never at the API server.
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_EXPIRY_SECONDS = 5


class VolumeBinder:
    def __init__(self, context: Context, tasks: asyncio.TaskGroup) -> None:
        self._context = context
        self._scheduler = context.scheduler
        self._storage = context.scheduler.cache.tracker(Storage)
        self._slots = asyncio.Semaphore(_IN_FLIGHT)
        tasks.create_task(self._expire_promises())

    @property
    def has_work(self) -> bool:
        return bool(self._storage.bindings)

    def pin(self, gang: Gang, placements: list[Assignment]) -> WaitingPods:
        rules = self._volume_rules() if self.has_work else None
        pods = [pod for pod, *_ in placements] if rules else []
        pins = [(binding, pod) for pod in pods for binding in self._storage.pin(pod)]
        return WaitingPods(gang, placements, pins, rules)

    def unpin(self, waiting: WaitingPods) -> None:
        if waiting.pins:
            self._storage.unpin(binding for binding, _ in waiting.pins)
            self._context.wake()

    def _volume_rules(self) -> VolumeRules | None:
        filters = self._scheduler.framework.plugins(FilterPlugin)
        return next((f for f in filters if isinstance(f, VolumeRules) and f.binds_claims), None)

    async def bind(self, waiting: WaitingPods, show: Callable[[str], None]) -> str:
        """Returns why it failed. It also ends, with no reason, when the placement is outdated."""
        claims = [binding.claim.key for binding, _ in waiting.pins]
        self._context.record("AwaitingVolumes", waiting.gang, claims=claims)
        began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
        pending = dict(waiting.pins)
        while waiting.is_placed:
            steps = {each: progress_of(each, self._storage.catalog) for each in pending}
            for binding, step in steps.items():
                if isinstance(step, Failed):
                    self._storage.blame_node(binding)
                    return step.why
                if isinstance(step, Done):
                    del pending[binding]
            if not pending:
                break
            limit = self._scheduler.framework.timing.volume_seconds
            if time.monotonic() - began > limit:
                return f"{names_of(pending)} did not get bound within {format_duration(limit)}"
            show(f"waiting for {names_of(pending)} to be bound")
            writes = [
                self._write(binding, pending[binding], step)
                for binding, step in steps.items()
                if isinstance(step, ClaimWrite)
            ]
            if refusal := next(filter(None, await asyncio.gather(*writes)), ""):
                return refusal
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE_SECONDS)
        return ""

    async def _write(self, binding: Binding, pod: Pod, write: ClaimWrite) -> str:
        annotations = write.annotations
        if SELECTED_NODE in annotations:
            annotations = annotations | replica_annotations(self._storage, binding.claim, pod)
        metadata = {"resourceVersion": write.version, "annotations": annotations}
        try:
            async with self._slots:
                await self._context.while_leading()
                patch = {"metadata": metadata, "spec": write.spec}
                await self._context.client.patch(write.kind, write.key, patch)
        except (ConflictError, NotFoundError, ThrottledError, UnavailableError) as error:
            log.detail(4, "Will look at a claim again", claim=binding.claim.key, error=error)
        except RefusedError as error:
            return f"binding {binding.claim} was refused: {error}"
        else:
            binding.written_over = write.version
        return ""

    async def _expire_promises(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_SECONDS)
            if self._storage.expire(time.time()):
                self._context.wake()
