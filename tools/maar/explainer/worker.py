"""The explainer's worker: it answers each line of its stdin on its stdout, until stdin closes.

Lines with a `partial` answer come first, since it may be ended before it has the whole.
"""

import asyncio
import dataclasses
import gc
import json
import os
import sys
import time
from collections.abc import Collection
from pathlib import Path

import msgspec
import uvloop
from pydantic import ValidationError

from maar.api import kinds
from maar.api.explain_query import SUBJECT_KINDS, ExplainQuerySpec
from maar.api.kinds import Object, key_of, object_key
from maar.explain.answer import explain_by_steps
from maar.explain.idle import idle_gpus
from maar.kube.client import Client, connect
from maar.kube.garbage_collection import tune_for_snapshots
from maar.kube.logs import LogFormat, configure_logging
from maar.snapshot.reading import read_snapshot
from maar.snapshot.snapshot import Snapshot

_NICENESS = 10
# However many ask, it lists the cluster for a tenth of the time at most.
_REUSE_PER_SECOND_OF_READING = 9
_LEAST_REUSE_SECONDS, _MOST_REUSE_SECONDS = 1, 120
_NOTABLE_AGE_SECONDS = 10
_OWN_KINDS = (kinds.JOB, kinds.POD_GROUP, kinds.POD)


class Snapshots:
    """The cluster as it was lately, with the asker's own work as it is now."""

    def __init__(self, client: Client, scheduler_names: Collection[str]) -> None:
        self._client = client
        self._scheduler_names = scheduler_names
        self._last: Snapshot | None = None
        self._read_at = self._good_until = 0.0

    async def of(self, namespace: str) -> tuple[Snapshot, float]:
        """With its age in seconds."""
        began = time.monotonic()
        if self._last and began < self._good_until:
            return await self._refreshed(self._last, namespace), began - self._read_at
        self._last = None
        self._last = await read_snapshot(self._client, self._scheduler_names)
        self._read_at = time.monotonic()
        reuse = (self._read_at - began) * _REUSE_PER_SECOND_OF_READING
        reuse = min(max(reuse, _LEAST_REUSE_SECONDS), _MOST_REUSE_SECONDS)
        self._good_until = self._read_at + reuse
        return self._last, 0

    async def _refreshed(self, snapshot: Snapshot, namespace: str) -> Snapshot:
        objects, prefix = dict(snapshot.objects), f"{namespace}/"
        for kind in _OWN_KINDS:
            others = {k: body for k, body in snapshot.of(kind).items() if not k.startswith(prefix)}
            own = await self._client.list(kind, namespace)
            objects[kind] = others | {key_of(body): body for body in own}
        return dataclasses.replace(snapshot, objects=objects)


async def _reply(snapshots: Snapshots, namespace: str, given: Object) -> Object:
    try:
        spec = ExplainQuerySpec.model_validate(given)
    except ValidationError:
        return {"error": "this explainer cannot read the query's spec"}
    snapshot, age = await snapshots.of(namespace)
    if spec.subject is None:
        found = idle_gpus(snapshot, time.time(), resource=spec.resource, tenant=namespace)
        return {"answer": _with_age(found, age)}
    kind, key = SUBJECT_KINDS[spec.subject.kind], object_key(namespace, spec.subject.name)
    if key not in snapshot.of(kind):
        return {"error": f'{kind.name.lower()} "{spec.subject.name}" not found'}
    for step in explain_by_steps(snapshot, kind, key, time.time(), tenant=namespace):
        answer = _with_age(step, age)
        _send({"partial": answer})
    return {"answer": answer}


def _with_age(report: msgspec.Struct, age: float) -> Object:
    answer: Object = msgspec.to_builtins(report)
    if age > _NOTABLE_AGE_SECONDS:
        note = f"All but this namespace's Jobs, PodGroups and pods was read {age:.0f} s ago."
        answer["notes"] = [*answer.get("notes", ()), note]
    return answer


def _send(reply: Object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


async def _serve(
    kubeconfig: str | None, scheduler_names: list[str], verbosity: int, log_format: LogFormat
) -> None:
    """A fault ends the process with a traceback. The explainer starts another when it needs one."""
    configure_logging(verbosity=verbosity, log_format=log_format)
    path = Path(kubeconfig) if kubeconfig else None
    lines = asyncio.StreamReader(limit=4 << 20)
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    async with connect(path, agent="maar-explainer") as client:
        snapshots = Snapshots(client, scheduler_names)
        async for line in lines:
            question = json.loads(line)
            _send(await _reply(snapshots, question["namespace"], question["spec"]))
            # A replay's core is full of cycles, and as large as the cluster.
            gc.collect()


if __name__ == "__main__":
    os.nice(_NICENESS)
    gc.freeze()
    tune_for_snapshots()
    uvloop.run(_serve(**json.loads(sys.argv[1])))
