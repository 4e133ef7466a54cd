"""Reads the objects of other gang APIs. An API is looked for only once a pod refers to it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from maar.api.kinds import Kind, Object
from maar.kube.client import Client, decode_reply
from maar.kube.errors import ApiError, NotFoundError
from maar.kube.informer import Informer
from maar.kube.logs import Logger
from maar.kube.store import Store
from maar.operator.podgroup.adapted import Found
from maar.operator.podgroup.adapters.base import Adapter, Source
from maar.operator.podgroup.adapters.registry import Membership

log = Logger(__name__)

_DISCOVERY_SECONDS = 10.0


class _Watch(NamedTuple):
    kind: Kind
    store: Store[tuple[str, Found]]
    task: asyncio.Task[None]


class Sources:
    def __init__(
        self,
        client: Client,
        tasks: asyncio.TaskGroup,
        *,
        on_change: Callable[[Adapter[Any], str], None],
        on_version: Callable[[Adapter[Any]], None],
    ) -> None:
        """`on_change` gets the key of an object that came, changed or went.

        `on_version` gets an API that was installed, removed or replaced by another version.
        """
        self._client = client
        self._tasks = tasks
        self._on_change = on_change
        self._on_version = on_version
        self._watches: dict[Adapter[Any], _Watch] = {}
        self._polled: set[Adapter[Any]] = set()

    async def find(self, membership: Membership) -> Found:
        """A pod can be seen before its source, so only the API server says that one is missing."""
        adapter, key = membership.adapter, membership.source_key
        watch = self._watches.get(adapter)
        if watch and (cached := watch.store.get(key)) and _is_meant(membership, cached[1]):
            return cached[1]
        if adapter not in self._polled:
            self._polled.add(adapter)
            self._tasks.create_task(self._poll(adapter))
        kind = await self._discover(adapter)
        self._follow(adapter, kind)
        if kind and (body := await self._client.get(kind, key)):
            _, found = _decode(adapter, kind, msgspec.json.encode(body))
            if _is_meant(membership, found):
                return found
        return Found(kind)

    async def _poll(self, adapter: Adapter[Any]) -> None:
        """No watch tells which versions are served."""
        while True:
            await asyncio.sleep(_DISCOVERY_SECONDS)
            try:
                self._follow(adapter, await self._discover(adapter))
            except ApiError as error:
                log.warning("Cannot look for a gang API", resource=adapter.resource, error=error)

    async def _discover(self, adapter: Adapter[Any]) -> Kind | None:
        for kind in adapter.kinds:
            with suppress(NotFoundError):
                reply = await self._client.send("GET", f"/apis/{kind.api_version}")
                served: list[Object] = decode_reply(reply, dict).get("resources") or []
                if any(each["name"] == kind.plural for each in served):
                    return kind
        return None

    def _follow(self, adapter: Adapter[Any], kind: Kind | None) -> None:
        """An upgrade of Kubernetes can replace the version that is served."""
        old = self._watches.get(adapter)
        if (old and old.kind) == kind:
            return
        self._on_version(adapter)
        if old:
            self._watches.pop(adapter).task.cancel()
        if kind is None:
            return

        def notify(old: tuple[str, Found] | None, new: tuple[str, Found] | None) -> None:
            for key, _ in filter(None, [new or old]):
                self._on_change(adapter, key)

        informer = Informer(self._client, kind, partial(_decode, adapter, kind), optional=True)
        informer.store.subscribe(notify)
        task = self._tasks.create_task(informer.run())
        self._watches[adapter] = _Watch(kind, informer.store, task)
        log.detail(1, "Watching a gang API", resource=adapter.resource, version=kind.version)


def _decode(adapter: Adapter[Any], kind: Kind, raw: bytes) -> tuple[str, Found]:
    """With its key. An object that cannot be read is kept, so that its pods are told why."""
    try:
        source = msgspec.json.decode(raw, type=adapter.view)
    except msgspec.ValidationError as error:
        return msgspec.json.decode(raw, type=Source).metadata.key, Found(kind, fault=str(error))
    # kubectl's copy of the whole object.
    source.metadata.annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return source.metadata.key, Found(kind, source)


def _is_meant(membership: Membership, found: Found) -> bool:
    return not found.source or membership.adapter.is_source_of(found.source, membership.reference)
