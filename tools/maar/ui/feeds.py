"""Keeps each part current while a page shows it. Pages that show the same part share the work."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, TypeAlias

import msgspec

from maar.api.kinds import Object
from maar.frontend.requests import describe
from maar.kube.errors import ApiError, ForbiddenError, NotFoundError
from maar.kube.logs import Logger
from maar.ui.reader import Reader
from maar.ui.request import BadRequestError, Request
from maar.ui.watches import Watches

log = Logger(__name__)

Read: TypeAlias = Callable[[Reader, Request], Awaitable[Object]]

_TICK_SECONDS = 0.25
_REST_PER_SECOND_OF_WORK = 3
_STALE_SECONDS = 30
_QUERY_SECONDS = 15
_LINGER_SECONDS = 10


class Part(NamedTuple):
    read: Read
    parameters: tuple[str, ...] = ()
    least_seconds: float = 0.5
    """Between two readings."""
    is_replay: bool = False
    """It runs the scheduler's core on a copy of the cluster. One does at a time."""


def problem_of(error: Exception) -> Object:
    """As a page shows it."""
    match error:
        case ForbiddenError():
            return {"problem": "forbidden", "message": describe(error)}
        case NotFoundError():
            return {"problem": "missing", "message": describe(error)}
        case ApiError():
            return {"problem": "failed", "message": describe(error)}
        case BadRequestError():
            return {"problem": "invalid", "message": str(error)}
    log.error("Cannot answer a page", error=repr(error))
    return {"problem": "failed", "message": f"maar ui met a fault: {error!r}"}


class Feed:
    def __init__(
        self, watches: Watches, part: Part, request: Request, replaying: asyncio.Lock
    ) -> None:
        self.latest = b""
        """As JSON. Empty until the first reading."""
        self.listeners: set[asyncio.Event] = set()
        self.left_at = 0.0
        """When a listener last left."""
        self._watches, self._part, self._request = watches, part, request
        self._turn = replaying if part.is_replay else asyncio.Lock()
        self._readers: deque[Reader] = deque(maxlen=2)
        self.task = asyncio.create_task(self._run())

    def keep_watches(self) -> None:
        for watch in (each for reader in self._readers for each in reader.watches):
            watch.used_at = time.monotonic()

    async def _run(self) -> NoReturn:
        while True:
            reader = Reader(self._watches)
            self._readers.append(reader)
            await self._turn.acquire()
            # A thread cannot be cancelled, so it keeps the turn until it ends.
            reading = asyncio.create_task(reader.apart(self._read))
            reading.add_done_callback(lambda _: self._turn.release())
            found, cpu_seconds = await asyncio.shield(reading)
            if found != self.latest:
                self.latest = found
                for listener in self.listeners:
                    listener.set()
            least = max(self._part.least_seconds, _QUERY_SECONDS * reader.has_asked)
            await self._wait(reader, max(least, cpu_seconds * _REST_PER_SECOND_OF_WORK))

    async def _read(self, reader: Reader) -> tuple[bytes, float]:
        began = time.thread_time()
        try:
            found = await self._part.read(reader, self._request)
        except Exception as error:  # One odd object must not end the other parts.
            found = problem_of(error)
        return msgspec.json.encode(found), time.thread_time() - began

    async def _wait(self, reader: Reader, least_seconds: float) -> None:
        """Until what it read has changed. Time alone changes some answers, so not for ever."""
        began = time.monotonic()
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            has_changed = any(each.revision != seen for each, seen in reader.revisions.items())
            is_due = now - began >= max(least_seconds, 0 if has_changed else _STALE_SECONDS)
            if is_due and self.listeners:
                return


class Feeds:
    def __init__(self, watches: Watches) -> None:
        self._watches = watches
        self._replaying = asyncio.Lock()
        self._feeds: dict[tuple[Part, Request], Feed] = {}

    @contextmanager
    def following(self, part: Part, request: Request, changed: asyncio.Event) -> Iterator[Feed]:
        key = part, request.with_only(part.parameters)
        if key not in self._feeds:
            self._feeds[key] = Feed(self._watches, *key, self._replaying)
        feed = self._feeds[key]
        feed.listeners.add(changed)
        try:
            yield feed
        finally:
            feed.listeners.discard(changed)
            feed.left_at = time.monotonic()

    async def run(self) -> NoReturn:
        try:
            while True:
                await asyncio.sleep(_LINGER_SECONDS)
                for key, feed in list(self._feeds.items()):
                    if feed.listeners or time.monotonic() < feed.left_at + _LINGER_SECONDS:
                        feed.keep_watches()
                    else:
                        self._feeds.pop(key).task.cancel()
        finally:
            for feed in self._feeds.values():
                feed.task.cancel()
