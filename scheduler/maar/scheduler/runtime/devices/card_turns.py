"""Lets a node's pods with cards be bound one at a time.

The kubelet does not tell a device plugin which pod it asks for, so the plugin guesses from the
node's pods. It guesses right when there is only one to choose.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from maar.api import cards, kinds
from maar.api.views import PodView
from maar.kube.errors import ApiError, NotFoundError
from maar.kube.logs import Logger
from maar.scheduler.cache.nodes import Assignment, Node
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.devices.cards.allocation import CardAllocation
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.devices.handovers import bound_at, is_awaited, is_leftover

log = Logger(__name__)

_LIMIT_SECONDS = 300
_POLL_SECONDS = 1


@dataclass(slots=True)
class _NodeQueue:
    pods: list[Pod] = field(default_factory=list)
    """The first has the turn."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def notify(self) -> None:
        self.changed.set()
        self.changed.clear()


def has_cards(placement: Assignment) -> bool:
    return any(isinstance(each, CardAllocation) for each in placement.devices)


def split_by_cards(
    placements: Iterable[Assignment],
) -> tuple[list[Assignment], dict[Node, list[Pod]]]:
    """Those without cards, and the others' pods by node."""
    plain: list[Assignment] = []
    by_node: dict[Node, list[Pod]] = {}
    for each in placements:
        if has_cards(each):
            by_node.setdefault(each.node, []).append(each.pod)
        else:
            plain.append(each)
    return plain, by_node


class CardTurns:
    """A pod waits for one node's turn and holds no other, so gangs cannot deadlock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._queues: dict[str, _NodeQueue] = {}
        self._open: dict[str, dict[str, PodView]] = {}
        """By node, the pods that its plugin could mistake for the next one."""
        self._unseen: dict[str, Pod] = {}
        """By node, the pod that was bound last, until the watch shows that."""

    def on_pod(self, old: PodView | None, new: PodView | None) -> None:
        if (view := new or old) is None or not (node := view.spec.node_name):
            return
        if old:
            self._close(old)
        if new and (is_awaited(new) or is_leftover(new)):
            self._open.setdefault(node, {})[new.metadata.uid] = new
        if (last := self._unseen.get(node)) and last.key == view.metadata.key:
            del self._unseen[node]
        if queue := self._queues.get(node):
            queue.notify()

    @asynccontextmanager
    async def turn(self, pod: Pod, node: str, is_wanted: Callable[[], bool]) -> AsyncIterator[None]:
        """It begins early, and out of turn, once the bind is no longer wanted."""
        queue = self._queues.setdefault(node, _NodeQueue())
        queue.pods.append(pod)
        try:
            limit = math.inf
            while is_wanted():
                if queue.pods[0] is pod:
                    limit = min(limit, time.monotonic() + _LIMIT_SECONDS)
                    if await self._is_free(node) or time.monotonic() > limit:
                        break
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await queue.changed.wait()
            yield
        finally:
            queue.pods.remove(pod)
            queue.notify()
            if not queue.pods:
                del self._queues[node]

    def bound(self, pod: Pod, node: str) -> None:
        """Comes before the end of its turn."""
        if pod.state is PodState.PLACED and not pod.is_bound:
            self._unseen[node] = pod

    async def _is_free(self, node: str) -> bool:
        if (last := self._unseen.get(node)) and last.node and not last.is_bound:
            return False
        self._unseen.pop(node, None)
        views = list(self._open.get(node, {}).values())
        if any(
            is_awaited(each) and time.time() < bound_at(each) + _LIMIT_SECONDS for each in views
        ):
            return False
        cleared = await asyncio.gather(*map(self._clear, filter(is_leftover, views)))
        return all(cleared)

    async def _clear(self, view: PodView) -> bool:
        key, metadata = view.metadata.key, {"uid": view.metadata.uid}
        patch = {"metadata": metadata | {"annotations": {cards.TO_ALLOCATE: None}}}
        await self._context.while_leading()
        try:
            with suppress(NotFoundError):
                await self._context.client.patch(kinds.POD, key, patch)
        except ApiError as error:
            log.warning("Cannot clear a pod's unused cards; will retry", pod=key, error=error)
            return False
        return True

    def _close(self, view: PodView) -> None:
        if views := self._open.get(view.spec.node_name):
            views.pop(view.metadata.uid, None)
            if not views:
                del self._open[view.spec.node_name]
