"""The real scheduler on a snapshot. It takes over as a new leader would, and then tries changes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.api.quantity import Amounts
from maar.explain.changes import Edits
from maar.explain.snapshot_run import SnapshotRun
from maar.explain.subject import Subject
from maar.scheduler import decisions
from maar.scheduler.actions.reserve import Reserver
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.events import CAPACITY_EVENTS
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.devices.claims import WATCHES as CLAIM_KINDS
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.bounds import Demand, could_hold
from maar.scheduler.placement.placer import Placer
from maar.snapshot.snapshot import Snapshot

_CYCLE_EFFORT = 8
_MANY_GANGS = 32
_EVICTING_ACTIONS = frozenset({"preempt", "gangpreempt", "reclaim", "gangreclaim", "shuffle"})


class Outcome(NamedTuple):
    evicts: int = 0
    admits_only: bool = False


class Replay(SnapshotRun):
    """Every waiting gang takes part, since those ahead get first what a change frees."""

    def __init__(
        self, snapshot: Snapshot, subject: Subject, now: float, *, evicts_alone: bool = False
    ) -> None:
        super().__init__(snapshot, now)
        self._subject = subject
        self._placer = Placer(self.cache, self.scheduler.framework)
        self._changed: set[Gang | None] = set()
        self._outcome: Outcome | None = None
        self._is_growing = not self.gang.missing
        for gang in self.cache.gangs.values() if evicts_alone else ():
            if gang is not self.gang:
                gang.may_evict_at = math.inf
        self.outcome = self._run(None, prompt=True)
        """Set if the gang starts with no change at all."""

    @property
    def gang(self) -> Gang:
        return self.cache.gangs[self._subject.gang_key]

    @property
    def is_behind_many(self) -> bool:
        """Whether the last attempt admitted or placed so many gangs that each one is dear."""
        return len(self._changed) > _MANY_GANGS

    @property
    def has_raced(self) -> bool:
        """Whether the last attempt made Jobs' pods, whose order of arrival may matter."""
        return self._has_raced

    @contextmanager
    def with_pods(self) -> Iterator[Gang]:
        """To look at: the gang with the pods that its Job gets on admission."""
        with self._trying():
            if not self.gang.admitted:
                self.make_pods(self.gang)
                self.cache.settle_devices()
            framework = self.scheduler.framework
            reserver = Reserver(self.cache, framework, Allocator(self.cache, framework))
            with Statement(self.cache, reserver.against(self.gang)):
                yield self.gang

    def attempt(self, edits: Edits) -> Outcome | None:
        """Whether the gang starts after the edits, which are then taken back.

        Admitted Jobs race for nodes, so it must start however fast their pods are made.
        """
        self._has_raced = False
        outcome = self._attempt(edits, prompt=True)
        return self._attempt(edits, prompt=False) if outcome and self._has_raced else outcome

    def probe(self, edits: Edits, *, on_start: Callable[[], None]) -> Outcome | None:
        """An `attempt` for the search. Behind many gangs, it leaves slow pods to the proof.

        `on_start` sees the cache as the gang starts.
        """
        self._has_raced = False
        outcome = self._attempt(edits, prompt=True, on_start=on_start)
        is_open = outcome and self._has_raced and not self.is_behind_many
        return self._attempt(edits, prompt=False) if is_open else outcome

    def admit(self, decision: decisions.Admitted) -> None:
        super().admit(decision)
        self._changed.add(decision.gang)

    def bind(self, decision: decisions.Placed) -> None:
        self._note_start(decision, Outcome())

    def evict(self, decision: decisions.Evicted) -> None:
        self._changed.update(pod.gang for pod in decision.victims)
        self._note_start(decision, Outcome(evicts=len(decision.victims)))

    def release(self, decision: decisions.Released) -> None:
        self._changed.add(decision.gang)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        """Takes back all that happens inside, which is far cheaper than a new scheduler."""
        cache = self.cache
        self._changed = {self.gang, *cache.reservations.by_gang}
        before = {gang: gang.diagnosis for gang in cache.gangs.values() if gang.diagnosis}
        with Statement(cache) as self.scheduler.dry_run:
            # A gang's cycle also gives its diagnosis to the gangs that are equivalent.
            for gang in (*before, self.gang):
                self.scheduler.dry_run.save(gang)
            yield
            tried = {gang for gang, diagnosis in before.items() if gang.diagnosis is not diagnosis}
        self.scheduler.dry_run = None
        # A Statement undoes the cache, and not the SchedulingQueue. That would wake a gang only
        # for what it lacked in the attempt.
        cache.losses.clear()
        cache.notify(CAPACITY_EVENTS)
        for gang in sorted(filter(None, self._changed | tried), key=lambda each: each.key):
            cache.mark_dirty(gang)
            # The device managers may have looked at these while they were placed.
            for pod in [each for each in gang.waiting.values() if each.shape.devices]:
                cache.pod_updates.refresh(pod)
        cache.settle_devices()

    def _attempt(
        self, edits: Edits, *, prompt: bool, on_start: Callable[[], None] = lambda: None
    ) -> Outcome | None:
        with self._trying():
            # New pods get their claims from the templates as they are after the edits.
            for (kind, name), body in edits.objects.items():
                if kind in CLAIM_KINDS:
                    self._put(kind, name, body)
            if edits.pods is not None:
                self._resubmit(edits.pods)
            elif any(kind is kinds.RESOURCE_CLAIM_TEMPLATE for kind, _ in edits.objects):
                gated = [key for key, pod in self.gang.pods.items() if pod.gate]
                for pod in filter(None, (self._stored(kinds.POD, key) for key in gated)):
                    self._put_pod(pod)
            for (kind, name), body in edits.objects.items():
                if kind not in CLAIM_KINDS:
                    self._put(kind, name, body)
            # Its pause between searches for victims would never end either.
            self.gang.may_evict_at = 0
            self.cache.mark_dirty(self.gang)
            if outcome := self._run(edits.pods, prompt=prompt):
                on_start()
            return outcome

    def _resubmit(self, pods: list[Object]) -> None:
        lifecycle.unreserve(self.cache, self.gang)
        for name in list(self.gang.pods):
            self._put(kinds.POD, name, None)
        for pod in () if self._subject.job else pods:
            self._put_pod(pod)
        self.cache.losses.clear()

    def _run(self, own_pods: list[Object] | None, *, prompt: bool) -> Outcome | None:
        """Until the gang starts, or nothing is left to do. Unless `prompt`, pods come only then."""
        self._outcome, self._admitted = None, []
        # An attempt is judged by whether the gang starts, so its diagnoses may be stale.
        step = partial(self.step, most_stale=0) if self.scheduler.dry_run else self.step
        while (was_busy := step(self._now)) or self._admitted:
            self.effort += _CYCLE_EFFORT
            if self._outcome:
                return self._outcome
            if self.scheduler.dry_run and self._is_hopeless():
                return None
            if prompt or not was_busy:
                admitted, self._admitted = self._admitted, []
                for gang in admitted:
                    self.make_pods(gang, own_pods if gang is self.gang else None)
                if self.gang in admitted and not self.gang.pods and self._adds_up(self.gang):
                    return Outcome(admits_only=True)
        return None

    def _note_start(self, decision: decisions.Placed | decisions.Evicted, outcome: Outcome) -> None:
        self.effort += len(decision.placements)
        self._changed.add(decision.gang)
        subject = self._subject
        is_asked_for = decision.gang is self.gang
        if self._is_growing and subject.kind is kinds.POD:
            is_asked_for = any(pod.key == key_of(subject.body) for pod, *_ in decision.placements)
        if is_asked_for:
            self._outcome = self._outcome or outcome

    def _is_hopeless(self) -> bool:
        """No pod ends here. So unless some are evicted, what others do can no longer help it."""
        gang, framework = self.gang, self.scheduler.framework
        if gang.placed or not gang.missing or not _EVICTING_ACTIONS.isdisjoint(framework.actions):
            return False
        if not gang.has_members:
            return self._is_over_cap(gang.to_come)
        pod_sets = members.by_shape_and_task(gang.waiting.values())
        if self._is_over_cap(Allocator.need(gang, pod_sets)):
            return True
        # A pod's devices are not known until its claims are.
        if any(each.devices for each in gang.shapes):
            return False
        inventory = self.cache.nodes.inventory.unreserved()
        return not could_hold(self._placer, Demand.of(gang, pod_sets), inventory)

    def _is_over_cap(self, need: Amounts) -> bool:
        return bool(self.scheduler.framework.quota_shares) and any(
            need.get(name, 0) > max(cap - queue.allocated.get(name, 0), 0)
            for queue in self.gang.charged.path
            for name, cap in queue.capability.items()
        )

    def _adds_up(self, gang: Gang) -> bool:
        """A queue's first gang is admitted even when it cannot fit."""
        claimed, nodes = self.cache.queues.root.inqueue, self.cache.nodes
        need = gang.to_come.items()
        return all(max(claimed.get(name, 0), amount) <= nodes.idle(name) for name, amount in need)
