"""Who holds each node's GPUs, and why the rest are idle."""

import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, key_of, object_key
from maar.api.quantity import CPU
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.times import parse_time
from maar.api.views import PodView
from maar.explain.idle import gpu_resources
from maar.explain.reading import read_idle_gpus
from maar.kube.client import Client
from maar.pods.phases import is_finished
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.nodes import Node
from maar.scheduler.devices.claims import WATCHES as CLAIM_KINDS
from maar.snapshot.snapshot import Snapshot
from maar.ui.parts.visible import optional
from maar.ui.request import Request

_EXTRA_KINDS = (
    *CLAIM_KINDS, kinds.HYPER_NODE, kinds.SCHEDULER_CONFIG, kinds.NODE_RESERVATION,
    kinds.NODE_FAILURE_HISTORY,
)  # fmt: skip
_UNRACKED_ROWS = 16


async def node_map(client: Client, request: Request) -> Object:
    """It reads no Job and runs no cycle, so that it is quick on a large cluster."""
    return map_of(await _read_nodes(client), request, time.time())


def map_of(snapshot: Snapshot, request: Request, now: float) -> Object:
    cache = snapshot.scheduler(now=now).cache
    cache.settle_devices()
    offered = [name for name in gpu_resources(cache.nodes) if cache.nodes.total[name] > 0]
    offered = [*sorted(offered, key=lambda name: "gpu" not in name), CPU]
    resource = request.choice("resource", {name: name for name in offered}, offered[0])
    racks = [
        {"name": name, "nodes": [_node(snapshot, cache, each, resource, now) for each in nodes]}
        for name, nodes in _racks(cache, resource)
    ]
    return {"resource": resource, "resources": offered, "racks": racks}


async def idle(client: Client, request: Request) -> Object:
    """What `maar explain -o json` prints. In a cluster without GPUs it is about CPUs."""
    where = client, request.namespace, request.scheduler_names
    report = await read_idle_gpus(*where, resource=request["resource"])
    if not report.resources:
        report = await read_idle_gpus(*where, resource=CPU)
    return report.document()


async def _read_nodes(client: Client) -> Snapshot:
    """To a core with no scheduler name all pods are foreign: it counts them, and makes no gangs."""
    nodes, pods, *extras = await asyncio.gather(
        client.list(kinds.NODE),
        client.list(kinds.POD),
        *(optional(client, kind) for kind in _EXTRA_KINDS),
    )
    lists: dict[Kind, list[Object]] = dict(zip(_EXTRA_KINDS, extras, strict=True))
    lists |= {kinds.NODE: nodes, kinds.POD: list(filter(_takes_room, pods))}
    objects = {kind: {key_of(each): each for each in found} for kind, found in lists.items()}
    status = objects[kinds.SCHEDULER_CONFIG].get(CONFIG_NAME, {}).get("status", {})
    labels = status.get("effective", {}).get("topologyLabels", {}).get("value")
    return Snapshot(objects, {"topologyLabels": labels}, scheduler_names=())


def _takes_room(pod: Object) -> bool:
    return "nodeName" in pod["spec"] and not is_finished(pod)


def _racks(cache: Cache, resource: str) -> Iterator[tuple[str, list[Node]]]:
    """The narrowest domains that have several nodes, or else the values of a label for racks."""
    amounts = cache.nodes.allocatable[resource]
    nodes = [each for each in cache.nodes.by_name.values() if each.view and amounts[each.index]]
    tier = next((t for t in cache.network.tiers.values() if len(t.paths) < len(nodes)), None)
    racks: defaultdict[str, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda each: _natural(each.name)):
        code = tier.codes[node.index] if tier else -1
        rack = tier.paths[code][-1] if tier and code >= 0 else node.name
        # A node without the wider tiers' labels is a domain of its own.
        racks[_rack_label(node) if rack == node.name else rack].append(node)
    rest = racks.pop("", [])
    yield from sorted(racks.items(), key=lambda each: _natural(each[0]))
    for start in range(0, len(rest), _UNRACKED_ROWS):
        yield "", rest[start : start + _UNRACKED_ROWS]


def _rack_label(node: Node) -> str:
    labels = node.view.metadata.labels if node.view else {}
    return next((value for key, value in labels.items() if key.rpartition("/")[2] == "rack"), "")


def _natural(name: str) -> str:
    """So that node-2 comes before node-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name)


def _node(snapshot: Snapshot, cache: Cache, node: Node, resource: str, now: float) -> Object:
    held: Counter[tuple[str, str, bool]] = Counter()
    for pod in node.pods.values():
        held[_holder(pod.view)] += pod.resources.get(resource, 0)
    uses = [
        {"queue": queue, "name": name, "isJob": is_job, "amount": amount}
        for (queue, name, is_job), amount in sorted(held.items())
        if amount
    ]
    total, used = (
        int(each[resource][node.index]) for each in (cache.nodes.allocatable, cache.nodes.used)
    )
    if (unowned := used - held.total()) > 0:
        uses.append(
            {"queue": "", "name": "shared or unowned claims", "isJob": False, "amount": unowned}
        )
    return {
        "name": node.name,
        "total": total,
        "uses": uses,
        "marks": dict(_marks(snapshot, node, now)),
    }


def _holder(pod: PodView) -> tuple[str, str, bool]:
    """Its queue, the key of its Job, gang or itself, and whether that is a Job's."""
    metadata, record = pod.metadata, record_of(pod)
    job = metadata.labels.get(keys.JOB_NAME)
    name = job or metadata.annotations.get(keys.GROUP_NAME) or metadata.name
    queue = record.queue if record else metadata.labels.get(keys.JOB_QUEUE, "")
    return queue, object_key(metadata.namespace, name), bool(job)


def _marks(snapshot: Snapshot, node: Node, now: float) -> Iterator[tuple[str, str]]:
    """What is true of the whole node, busy or not, under the names of the causes of idleness."""
    assert node.view
    if any(each.type == "Ready" and each.status != "True" for each in node.view.status.conditions):
        yield "down", "It is not ready."
    if node.view.spec.unschedulable:
        yield "cordoned", "It is cordoned."
    history = snapshot.of(kinds.NODE_FAILURE_HISTORY).get(node.name, {})
    for each in history.get("spec", {}).get("suspicions", ()):
        if now < parse_time(each["until"]):
            yield "suspect", each.get("message", "")
    for name, reservation in snapshot.of(kinds.NODE_RESERVATION).items():
        spec, phase = reservation["spec"], reservation.get("status", {}).get("phase")
        selects = spec["nodeSelector"].items() <= node.view.metadata.labels.items()
        if selects and phase in ("Draining", "Active"):
            said = f'NodeReservation "{name}", from {spec["start"]} until {spec["end"]}'
            yield "booked" if spec.get("queues") else "maintenance", said
