"""Keeps placed pods waiting until their volumes are bound and their devices are allocated."""

import asyncio
from collections.abc import Callable
from functools import partial

from maar.kube.logs import Logger
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.framework.interfaces import NodeFilter, Worded
from maar.scheduler.runtime.binding.backlog import Backlog
from maar.scheduler.runtime.binding.volumes import VolumeBinder
from maar.scheduler.runtime.binding.waiting_pods import WaitingPods, is_needed
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.devices.claim_binder import ClaimBinder, has_claims

log = Logger(__name__)


class PreBinder:
    """A gang's minimum waits together. Each pod above it waits behind that, then on its own."""

    def __init__(
        self,
        context: Context,
        tasks: asyncio.TaskGroup,
        backlog: Backlog,
        *,
        then: Callable[[Gang, list[Assignment]], None],
    ) -> None:
        self._context = context
        self._scheduler = context.scheduler
        self._tasks = tasks
        self._backlog = backlog
        self._then = then
        self._volumes = VolumeBinder(context, tasks)
        self._claims = ClaimBinder(context, tasks, backlog)
        self._followers: dict[Gang, list[WaitingPods]] = {}
        """For each gang whose minimum waits, the pods that were placed since."""

    def submit(self, gang: Gang, placements: list[Assignment]) -> None:
        pin = partial(self._volumes.pin, gang)
        if gang in self._followers:
            self._followers[gang] += [pin([each]) for each in placements]
        elif not (self._volumes.has_work or has_claims(placements)):
            self._then(gang, placements)
        elif is_needed(gang, placements):
            self._begin([pin(placements)], is_minimum=True)
        else:
            self._begin([pin([each]) for each in placements])

    def _begin(self, waiting_sets: list[WaitingPods], *, is_minimum: bool = False) -> None:
        ready = []
        for waiting in waiting_sets:
            if not (waiting.pins or has_claims(waiting.placements)):
                ready += waiting.placements
                continue
            if is_minimum:
                self._followers[waiting.gang] = []
            if not waiting.pins:
                # At once, or the scheduler would decide on until the task starts.
                self._backlog.add(waiting, len(waiting.placements))
            self._tasks.create_task(self._serve(waiting, is_minimum=is_minimum))
        if ready:
            self._then(waiting_sets[0].gang, ready)

    async def _serve(self, waiting: WaitingPods, *, is_minimum: bool) -> None:
        gang = waiting.gang
        reason, failure = await self._prepare(waiting, is_minimum=is_minimum)
        self._backlog.drop(waiting)
        followers = self._followers.pop(gang) if is_minimum else []
        later = [each for follower in followers for each in follower.placements]
        if is_minimum and gang.bind_diagnosis:
            lifecycle.hold_binds(gang, None)
            self._context.report(gang.key)
        filters = self._scheduler.framework.plugins(NodeFilter)
        if failure or not waiting.stands(filters) or (later and is_needed(gang, later)):
            self._take_back([waiting, *followers], reason, failure)
        else:
            self._volumes.unpin(waiting)
            self._then(gang, waiting.placements)
            self._begin(followers)

    async def _prepare(self, waiting: WaitingPods, *, is_minimum: bool) -> tuple[Reason, str]:
        """Returns why it failed. It also ends, with no failure, when the placement is outdated."""

        def show(reason: Reason, message: str) -> None:
            if is_minimum:
                self._show(waiting, reason, message)

        # Volumes come first: they can take minutes, and devices are easier to give back.
        if waiting.pins:
            if failure := await self._volumes.bind(waiting, partial(show, Reason.VOLUMES)):
                return Reason.VOLUMES, failure
            self._backlog.add(waiting, len(waiting.placements))
        return Reason.DEVICES, await self._claims.bind(waiting, partial(show, Reason.DEVICES))

    def _show(self, waiting: WaitingPods, reason: Reason, message: str) -> None:
        gang, groups = waiting.gang, self._scheduler.framework.node_groups
        diagnosis = waiting.diagnosis(reason, Worded(reason.name.lower(), message), groups)
        if gang.bind_diagnosis != diagnosis:
            lifecycle.hold_binds(gang, diagnosis)
            self._context.report(gang.key)

    def _take_back(self, waiting_sets: list[WaitingPods], reason: Reason, failure: str) -> None:
        gang = waiting_sets[0].gang
        pods = [pod for waiting in waiting_sets for pod in waiting.placed_pods]
        if failure:
            what = reason.name.lower()
            log.warning(f"A gang's {what} could not be bound", gang=gang.key, error=failure)
        self._context.take_back(gang, pods, reason, failure)
        for waiting in waiting_sets:
            self._volumes.unpin(waiting)
