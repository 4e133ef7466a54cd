"""Keeps the objects that every cluster has: two queues and the SchedulerConfig."""

import asyncio
import time
from typing import Any

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.api.queue import Queue
from maar.api.schedulerconfig import CONFIG_NAME, SchedulerConfig
from maar.runtime.client import Client
from maar.runtime.errors import ApiError, ConflictError
from maar.runtime.logs import Logger
from maar.runtime.store import Store

log = Logger(__name__)

# At install the webhook starts beside the operator, and Queues are refused until it is up.
_EAGER_SECONDS = 20.0
_EAGER_RETRY_SECONDS = 0.1
_PATIENT_RETRY_SECONDS = 2.0


async def keep_builtin_objects(
    client: Client, queues: Store[Queue], configs: Store[SchedulerConfig]
) -> None:
    """Creates each one that is missing, now or later, and never changes one that exists."""
    wanted: list[tuple[Kind, Store[Any], str, Object]] = [
        (kinds.SCHEDULER_CONFIG, configs, CONFIG_NAME, {}),
        (kinds.QUEUE, queues, keys.ROOT_QUEUE, {"reclaimable": False}),
        (kinds.QUEUE, queues, keys.DEFAULT_QUEUE, {"reclaimable": True, "parent": keys.ROOT_QUEUE}),
    ]
    async with asyncio.TaskGroup() as tasks:
        for kind, store, name, spec in wanted:
            tasks.create_task(_keep(client, kind, store, name, spec))


async def _keep(client: Client, kind: Kind, store: Store[Any], name: str, spec: Object) -> None:
    changed = asyncio.Event()
    store.subscribe(lambda *_: changed.set())
    while True:
        changed.clear()
        if store.get(name) is None:
            await _create(client, kind, {"metadata": {"name": name}, "spec": spec})
        await changed.wait()


async def _create(client: Client, kind: Kind, body: Object) -> None:
    name = body["metadata"]["name"]
    eager_until = time.monotonic() + _EAGER_SECONDS
    while True:
        try:
            await client.create(kind, body)
        except ConflictError:
            return
        except ApiError as error:
            if time.monotonic() < eager_until:
                await asyncio.sleep(_EAGER_RETRY_SECONDS)
            else:
                log.warning("Cannot create; will retry", kind=kind.name, name=name, error=error)
                await asyncio.sleep(_PATIENT_RETRY_SECONDS)
        else:
            log.detail(1, "Created", kind=kind.name, name=name)
            return
