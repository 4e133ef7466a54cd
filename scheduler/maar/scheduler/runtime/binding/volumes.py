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
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import FilterPlugin, NodeFilter, Worded
from maar.scheduler.plugins.hwameistor.replicas import replica_annotations
from maar.scheduler.plugins.volumes.objects import SELECTED_NODE
from maar.scheduler.plugins.volumes.progress import ClaimWrite, Done, Failed, progress_of
from maar.scheduler.plugins.volumes.rules import VolumeRules
from maar.scheduler.plugins.volumes.storage import Binding, Storage
from maar.scheduler.runtime.binding.waiting_pods import WaitingPods, is_needed, names_of
from maar.scheduler.runtime.context import Context

log = Logger(__name__)

_IN_FLIGHT = 16
# Waiting pods look at the caches, never at the API server.
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_EXPIRY_SECONDS = 5


class VolumeBinder:
    """A gang's minimum waits together. Each pod above it waits behind that, then on its own."""

    def __init__(
        self,
        context: Context,
        tasks: asyncio.TaskGroup,
        *,
        then: Callable[[Gang, list[Assignment]], None],
    ) -> None:
        self._context = context
        self._scheduler = context.scheduler
        self._tasks = tasks
        self._then = then
        self._storage = context.scheduler.cache.tracker(Storage)
        self._followers: dict[Gang, list[WaitingPods]] = {}
        """For each gang whose minimum waits, the pods that were placed since."""
        self._slots = asyncio.Semaphore(_IN_FLIGHT)
        tasks.create_task(self._expire_promises())

    def submit(self, gang: Gang, placements: list[Assignment]) -> None:
        rules = self._volume_rules() if self._storage.bindings else None
        if gang in self._followers:
            self._followers[gang] += [self._pinned(gang, [each], rules) for each in placements]
        elif rules is None:
            self._then(gang, placements)
        elif is_needed(gang, placements):
            self._begin([self._pinned(gang, placements, rules)], is_minimum=True)
        else:
            self._begin([self._pinned(gang, [each], rules) for each in placements])

    def _volume_rules(self) -> VolumeRules | None:
        filters = self._scheduler.framework.plugins(FilterPlugin)
        return next((f for f in filters if isinstance(f, VolumeRules) and f.binds_claims), None)

    def _pinned(
        self, gang: Gang, placements: list[Assignment], rules: VolumeRules | None
    ) -> WaitingPods:
        pods = [pod for pod, *_ in placements] if rules else []
        pins = [(binding, pod) for pod in pods for binding in self._storage.pin(pod)]
        return WaitingPods(gang, placements, pins, rules)

    def _begin(self, waiting_sets: list[WaitingPods], *, is_minimum: bool = False) -> None:
        if ready := [
            each for waiting in waiting_sets if not waiting.pins for each in waiting.placements
        ]:
            self._then(waiting_sets[0].gang, ready)
        for waiting in waiting_sets:
            if waiting.pins:
                if is_minimum:
                    self._followers[waiting.gang] = []
                self._tasks.create_task(self._serve(waiting, is_minimum=is_minimum))

    async def _serve(self, waiting: WaitingPods, *, is_minimum: bool) -> None:
        gang = waiting.gang
        self._context.record("AwaitingVolumes", gang, claims=[b.claim.key for b, _ in waiting.pins])
        failure = await self._await_claims(waiting, is_minimum=is_minimum)
        followers = self._followers.pop(gang) if is_minimum else []
        later = [each for follower in followers for each in follower.placements]
        if is_minimum:
            lifecycle.hold_binds(gang, None)
            self._context.report(gang.key)
        filters = self._scheduler.framework.plugins(NodeFilter)
        if failure or not waiting.stands(filters) or (later and is_needed(gang, later)):
            self._take_back([waiting, *followers], failure)
        else:
            self._unpin(waiting)
            self._then(gang, waiting.placements)
            self._begin(followers)

    async def _await_claims(self, waiting: WaitingPods, *, is_minimum: bool) -> str:
        """Returns why it failed. It also ends, with no reason, when the placement is outdated."""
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
            if is_minimum:
                self._show(waiting, f"waiting for {names_of(pending)} to be bound")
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

    def _show(self, waiting: WaitingPods, message: str) -> None:
        gang, groups = waiting.gang, self._scheduler.framework.node_groups
        diagnosis = waiting.diagnosis(Reason.VOLUMES, Worded("volumes", message), groups)
        if gang.bind_diagnosis != diagnosis:
            lifecycle.hold_binds(gang, diagnosis)
            self._context.report(gang.key)

    def _take_back(self, waiting_sets: list[WaitingPods], failure: str) -> None:
        gang = waiting_sets[0].gang
        pods = [pod for waiting in waiting_sets for pod in waiting.placed_pods]
        if failure:
            log.warning("A gang's volumes could not be bound", gang=gang.key, error=failure)
        self._context.take_back(gang, pods, Reason.VOLUMES, failure)
        for waiting in waiting_sets:
            self._unpin(waiting)

    def _unpin(self, waiting: WaitingPods) -> None:
        self._storage.unpin(binding for binding, _ in waiting.pins)
        self._context.wake()

    async def _expire_promises(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_SECONDS)
            if self._storage.expire(time.time()):
                self._context.wake()
