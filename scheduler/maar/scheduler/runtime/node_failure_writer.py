"""Stores the recent failures on each node, and announces the nodes that become suspect."""

from collections.abc import Awaitable, Callable

from maar.api import kinds
from maar.api.node_failure_history import Suspicion
from maar.kube.errors import ForbiddenError, NotFoundError
from maar.kube.logs import Logger
from maar.kube.workqueue import WorkQueue
from maar.scheduler.cache.suspicion import describe
from maar.scheduler.runtime.context import Context

log = Logger(__name__)

_GATHER_SECONDS = 1


class NodeFailureWriter:
    def __init__(self, context: Context, *, lull: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._lull = lull
        self._nodes = WorkQueue("NodeFailureHistories")
        self._has_warned = False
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
        client, history = self._context.client, self._cache.node_failures.by_node.get(name)
        try:
            if history and history.failures and (uid := self._uid_of(name)):
                owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
                metadata = {"name": name, "ownerReferences": [owner]}
                body = {"metadata": metadata, "spec": history.spec.model_dump()}
                await client.apply(kinds.NODE_FAILURE_HISTORY, body)
            elif stored := await client.get(kinds.NODE_FAILURE_HISTORY, name):
                await client.delete(kinds.NODE_FAILURE_HISTORY, name, uid=stored["metadata"]["uid"])
        except (ForbiddenError, NotFoundError) as error:
            if not self._has_warned:
                log.warning("Cannot store the failures on nodes: run `maar doctor`", error=error)
            self._has_warned = True
