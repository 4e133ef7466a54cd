"""One watch for each list that a page needs, for as long as one needs it."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from maar.api.kinds import Kind, Object
from maar.kube.client import Client, decode_reply
from maar.kube.errors import ApiError, ForbiddenError, NotFoundError, UnavailableError
from maar.kube.informer import Informer

_UNUSED_SECONDS = 120
_PROBE_SECONDS = 1


class Scope(NamedTuple):
    kind: Kind
    namespace: str = ""
    query: tuple[tuple[str, str], ...] = ()


def _decode(raw: bytes) -> Object:
    body: Object = decode_reply(raw, dict)
    body["metadata"].pop("managedFields", None)
    return body


class Watch:
    def __init__(self, watches: "Watches", scope: Scope) -> None:
        self.revision = 0
        """Rises with each change, and when the watch is stopped."""
        self.used_at = time.monotonic()
        self.refusal: ApiError | None = None
        self._watches = watches
        self._informer = Informer(
            watches.client,
            scope.kind,
            _decode,
            optional=False,
            namespace=scope.namespace,
            **dict(scope.query),
        )
        self._informer.on_error = self._failed
        self._informer.store.subscribe(self._changed)
        self._task = asyncio.create_task(self._run())

    @property
    def is_whole(self) -> bool:
        return self._informer.store.synced.is_set() and not self.refusal

    async def objects(self) -> Mapping[str, Object]:
        """Raises what a list would, if the user may not watch or the cluster lacks the kind."""
        self.used_at = time.monotonic()
        await self._informer.store.synced.wait()
        if refusal := self.refusal:
            raise type(refusal)(str(refusal), code=refusal.code, status=refusal.status)
        return self._informer.store.objects

    def stop(self) -> None:
        self._task.cancel()
        self._end(self.refusal or UnavailableError("it has not answered"))

    async def _run(self) -> None:
        try:
            await self._informer.run()
        except ApiError as error:
            self._end(error)

    def _end(self, refusal: ApiError) -> None:
        self.refusal = refusal
        self.revision += 1
        self._informer.store.synced.set()

    def _changed(self, old: Object | None, new: Object | None) -> None:
        self.revision += 1

    def _failed(self, error: ApiError) -> None:
        if isinstance(error, ForbiddenError | NotFoundError):
            raise error
        self._watches.problem = error


class Watches:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.loop = asyncio.get_running_loop()
        self.problem: ApiError | None = None
        """Why the watches may be out of date."""
        self.discovery: dict[str, bytes] = {}
        """What the API server has said that it serves, by path."""
        self._watches: dict[Scope, Watch] = {}

    def covering(self, scope: Scope, *, name: str = "") -> Watch:
        """A wider watch serves if there is one. With a `name`, only that object is needed."""
        for wider in () if scope.query else (Scope(scope.kind), scope):
            if (watch := self._watches.get(wider)) and watch.is_whole:
                return watch
        if name:
            scope = scope._replace(query=(("fieldSelector", f"metadata.name={name}"),))
        if scope not in self._watches:
            self._watches[scope] = Watch(self, scope)
        return self._watches[scope]

    def forget_refusals(self) -> None:
        """The user may have been given rights since."""
        self.discovery.clear()
        for scope in [scope for scope, watch in self._watches.items() if watch.refusal]:
            self._watches.pop(scope).stop()

    async def run(self) -> NoReturn:
        try:
            while True:
                await asyncio.sleep(_PROBE_SECONDS)
                self._stop_unused()
                if self.problem:
                    await self._probe()
        finally:
            for watch in self._watches.values():
                watch.stop()

    def _stop_unused(self) -> None:
        lately = time.monotonic() - _UNUSED_SECONDS
        for scope in [scope for scope, watch in self._watches.items() if watch.used_at < lately]:
            self._watches.pop(scope).stop()

    async def _probe(self) -> None:
        """A watch that has resumed says nothing until something changes."""
        try:
            await self.client.send("GET", "/api", attempts=1)
            self.problem = None
        except ApiError as error:
            self.problem = error
