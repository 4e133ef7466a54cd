"""Feeds the cluster's objects to the core as they change."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

import msgspec

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import NodeView, PodView
from maar.runtime.client import Client
from maar.runtime.informer import Informer
from maar.scheduler.cluster.references import REFERENCE_KINDS
from maar.scheduler.cluster.state import Cluster

T = TypeVar("T")

_decode_pod = msgspec.json.Decoder(PodView).decode
_decode_node = msgspec.json.Decoder(NodeView).decode


class Sources:
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        scheduler_names: Collection[str],
        *,
        on_change: Callable[[], None],
    ) -> None:
        self.informers: list[Informer[Any]] = []
        self._client = client
        self._scheduler_names = scheduler_names
        self._on_change = on_change
        self._follow(kinds.NODE, _decode_node, _view_key, cluster.put_node)
        self.queues = self._follow(
            kinds.QUEUE, Queue.model_validate_json, _resource_key, cluster.put_queue
        ).store
        self.groups = self._follow(
            kinds.POD_GROUP, PodGroup.model_validate_json, _resource_key, cluster.put_group
        ).store
        self.pods = self._follow(kinds.POD, self._relevant_pod, _view_key, cluster.put_pod).store
        for kind in REFERENCE_KINDS:
            self._follow(kind, _plain_object, key_of, partial(cluster.put_object, kind))

    def _follow(
        self,
        kind: Kind,
        decode: Callable[[bytes], T | None],
        key: Callable[[T], str],
        put: Callable[[str, T | None], None],
    ) -> Informer[T]:
        def forward(old: T | None, new: T | None) -> None:
            if (either := old if new is None else new) is not None:
                self._on_change()
                put(key(either), new)

        informer = Informer(self._client, kind, decode, optional=kind in REFERENCE_KINDS)
        informer.store.subscribe(forward)
        self.informers.append(informer)
        return informer

    def _relevant_pod(self, raw: bytes) -> PodView | None:
        """Another scheduler's pod matters only while it is on a node."""
        pod = _decode_pod(raw)
        ours = pod.spec.scheduler_name in self._scheduler_names
        return pod if ours or (pod.spec.node_name and not pod.finished) else None


def _plain_object(raw: bytes) -> Object:
    body = msgspec.json.decode(raw, type=Object)
    body["metadata"].pop("managedFields", None)
    return body


def _view_key(view: PodView | NodeView) -> str:
    return view.metadata.key


def _resource_key(resource: Queue | PodGroup) -> str:
    return resource.key
