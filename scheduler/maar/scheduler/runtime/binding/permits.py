"""Keeps placed pods waiting until every plugin has permitted them and prepared their binds."""

import asyncio
import time
from collections.abc import Callable

from maar import plugin
from maar.api.times import format_duration
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.framework.interfaces import HookError, NodeFilter, Worded
from maar.scheduler.plugins.python.hosted import Hosted, shortened
from maar.scheduler.runtime.binding.plugin_hooks import call, for_each
from maar.scheduler.runtime.binding.waiting_pods import WaitingPods
from maar.scheduler.runtime.context import Context

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 24 * 3600


class Permits:
    """A gang's placements pass in order. Those that were made together pass or fail together."""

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
        self._pending: dict[Gang, list[Assignment]] = {}

    def submit(self, gang: Gang, placements: list[Assignment]) -> None:
        hosting = self._scheduler.framework.hosting
        if gang in self._pending:
            self._pending[gang] += placements
        elif hosting("permit") or hosting("pre_bind"):
            self._pending[gang] = list(placements)
            self._tasks.create_task(self._serve(gang))
        else:
            self._then(gang, placements)

    async def _serve(self, gang: Gang) -> None:
        while placements := self._pending[gang]:
            self._pending[gang] = []
            waiting, failure = WaitingPods(gang, placements), ""
            try:
                await self._permit(waiting)
                await self._pre_bind(waiting)
            except HookError as error:
                failure = str(error)
            self._show(gang, None)
            if not failure and waiting.stands(self._scheduler.framework.plugins(NodeFilter)):
                self._then(gang, placements)
            else:
                later, self._pending[gang] = self._pending[gang], []
                pods = WaitingPods(gang, placements + later).placed_pods
                self._context.take_back(gang, pods, Reason.PLUGIN, failure)
        del self._pending[gang]

    async def _permit(self, waiting: WaitingPods) -> None:
        """It also ends, with no HookError, when the placement is outdated."""
        began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
        gang, allowed = waiting.gang, set()
        while waiting.is_placed:
            # The settings may drop or replace a plugin while the gang waits for it.
            plugins = self._scheduler.framework.hosting("permit")
            if (hosted := next((each for each in plugins if each not in allowed), None)) is None:
                break
            await self._context.while_leading()
            pods = [hosted.pod(pod, waiting.gang) for pod, *_ in waiting.placements]
            with hosted.reporting():
                answer = await call(hosted, "permit", hosted.gang(gang), pods)
                wait = _checked(hosted, answer) if isinstance(answer, plugin.Wait) else None
                refusal = None if wait else hosted.refusal("permit", answer)
            if refusal:
                raise HookError(refusal.message)
            if wait is None:
                allowed.add(hosted)
                began, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
                continue
            if (left := began + wait.timeout_seconds - time.monotonic()) <= 0:
                limit = format_duration(wait.timeout_seconds)
                raise HookError(f"{hosted} did not permit it within {limit}: {wait.reason}")
            if not any(pod.is_bound for pod in gang.placed.values()):
                cause = Worded(str(hosted), f"{hosted} holds it: {wait.reason}")
                groups = self._scheduler.framework.node_groups
                self._show(gang, waiting.diagnosis(Reason.PLUGIN, cause, groups, hosted.name))
            await asyncio.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _pre_bind(self, waiting: WaitingPods) -> None:
        async def prepare(placement: Assignment) -> None:
            pod, node, *_ = placement
            for hosted in plugins:
                await self._context.while_leading()
                face = hosted.pod(pod, waiting.gang)
                with hosted.reporting():
                    answer = await call(hosted, "pre_bind", face, node.name)
                    refusal = hosted.refusal("pre_bind", answer)
                if refusal:
                    raise HookError(refusal.message)

        if (plugins := self._scheduler.framework.hosting("pre_bind")) and waiting.is_placed:
            await for_each(waiting.placements, prepare)

    def _show(self, gang: Gang, diagnosis: Diagnosis | None) -> None:
        old = gang.bind_diagnosis
        # A minimum that waits for its volumes has the say over the pods that follow it.
        if diagnosis != old and (old is None or old.plugin):
            lifecycle.hold_binds(gang, diagnosis)
            self._context.report(gang.key)


def _checked(hosted: Hosted, wait: plugin.Wait) -> plugin.Wait:
    limit = wait.timeout_seconds
    if not (isinstance(limit, int | float) and 0 <= limit <= _LONGEST_WAIT_SECONDS):
        raise hosted.misfit("permit", limit, f"a timeout of 0 to {_LONGEST_WAIT_SECONDS} seconds")
    return plugin.Wait(shortened(wait.reason), limit)
