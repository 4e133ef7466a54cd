"""Makes and keeps the objects that every cluster has: two queues and the SchedulerConfig."""

import asyncio
import time
from typing import Any, NamedTuple

import kopf

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.api.queue import ALL_NAMESPACES
from maar.api.schedulerconfig import CONFIG_NAME
from maar.kube.client import Client
from maar.kube.errors import ApiError, ConflictError, ForbiddenError, InvalidError, NotFoundError
from maar.kube.logs import Logger
from maar.operator.caches import Cache
from maar.operator.watching import Manager

log = Logger(__name__)

# At install the webhook starts beside the operator, and Queues are refused until it is up.
_EAGER_SECONDS = 20.0
_EAGER_RETRY_SECONDS = 0.1
_PATIENT_RETRY_SECONDS = 2.0
# Waiting changes none of these, so they must not hold up a rollout.
_REFUSALS = (ForbiddenError, InvalidError)


class _Builtin(NamedTuple):
    kind: Kind
    name: str
    spec: Object


_CONFIG = _Builtin(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {})
_ROOT = _Builtin(kinds.QUEUE, keys.ROOT_QUEUE, {"reclaimable": False})
_DEFAULT = _Builtin(
    kinds.QUEUE,
    keys.DEFAULT_QUEUE,
    {"reclaimable": True, "parent": keys.ROOT_QUEUE, "allowedNamespaces": [ALL_NAMESPACES]},
)


async def create_builtin_objects(client: Client) -> None:
    """Returns once the cluster would take a Job. Every replica does this, and needs no leader.

    Admission comes before the check for a namesake. So even where the queues exist, an answer
    shows that the API server reaches the webhook through its Service, and trusts its certificate.
    """
    for builtin in (_CONFIG, _ROOT, _DEFAULT):
        await _create(client, builtin, accept=_REFUSALS)


async def create_own_objects(client: Client) -> None:
    """The same beside Volcano, which has the queues. A CRD may be missing until the takeover."""
    await _create(client, _CONFIG, accept=(*_REFUSALS, NotFoundError))
    await _create(client, _DEFAULT, accept=(*_REFUSALS, NotFoundError), dryRun="All")


def keep_builtin_objects(manager: Manager) -> None:
    """Creates each one that is missing, now or later, and never changes one that exists."""

    @kopf.on.event(_CONFIG.kind.api_version, _CONFIG.kind.plural, registry=manager.registry)
    async def on_scheduler_config(event: kopf.RawEvent, **_: Any) -> None:
        manager.configs.observe(event)

    for builtin in (_CONFIG, _ROOT, _DEFAULT):
        cache = manager.configs if builtin is _CONFIG else manager.caches.queues
        manager.tasks.create_task(_keep(manager.client, builtin, cache))


async def _keep(client: Client, builtin: _Builtin, cache: Cache[Any]) -> None:
    changed = asyncio.Event()
    cache.subscribe(lambda *_: changed.set())
    while True:
        await cache.synced.wait()
        changed.clear()
        if cache.get(builtin.name) is None:
            await _create(client, builtin)
        await changed.wait()


async def _create(
    client: Client, builtin: _Builtin, *, accept: tuple[type[ApiError], ...] = (), **query: str
) -> None:
    """Tries until the object exists, or the error is one to `accept`."""
    kind, name, spec = builtin
    eager_until = time.monotonic() + _EAGER_SECONDS
    while True:
        try:
            await client.create(kind, {"metadata": {"name": name}, "spec": spec}, **query)
        except ConflictError:
            return
        except accept:
            return
        except ApiError as error:
            if time.monotonic() < eager_until:
                await asyncio.sleep(_EAGER_RETRY_SECONDS)
            else:
                log.warning("Cannot create; will retry", kind=kind.name, name=name, error=error)
                await asyncio.sleep(_PATIENT_RETRY_SECONDS)
        else:
            log.detail(1, "Created", kind=kind.name, name=name, **query)
            return
