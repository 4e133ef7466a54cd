"""Leader election on a Lease, compatible with client-go's."""

import asyncio
import socket
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from maar.api import kinds
from maar.api.kinds import Object, object_key
from maar.api.times import format_time
from maar.runtime.client import Client, decode_reply, path_of
from maar.runtime.errors import ApiError, ConflictError, NotFoundError
from maar.runtime.logs import Logger

log = Logger(__name__)

_DURATION_SECONDS = 15
# A holder stops acting this long after its last renewal, well before another may take over.
_RENEW_DEADLINE_SECONDS = 10
_RENEW_EVERY_SECONDS = 2
_POLL_SECONDS = 1


class LeaseLostError(Exception):
    pass


class Lease:
    def __init__(self, client: Client, *, namespace: str, name: str) -> None:
        self._client = client
        self._namespace = namespace
        self._name = name
        self._key = object_key(namespace, name)
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._valid_until = 0.0
        self._observed: Object = {}
        self._observed_at = 0.0

    @property
    def valid(self) -> bool:
        """Check before each write that only a leader may make: the process may have been frozen."""
        return time.monotonic() < self._valid_until

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Waits for the Lease. Losing it cancels the body, and raises LeaseLostError."""
        while not await self._try_to_hold():
            await asyncio.sleep(_POLL_SECONDS)
        log.info("Became the leader", lease=self._key)
        try:
            async with asyncio.TaskGroup() as tasks:
                renewing = tasks.create_task(self._renew())
                yield
                renewing.cancel()
        finally:
            await self._release()

    async def _renew(self) -> None:
        pause = _RENEW_EVERY_SECONDS
        while self.valid:
            await asyncio.sleep(pause)
            # One dead connection must leave time for an attempt on another.
            patience = min(self._valid_until - time.monotonic(), _RENEW_DEADLINE_SECONDS / 2)
            try:
                async with asyncio.timeout(patience):
                    await self._try_to_hold()
                pause = _RENEW_EVERY_SECONDS
            except TimeoutError:
                self._observed, pause = {}, 0
        raise LeaseLostError(f"lost the Lease {self._key}")

    async def _try_to_hold(self) -> bool:
        started = time.monotonic()
        try:
            if not self.valid or not self._observed:
                await self._observe()
            if self._is_held_by_another():
                self._valid_until = 0
                return False
            await self._write(holder=self._identity)
        except ApiError as error:
            if not isinstance(error, ConflictError):
                log.warning("Cannot take or renew the Lease", lease=self._key, error=error)
            self._observed = {}
            return False
        self._valid_until = started + _RENEW_DEADLINE_SECONDS
        return True

    async def _observe(self) -> None:
        try:
            current = await self._send("GET", self._key)
        except NotFoundError:
            current = {}
        # Expiry is timed on our own clock, from when we saw the Lease change.
        if current != self._observed:
            self._observed, self._observed_at = current, time.monotonic()

    def _is_held_by_another(self) -> bool:
        spec = self._observed.get("spec", {})
        expires = self._observed_at + spec.get("leaseDurationSeconds", _DURATION_SECONDS)
        holder = spec.get("holderIdentity")
        return bool(holder) and holder != self._identity and time.monotonic() < expires

    async def _write(self, *, holder: str) -> None:
        now = format_time(time.time(), micros=True)
        spec = dict(self._observed.get("spec", {}))
        if holder and holder != spec.get("holderIdentity"):
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": holder,
            "leaseDurationSeconds": _DURATION_SECONDS,
            "renewTime": now,
        }
        if self._observed:
            self._observed = await self._send("PUT", self._key, {**self._observed, "spec": spec})
        else:
            body = {"metadata": {"name": self._name}, "spec": spec}
            self._observed = await self._send("POST", f"{self._namespace}/", body)

    async def _release(self) -> None:
        """Lets a standby take over at once, instead of after the Lease's duration."""
        self._valid_until = 0
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                await self._observe()
                if self._observed.get("spec", {}).get("holderIdentity") == self._identity:
                    await self._write(holder="")

    async def _send(self, method: str, key: str, body: Object | None = None) -> Object:
        # A low API rate limit must not cost the leadership.
        reply = await self._client.send(method, path_of(kinds.LEASE, key), body, limited=False)
        return decode_reply(reply, dict)
