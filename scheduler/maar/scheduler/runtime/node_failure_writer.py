"""Stores the recent failures on each node, and announces the nodes that become suspect."""

from collections.abc import Awaitable, Callable

from maar.api import kinds
from maar.api.node_failure_history import Suspicion
from maar.kube.logs import Logger
from maar.kube.workqueue import WorkQueue
from maar.scheduler.cache.suspicion import describe
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.owned_objects import OwnedObjects

log = Logger(__name__)

_GATHER_SECONDS = 1


class NodeFailureWriter:
    def __init__(self, context: Context, *, lull: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._lull = lull
        self._nodes = WorkQueue("NodeFailureHistories")
        self._store = OwnedObjects(context.client, kinds.NODE_FAILURE_HISTORY, owner=kinds.NODE)
        self._cache.node_failures.on_change = self._changed
        self._cache.node_failures.on_suspect = self._announce

    async def run(self) -> None:
        await self._nodes.run(self._write, workers=1)

    def _changed(self, node: str) -> None:
        self._nodes.add_after(node, _GATHER_SECONDS)

    def _announce(self, node: str, suspicion: Suspicion) -> None:
        message = describe(node, suspicion)
        log.warning("A node is suspect", node=node, why=suspicion.message, until=suspicion.until)
        if uid := self._uid_of(node):
            self._context.events.record(
                kinds.NODE, node, uid, reason="NodeSuspect", message=message, warning=True
            )

    def _uid_of(self, name: str) -> str:
        node = self._cache.nodes.by_name.get(name)
        return node.view.metadata.uid if node and node.view else ""

    async def _write(self, name: str) -> None:
        await self._lull()
        await self._context.while_leading()
        history = self._cache.node_failures.by_node.get(name)
        if history and history.failures and (uid := self._uid_of(name)):
            await self._store.put(name, uid, history.spec)
        else:
            await self._store.delete(name)
