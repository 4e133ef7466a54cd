"""Binds the pods that the scheduler placed, and tells it of those that could not be bound."""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import starmap

from maar.api import kinds
from maar.kube.client import path_of
from maar.kube.errors import ApiError, RefusedError, ThrottledError
from maar.kube.logs import Logger
from maar.scheduler.autoscaling.protection import missing_annotations, to_protect
from maar.scheduler.cache.admission import bind_annotations
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, Node
from maar.scheduler.cache.pods import Pod, PodState, has_allocation_gate
from maar.scheduler.framework.interfaces import BindPlugin, HookError
from maar.scheduler.runtime.allocation_gate import open_gate
from maar.scheduler.runtime.binding.backlog import Backlog
from maar.scheduler.runtime.binding.permits import Permits
from maar.scheduler.runtime.binding.plugin_hooks import PluginBinding
from maar.scheduler.runtime.binding.pre_binder import PreBinder
from maar.scheduler.runtime.binding.traffic import Traffic
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.devices.card_turns import CardTurns, has_cards, split_by_cards

log = Logger(__name__)

_Failure = ApiError | HookError

_IN_FLIGHT = 32
_REFUSALS = 3
_UNKNOWN_SECONDS = 15
_CONFIRMATION_SECONDS = 5
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0


class Binder:
    """A gang's placements are bound in order, by one task; different gangs' go side by side."""

    def __init__(self, context: Context, tasks: asyncio.TaskGroup) -> None:
        self.traffic = Traffic()
        self.hooks: list[BindPlugin] = []
        """Each is offered a pod in turn. The scheduler binds what they all decline."""
        self.card_turns = CardTurns(context)
        self._context = context
        self._tasks = tasks
        self._pending: dict[Gang, list[Assignment]] = {}
        self._slots = asyncio.Semaphore(_IN_FLIGHT)
        self._declined = asyncio.Semaphore(_IN_FLIGHT)
        """The slots of pods that every hook declined."""
        self._backlog = Backlog()
        """Pods for hooks, and pods with cards, can be slow, and do not count."""
        # Placements pass the permits, then volumes and claims, and then come to `_enqueue`.
        self._pre_binder = PreBinder(context, tasks, self._backlog, then=self._enqueue)
        self._permits = Permits(context, tasks, then=self._pre_binder.submit)
        self._plugins = PluginBinding(context.scheduler, tasks)

    def submit(self, gang: Gang, placements: list[Assignment]) -> None:
        self._permits.submit(gang, placements)

    def _hooks_for(self, pod: Pod) -> list[BindPlugin]:
        return [hook for hook in (*self.hooks, *self._plugins.hooks) if hook.may_bind(pod)]

    def _enqueue(self, gang: Gang, placements: list[Assignment]) -> None:
        if gang not in self._pending:
            self._pending[gang] = []
            self._tasks.create_task(self._serve(gang))
        self._pending[gang] += placements
        if not any(has_cards(each) or self._hooks_for(each.pod) for each in placements):
            self._backlog.add(gang, len(placements))

    @property
    def is_full(self) -> bool:
        return not self._backlog.has_room.is_set()

    async def wait_for_room(self) -> None:
        await self._plugins.pause()
        await self._backlog.has_room.wait()

    async def _serve(self, gang: Gang) -> None:
        scheduler = self._context.scheduler
        while placements := self._pending[gang]:
            self._pending[gang] = []
            unbound = {each.pod: each for each in placements}
            await self._reread_group(gang)
            refusal = await self._open_gates(unbound) or await self._bind_all(gang, unbound)
            self._backlog.add(gang, -len(placements))
            self._plugins.after(gang, (each for each in placements if each.pod not in unbound))
            if unbound:
                later, self._pending[gang] = self._pending[gang], []
                self._backlog.add(gang, -len(later))
                if refusal:
                    log.warning("A gang could not be bound", gang=gang.key, error=refusal)
                pods = [*unbound, *(each.pod for each in later)]
                self._context.take_back(gang, pods, Reason.ERROR, refusal)
            else:
                scheduler.bound(gang)
                self._context.record("Bound", gang, pods=len(placements))
        del self._pending[gang]

    async def _reread_group(self, gang: Gang) -> None:
        """A running gang's minimum may have been raised for these very pods."""
        while any(pod.is_bound for pod in gang.placed.values()):
            try:
                body = await self._context.client.get(kinds.POD_GROUP, gang.key)
            except ApiError as error:
                log.warning("Cannot read a PodGroup; will retry", gang=gang.key, error=error)
                await asyncio.sleep(_LONGEST_PAUSE_SECONDS)
            else:
                if body:
                    self._context.learn(gang, body)
                return

    async def _open_gates(self, pods: Iterable[Pod]) -> str:
        """All before the first bind, which a gate would refuse. Returns a refusal, if any."""

        async def open_one(pod: Pod) -> str:
            async with self._slots:
                await self._context.while_leading()
                try:
                    await open_gate(self._context.client, pod.view)
                except ApiError as error:
                    return f'removing the gate of pod "{pod.view.metadata.name}" failed: {error}'
            return ""

        gated = [open_one(pod) for pod in pods if has_allocation_gate(pod.view)]
        return max(await asyncio.gather(*gated)) if gated else ""

    async def _bind_all(self, gang: Gang, unbound: dict[Pod, Assignment]) -> str:
        """Takes each pod that it binds out of `unbound`. Returns the refusal that stopped it."""
        refusals: list[str] = []
        protected = to_protect(gang, self._context.scheduler.framework)

        def is_outdated(node: Node) -> bool:
            return bool(refusals or gang.missing) or gang.group is None or node.view is None

        def is_wanted(pod: Pod, node: Node) -> bool:
            return pod.state is PodState.PLACED and not (pod.is_bound or is_outdated(node))

        async def bind(pod: Pod, node: Node) -> bool:
            """Whether to go on."""
            protect = pod in protected
            async with nullcontext() if self._hooks_for(pod) else self._slots:
                if is_outdated(node):
                    return False
                is_current = is_wanted(pod, node)
                error = await self._send(pod, node, protect=protect) if is_current else None
            # Without a slot, so that a gang in trouble holds up no other.
            if error and (error := await self._retry(pod, node, error, protect=protect)):
                refusals.append(f'binding pod "{pod.view.metadata.name}" failed: {error}')
                return False
            del unbound[pod]
            return True

        async def work(remaining: Iterator[Assignment]) -> None:
            for pod, node, *_ in remaining:
                if not await bind(pod, node):
                    return

        async def work_in_turn(node: Node, pods: list[Pod]) -> None:
            for pod in pods:
                async with self.card_turns.turn(pod, node.name, partial(is_wanted, pod, node)):
                    if is_outdated(node) or not await bind(pod, node):
                        return
                    self.card_turns.bound(pod, node.name)

        plain, with_cards = split_by_cards(unbound.values())
        remaining = iter(plain)
        workers = [work(remaining) for _ in range(min(len(plain), _IN_FLIGHT))]
        await asyncio.gather(*workers, *starmap(work_in_turn, with_cards.items()))
        return refusals[0] if refusals else ""

    async def _send(self, pod: Pod, node: Node, *, protect: bool) -> _Failure | None:
        metadata = pod.view.metadata
        if pod.gang:
            self._context.scheduler.cache.time_limits.on_bind(pod.gang, time.time())
        # The API server copies a Binding's annotations onto the pod.
        record = bind_annotations(pod.gang, pod, time.time()) if pod.gang else {}
        annotations = record | missing_annotations(pod) if protect else record
        body = {
            "metadata": {"name": metadata.name, "uid": metadata.uid, "annotations": annotations},
            "target": {"kind": "Node", "name": node.name},
        }
        await self._context.while_leading()
        started = time.monotonic()
        try:
            hooks = self._hooks_for(pod)
            if hooks:  # Their Bindings will lack the record.
                patch = {"metadata": {"uid": metadata.uid, "annotations": record}}
                await self._context.client.patch(kinds.POD, pod.key, patch)
            if not (hooks and await self._offer(pod, node, hooks)):
                path = path_of(kinds.POD, pod.key, "binding")
                async with self._declined if hooks else nullcontext():
                    await self._context.client.send("POST", path, body)
        except (ApiError, HookError) as error:
            return error
        self.traffic.note(1)
        if observer := self._context.observer:
            observer.binds.observe((time.monotonic() - started) * 1000)
        message = f"Successfully assigned {pod.key} to {node.name}"
        self._context.routine_events.record(
            kinds.POD, pod.key, metadata.uid, reason="Scheduled", message=message
        )
        return None

    async def _offer(self, pod: Pod, node: Node, hooks: list[BindPlugin]) -> bool:
        """Whether a hook bound the pod. Its word is checked, or a gang could stay half bound."""
        for hook in hooks:
            if await hook.bind(pod, node):
                pause, limit = _FIRST_PAUSE_SECONDS, time.monotonic() + _CONFIRMATION_SECONDS
                while not (pod.is_bound or await self._is_settled(pod)):
                    if time.monotonic() > limit:
                        raise HookError(f"{hook} reported it bound, but it has no node")
                    await asyncio.sleep(pause)
                    pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
                return True
            # The hook may have taken long.
            await self._context.while_leading()
        return False

    async def _retry(
        self, pod: Pod, node: Node, error: _Failure | None, *, protect: bool
    ) -> _Failure | None:
        """A bind without an answer may have happened, so only the pod itself can say it failed."""
        pause, refusals, unbound_since = _FIRST_PAUSE_SECONDS, 0, math.inf
        while error:
            is_refusal = isinstance(error, RefusedError | HookError)
            refusals += is_refusal and not isinstance(error, ThrottledError)
            match await self._is_settled(pod):
                case True:
                    return None
                case False:
                    unbound_since = min(unbound_since, time.monotonic())
                    if refusals >= _REFUSALS or time.monotonic() > unbound_since + _UNKNOWN_SECONDS:
                        return error
                case None:
                    # An outage of the API server is not the gang's fault.
                    unbound_since = math.inf
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            error = await self._send(pod, node, protect=protect)
        return None

    async def _is_settled(self, pod: Pod) -> bool | None:
        """Whether it is bound or gone after all. None when the API server does not say."""
        try:
            body = await self._context.client.get(kinds.POD, pod.key)
        except ApiError:
            return None
        if body and body["metadata"]["uid"] == pod.view.metadata.uid:
            if body["spec"].get("nodeName"):
                return True
            if not body["metadata"].get("deletionTimestamp"):
                return False
        cache = self._context.scheduler.cache
        if cache.pods.get(pod.key) is pod:
            cache.put_pod(pod.key, None)
            self._context.wake()
        return True
