"""The messages of Volcano's extender protocol: its scheduler's structs, by Go's field names."""

from collections.abc import Iterable

import msgspec
from msgspec import Raw

from maar.api import keys
from maar.api.kinds import Object
from maar.api.quantity import PODS, Amounts, add_to, amounts_of
from maar.api.revocable import ANY_ZONE, TRUE, is_revocable
from maar.api.times import format_time
from maar.kube.allowlist import ExternalCallError
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod, PodState, requests_of
from maar.scheduler.framework.interfaces import one_line
from maar.scheduler.plugins.tdm import offers_itself
from maar.scheduler.runtime.extenders.protocol import decode, folded, reading

_PENDING, _BINDING, _BOUND, _RUNNING, _RELEASING, _SUCCEEDED, _FAILED = 1, 8, 16, 32, 64, 128, 256
_STATUSES = {
    PodState.GATED: _PENDING,
    PodState.WAITING: _PENDING,
    PodState.LEAVING: _RELEASING,
    PodState.SUCCEEDED: _SUCCEEDED,
    PodState.FAILED: _FAILED,
    PodState.GONE: _FAILED,
}


class _Sizes(msgspec.Struct):
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}


class _WholeNode(msgspec.Struct):
    status: _Sizes = msgspec.field(default_factory=_Sizes)


def task_info(pod: Pod, whole: Raw | None = None) -> Object:
    """Without `whole`, the Pod has only the fields that the scheduler reads."""
    metadata, requests = pod.view.metadata, _resource(pod.resources)
    mark = (metadata.labels | metadata.annotations).get(keys.PREEMPTABLE, "true")
    return {
        "UID": metadata.uid,
        "Job": pod.gang.key if pod.gang else "",
        "Name": metadata.name,
        "Namespace": metadata.namespace,
        "TaskRole": pod.task,
        "Resreq": requests,
        "InitResreq": requests,
        "NodeName": pod.node.name if pod.node else "",
        "Status": _status(pod),
        "Priority": pod.view.spec.priority,
        "Preemptable": mark in TRUE,
        "BestEffort": pod.resources.keys() <= {PODS},
        "SchGated": pod.state is PodState.GATED,
        "RevocableZone": ANY_ZONE * is_revocable(metadata.annotations),
        "Pod": pod.view if whole is None else whole,
    }


def node_info(node: Node, whole: Raw) -> Raw:
    sizes = msgspec.json.decode(whole, type=_WholeNode).status
    allocatable, used = amounts_of(sizes.allocatable), requests_of(node.pods.values())
    idle = dict(allocatable)
    add_to(idle, used, -1)
    leaving = (pod for pod in node.pods.values() if pod.state is PodState.LEAVING)
    labels = node.view.metadata.labels if node.view else {}
    info = {
        "Name": node.name,
        "Node": whole,
        "Idle": _resource(idle),
        "Used": _resource(used),
        "Releasing": _resource(requests_of(leaving)),
        "Pipelined": _resource({}),
        "Allocatable": _resource(allocatable, is_offer=True),
        "Capacity": _resource(amounts_of(sizes.capacity), is_offer=True),
        "Tasks": {pod.key: task_info(pod) for pod in node.pods.values()},
        "RevocableZone": labels.get(keys.REVOCABLE_ZONE, ""),
    }
    return Raw(msgspec.json.encode(info))


def predicate_request(task: Raw, node: Raw) -> bytes:
    return msgspec.json.encode({"task": task, "node": node})


def prioritize_request(task: Raw, nodes: Iterable[Raw]) -> bytes:
    return msgspec.json.encode({"task": task, "nodes": list(nodes)})


def enqueueable_request(gang: Gang) -> bytes:
    assert gang.group
    metadata = gang.group.metadata
    info = {
        "UID": gang.key,
        "PgUID": metadata.uid,
        "Name": metadata.name,
        "Namespace": metadata.namespace,
        "Queue": gang.queue.name,
        "Priority": gang.priority,
        "MinAvailable": gang.group.spec.min_member,
        "TaskMinAvailable": gang.group.spec.min_task_member,
        "Tasks": {pod.view.metadata.uid: task_info(pod) for pod in gang.pods.values()},
        "Allocated": _resource(gang.allocated),
        "TotalRequest": _resource(requests_of(gang.pods.values())),
        "CreationTimestamp": format_time(gang.created),
        "PodGroup": gang.group.model_dump(mode="json", exclude_none=True),
        "Preemptable": offers_itself(gang),
        "RevocableZone": ANY_ZONE * gang.is_revocable,
    }
    return msgspec.json.encode({"job": info})


def read_predicate(reply: bytes) -> str:
    """Why the node is refused. As in Volcano, it passes unless there is a reason."""
    with reading():
        return decode(_fields(reply).get("status"), str) or ""


def read_scores(reply: bytes) -> list[tuple[str, float]]:
    with reading():
        fields = _fields(reply)
        if error := decode(fields.get("errormessage"), str):
            raise ExternalCallError(one_line(error))
        return list((decode(fields.get("nodescore"), dict[str, float]) or {}).items())


def read_vote(reply: bytes) -> int:
    """Below 0 to reject, 0 to abstain, and above 0 to permit."""
    with reading():
        return decode(_fields(reply).get("status"), int) or 0


def _fields(reply: bytes) -> dict[str, Raw]:
    return folded(decode(reply, dict[str, Raw]) or {})


def _status(pod: Pod) -> int:
    if pod.state is not PodState.PLACED:
        return _STATUSES[pod.state]
    if not pod.is_bound:
        return _BINDING
    return _RUNNING if pod.view.status.phase == "Running" else _BOUND


def _resource(amounts: Amounts, *, is_offer: bool = False) -> Object:
    """Volcano counts pods one by one, and all other scalar resources in thousandths."""
    scalars = {
        name: amount if name == PODS else 1000 * amount
        for name, amount in amounts.items()
        if name not in ("cpu", "memory")
    }
    return {
        "MilliCPU": amounts.get("cpu", 0),
        "Memory": amounts.get("memory", 0),
        "ScalarResources": scalars or None,
        "MaxTaskNum": amounts.get(PODS, 0) * is_offer,
    }
