"""A Client that answers from watches, so that the command line's functions can feed a live page."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec

from maar.api.dns_names import is_object_name
from maar.api.kinds import Kind, Object, split_key
from maar.kube.client import Client, ListPage, decode_reply
from maar.kube.errors import ForbiddenError, NotFoundError
from maar.ui.watches import Scope, Watch, Watches

T = TypeVar("T")

_DISCOVERY = re.compile(r"/api/[^/]+|/apis/[^/]+/[^/]+")


class Reader(Client):
    """It works from any thread, and notes what it read. The objects are shared: change none.

    It has no connection of its own. What no watch can answer goes to the real client.
    """

    def __init__(self, watches: Watches) -> None:
        self.watches: set[Watch] = set()
        """Those that it has read, or waits for."""
        self.revisions: dict[Watch, int] = {}
        """Of each watch that it has read, at the first time."""
        self.has_asked = False
        """It has put a query to a component, and no watch tells when that answer changes."""
        self._watches = watches

    async def apart(self, read: Callable[["Reader"], Awaitable[T]]) -> T:
        """In a thread, as a replay can compute for long. Ctrl-C does not wait for it."""
        result: Future[T] = Future()
        result.set_running_or_notify_cancel()

        async def run() -> None:
            try:
                result.set_result(await read(self))
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=lambda: asyncio.run(run()), daemon=True).start()
        return await asyncio.wrap_future(result)

    async def get(self, kind: Kind, key: str) -> Object | None:
        namespace, name = split_key(key)
        if kind.name.endswith("Query") or not is_object_name(name):
            return await super().get(kind, key)
        try:
            return await self._on_loop(self._get(Scope(kind, namespace), key))
        except NotFoundError:
            return None
        except ForbiddenError:
            # A role can allow `get` and not `watch`.
            return await super().get(kind, key)

    async def pages(self, kind: Kind, namespace: str = "", **query: str) -> AsyncIterator[ListPage]:
        page = {"metadata": {}, "items": await self.list(kind, namespace, **query)}
        yield decode_reply(msgspec.json.encode(page), ListPage)

    async def send(self, method: str, path: str, body: Any = None, **options: Any) -> bytes:
        known, is_discovery = self._watches.discovery, _DISCOVERY.fullmatch(path)
        if is_discovery and (reply := known.get(path)):
            return reply
        self.has_asked |= method == "POST"
        reply = await self._on_loop(self._watches.client.send(method, path, body, **options))
        if is_discovery:
            known[path] = reply
        return reply

    async def _get(self, scope: Scope, key: str) -> Object | None:
        watch = self._watches.covering(scope, name=split_key(key)[1])
        return (await self._objects(watch)).get(key)

    async def _list(self, scope: Scope) -> list[Object]:
        watch, prefix = self._watches.covering(scope), scope.namespace and f"{scope.namespace}/"
        return [
            body for key, body in (await self._objects(watch)).items() if key.startswith(prefix)
        ]

    async def _objects(self, watch: Watch) -> Mapping[str, Object]:
        self.watches.add(watch)
        try:
            return await watch.objects()
        finally:
            self.revisions.setdefault(watch, watch.revision)

    async def _on_loop(self, call: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._watches.loop))

    async def list(self, kind: Kind, namespace: str = "", **query: str) -> list[Object]:
        given = tuple(sorted((name, value) for name, value in query.items() if value))
        return await self._on_loop(self._list(Scope(kind, namespace, given)))
