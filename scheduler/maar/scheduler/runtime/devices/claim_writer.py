"""Writes to ResourceClaims. No method returns while its write may still happen."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from weakref import WeakValueDictionary

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.kube.errors import (
    ApiError,
    ConflictError,
    RefusedError,
    ThrottledError,
    UnavailableError,
)
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.claims import bodies
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.claims.objects import Claim
from maar.scheduler.runtime.context import Context

IN_FLIGHT = 32
MOST_UPDATES = 20
"""Of one claim for one purpose. Others may keep changing it, or a webhook may undo each write."""
_REFUSALS = 3
_RETRY_SECONDS = 15
# The API server's own limit for a request. Until then, one without an answer may take effect.
_REQUEST_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 2.0

OnTrouble = Callable[[], None]
"""Called before a pause, so that the caller can stop holding up others."""


class WriteError(Exception):
    """The write did not happen, and will not. The message is for the pod's owner."""


class ClaimWriter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._client = context.client
        self._claims = context.scheduler.cache.tracker(Claims)
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, key: str) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def update(
        self, claim: Claim, body: Object, on_trouble: OnTrouble, *, subresource: str = ""
    ) -> None:
        """Returns once the cache has a later state of the claim, by this write or by another."""

        async def send() -> None:
            kind = kinds.RESOURCE_CLAIM
            self._learn(await self._client.replace(kind, body, subresource=subresource))

        async def has_changed() -> bool:
            if self._claims.known.claims.get(claim.key) is claim:
                self._learn(await self._client.get(kinds.RESOURCE_CLAIM, claim.key))
            latest = self._claims.known.claims.get(claim.key)
            return latest is None or latest.version != claim.version

        await self._persist(f"updating {claim}", send, has_changed, on_trouble)

    async def create(self, body: Object, on_trouble: OnTrouble) -> None:
        async def exists() -> bool:
            return await self._client.get(kinds.RESOURCE_CLAIM, key_of(body)) is not None

        send = partial(self._client.create, kinds.RESOURCE_CLAIM, body)
        await self._persist("creating a ResourceClaim", send, exists, on_trouble)

    async def delete(self, claim: Claim, on_trouble: OnTrouble) -> None:
        """Its devices go back first, which would otherwise wait for the claim controller."""

        async def is_deleted() -> bool:
            body = await self._client.get(kinds.RESOURCE_CLAIM, claim.key)
            return body is None or "deletionTimestamp" in body["metadata"]

        assert claim.owner
        await self.release(claim, {claim.owner.uid}, on_trouble)
        if not claim.is_deleting:
            send = partial(self._client.delete, kinds.RESOURCE_CLAIM, claim.key, uid=claim.uid)
            await self._persist(f"deleting {claim}", send, is_deleted, on_trouble)

    async def release(self, claim: Claim, uids: set[str], on_trouble: OnTrouble) -> None:
        """Removes these consumers, and the allocation with the last of all."""
        for _ in range(MOST_UPDATES):
            latest = self._claims.known.claims.get(claim.key)
            is_same = latest and latest.uid == claim.uid
            if not (latest and is_same and any(each.uid in uids for each in latest.consumers)):
                return
            body = bodies.released(latest.body, uids)
            await self.update(latest, body, on_trouble, subresource="status")
        raise WriteError(f"something keeps changing {claim}")

    async def tell_pod(self, pod: Pod, told: Object, on_trouble: OnTrouble) -> None:
        """Sets `status.extendedResourceClaimStatus`."""
        field, metadata = "extendedResourceClaimStatus", pod.view.metadata

        async def send() -> None:
            patch = {"metadata": {"uid": metadata.uid}, "status": {field: told}}
            reply = await self._client.patch(kinds.POD, pod.key, patch, subresource="status")
            if field not in reply["status"]:
                raise WriteError(
                    f"the API server dropped the pod's status.{field}; turn on the feature gate"
                    " DRAExtendedResource, or ask for the devices in spec.resourceClaims"
                )

        async def is_told() -> bool:
            body = await self._client.get(kinds.POD, pod.key)
            is_gone = body is None or body["metadata"]["uid"] != metadata.uid
            return is_gone or bool(body and body["status"].get(field) == told)

        await self._persist(f'updating pod "{metadata.name}"', send, is_told, on_trouble)

    def _learn(self, body: Object | None) -> None:
        if body:
            self._claims.learn(body)
            self._context.wake()

    async def _persist(
        self,
        what: str,
        send: Callable[[], Awaitable[object]],
        is_settled: Callable[[], Awaitable[bool]],
        on_trouble: OnTrouble,
    ) -> None:
        """Repeats a request until it succeeds, or `is_settled` finds that it need not."""
        pause, refusals = _FIRST_PAUSE_SECONDS, 0
        stop_at, doubt_until = math.inf, 0.0
        error: ApiError | None = None
        while True:
            if refusals < _REFUSALS and time.monotonic() < stop_at:
                if (error := await self._attempt(send)) is None:
                    return
                if isinstance(error, UnavailableError):
                    doubt_until = time.monotonic() + _REQUEST_SECONDS
                elif isinstance(error, RefusedError):
                    refusals += not isinstance(error, ConflictError | ThrottledError)
            now = time.monotonic()
            try:
                if await is_settled():
                    return
            except UnavailableError:
                # An outage of the API server is not the gang's fault.
                stop_at = math.inf
            except RefusedError:
                stop_at = min(stop_at, now + _RETRY_SECONDS)
            else:
                stop_at = min(stop_at, now + _RETRY_SECONDS)
            if (refusals >= _REFUSALS or now >= stop_at) and now >= doubt_until:
                raise WriteError(f"{what} failed: {error}")
            on_trouble()
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _attempt(self, send: Callable[[], Awaitable[object]]) -> ApiError | None:
        try:
            async with self._slots:
                await self._context.while_leading()
                await send()
        except ApiError as error:
            return error
        return None
