"""Keeps Maar's hands off a cluster while Volcano's scheduler or controller runs there."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, ParamSpec

import msgspec

from maar.api import kinds
from maar.api.kinds import key_of
from maar.kube import volcano_components
from maar.kube.client import Client
from maar.kube.errors import ApiError
from maar.kube.informer import Informer
from maar.kube.logs import Logger
from maar.kube.volcano_components import VolcanoObject

log = Logger(__name__)

P = ParamSpec("P")

_POLL_SECONDS = 1.0
# Nothing announces that a Deployment has been given its rights.
_RECHECK_SECONDS = 5.0
_REMIND_SECONDS = 60.0


class VolcanoReturnedError(Exception):
    pass


class VolcanoWatch:
    """Until its first look is complete, none of its events is set."""

    def __init__(self, client: Client) -> None:
        self.known = asyncio.Event()
        self.present = asyncio.Event()
        self.absent = asyncio.Event()
        self._client = client
        self._informers = [
            Informer(client, kinds.DEPLOYMENT, _decode_deployment),
            *(
                Informer(client, kinds.LEASE, self._decode_lease, fieldSelector=only)
                for only in (f"metadata.name={name}" for name in volcano_components.LEASE_NAMES)
            ),
        ]
        self._renewals: dict[str, str] = {}
        self._found: list[VolcanoObject] = []
        self._reported: list[str] = []
        self._remind_at = 0.0

    async def run(self) -> None:
        changed = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            for informer in self._informers:
                informer.store.subscribe(lambda old, new: None if old == new else changed.set())
                tasks.create_task(informer.run())
            await self._await_caches()
            while True:
                changed.clear()
                try:
                    self._report(await self._look())
                    pause = _RECHECK_SECONDS if self.absent.is_set() else _POLL_SECONDS
                except ApiError as error:
                    log.warning("Cannot tell whether Volcano runs; will retry", error=error)
                    pause = _POLL_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await changed.wait()

    async def _await_caches(self) -> None:
        for informer in self._informers:
            while not informer.store.synced.is_set():
                try:
                    async with asyncio.timeout(_REMIND_SECONDS / 4):
                        await informer.store.synced.wait()
                except TimeoutError:
                    log.warning(
                        "Cannot tell whether Volcano runs: "
                        "Maar must be able to list and watch Deployments and Leases"
                    )

    async def _look(self) -> list[VolcanoObject]:
        now = time.monotonic()
        stored = (each for informer in self._informers for each in informer.store.objects.values())
        found = self._found = await volcano_components.credible(
            self._client, [each for each in stored if each.until > now], known=self._found
        )
        if found or self.absent.is_set():
            return found
        return await volcano_components.credible(self._client, await _volcano_pods(self._client))

    def _report(self, found: list[VolcanoObject]) -> None:
        names = sorted(map(str, found))
        if names and (names != self._reported or time.monotonic() >= self._remind_at):
            log.warning("Standing by until Volcano's scheduler and controller stop", running=names)
            self._remind_at = time.monotonic() + _REMIND_SECONDS
        elif self._reported and not names:
            log.info("Volcano has stopped; taking over")
        self._reported = names
        (self.absent if names else self.present).clear()
        (self.present if names else self.absent).set()
        self.known.set()

    def _decode_lease(self, raw: bytes) -> VolcanoObject | None:
        body = msgspec.json.decode(raw)
        key, renewed = key_of(body), body.get("spec", {}).get("renewTime", "")
        just_renewed = self._renewals.get(key, renewed) != renewed
        self._renewals[key] = renewed
        return volcano_components.from_lease(body, just_renewed=just_renewed)


@asynccontextmanager
async def volcano_absent(
    client: Client, *, on_standby: Callable[[], object] = lambda: None
) -> AsyncIterator[None]:
    """Waits until Volcano does not run. Its return cancels the body: see `outlasting_volcano`."""
    watch = VolcanoWatch(client)
    async with asyncio.TaskGroup() as tasks:
        watching = tasks.create_task(watch.run())
        standing_by = tasks.create_task(_after(watch.present, on_standby))
        await watch.absent.wait()
        standing_by.cancel()
        guarding = tasks.create_task(_after(watch.present, _give_way))
        yield
        watching.cancel()
        guarding.cancel()


def outlasting_volcano(
    run: Callable[P, Awaitable[None]],
) -> Callable[P, Coroutine[Any, Any, None]]:
    """Starts `run` afresh whenever Volcano's return has ended it, so that it stands by again."""

    @functools.wraps(run)
    async def again(*args: P.args, **kwargs: P.kwargs) -> None:
        while True:
            try:
                return await run(*args, **kwargs)
            except* VolcanoReturnedError:
                log.warning("Volcano has started; stopped working")

    return again


async def running_volcano(client: Client) -> list[VolcanoObject]:
    """One look, for a command that does not stay."""
    suspects = [
        volcano_components.from_deployment(each) for each in await client.list(kinds.DEPLOYMENT)
    ]
    for name in volcano_components.LEASE_NAMES:
        leases = await client.list(kinds.LEASE, fieldSelector=f"metadata.name={name}")
        suspects += map(volcano_components.from_lease, leases)
    suspects += await _volcano_pods(client)
    return await volcano_components.credible(client, list(filter(None, suspects)))


async def _after(event: asyncio.Event, act: Callable[[], object]) -> None:
    await event.wait()
    act()


def _give_way() -> None:
    raise VolcanoReturnedError


async def _volcano_pods(client: Client) -> list[VolcanoObject]:
    pods = await client.list(kinds.POD, labelSelector=volcano_components.POD_SELECTOR)
    return [part for pod in pods if (part := volcano_components.from_pod(pod))]


def _decode_deployment(raw: bytes) -> VolcanoObject | None:
    return volcano_components.from_deployment(msgspec.json.decode(raw))
