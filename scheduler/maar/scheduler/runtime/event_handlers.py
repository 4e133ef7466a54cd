"""Feeds the cluster's objects to the cache as they change."""

import asyncio
from collections.abc import Callable, Collection
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import NodeView, PodView
from maar.kube.client import Client
from maar.kube.informer import Informer
from maar.kube.store import Store
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.nominations import is_nominated
from maar.scheduler.framework.registry import REFERENCE_KINDS
from maar.scheduler.runtime.devices.handovers import is_leftover

T = TypeVar("T")

_decode_pod = msgspec.json.Decoder(PodView).decode
_decode_node = msgspec.json.Decoder(NodeView).decode


class EventHandlers:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        scheduler_names: Collection[str],
        *,
        on_change: Callable[[], None],
    ) -> None:
        self.informers: list[Informer[Any]] = []
        self.references: dict[Kind, Store[Object]] = {}
        self._scheduler_names = scheduler_names
        self._on_change = on_change
        nodes = Informer(client, kinds.NODE, _decode_node)
        self.nodes = self._follow(nodes, attrgetter("metadata.key"), cache.put_node)
        queues = Informer(client, kinds.QUEUE, Queue.model_validate_json)
        self.queues = self._follow(queues, attrgetter("key"), cache.put_queue)
        groups = Informer(client, kinds.POD_GROUP, PodGroup.model_validate_json)
        self.groups = self._follow(groups, attrgetter("key"), cache.put_group)
        pods = Informer(client, kinds.POD, self._relevant_pod)
        self.pods = self._follow(pods, attrgetter("metadata.key"), cache.put_pod)
        # CRDs are large, so only those that a kind waits for are watched.
        crds = {}
        for name in {watch.crd for watch in REFERENCE_KINDS.values() if watch.crd}:
            crd = Informer(client, kinds.CRD, _established, fieldSelector=f"metadata.name={name}")
            crds[name] = self._follow(crd, key_of, partial(cache.put_object, kinds.CRD))
        for kind, watch in REFERENCE_KINDS.items():
            if kind is not kinds.CRD:
                informer = _Optional(client, kind, after=crds.get(watch.crd))
                put = partial(cache.put_object, kind)
                self.references[kind] = self._follow(informer, key_of, put)

    def _follow(
        self, informer: Informer[T], key: Callable[[T], str], put: Callable[[str, T | None], None]
    ) -> Store[T]:
        def forward(old: T | None, new: T | None) -> None:
            if (either := old if new is None else new) is not None:
                self._on_change()
                put(key(either), new)

        informer.store.subscribe(forward)
        self.informers.append(informer)
        return informer.store

    def _relevant_pod(self, raw: bytes) -> PodView | None:
        """Another scheduler's pod matters only while it is on a node, or nominated for one.

        One that ended before it got its cards would pass them on, so it matters too.
        """
        pod = _decode_pod(raw)
        ours = pod.spec.scheduler_name in self._scheduler_names
        is_on_node = pod.spec.node_name and (not pod.finished or is_leftover(pod))
        return pod if ours or is_on_node or is_nominated(pod) else None


class _Optional(Informer[Object]):
    """With `after`, it asks nothing of the API server until that store has an object."""

    def __init__(self, client: Client, kind: Kind, *, after: Store[Object] | None) -> None:
        super().__init__(client, kind, _plain_object, optional=True)
        self._after = after
        self._needed = asyncio.Event()
        if after is not None:
            after.subscribe(lambda *_: self._needed.set())

    async def run(self) -> None:
        if self._after is not None:
            await self._after.synced.wait()
            if not self._needed.is_set():
                self.store.synced.set()
                await self._needed.wait()
        await super().run()


def _established(raw: bytes) -> Object | None:
    body = _plain_object(raw)
    conditions = body.get("status", {}).get("conditions") or ()
    is_served = any(
        (each["type"], each["status"]) == ("Established", "True") for each in conditions
    )
    return {"metadata": body["metadata"]} if is_served else None


def _plain_object(raw: bytes) -> Object:
    body = msgspec.json.decode(raw, type=Object)
    body["metadata"].pop("managedFields", None)
    return body
