"""The nodes' labels and sizes, to warn of a Job that none of them can run."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from maar.api import kinds
from maar.api.quantity import amounts_of
from maar.kube.client import Client
from maar.kube.informer import Informer
from maar.webhooks.rules.feasibility import Demand, Node, node_fault

# One tenant's many tasks or long selectors must not hold up the others' requests.
_MOST_CPU_SECONDS = 0.05


class _Metadata(msgspec.Struct):
    name: str
    labels: dict[str, str] = {}


class _Status(msgspec.Struct):
    allocatable: dict[str, str] = {}


class _Node(msgspec.Struct):
    metadata: _Metadata
    status: _Status = msgspec.field(default_factory=_Status)


class NodeStore:
    def __init__(self, client: Client) -> None:
        self._nodes = Informer(client, kinds.NODE, _node)
        self._classes = Informer(client, kinds.DEVICE_CLASS, _extended_resource, optional=True)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._nodes.run())
            tasks.create_task(self._classes.run())

    def warnings(self, demands: Sequence[Demand]) -> list[str]:
        """Those that it finds in its time."""
        if not (self._nodes.store.synced.is_set() and self._classes.store.synced.is_set()):
            return []
        claimed = set(self._classes.store.objects.values())
        deadline, found = time.thread_time() + _MOST_CPU_SECONDS, []
        with suppress(TimeoutError):
            for demand in demands:
                if fault := node_fault(demand, self._until(deadline), claimed=claimed):
                    found.append(str(fault))
        return found

    def _until(self, deadline: float) -> Iterator[Node]:
        for node in self._nodes.store.objects.values():
            if time.thread_time() > deadline:
                raise TimeoutError
            yield node


def _node(raw: bytes) -> Node:
    node = msgspec.json.decode(raw, type=_Node)
    return Node(node.metadata.name, node.metadata.labels, amounts_of(node.status.allocatable))


def _extended_resource(raw: bytes) -> str | None:
    name: str | None = msgspec.json.decode(raw).get("spec", {}).get("extendedResourceName")
    return name
