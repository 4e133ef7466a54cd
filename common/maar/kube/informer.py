"""Keeps a Store equal to the API server's objects by listing, then watching."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec

from maar.api.kinds import Kind, object_key
from maar.kube.client import Client, decode_reply
from maar.kube.errors import ApiError, GoneError, NotFoundError, error_for
from maar.kube.logs import Logger
from maar.kube.store import Store

log = Logger(__name__)

T = TypeVar("T")

# The server ends every watch after this long, so a longer silence is a stalled connection.
WATCH_SECONDS = 30
_STALL_GRACE_SECONDS = 10
_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 5.0
_ABSENT_KIND_SECONDS = 10.0


class _Identity(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Header(msgspec.Struct):
    metadata: _Identity
    code: int = 0


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


_decode_header = msgspec.json.Decoder(_Header).decode


class Informer(Generic[T]):
    """`decode` turns an object's JSON into what the store keeps, or None to leave it out.

    An `optional` kind may be absent from the cluster; its store is then synced and empty.
    `query` takes the API's own parameters, such as `fieldSelector`.
    """

    on_error: Callable[[ApiError], None] | None = None
    """Gets each failure in place of the log. If it raises, so does `run`."""

    def __init__(
        self,
        client: Client,
        kind: Kind,
        decode: Callable[[bytes], T | None],
        *,
        optional: bool = False,
        namespace: str = "",
        **query: str,
    ) -> None:
        self.store: Store[T] = Store()
        self._client = client
        self._kind = kind
        self._decode = decode
        self._optional = optional
        self._namespace = namespace
        self._query = query
        self._version = ""
        self.heard_at = 0.0
        """The Unix time at which the API server last answered."""
        self.listed_at = self.unheard_since = 0.0
        """When the last list began, and `heard_at` before it. Changes in between were missed."""

    @property
    def is_listing(self) -> bool:
        """An object that leaves the store now was deleted at some time since `heard_at`."""
        return not self._version

    @property
    def current_at(self) -> float:
        """When the store was last known to be current. A watch may be quiet for a while."""
        now = time.time()
        is_watching = not self.is_listing and now < self.heard_at + WATCH_SECONDS + 1
        return now if is_watching else self.heard_at

    async def run(self) -> None:
        backoff = _FIRST_BACKOFF_SECONDS
        while True:
            started, watched_from = time.monotonic(), None
            try:
                if not self._version:
                    await self._list()
                watched_from = self._version
                await self._watch()
            except GoneError:
                self._version = ""
            except ApiError as error:
                if self._optional and isinstance(error, NotFoundError):
                    self._version = ""
                    self._keep_only(set())
                    await asyncio.sleep(_ABSENT_KIND_SECONDS)
                    continue
                if "Too large resource version" in str(error):
                    self._version = ""
                (self.on_error or self._log)(error)
            # However a watch ends, one that brought nothing must not be repeated in a tight loop.
            advanced = watched_from and self._version not in ("", watched_from)
            if advanced or time.monotonic() - started > WATCH_SECONDS / 2:
                backoff = _FIRST_BACKOFF_SECONDS
            else:
                await asyncio.sleep(backoff * random.uniform(1, 1.5))
                backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)

    def _log(self, error: ApiError) -> None:
        log.warning("Cannot watch; will retry", kind=self._kind.plural, error=error)

    async def _list(self) -> None:
        listed: set[str] = set()
        version, began = "", time.time()
        async for page in self._client.pages(self._kind, self._namespace, **self._query):
            version = page.metadata.version
            for item in page.items or ():
                listed.add(self._put(_decode_header(item).metadata, item))
        self._keep_only(listed)
        self._version = version
        self.unheard_since, self.listed_at, self.heard_at = self.heard_at, began, time.time()

    def _keep_only(self, listed: set[str]) -> None:
        self.store.keep_only(listed)
        self.store.synced.set()

    async def _watch(self) -> None:
        stream = self._client.watch(
            self._kind,
            self._namespace,
            quiet_seconds=WATCH_SECONDS + _STALL_GRACE_SECONDS,
            resourceVersion=self._version,
            allowWatchBookmarks="true",
            timeoutSeconds=str(WATCH_SECONDS),
            **self._query,
        )
        async with aclosing(stream):
            async for lines in stream:
                for line in lines:
                    self._handle(decode_reply(line, _Event))
                self.heard_at = time.time()
        self.heard_at = time.time()

    def _handle(self, event: _Event) -> None:
        header = _decode_header(event.object)
        if event.type == "ERROR":
            raise error_for(header.code, bytes(event.object))
        if event.type != "BOOKMARK":
            # A deletion carries the object's last state, which subscribers may not have seen.
            key = self._put(header.metadata, event.object)
            if event.type == "DELETED":
                self.store.remove(key)
        self._version = header.metadata.resource_version

    def _put(self, identity: _Identity, raw: msgspec.Raw) -> str:
        key = object_key(identity.namespace, identity.name)
        uid, version = identity.uid, identity.resource_version
        try:
            self.store.update(key, uid, version, lambda: self._decode(bytes(raw)))
        except Exception as error:
            # One bad object must not end the watch for everyone.
            log.error("Ignoring an unreadable object", kind=self._kind.name, key=key, error=error)
        return key
