"""The scheduler's pure core: changes and the time go in, and decisions come out."""

import math
from collections.abc import Collection, Iterable, Mapping

from maar.api.policy import Policy, default_policy
from maar.config.deviceshare import exclusive_rules
from maar.scheduler.actions import repair
from maar.scheduler.actions.reserve import yields_to_shares
from maar.scheduler.actions.shuffle.revoke import Revoker
from maar.scheduler.actions.shuffle.rounds import PastMoves, Shuffler
from maar.scheduler.actions.stop import Stopper
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.states import Degraded
from maar.scheduler.cycle import Cycle
from maar.scheduler.decisions import Decision, ExtenderRequest, Faulted, Placed, VoteRequest
from maar.scheduler.devices.cards.manager import Cards
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import CycleHook, HookError, ReservePlugin
from maar.scheduler.framework.registry import REFERENCE_KINDS, device_managers
from maar.scheduler.framework.reserve_runner import ReserveRunner
from maar.scheduler.framework.statement import Statement
from maar.scheduler.plugins.extenders import Answer, ignored_resources
from maar.scheduler.plugins.python.hosted import Hosted
from maar.scheduler.queue.scheduling_queue import SchedulingQueue
from maar.scheduler.sync import Sync


class Scheduler:
    """Feed changes to `cache`, then call `step` until it returns None.

    It acts on each decision at once. The methods after `tidy` tell it what became of them.
    """

    def __init__(self, scheduler_names: Collection[str]) -> None:
        self.cache = Cache(frozenset(scheduler_names), REFERENCE_KINDS)
        self.cache.shapes.device_managers = device_managers(self.cache)
        self.dry_run: Statement | None = None
        """If set, it can undo all that the steps do to the cache."""
        self.placed_by_flush = 0
        """Gangs that no queueing hint made active, and that could start all the same."""
        self.stale_retries = 0
        """The calls of `retry_stale`."""
        self._decisions: list[Decision] = []
        self._reserve_runner: ReserveRunner | None = None
        self._moves = PastMoves()
        self._stopper = Stopper(self.cache)
        self.configure(default_policy())

    @property
    def next_timer(self) -> float:
        """When `step` has work again, if nothing changes before."""
        timers = [
            self.queue.timers.next,
            self.cache.next_timer,
            self.queue.reservation_order.next_timer,
        ]
        timers.append(self.queue.stale_at if self.queue.stale_at > self.cache.now else math.inf)
        timers += [each.meter.next_timer for each in self.framework.gauges]
        timers += [e.next_timer for e in (self.framework.time_division, self._revoker) if e]
        return min(*timers, self._shuffler.next_timer if self._shuffler else math.inf)

    def configure(self, policy: Policy, plugins: Mapping[str, Hosted] | None = None) -> None:
        """Raises before anything changes, or not at all."""
        cache, decisions = self.cache, self._decisions
        framework = self.framework = Framework(policy, cache, plugins)
        if framework.plugins(ReservePlugin) or self._reserve_runner:
            self._reserve_runner = cache.tracker(ReserveRunner)
            self._reserve_runner.reserve_plugins = framework.plugins(ReservePlugin)
        self.queue = SchedulingQueue(cache, framework, lambda: self._cycle.pre_check())
        self._sync = Sync(cache, framework, self.queue, decisions)
        self._cycle: Cycle = Cycle(cache, framework, self.queue, decisions)
        self._shuffler = Shuffler.of(cache, framework, self._moves)
        cache.accounting.set_half_life(framework.fair_share.half_life)
        zones = framework.time_division if framework.revokes else None
        self._revoker = zones and Revoker(cache, framework, zones)
        cache.groups.apply_minimums(framework.minimums_apply)
        timing = framework.timing
        cache.run_times.is_enabled = timing.learn
        cache.node_failures.configure(
            is_enabled=timing.avoids_bad_nodes, timeout_seconds=timing.bad_node_seconds
        )
        cache.set_topology_labels(policy.topology_labels)
        cache.set_unlimited(ignored_resources(policy.extenders))
        cache.tracker(Cards).set_exclusive_rules(exclusive_rules(policy))
        cache.dirty.update(dict.fromkeys(cache.gangs.values()))

    def step(self, now: float) -> list[Decision] | None:
        """Runs at most one scheduling cycle. None when there is no work."""
        self.cache.now = now
        self.framework.begin_step()
        if self._reserve_runner:
            self._reserve_runner.settle()
        if self._revoker:
            self._decisions += self._revoker.run()
        # 1. Bring each gang that has changed up to date, and queue it if it has pods to place.
        self._sync.run(self.dry_run)
        stops = [] if self.dry_run else list(self._stopper.run())
        self._decisions += stops
        # 2. Take the next gang. Running pods are moved only while there is none.
        if not stops and (gang := self.queue.pop()):
            # 3. Admit it, place it, or make room for it.
            diagnosis = self._try(gang)
            # 4. Record why it waits, and queue it again.
            self._sync.after_cycle(gang, diagnosis)
        elif not self._decisions:
            return (self._shuffler and self._shuffler.look()) or None
        decisions = self._decisions.copy()
        self._decisions.clear()
        return decisions

    def _try(self, gang: Gang) -> Diagnosis | None:
        """A fault costs only this gang: all that its cycle did is undone, and it backs off."""
        cycle, decided, diagnosis = self._cycle, len(self._decisions), None
        for hook in self.framework.plugins(CycleHook):
            hook.begin_cycle(gang)
        try:
            reservations = cycle.reservations_for(gang)
            with Statement(self.cache, reservations, parent=self.dry_run) as statement:
                statement.save(gang)
                if gang.waiting or gang.missing:
                    diagnosis = cycle.schedule_one(gang, statement)
                reservations = reservations or self.cache.reservations.in_force
                statement.commit()
            if diagnosis and yields_to_shares(reservations, gang, diagnosis):
                diagnosis = diagnosis.retrying(on=EventType.SHARES)
        except Exception as error:
            self._decisions[decided:] = [Faulted(gang, error)]
            if cycle.extenders:
                cycle.extenders.withdraw(gang)
            lifecycle.unreserve(self.cache, gang)
            own = f"the scheduler failed on this gang: {error!r}"
            why = str(error) if isinstance(error, HookError) else own
            diagnosis = lifecycle.back_off(gang, Reason.ERROR, why, self.cache.now).diagnosis
        if diagnosis:
            self.queue.mark_stale(at=cycle.reserver.next_change(gang))
        for hook in self.framework.plugins(CycleHook):
            diagnosis = hook.end_cycle(diagnosis)
        return diagnosis

    def retry_stale(self, now: float) -> list[Decision]:
        """For when `step` has no work: a cycle for a gang whose diagnosis may be out of date."""
        gang = self.queue.activate_stale()
        self.stale_retries += 1
        decisions = self.step(now) or []
        self.placed_by_flush += any(isinstance(d, Placed) and d.gang is gang for d in decisions)
        return decisions

    def tidy(self) -> None:
        """In place of `step`, on a standby: lets go of what no later step will need."""
        self.cache.tidy()

    def answered(self, question: ExtenderRequest, by_uid: Mapping[str, Answer], now: float) -> None:
        if self._cycle.extenders:
            self._cycle.extenders.hear(question, by_uid, now)
            self.cache.mark_dirty(question.gang)

    def voted(self, request: VoteRequest, refusal: str, now: float) -> None:
        if self._cycle.votes:
            self._cycle.votes.hear(request, refusal, now)

    def bound(self, gang: Gang) -> None:
        lifecycle.bound(gang)

    def unplace(self, gang: Gang, pods: Iterable[Pod]) -> None:
        """Takes back placements, or evictions, that were not carried out."""
        for pod in pods:
            self.cache.pod_updates.forget_decision(pod)
        self.cache.mark_dirty(gang)

    def start_failed(
        self, gang: Gang, pods: Iterable[Pod], reason: Reason, message: str, now: float
    ) -> None:
        """Takes the placements back, and the gang backs off.

        If a bind was refused, it gives up its other members when they are too few. If volumes or a
        plugin stopped it sooner, members that run already stay until its repair deadline.
        """
        self.unplace(gang, pods)
        lifecycle.observe(gang, now, claim_seconds=self.framework.timing.claim_seconds)
        lifecycle.back_off(gang, reason, message, now)
        lifecycle.unreserve(self.cache, gang)
        if reason is Reason.ERROR and isinstance(gang.state, Degraded):
            with Statement(self.cache) as statement:
                self._decisions += repair.release(self.cache, gang, message, statement)
                statement.commit()

    def eviction_refused(
        self, gang: Gang, refused: Pod | None, spared: Iterable[Pod], message: str, now: float
    ) -> None:
        """The plan is off. After a pause the gang makes another, without the `refused` victim."""
        self.unplace(gang, spared)
        backoff = lifecycle.back_off(gang, Reason.ERROR, message, now)
        # What was freed for it so far stays its own while it pauses once.
        if backoff.failures > 1 or not gang.nominated:
            lifecycle.unreserve(self.cache, gang)
        if refused:
            refused.spared_until = now + 4 * (backoff.until - now)
