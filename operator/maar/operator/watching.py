"""Runs Kopf, which runs the controllers. Kopf itself never writes to the cluster.

It would patch a handler's return value into the status, so every handler returns None.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, cast
from weakref import WeakSet

import aiohttp
import kopf

from maar.api.command import Command
from maar.api.hypernode import HyperNode
from maar.api.job import Job
from maar.api.kinds import Kind
from maar.api.namespace_queue import NamespaceQueue
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.schedulerconfig import SchedulerConfig
from maar.api.views import PodView
from maar.kube.client import Client, ListPage, decode_reply, path_of
from maar.kube.connector import Connector
from maar.kube.events import EventRecorder
from maar.kube.informer import WATCH_SECONDS, Informer
from maar.kube.logs import Logger
from maar.kube.process import cancel_on_signal
from maar.kube.store import Store
from maar.operator import COMPONENT
from maar.operator.caches import Cache, Caches
from maar.operator.definitions import absent_kinds, ensure_definitions, names_of
from maar.operator.workflow.owners import Owners

log = Logger(__name__)

_MODELS = (Job, PodGroup, Queue, Command, SchedulerConfig, HyperNode)
_PAGE_SIZE = 500
_RETRY_SECONDS = 1.0
_STALL_GRACE_SECONDS = 10
_DISCOVERY_SECONDS = 5


class Manager:
    """What the controllers share while this process leads."""

    def __init__(self, client: Client, pods: Store[PodView], tasks: asyncio.TaskGroup) -> None:
        self.client = client
        self.tasks = tasks
        self.events = EventRecorder(client, component=COMPONENT)
        self.registry = kopf.OperatorRegistry()
        self._watched: list[Cache[Any]] = [Cache(model, self.events) for model in _MODELS]
        jobs, groups, queues, commands, self.configs, self.hypernodes = self._watched
        # Volcano before v1.16 lacks this CRD, and Kopf would not find one that comes later.
        own = Informer(
            client, NamespaceQueue.KIND, NamespaceQueue.model_validate_json, optional=True
        )
        tasks.create_task(own.run())
        self.caches = Caches(jobs, groups, queues, commands, pods, own.store)
        self.owners = Owners(self.events)
        self._watched += [self.owners.cron_jobs, self.owners.flows, self.owners.templates]
        self._callers: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._pause_seconds = 0.0
        kopf.on.login(registry=self.registry)(self._log_in)

    def add_workers(self, run: Callable[[], Awaitable[None]]) -> None:
        """Kopf starts and stops them. It would not notice their fault, so `tasks` holds them."""
        workers: list[asyncio.Task[None]] = []

        async def work() -> None:
            # Until then no handler waits for a pass, and Kopf can let go of what it has listed.
            await self.caches.synced()
            await run()

        @kopf.on.startup(id=run.__qualname__, registry=self.registry)
        async def start_workers(**_: Any) -> None:
            workers.append(self.tasks.create_task(work()))

        @kopf.on.cleanup(id=run.__qualname__, registry=self.registry)
        async def stop_workers(**_: Any) -> None:
            workers[-1].cancel()
            await asyncio.wait([workers.pop()])

    async def run_kopf(self, *, main_task: asyncio.Task[Any]) -> None:
        """Kopf gives up on a watch error that it does not know, and is then started anew.

        It looks for its resources only at its start, so an optional CRD that comes restarts it too.
        """
        while True:
            absent = await self._do_without_absent_kinds()
            # `kopf.operator()` would cancel, on its way out, every task that began after it did.
            tasks = await kopf.spawn_tasks(
                registry=self.registry,
                settings=_settings(),
                clusterwide=True,
                standalone=True,
                # Kopf would look up the user, and the image has no name for its user.
                identity=cast(Any, COMPONENT),
            )
            # Kopf has just taken the signals for itself.
            cancel_on_signal(main_task)
            tasks = [*tasks, asyncio.create_task(self._await_other_kinds(absent))]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                # When one watch fails Kopf abandons the rest, and the process could not exit.
                stopping = {*tasks, *self._callers}
                for task in stopping:
                    task.cancel()
                outcomes = await asyncio.gather(*stopping, return_exceptions=True)
            errors = {str(outcome) for outcome in outcomes if isinstance(outcome, Exception)}
            log.warning("Kopf stopped; will start it again", errors=sorted(errors))
            self._callers.clear()
            await ensure_definitions(self.client, apply=False)

    async def _do_without_absent_kinds(self) -> list[Kind]:
        if absent := await absent_kinds(self.client):
            log.info("Running without CRDs: `maar crds` prints them", absent=names_of(absent))
        for cache in self._watched:
            if cache.kind in absent:
                cache.keep_only(())
                cache.synced.set()
        return absent

    async def _await_other_kinds(self, absent: list[Kind]) -> None:
        """It asks nothing once Kopf has listed every kind: the loss of a CRD then stops Kopf."""
        while True:
            await asyncio.sleep(_DISCOVERY_SECONDS)
            is_unsettled = absent or not all(each.synced.is_set() for each in self._watched)
            if is_unsettled and await absent_kinds(self.client) != absent:
                return

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        # After a refusal or a restart, Kopf would ask again without a pause.
        await asyncio.sleep(self._pause_seconds)
        self._pause_seconds = _RETRY_SECONDS
        credentials = await self.client.credentials()
        session = aiohttp.ClientSession(
            connector=Connector(limit=0, ssl=credentials.tls),
            headers={"User-Agent": COMPONENT, "Accept-Encoding": "identity"},
            middlewares=[self._send],
        )
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)

    async def _send(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Every request of Kopf's gets the client's credentials. No query or reply is altered."""
        self._callers.add(cast(asyncio.Task[Any], asyncio.current_task()))
        # Tokens and a proxy's password rotate within a session's life.
        credentials = await self.client.credentials()
        request.headers.update(credentials.headers)
        request.server_hostname = credentials.server_name
        cast(Connector, request.session.connector).proxy = credentials.proxy
        response, url = await send(request), request.url
        # Kopf tells handlers neither that a list is complete nor what it no longer holds.
        for cache in self._watched:
            if url.path.endswith(path_of(cache.kind)) and "watch" not in url.query and response.ok:
                page = decode_reply(await response.read(), ListPage)
                cache.expect(page, is_first="continue" not in url.query)
        return response


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # Scanning needs the right to watch every CRD and namespace.
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.networking.request_timeout = 60
    settings.networking.connect_timeout = 10
    settings.networking.error_backoffs = (0.2, 0.5, 1, 2, 3, 5)
    # Each object has a task, which holds its whole body for this long after an event.
    settings.queueing.idle_timeout = 0.1
    settings.watching.chunk_size = _PAGE_SIZE
    # The caches must see a list.
    settings.watching.initial_streaming = False
    # The server ends every watch, so one that lasts longer is a stalled connection.
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = WATCH_SECONDS + _STALL_GRACE_SECONDS
    return settings


class _NoDiffs(kopf.DiffBaseStorage):
    """Kopf copies and diffs each event's whole object, for kinds of handler that we do not use."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None
