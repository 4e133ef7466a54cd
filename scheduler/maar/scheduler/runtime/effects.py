"""The Effects of the live scheduler: each decision goes to the part that calls the API server."""

import asyncio
import traceback
from typing import assert_never

from maar.api import kinds
from maar.api.views import PodView
from maar.kube.allowlist import AllowListClient
from maar.kube.logs import Logger
from maar.scheduler import decisions
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.effects import Effects
from maar.scheduler.runtime.autoscalers.reasons import Reasons
from maar.scheduler.runtime.binding.binder import Binder
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.deadlines import Deadlines
from maar.scheduler.runtime.event_handlers import EventHandlers
from maar.scheduler.runtime.evictor import Evictor
from maar.scheduler.runtime.extenders.caller import ExtenderCaller
from maar.scheduler.runtime.node_failure_writer import NodeFailureWriter
from maar.scheduler.runtime.run_time_writer import RunTimeWriter
from maar.scheduler.runtime.status_updater import StatusUpdater

log = Logger(__name__)

# Sent one at a time, a burst's Events would take longer than its binds.
_EVENTS_IN_FLIGHT = 16


class ApiEffects(Effects):
    def __init__(
        self,
        context: Context,
        tasks: asyncio.TaskGroup,
        external: AllowListClient,
        reasons: Reasons,
        deadlines: Deadlines,
    ) -> None:
        self.scheduler = context.scheduler
        self._context = context
        self._record = context.record
        self._tasks = tasks
        self._extenders = ExtenderCaller(context, external, tasks)
        self.binder = Binder(context, tasks)
        self._evictor = Evictor(context, deadlines, self.binder.traffic)
        self.binder.hooks.append(self._extenders)
        self.status_updater = StatusUpdater(context, reasons, lull=self.binder.traffic.lull)
        tasks.create_task(self.status_updater.run())
        tasks.create_task(RunTimeWriter(context).run())
        tasks.create_task(reasons.run())
        tasks.create_task(context.events.run())
        tasks.create_task(NodeFailureWriter(context, lull=self.binder.traffic.lull).run())
        for _ in range(_EVENTS_IN_FLIGHT):
            tasks.create_task(context.routine_events.run(behind=self.binder.traffic.lull))

    def follow(self, sources: EventHandlers) -> None:
        sources.pods.subscribe(self._on_pod)
        sources.pods.subscribe(self.binder.card_turns.on_pod)
        cache = self.scheduler.cache
        cache.tracker(Claims).on_gate = lambda pod: self.status_updater.changed(
            cache.pod_updates.gang_key(pod.view)
        )
        sources.groups.subscribe(
            lambda _, new: self.status_updater.changed(new.key if new else None)
        )
        for queues in (sources.queues, sources.references[kinds.NAMESPACE_QUEUE]):
            queues.subscribe(lambda *_: self.status_updater.changed())

    def follow_policy(self) -> None:
        self.status_updater.changed()
        self._extenders.follow_policy()

    def apply(self, decision: decisions.Decision) -> None:
        if observer := self._context.observer:
            observer.on_decision(decision)
        super().apply(decision)

    def admit(self, decision: decisions.Admitted) -> None:
        gang = decision.gang
        self._record("Admitted", gang, queue=gang.queue.name, priority=gang.priority)
        if gang.has_members:
            self.status_updater.changed(gang.key)
        elif not gang.placed:
            # Its binds follow once its pods are made, so a burst of Jobs has no lull meanwhile.
            self.binder.traffic.note(gang.missing)
            self.status_updater.admitted(gang)

    def bind(self, decision: decisions.Placed) -> None:
        self._record("Placed", decision.gang, nodes=_names(decision.placements))
        self.binder.traffic.note(len(decision.placements))
        self.binder.submit(decision.gang, decision.placements)

    def evict(self, decision: decisions.Evicted) -> None:
        if isinstance(decision, decisions.Moved):
            self._tasks.create_task(self._evictor.move(decision))
        elif isinstance(decision, decisions.Revoked):
            self._tasks.create_task(self._evictor.revoke(decision))
        else:
            nodes, victims = _names(decision.placements), [pod.key for pod in decision.victims]
            self._record("Nominated", decision.gang, nodes=nodes, victims=victims)
            self.binder.traffic.note(len(victims))
            self._tasks.create_task(self._evictor.evict(decision))

    def release(self, decision: decisions.Released) -> None:
        if isinstance(decision, decisions.Stopped):
            self._tasks.create_task(self._evictor.stop(decision))
            return
        pods = [pod.key for pod in decision.pods]
        self._record("Released", decision.gang, pods=pods, reason=decision.why)
        self._tasks.create_task(self._evictor.release(decision))

    def ask_extenders(self, decision: decisions.ExtenderRequest | decisions.VoteRequest) -> None:
        if isinstance(decision, decisions.VoteRequest):
            self._record("Asked", decision.gang, pods=[])
            self._extenders.ask_vote(decision)
            return
        pods = [pod.key for pods, _ in decision.parts for pod in pods]
        self._record("Asked", decision.gang, pods=pods)
        self._extenders.ask(decision)

    def announce(self, decision: decisions.Notice) -> None:
        record = self._record
        match decision:
            case decisions.Waiting(gang, diagnosis):
                record("Waiting", gang, reason=diagnosis.reason.value, message=diagnosis.message)
                self.status_updater.changed(gang.key)
            case decisions.WouldMove(move):
                self._evictor.report_dry_run(move)
            case decisions.StuckChanged(gang):
                stuck = gang.first_stuck()
                record("Stuck" if stuck else "Unstuck", gang, reason=stuck.message if stuck else "")
                self.status_updater.changed(gang.key)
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

    def _on_pod(self, old: PodView | None, new: PodView | None) -> None:
        for view in filter(None, (old, new)):
            if key := self._context.scheduler.cache.pod_updates.gang_key(view):
                self.status_updater.changed(key)


def _names(placements: list[Assignment]) -> dict[str, str]:
    return {pod.key: node.name for pod, node, *_ in placements}
