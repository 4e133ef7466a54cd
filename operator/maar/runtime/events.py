"""Kubernetes Events, sent in the background, deduplicated and bounded."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from maar.api import kinds
from maar.api.kinds import Kind, Object, split_key
from maar.api.times import format_time
from maar.runtime.client import Client
from maar.runtime.errors import ApiError
from maar.runtime.logs import Logger
from maar.runtime.ratelimit import RateLimit

log = Logger(__name__)

_BACKLOG = 10_000
_REPEAT_SECONDS = 600
_LONGEST_MESSAGE = 1024


class EventRecorder:
    """Events are a courtesy: one that cannot be sent, or finds the backlog full, is dropped."""

    def __init__(self, client: Client, *, component: str) -> None:
        self._client = client
        self._component = component
        self._backlog: asyncio.Queue[Object] = asyncio.Queue(_BACKLOG)
        self._recent: OrderedDict[tuple[str, str, str], float] = OrderedDict()
        self._rate_limit = RateLimit(per_second=50, burst=200)

    def record(
        self, kind: Kind, key: str, uid: str, *, reason: str, message: str, warning: bool = False
    ) -> None:
        message = message[:_LONGEST_MESSAGE]
        now = time.time()
        if self._backlog.full() or self._is_repeat((uid, reason, message), now):
            return
        namespace, name = split_key(key)
        self._backlog.put_nowait(
            {
                "metadata": {
                    "name": f"{name[:200].rstrip('.-')}.{time.time_ns():x}",
                    "namespace": namespace or "default",
                },
                "involvedObject": {
                    "apiVersion": kind.api_version,
                    "kind": kind.name,
                    "namespace": namespace,
                    "name": name,
                    "uid": uid,
                },
                "type": "Warning" if warning else "Normal",
                "reason": reason,
                "message": message,
                "source": {"component": self._component},
                "count": 1,
                "firstTimestamp": format_time(now),
                "lastTimestamp": format_time(now),
            }
        )

    async def run(self, *, behind: Callable[[], Awaitable[object]] | None = None) -> None:
        """`behind` is awaited before each Event, to let more urgent writes go first."""
        while True:
            event = await self._backlog.get()
            await self._rate_limit.wait()
            if behind:
                await behind()
            try:
                await self._client.create(kinds.EVENT, event)
            except ApiError as error:
                log.detail(3, "Dropped an Event", reason=event["reason"], error=error)

    def _is_repeat(self, identity: tuple[str, str, str], now: float) -> bool:
        if now - self._recent.get(identity, 0) < _REPEAT_SECONDS:
            return True
        self._recent[identity] = now
        self._recent.move_to_end(identity)
        if len(self._recent) > _BACKLOG:
            self._recent.popitem(last=False)
        return False
