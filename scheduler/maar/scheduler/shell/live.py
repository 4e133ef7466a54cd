"""The core, connected to a cluster."""

import asyncio
import math
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, assert_never

from maar.api.podgroup import PodGroup
from maar.api.policy import Policy
from maar.api.views import PodView
from maar.runtime.client import Client
from maar.runtime.events import EventRecorder
from maar.runtime.logs import Logger
from maar.runtime.outside import Outside
from maar.scheduler import decisions
from maar.scheduler.core import Core
from maar.scheduler.plugin_loader import PluginLoader
from maar.scheduler.recorder import FlightRecorder
from maar.scheduler.shell.autoscaling import GroupSizes, Reasons
from maar.scheduler.shell.binder import Binder
from maar.scheduler.shell.context import Context
from maar.scheduler.shell.extenders.caller import ExtenderCaller
from maar.scheduler.shell.load.poller import LoadPoller
from maar.scheduler.shell.remover import Remover
from maar.scheduler.shell.reporter import Reporter
from maar.scheduler.shell.sources import Sources

if TYPE_CHECKING:
    from maar.runtime.metrics import Exporter
    from maar.scheduler.metrics.observer import Observer

log = Logger(__name__)

# The longest that binds, watches and the Lease wait for the core, unless one gang takes longer.
_SLICE_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.1
_REFRESH_SECONDS = 0.05
_STANDBY_TIDY_SECONDS = 5
_COMPONENT = "maar-scheduler"


class LiveScheduler:
    def __init__(
        self,
        client: Client,
        outside: Outside,
        recorder: FlightRecorder,
        *,
        scheduler_names: Collection[str],
        plugins: PluginLoader,
    ) -> None:
        self.synced = asyncio.Event()
        """Set once every cache is loaded."""
        self._client = client
        self._outside = outside
        self._plugins = plugins
        self._recorder = recorder
        self._core = Core(scheduler_names)
        self._core.cluster.reaches_extenders = True
        self._extenders: ExtenderCaller | None = None
        self._news = asyncio.Event()
        self._leading = False
        self._refresh_at = self._vain_seconds = 0.0
        self._sources = Sources(
            client, self._core.cluster, scheduler_names, on_change=self._news.set
        )
        self._name = min(scheduler_names)
        self._on_configure: Callable[[], None] = lambda: None
        self.sizes = GroupSizes(client, self._core, on_change=self._news.set)
        self._sources.nodes.subscribe(self.sizes.changed)
        self.load = LoadPoller(client, outside, self._core, self._news.set)

    def configure(self, policy: Policy) -> None:
        """Applies a checked policy between two gangs, whole or, when this raises, not at all."""
        self._core.configure(policy, self._plugins.load(policy))
        self.sizes.configured()
        self.load.configure(policy.metrics)
        self._on_configure()
        if self._extenders:
            self._extenders.follow_policy()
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
            cluster = self._core.cluster
            log.detail(1, "Caches loaded", nodes=len(cluster.nodes.by_name), pods=len(cluster.pods))
            tasks.create_task(self.load.run())
            self.synced.set()
            while not self._leading:
                self._core.tidy()
                await asyncio.sleep(_STANDBY_TIDY_SECONDS)

    async def lead(self, *, is_leader: Callable[[], bool], exporter: "Exporter | None") -> None:
        """Schedules, once `synced` is set and a policy is configured."""
        if exporter is None:
            return await self._lead(is_leader, None)
        from maar.scheduler.metrics.observer import Observer

        observer = Observer(self._core, time.time)
        self._sources.pods.subscribe(observer.on_pod)
        with exporter.leading(observer.collect):
            return await self._lead(is_leader, observer)

    async def _lead(self, is_leader: Callable[[], bool], observer: "Observer | None") -> None:
        self._leading = True
        context = Context(
            self._client,
            self._core,
            self._recorder,
            events=EventRecorder(self._client, component=_COMPONENT),
            routine_events=EventRecorder(self._client, component=_COMPONENT, per_second=1000),
            wake=self._news.set,
            report=lambda key: hands.reporter.changed(key),
            is_leader=is_leader,
            observer=observer,
        )
        async with asyncio.TaskGroup() as tasks:
            self._extenders = ExtenderCaller(context, self._outside, tasks)
            hands = _Hands(
                context, tasks, Reasons(context, self.sizes, self._name), self._extenders
            )
            self._on_configure = hands.reporter.changed
            self._sources.pods.subscribe(hands.on_pod)
            self._sources.groups.subscribe(hands.on_group)
            self._sources.queues.subscribe(lambda *_: hands.reporter.changed())
            while True:
                await hands.binder.room()
                await self.load.ready.wait()
                await context.while_leading()
                has_more = self._decide(hands)
                if observer:
                    observer.advance()
                if has_more:
                    await asyncio.sleep(0)
                else:
                    await self._await_news()

    def _decide(self, hands: "_Hands") -> bool:
        """Returns whether there may be more to decide."""
        self._news.clear()
        began = latest = time.monotonic()
        while (made := self._core.step(time.time())) is not None:
            for decision in made:
                hands.carry_out(decision)
            before, latest = latest, time.monotonic()
            if all(isinstance(decision, decisions.Waiting) for decision in made):
                self._vain_seconds += latest - before
            if latest > began + _SLICE_SECONDS or hands.binder.is_full:
                return True
        return False

    async def _await_news(self) -> None:
        vain_seconds, self._vain_seconds = self._vain_seconds, 0.0
        if vain_seconds > _SLICE_SECONDS:
            # A gang's pods end one by one, and a look at them together costs no more than at one.
            await asyncio.sleep(min(2 * vain_seconds, _LONGEST_REST_SECONDS))
        alarm = self._core.next_alarm
        if self._core.has_stale_reasons:
            if time.time() >= self._refresh_at:
                self._refresh_at = time.time() + _REFRESH_SECONDS
                self._core.refresh_a_reason()
                return
            alarm = min(alarm, self._refresh_at)
        with suppress(TimeoutError):
            # The loop's timers count whole milliseconds, and must not ring early.
            async with asyncio.timeout(None if alarm == math.inf else alarm - time.time() + 0.002):
                await self._news.wait()


class _Hands:
    """Passes each decision to the part of the shell that makes it true."""

    def __init__(
        self,
        context: Context,
        tasks: asyncio.TaskGroup,
        reasons: Reasons,
        extenders: ExtenderCaller,
    ) -> None:
        self._context = context
        self._tasks = tasks
        self.binder = Binder(context, tasks)
        self.binder.hooks.append(extenders)
        self._extenders = extenders
        self.reporter = Reporter(context, reasons, lull=self.binder.traffic.lull)
        self._remover = Remover(context)
        tasks.create_task(self.reporter.run())
        tasks.create_task(reasons.run())
        tasks.create_task(context.events.run())
        tasks.create_task(context.routine_events.run(behind=self.binder.traffic.lull))

    def on_pod(self, old: PodView | None, new: PodView | None) -> None:
        for view in filter(None, (old, new)):
            if key := self._context.core.cluster.gang_key(view):
                self.reporter.changed(key)

    def on_group(self, _: PodGroup | None, new: PodGroup | None) -> None:
        self.reporter.changed(new.key if new else None)

    def carry_out(self, decision: decisions.Decision) -> None:
        record = self._context.record
        if observer := self._context.observer:
            observer.on_decision(decision)
        match decision:
            case decisions.Admitted(gang):
                record("Admitted", gang, queue=gang.queue.name, priority=gang.priority)
                if not gang.placed:
                    self.reporter.admitted(gang)
            case decisions.Placed(gang, placements):
                record("Placed", gang, nodes={pod.key: node.name for pod, node in placements})
                self.binder.traffic.note(len(placements))
                self.binder.submit(gang, placements)
            case decisions.Waiting(gang, wait):
                record("Waiting", gang, reason=wait.blocker.value, message=wait.message)
                self.reporter.changed(gang.key)
            case decisions.Asked(gang, parts):
                record("Asked", gang, pods=[pod.key for pods, _ in parts for pod in pods])
                self._extenders.ask(decision)
            case decisions.Moved() | decisions.WouldMove():
                self._tasks.create_task(self._remover.move(decision))
            case decisions.Evicted(gang, placements, victims):
                nodes = {pod.key: node.name for pod, node in placements}
                record("Nominated", gang, nodes=nodes, victims=[pod.key for pod in victims])
                self._tasks.create_task(self._remover.evict(decision))
            case decisions.Released(gang, pods, why):
                record("Released", gang, pods=[pod.key for pod in pods], reason=why)
                self._tasks.create_task(self._remover.release(decision))
            case decisions.Warned(kind, resource, message):
                log.warning("Ignoring a setting", kind=kind.name, key=resource.key, fault=message)
                self._context.events.record(
                    kind,
                    resource.key,
                    resource.metadata.uid,
                    reason="Inconsistent",
                    message=message,
                    warning=True,
                )
            case decisions.Faulted(gang, error):
                trace = "".join(traceback.format_exception(error))
                log.error("Failed to schedule a gang", gang=gang.key, traceback=trace)
            case _:
                assert_never(decision)
