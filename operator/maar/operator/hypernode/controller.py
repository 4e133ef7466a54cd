"""Follows HyperNodes, the discovery settings and the nodes' labels, and makes the writes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial

import msgspec

from maar.api import kinds
from maar.api.hypernode import HyperNode
from maar.api.kinds import Object, split_key
from maar.api.schedulerconfig import CONFIG_NAME, SchedulerConfig
from maar.api.views import View
from maar.kube.client import Client
from maar.kube.errors import ApiError, RefusedError
from maar.kube.events import EventRecorder
from maar.kube.informer import Informer
from maar.kube.logs import Logger
from maar.kube.store import Store
from maar.kube.workqueue import WorkQueue
from maar.operator.hypernode import discovery, status
from maar.operator.hypernode.settings import KEY, Discovery, read_discovery
from maar.topology.labels import labels_in_effect

log = Logger(__name__)

_ALL = "all"
# A pass reads every node, so there is at most one in this time.
_GATHER_SECONDS = 0.5


class _Labelled(View):
    labels: dict[str, str] = msgspec.field(default_factory=dict)


class _Node(View):
    metadata: _Labelled


_decode_node = msgspec.json.Decoder(_Node).decode


def labels_of_node(raw: bytes) -> dict[str, str]:
    return _decode_node(raw).metadata.labels


class HyperNodeController:
    """`config_map` is the key of the one with the discovery settings, or empty."""

    def __init__(
        self,
        client: Client,
        hypernodes: Store[HyperNode],
        configs: Store[SchedulerConfig],
        events: EventRecorder,
        *,
        config_map: str,
    ) -> None:
        self._client = client
        self._hypernodes = hypernodes
        self._configs = configs
        self._events = events
        self._config_map = config_map
        self._discovery = Discovery()
        self._work = WorkQueue("hypernodes")
        self._nodes: tuple[Store[dict[str, str]], asyncio.Task[None]] | None = None
        """Their labels, and the watch. It runs only while there is a use for it."""
        hypernodes.subscribe(self._on_change)
        configs.subscribe(lambda old, new: self._on_change(_overrides(old), _overrides(new)))

    async def run(self) -> None:
        self._nodes, self._discovery = None, Discovery()
        async with asyncio.TaskGroup() as tasks:
            if self._config_map:
                namespace, name = split_key(self._config_map)
                only = f"metadata.namespace={namespace},metadata.name={name}"
                informer = Informer(
                    self._client, kinds.CONFIG_MAP, msgspec.json.decode, fieldSelector=only
                )
                informer.store.subscribe(self._on_settings)
                tasks.create_task(informer.run())
            self._work.add(_ALL)
            await self._work.run(partial(self._reconcile, tasks), workers=1)

    def _on_change(self, old: object, new: object) -> None:
        if old != new:
            self._work.add_after(_ALL, _GATHER_SECONDS)

    def _on_settings(self, _: Object | None, new: Object | None) -> None:
        old = self._discovery
        found = self._discovery = read_discovery(((new or {}).get("data") or {}).get(KEY, ""))
        self._on_change(old, found)
        if new and found.faults:
            listed = "; ".join(map(str, found.faults))
            message = f"Discovery has stopped, and the HyperNodes stay as they are. {KEY}: {listed}"
            self._warn(new, "InvalidDiscovery", message)
        for source in found.unsupported if new else ():
            message = (
                f'The source "{source}" is not supported, and its HyperNodes stay as they are: '
                'label the nodes, and use the source "label"'
            )
            self._warn(new or {}, "UnsupportedSource", message)

    def _warn(self, config_map: Object, reason: str, message: str) -> None:
        key, uid = self._config_map, config_map["metadata"]["uid"]
        log.warning("Cannot discover HyperNodes", config_map=key, error=message)
        self._events.record(
            kinds.CONFIG_MAP, key, uid, reason=reason, message=message, warning=True
        )

    async def _reconcile(self, tasks: asyncio.TaskGroup, _: str) -> None:
        await self._hypernodes.synced.wait()
        if not (self._hypernodes.objects or self._discovery.types):
            if self._nodes:
                self._nodes[1].cancel()
            self._nodes = None
            return
        nodes = await self._labels_of_nodes(tasks)
        await self._hypernodes.synced.wait()
        existing = list(self._hypernodes.objects.values())
        writes = discovery.plan(self._discovery.types, nodes, existing)
        written, errors = await _attempt(self._discovered(writes))
        # What was written starts another pass, which sees the whole tree.
        if not written:
            is_overridden = _overrides(self._configs.get(CONFIG_NAME))
            stale = status.plan(existing, nodes, is_overridden=is_overridden, now=time.time())
            patch = partial(self._patch, subresource="status")
            errors += (await _attempt([partial(patch, h, {"status": s}) for h, s in stale]))[1]
        if errors:
            raise errors[0]

    async def _labels_of_nodes(self, tasks: asyncio.TaskGroup) -> discovery.Nodes:
        if not self._nodes:
            informer = Informer(self._client, kinds.NODE, labels_of_node)
            informer.store.subscribe(self._on_change)
            self._nodes = informer.store, tasks.create_task(informer.run())
        store = self._nodes[0]
        await store.synced.wait()
        return store.objects

    def _discovered(self, writes: discovery.Writes) -> Iterator[Callable[[], Awaitable[object]]]:
        for each in writes.delete:
            yield partial(self._client.delete, kinds.HYPER_NODE, each.key, uid=each.metadata.uid)
        for each, patch in writes.patch:
            yield partial(self._patch, each, patch)
        for body in writes.create:
            yield partial(self._client.create, kinds.HYPER_NODE, body)

    async def _patch(self, hypernode: HyperNode, patch: Object, subresource: str = "") -> None:
        version = {"resourceVersion": hypernode.metadata.resource_version}
        patch = patch | {"metadata": patch.get("metadata", {}) | version}
        await self._client.patch(kinds.HYPER_NODE, hypernode.key, patch, subresource=subresource)


async def _attempt(writes: Iterable[Callable[[], Awaitable[object]]]) -> tuple[int, list[ApiError]]:
    """How many were made, and the errors. One that is refused holds up no other."""
    written, errors = 0, list[ApiError]()
    for write in writes:
        try:
            await write()
            written += 1
        except RefusedError as error:
            errors.append(error)
    return written, errors


def _overrides(config: SchedulerConfig | None) -> bool:
    return bool(labels_in_effect(config))
