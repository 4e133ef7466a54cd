"""Acts as the kubelet of the simulated nodes: `python -m maar.local.simulator KUBECONFIG [FOLDER]`.

With the folder of the API server's certificates, it also serves the pods' logs.
"""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import msgspec

from maar.api import kinds
from maar.api.views import NodeView, PodView
from maar.kube.client import STRATEGIC_PATCH, Client, connect
from maar.kube.errors import NotFoundError
from maar.kube.informer import Informer
from maar.kube.logs import DEFAULT_VERBOSITY, configure_logging
from maar.kube.process import run_until_signalled
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.local.children import LOOPBACK
from maar.local.claims import unready_claim
from maar.local.device_plugins import DevicePlugin, plugin_of
from maar.local.kubelet import Clocks, Delay, Devices, Remove, Report, next_step
from maar.local.logs import LogServer
from maar.local.nodes import SIMULATED
from maar.local.outages import next_patch, outage_of
from maar.pods.simulated import SHUTDOWN, UNREACHABLE

_WORKERS = 16


class Simulator:
    def __init__(self, client: Client) -> None:
        self._client = client
        decode_node = msgspec.json.Decoder(NodeView).decode
        decode_pod = msgspec.json.Decoder(PodView).decode
        self._nodes = Informer(client, kinds.NODE, decode_node, labelSelector=f"{SIMULATED}=true")
        self._pods = Informer(client, kinds.POD, decode_pod, fieldSelector="spec.nodeName!=")
        self._pods_on = Index(
            self._pods.store,
            key=lambda pod: pod.metadata.key,
            groups=lambda pod: [pod.spec.node_name],
        )
        self._clocks: dict[str, Clocks] = {}
        """By UID."""
        self._plugin_errors: dict[str, str] = {}
        """By UID, for each pod that a device plugin was asked about. Empty if it agreed."""
        self._admitting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By node: a kubelet admits one pod at a time."""
        self._port = 0
        self._announced: set[str] = set()
        """The UIDs of the nodes that have this port."""
        self._node_queue = WorkQueue("nodes")
        self._queue = WorkQueue("pods")
        self._nodes.store.subscribe(self._node_changed)
        self._pods.store.subscribe(self._pod_changed)

    async def run(self, certificates: Path | None = None) -> None:
        async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
            if certificates:
                logs = LogServer(self._client, self._pods.store.get)
                self._port = await stack.enter_async_context(logs.serving(certificates))
            tasks.create_task(self._nodes.run())
            tasks.create_task(self._pods.run())
            tasks.create_task(self._node_queue.run(self._advance_node, workers=1))
            await self._queue.run(self._advance, workers=_WORKERS)

    def _node_changed(self, old: NodeView | None, new: NodeView | None) -> None:
        if new:
            self._node_queue.add(new.metadata.name)
        elif old:
            self._admitting.pop(old.metadata.name, None)
            self._announced.discard(old.metadata.uid)

    def _pod_changed(self, old: PodView | None, new: PodView | None) -> None:
        if new:
            self._queue.add(new.metadata.key)
        elif old:
            self._clocks.pop(old.metadata.uid, None)
            self._plugin_errors.pop(old.metadata.uid, None)

    async def _advance_node(self, name: str) -> None:
        if not (node := self._nodes.store.get(name)):
            return
        if self._port and node.metadata.uid not in self._announced:
            await self._announce(node)
        if step := next_patch(node, time.time()):
            with suppress(NotFoundError):
                await self._client.patch(
                    kinds.NODE, name, step.patch, subresource=step.subresource, type=STRATEGIC_PATCH
                )
        else:
            for key in self._pods_on[name]:
                self._queue.add(key)

    async def _announce(self, node: NodeView) -> None:
        """Tells the API server where this node's kubelet listens."""
        status = {
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._port}},
        }
        with suppress(NotFoundError):
            name = node.metadata.name
            await self._client.patch(kinds.NODE, name, {"status": status}, subresource="status")
            self._announced.add(node.metadata.uid)

    async def _advance(self, key: str) -> None:
        pod, now = self._pods.store.get(key), time.time()
        node = self._nodes.store.get(pod.spec.node_name) if pod else None
        if not (pod and node) or outage_of(node) == UNREACHABLE:
            return
        clocks = self._clocks.setdefault(pod.metadata.uid, Clocks(admitted=now))
        is_shutting_down = outage_of(node) == SHUTDOWN
        devices = None if is_shutting_down else await self._prepare_devices(pod, node)
        match next_step(
            pod,
            clocks,
            now=now,
            is_shutting_down=is_shutting_down,
            devices=devices,
            node_annotations=node.metadata.annotations,
        ):
            case Remove():
                await self._client.delete(
                    kinds.POD, key, uid=pod.metadata.uid, gracePeriodSeconds=0
                )
            case Delay(seconds):
                self._queue.add_after(key, seconds)
            case Report(status):
                # The precondition keeps a status that someone else has just written.
                version = {"resourceVersion": pod.metadata.resource_version}
                patch = {"metadata": version, "status": status}
                with suppress(NotFoundError):
                    await self._client.patch(
                        kinds.POD, key, patch, subresource="status", type=STRATEGIC_PATCH
                    )

    async def _prepare_devices(self, pod: PodView, node: NodeView) -> Devices | None:
        if pod.status.phase != "Pending" or pod.metadata.deletion_timestamp:
            return None
        uid, plugin = pod.metadata.uid, plugin_of(node)
        if plugin and plugin.amounts(pod) and uid not in self._plugin_errors:
            async with self._admitting[node.metadata.name]:
                await self._ask(plugin, pod, node)
        return Devices(self._plugin_errors.get(uid, ""), await unready_claim(self._client, pod))

    async def _ask(self, plugin: DevicePlugin, pod: PodView, node: NodeView) -> None:
        name = node.metadata.name
        # Not from the informer, which may not have what the last admission wrote.
        listed = await self._client.list(kinds.POD, fieldSelector=f"spec.nodeName={name}")
        admission = plugin.admit(pod, node, msgspec.convert(listed, list[PodView]))
        for key, annotations in admission.annotations.items():
            with suppress(NotFoundError):
                await self._client.patch(kinds.POD, key, {"metadata": {"annotations": annotations}})
        self._plugin_errors[pod.metadata.uid] = admission.error
        with suppress(NotFoundError):
            unlock = {"metadata": {"annotations": {plugin.lock: None}}}
            await self._client.patch(kinds.NODE, name, unlock)


async def _simulate(kubeconfig: Path, certificates: Path | None = None) -> None:
    async with connect(kubeconfig, agent="maar-simulator") as client:
        await Simulator(client).run(certificates)


if __name__ == "__main__":
    configure_logging(verbosity=DEFAULT_VERBOSITY, log_format="text")
    run_until_signalled(_simulate(*map(Path, sys.argv[1:])))
