"""A client that makes only the requests that Maar must: `floor KUBECONFIG`.

It lists and watches, binds each gang once it is complete, and afterwards writes an Event for each
pod and a status for each PodGroup. It counts CPUs, takes the first node with room, and gives no
reasons.
"""

import asyncio
import gc
import sys
from collections import defaultdict, deque
from pathlib import Path

import msgspec

from maar.api import keys, kinds
from maar.api.quantity import amounts_of
from maar.kube.client import connect
from maar.kube.events import EventRecorder
from maar.kube.informer import Informer
from maar.kube.process import run_until_signalled
from maar.kube.workqueue import WorkQueue
from maar.scheduler.runtime.binding.traffic import Traffic
from tests.benchmarks.binder import IN_FLIGHT
from tests.support.actions import bind


class Floor:
    def __init__(self, client):
        self._client = client
        self._free = {}
        """CPU, of the nodes that have some."""
        self._any_node = None
        self._nodes = {}
        self._minimums = {}
        self._arriving = defaultdict(list)
        self._complete = deque()
        self._binds = asyncio.Queue()
        self._statuses = WorkQueue("statuses")
        self._events = EventRecorder(client, component="floor", per_second=10_000)
        self._traffic = Traffic()

    async def run(self):
        handlers = {
            kinds.NODE: self._on_node,
            kinds.POD_GROUP: self._on_group,
            kinds.POD: self._on_pod,
        }
        informers = {kind: Informer(self._client, kind, msgspec.json.decode) for kind in handlers}
        async with asyncio.TaskGroup() as tasks:
            for informer in informers.values():
                tasks.create_task(informer.run())
            for kind, informer in informers.items():
                await informer.store.synced.wait()
                informer.store.subscribe(handlers[kind])
            for _ in range(IN_FLIGHT):
                tasks.create_task(self._bind())
                tasks.create_task(self._events.run(behind=self._traffic.lull))
            await self._statuses.run(self._write_status, workers=8)

    def _on_node(self, _, node):
        self._any_node = kinds.key_of(node)
        self._free[kinds.key_of(node)] = amounts_of(node["status"]["allocatable"])["cpu"]

    def _on_group(self, old, group):
        if old is None:
            self._minimums[kinds.key_of(group)] = group["spec"]["minMember"]
            self._check_complete(kinds.key_of(group))

    def _on_pod(self, old, pod):
        key, node = kinds.key_of(pod), pod["spec"].get("nodeName")
        if pod["status"]["phase"] == "Succeeded":
            self._charge(self._nodes.pop(key), -_cpu(pod))
            self._statuses.add(_group_of(pod))
            self._place()
        elif old is None and node:
            self._nodes[key] = node
            self._charge(node, _cpu(pod))
        elif old is None:
            self._arriving[_group_of(pod)].append(pod)
            self._check_complete(_group_of(pod))

    def _check_complete(self, group):
        if len(self._arriving[group]) == self._minimums.get(group):
            pods = self._arriving.pop(group)
            # A pod that asks for nothing passes the line, and fits even a full cluster.
            (self._complete.append if _cpu(pods[0]) else self._complete.appendleft)(pods)
            asyncio.get_running_loop().call_soon(self._place)

    def _charge(self, node, cpu):
        if left := self._free.pop(node, 0) - cpu:
            self._free[node] = left

    def _place(self):
        """A workload's pods ask for the same CPU, which divides a node's."""
        while self._complete and self._has_room(self._complete[0]):
            for pod in self._complete.popleft():
                node = self._nodes[kinds.key_of(pod)] = next(iter(self._free), self._any_node)
                self._charge(node, _cpu(pod))
                self._traffic.note(1)
                self._binds.put_nowait((pod, node))

    def _has_room(self, pods):
        return len(self._free) >= len(pods) or sum(self._free.values()) >= sum(map(_cpu, pods))

    async def _bind(self):
        while True:
            pod, node = await self._binds.get()
            key, uid = kinds.key_of(pod), pod["metadata"]["uid"]
            await bind(self._client, key, node)
            self._traffic.note(1)
            message = f"Successfully assigned {key} to {node}"
            self._events.record(kinds.POD, key, uid, reason="Scheduled", message=message)
            self._statuses.add(_group_of(pod))

    async def _write_status(self, group):
        await self._traffic.lull()
        await self._client.patch(kinds.POD_GROUP, group, {"status": {"phase": "Running"}})


def _group_of(pod):
    metadata = pod["metadata"]
    return f"{metadata['namespace']}/{metadata['annotations'][keys.GROUP_NAME]}"


def _cpu(pod):
    requests = pod["spec"]["containers"][0]["resources"].get("requests")
    return amounts_of(requests).get("cpu", 0)


async def main(kubeconfig):
    async with connect(kubeconfig, agent="floor") as client:
        await Floor(client).run()


if __name__ == "__main__":
    gc.disable()
    run_until_signalled(main(Path(sys.argv[1])))
