"""The core, connected to a cluster."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from maar.api.policy import Policy
from maar.kube.allowlist import AllowListClient
from maar.kube.client import Client
from maar.kube.events import EventRecorder
from maar.kube.logs import Logger
from maar.scheduler.debug.recorder import FlightRecorder
from maar.scheduler.plugin_loader import PluginLoader
from maar.scheduler.runtime.autoscalers.reasons import GroupSizes, Reasons
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.deadlines import Deadlines
from maar.scheduler.runtime.effects import ApiEffects
from maar.scheduler.runtime.event_handlers import EventHandlers
from maar.scheduler.runtime.load.poller import LoadPoller
from maar.scheduler.runtime.loop import SchedulingLoop
from maar.scheduler.runtime.node_reservations import report_node_reservations
from maar.scheduler.scheduler import Scheduler

if TYPE_CHECKING:
    from maar.kube.metrics import Exporter
    from maar.scheduler.metrics.observer import Observer

log = Logger(__name__)

_STANDBY_TIDY_SECONDS = 5
_COMPONENT = "maar-scheduler"


class LiveScheduler:
    def __init__(
        self,
        client: Client,
        external: AllowListClient,
        recorder: FlightRecorder,
        *,
        scheduler_names: Collection[str],
        plugins: PluginLoader,
    ) -> None:
        self.synced = asyncio.Event()
        """Set once every cache is loaded."""
        self._client = client
        self._external = external
        self._plugins = plugins
        self._recorder = recorder
        self._scheduler = Scheduler(scheduler_names)
        self._scheduler.cache.reaches_extenders = True
        self._scheduler.cache.accounting.steady_clock = time.monotonic
        self._effects: ApiEffects | None = None
        """Set once it leads."""
        self._news = asyncio.Event()
        self._sources = EventHandlers(
            client, self._scheduler.cache, scheduler_names, on_change=self._news.set
        )
        self._deadlines = Deadlines(client, self._scheduler.cache)
        self._sources.pods.subscribe(self._deadlines.on_pod)
        self._name = min(scheduler_names)
        self.sizes = GroupSizes(client, self._scheduler, on_change=self._news.set)
        self._sources.nodes.subscribe(self.sizes.changed)
        self.load = LoadPoller(client, external, self._scheduler, self._news.set)

    def configure(self, policy: Policy) -> None:
        """Applies a checked policy between two gangs, whole or, when this raises, not at all."""
        self._scheduler.configure(policy, self._plugins.load(policy))
        self.sizes.configured()
        self.load.configure(policy.metrics)
        if self._effects:
            self._effects.follow_policy()
        self._news.set()

    async def watch(self) -> None:
        """Keeps the caches warm, on leaders and standbys alike."""
        async with asyncio.TaskGroup() as tasks:
            for informer in self._sources.informers:
                tasks.create_task(informer.run())
            tasks.create_task(self.sizes.follow())
            for informer in self._sources.informers:
                await informer.store.synced.wait()
            await self.sizes.loaded.wait()
            cache = self._scheduler.cache
            log.detail(1, "Caches loaded", nodes=len(cache.nodes.by_name), pods=len(cache.pods))
            tasks.create_task(self.load.run())
            self.synced.set()
            while self._effects is None:
                self._scheduler.tidy()
                await asyncio.sleep(_STANDBY_TIDY_SECONDS)

    async def lead(self, *, is_leader: Callable[[], bool], exporter: "Exporter | None") -> None:
        """Schedules, once `synced` is set and a policy is configured."""
        if exporter is None:
            return await self._lead(is_leader, None)
        from maar.scheduler.metrics.observer import Observer

        observer = Observer(self._scheduler, time.time)
        self._sources.pods.subscribe(observer.on_pod)
        with exporter.leading(observer.collect):
            return await self._lead(is_leader, observer)

    async def _lead(self, is_leader: Callable[[], bool], observer: "Observer | None") -> None:
        context = Context(
            self._client,
            self._scheduler,
            self._recorder,
            events=EventRecorder(self._client, component=_COMPONENT),
            routine_events=EventRecorder(self._client, component=_COMPONENT, per_second=10_000),
            wake=self._news.set,
            report=lambda key: effects.status_updater.changed(key),
            is_leader=is_leader,
            observer=observer,
        )
        async with asyncio.TaskGroup() as tasks:
            reasons = Reasons(context, self.sizes, self._name)
            effects = self._effects = ApiEffects(
                context, tasks, self._external, reasons, self._deadlines
            )
            tasks.create_task(report_node_reservations(context))
            effects.follow(self._sources)
            await SchedulingLoop(context, effects, self._news).run()
