"""Stores what is learned of each namespace's run times."""

from maar.api import kinds
from maar.kube.workqueue import WorkQueue
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.owned_objects import OwnedObjects

_GATHER_SECONDS = 2


class RunTimeWriter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._namespaces = WorkQueue("RunTimeHistories")
        self._store = OwnedObjects(context.client, kinds.RUN_TIME_HISTORY, owner=kinds.NAMESPACE)
        self._cache.run_times.on_learned = self._learned

    async def run(self) -> None:
        await self._namespaces.run(self._write, workers=1)

    def _learned(self, namespace: str) -> None:
        self._namespaces.add_after(namespace, _GATHER_SECONDS)

    async def _write(self, name: str) -> None:
        await self._context.while_leading()
        by_namespace = self._cache.run_times.by_namespace
        if not (namespace := self._cache.objects[kinds.NAMESPACE].get(name)):
            by_namespace.pop(name, None)
        if namespace and (past := by_namespace.get(name)):
            await self._store.put(name, namespace["metadata"]["uid"], past.spec)
