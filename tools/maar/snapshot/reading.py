"""Takes a snapshot of a live cluster."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any, TypedDict, cast

from maar.api import kinds
from maar.api.autoscaler_status import abandoned_at
from maar.api.kinds import Kind, Object, key_of
from maar.api.schedulerconfig import CONFIG_NAME
from maar.kube.client import Client, decode_reply
from maar.kube.errors import ForbiddenError, NotFoundError
from maar.scheduler.devices.claims import TAINT_RULES
from maar.scheduler.plugins.hwameistor import HWAMEISTOR_CRD, HWAMEISTOR_KINDS
from maar.snapshot.snapshot import KINDS, POLICY_SETTINGS, Snapshot, policy_of

_NUMEROUS = (kinds.POD, kinds.NODE, kinds.POD_GROUP, kinds.JOB)
# Each list at a time takes a connection, and most lists are cheaper than its TLS handshake.
_LISTS_AT_ONCE = 6


class _Metadata(TypedDict, total=False):
    """All of ObjectMeta but `managedFields`, which is half of a pod and slow to decode."""

    name: Any
    generateName: Any
    namespace: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _Body(TypedDict, total=False):
    apiVersion: Any
    kind: Any
    metadata: _Metadata
    spec: Any
    status: Any


async def read_snapshot(
    client: Client, scheduler_names: Collection[str], *, also: Collection[Kind] = ()
) -> Snapshot:
    """Raises ForbiddenError for a user who may not list a kind in every namespace."""
    hwameistor = await _list(client, kinds.CRD, fieldSelector=f"metadata.name={HWAMEISTOR_CRD}")
    skipped = {kinds.CRD, *(() if hwameistor else HWAMEISTOR_KINDS)}
    wanted = [kind for kind in (*KINDS, *also, kinds.SCHEDULER_CONFIG) if kind not in skipped]
    slots = asyncio.Semaphore(_LISTS_AT_ONCE)

    async def read(kind: Kind) -> dict[str, Object]:
        async with slots:
            return await _list(client, kind)

    lists = await asyncio.gather(*map(read, wanted), return_exceptions=True)
    objects = {kinds.CRD: {key: {"metadata": crd["metadata"]} for key, crd in hwameistor.items()}}
    for kind, found in zip(wanted, lists, strict=True):
        if isinstance(found, BaseException):
            raise found
        objects[kind] = found
    # A server may serve the same rules in several versions.
    for kind in [each for each in TAINT_RULES if objects[each]][1:]:
        objects[kind] = {}
    config = objects[kinds.SCHEDULER_CONFIG].get(CONFIG_NAME, {})
    effective = config.get("status", {}).get("effective", {})
    settings = {name: effective[name]["value"] for name in POLICY_SETTINGS if name in effective}
    if key := policy_of(settings).autoscaler.status_key:
        with suppress(ForbiddenError):
            status = await client.get(kinds.CONFIG_MAP, key)
            if status and time.time() < abandoned_at(status):
                objects[kinds.CONFIG_MAP] = {key: status}
    return Snapshot(objects, settings, scheduler_names)


async def _list(client: Client, kind: Kind, **query: str) -> dict[str, Object]:
    form = _Body if kind in _NUMEROUS else dict
    try:
        items = (item async for page in client.pages(kind, **query) for item in page.items or ())
        bodies = [cast("Object", decode_reply(item, form)) async for item in items]
    except NotFoundError:
        if kind in (kinds.QUEUE, kinds.POD_GROUP):
            raise
        return {}
    except ForbiddenError:
        if kind in (kinds.RUN_TIME_HISTORY, kinds.NODE_FAILURE_HISTORY):
            return {}  # They only add detail, and are not worth refusing an answer for.
        if kind in (kinds.QUEUE, kinds.POD_GROUP) or await is_served(client, kind):
            raise
        return {}
    for body in bodies:
        body["metadata"].pop("managedFields", None)
    return {key_of(body): body for body in bodies}


async def is_served(client: Client, kind: Kind) -> bool:
    """The server checks rights first, so it forbids even what it does not have."""
    path = f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.api_version}"
    try:
        served = decode_reply(await client.send("GET", path), dict)
    except NotFoundError:
        return False
    return any(each["name"] == kind.plural for each in served.get("resources") or ())
