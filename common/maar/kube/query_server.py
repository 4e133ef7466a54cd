"""Answers the queries of one kind, taking namespaces in turn, and deletes those left behind.

It needs list, watch, patch and delete on the kind, and patch on its status.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec

from maar.api.kinds import Kind, Object
from maar.api.views import Meta
from maar.kube.client import JSON_PATCH, Client
from maar.kube.errors import InvalidError, NotFoundError
from maar.kube.informer import Informer
from maar.kube.logs import Logger
from maar.kube.queries import QueryError
from maar.kube.workqueue import WorkQueue

log = Logger(__name__)

Answerer = Callable[[str, Object], Awaitable[Object]]
"""From the namespace, empty for a kind that has none, and the spec. It may raise QueryError."""

LARGEST_ANSWER_BYTES = 512 * 1024
MOST_PER_NAMESPACE = 32
"""Beyond that, a namespace's oldest queries are deleted, answered or not."""
_DELETIONS_PER_TURN = 16
# etcd keeps every answer until its next compaction, so a namespace rests after a large one.
_ANSWER_BYTES_PER_SECOND = 512 * 1024


class _Body(msgspec.Struct):
    metadata: Meta
    spec: Object = {}
    status: msgspec.Raw = msgspec.Raw()


@dataclass(slots=True)
class _Query:
    key: str
    namespace: str
    uid: str
    spec: Object
    has_finalizers: bool
    is_answered: bool
    expires: float
    """By this process's clock, from when it first saw the query."""


class QueryServer:
    """A namespace has one query worked on at a time, so a flood occupies one of the workers."""

    def __init__(
        self,
        client: Client,
        kind: Kind,
        answer: Answerer,
        *,
        workers: int = 4,
        lifetime_seconds: float = 120,
    ) -> None:
        self._client = client
        self._kind = kind
        self._answer = answer
        self._workers = workers
        self._lifetime_seconds = lifetime_seconds
        self._informer = Informer(client, kind, self._decode, optional=True)
        self._informer.store.subscribe(self._on_change)
        self.synced = self._informer.store.synced
        self._turns = WorkQueue(kind.plural)
        self._queries: dict[str, dict[str, _Query]] = {}
        """By namespace and UID, oldest first."""
        self._rests_until: dict[str, float] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._informer.run())
            tasks.create_task(self._turns.run(self._take_turn, workers=self._workers))

    def _decode(self, raw: bytes) -> _Query:
        body = msgspec.json.decode(raw, type=_Body)
        meta, expires = body.metadata, time.monotonic() + self._lifetime_seconds
        has_finalizers, is_answered = bool(meta.finalizers), bool(body.status)
        return _Query(
            meta.key, meta.namespace, meta.uid, body.spec, has_finalizers, is_answered, expires
        )

    def _on_change(self, old: _Query | None, new: _Query | None) -> None:
        if new:
            known = self._queries.setdefault(new.namespace, {}).setdefault(new.uid, new)
            known.has_finalizers = new.has_finalizers
            known.is_answered |= new.is_answered
            self._turns.add(new.namespace)
        elif old:
            self._forget(old)

    def _forget(self, query: _Query) -> None:
        queries = self._queries.get(query.namespace, {})
        queries.pop(query.uid, None)
        if not queries:
            self._queries.pop(query.namespace, None)

    async def _take_turn(self, namespace: str) -> None:
        now = time.monotonic()
        queries = self._queries.get(namespace, {})
        excess = len(queries) - MOST_PER_NAMESPACE
        # A finalizer would hold up the deletion of the namespace.
        unwanted = (
            query
            for place, query in enumerate(queries.values())
            if place < excess or query.expires <= now or query.has_finalizers
        )
        if batch := list(islice(unwanted, _DELETIONS_PER_TURN)):
            for query in batch:
                await self._delete(query)
            self._turns.add(namespace)
        elif (rest := self._rests_until.get(namespace, 0) - now) > 0:
            self._turns.add_after(namespace, rest)
        elif waiting := next((each for each in queries.values() if not each.is_answered), None):
            size = await self._reply(waiting)
            self._rests_until[namespace] = time.monotonic() + size / _ANSWER_BYTES_PER_SECOND
            self._turns.add(namespace)
        else:
            self._rests_until.pop(namespace, None)
            if queries:
                self._turns.add_after(namespace, next(iter(queries.values())).expires - now)

    async def _reply(self, query: _Query) -> int:
        """Returns the size of what it wrote."""
        status = msgspec.json.encode(await self._status_for(query))
        if len(status) > LARGEST_ANSWER_BYTES:
            status = msgspec.json.encode({"error": "the answer is too large: ask for less"})
        await self._set(query, "/status", msgspec.Raw(status), subresource="status")
        query.is_answered = True
        return len(status)

    async def _status_for(self, query: _Query) -> Object:
        try:
            return {"answer": await self._answer(query.namespace, query.spec)}
        except QueryError as error:
            return {"error": str(error)}
        except Exception:
            # Its text may tell of other tenants.
            log.exception("Failed to answer a query", kind=self._kind.name, key=query.key)
            return {"error": "the query failed: an administrator can find the cause in Maar's log"}

    async def _delete(self, query: _Query) -> None:
        if query.has_finalizers:
            await self._set(query, "/metadata/finalizers", [])
        await self._client.delete(self._kind, query.key, uid=query.uid)
        self._forget(query)

    async def _set(self, query: _Query, path: str, value: object, subresource: str = "") -> None:
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": query.uid},
            {"op": "add", "path": path, "value": value},
        ]
        # The asker has given up, or a namesake has taken its place.
        with suppress(NotFoundError, InvalidError):
            await self._client.patch(
                self._kind, query.key, patch, subresource=subresource, type=JSON_PATCH
            )
