"""Reads as much of the cluster as the user may, and explains from that or asks the explainer."""

import time
from collections.abc import Collection
from contextlib import suppress

import msgspec

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, key_of
from maar.explain.answer import explain, noted
from maar.explain.asking import ask_for_replay
from maar.explain.idle import idle_gpus
from maar.explain.idle_report import IdleReport
from maar.explain.report import Explanation, State
from maar.explain.subject import Subject, recorded
from maar.kube.client import Client
from maar.kube.errors import ApiError, ForbiddenError
from maar.snapshot.reading import read_snapshot
from maar.snapshot.snapshot import Snapshot


async def read_and_explain(
    client: Client, kind: Kind, body: Object, scheduler_names: Collection[str]
) -> Explanation:
    key = key_of(body)
    alone = Snapshot({kind: {key: body}}, scheduler_names=scheduler_names)
    snapshot = None
    # If it looks like waiting, the whole cluster is needed, and that includes its namespace.
    if looks_waiting := recorded(alone, Subject.of(alone, kind, key), time.time()).waits:
        snapshot = await _read_cluster(client, scheduler_names)
    if snapshot and key in snapshot.of(kind):
        return explain(snapshot, kind, key, time.time())
    own = await _read_namespace(client, kind, body, scheduler_names)
    answer = recorded(own, Subject.of(own, kind, key), time.time())
    # Only its pods tell whether a gang that runs has more that wait.
    may_grow = answer.state is State.RUNNING and kinds.POD not in own.objects
    if not (answer.waits or may_grow):
        return answer
    if not looks_waiting:
        snapshot = await _read_cluster(client, scheduler_names)
    if snapshot is None:
        spec = {"subject": {"kind": kind.name, "name": answer.metadata.name}}
        try:
            told = await ask_for_replay(client, answer.metadata.namespace, spec)
        except ApiError as error:
            return noted(answer, f"This is the recorded reason only: {error}.")
        return msgspec.convert(told, Explanation)
    if key not in snapshot.of(kind):
        return answer
    return explain(snapshot, kind, key, time.time())


async def read_idle_gpus(
    client: Client, namespace: str, scheduler_names: Collection[str], *, resource: str = ""
) -> IdleReport:
    """`namespace` is where to ask the explainer, for a user who may not read the cluster."""
    if (snapshot := await _read_cluster(client, scheduler_names)) is None:
        told = await ask_for_replay(client, namespace, {"resource": resource})
        return msgspec.convert(told, IdleReport)
    return idle_gpus(snapshot, time.time(), resource=resource)


async def _read_cluster(client: Client, scheduler_names: Collection[str]) -> Snapshot | None:
    """None for a user who may not."""
    try:
        return await read_snapshot(client, scheduler_names)
    except ForbiddenError:
        return None


async def _read_namespace(
    client: Client, kind: Kind, body: Object, scheduler_names: Collection[str]
) -> Snapshot:
    metadata = body["metadata"]
    own_pods = {"labelSelector": f"{keys.JOB_NAME}={metadata['name']}"} if kind is kinds.JOB else {}
    objects: dict[Kind, dict[str, Object]] = {}
    for each, query in ((kinds.POD_GROUP, {}), (kinds.POD, own_pods)):
        with suppress(ForbiddenError):
            found = await client.list(each, metadata["namespace"], **query)
            objects[each] = {key_of(item): item for item in found}
    if kind is kinds.POD and (name := body["spec"].get("nodeName")):
        with suppress(ForbiddenError):
            node = await client.get(kinds.NODE, name)
            objects[kinds.NODE] = {name: node} if node else {}
    snapshot = Snapshot(objects, scheduler_names=scheduler_names)
    return snapshot.with_objects(kind, {key_of(body): body})
