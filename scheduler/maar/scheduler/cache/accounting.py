"""Keeps every queue's Account up to date, as gangs come and go and as time passes."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from maar.api import keys
from maar.api import queue as api
from maar.api.budgets import Budget, budget_faults
from maar.api.quantity import Amounts, add_to
from maar.api.queue_usage import HOUR, QueueUsage
from maar.scheduler.cache.accounts import Meter
from maar.scheduler.cache.cluster_state import ClusterState
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue, Usage
from maar.scheduler.cache.timers import Timers

_JUMP_SECONDS = 1

Need: TypeAlias = frozenset[tuple[str, int]]


class _Entry(NamedTuple):
    """A gang's part in the accounts."""

    path: tuple[Queue, ...]
    held: Amounts
    claimed: Amounts


class Accounting(Feature):
    """It follows what is committed, and only on the leader. A Statement's trials cost nothing."""

    def __init__(self, cache: ClusterState) -> None:
        self.half_life = 7 * 24.0 * HOUR
        self.steady_clock: Callable[[], float] | None = None
        """One that never jumps. Without it, only a jump backward is noticed."""
        self.generation = 0
        """Rises when all meters may have changed."""
        self.revision = 0
        """Rises when any has, or `waiting`."""
        self.changed: set[Queue] = set()
        """Those whose meters changed in this generation, since `ReservationOrder` last looked."""
        self.waiting: dict[Queue, dict[str, dict[Need, int]]] = {}
        """By namespace, how many gangs could start, by what they would take next."""
        self.follows_needs = False
        """If not, every Need is empty."""
        self.timers: Timers[Queue] = Timers()
        """When a budget runs out, or is renewed."""
        self._cache = cache
        self._entries: dict[Gang, _Entry] = {}
        self._needs: dict[Gang, tuple[Queue, Need]] = {}
        self._to_judge: dict[Queue, None] = {}
        self._is_arranged = False
        self._offered: set[str] = set()
        self._now: float | None = None
        self._offset: float | None = None
        self._tidy_at = 0.0

    @property
    def next_timer(self) -> float:
        return self.timers.next

    def set_half_life(self, seconds: float) -> None:
        if seconds != self.half_life:
            for meter in self._meters() if self._now is not None else ():
                meter.accrue(self._now or 0, self.half_life)
            self.half_life = seconds
            self._outdate()

    def advance(self, now: float) -> None:
        """First in a step. The time that a clock jumps over is neither charged nor forgiven."""
        jump = 0.0 if self._now is None else min(now - self._now, 0)
        if self.steady_clock:
            offset = now - self.steady_clock()
            jump = jump if self._offset is None else offset - self._offset
            self._offset = offset
        self._now = now
        if abs(jump) > _JUMP_SECONDS:
            for queue in self._cache.queues.by_name.values():
                # What was used before the jump belongs to the period that it was used in.
                queue.account.accrue(now - jump, self.half_life)
            for meter in self._meters():
                meter.at += jump
            self._tidy_at = 0
            self._outdate()

    def rearrange(self) -> Iterator[tuple[Queue, str]]:
        """After a change to the queues. Yields what is wrong with their annotations."""
        self._is_arranged = False
        self.changed.clear()
        if (offered := {name for name, n in self._cache.nodes.total.items() if n}) != self._offered:
            self._offered = offered
            self._cache.dirty.update(dict.fromkeys(self._cache.running))
        for gang, entry in list(self._entries.items()):
            if entry.path != entry.path[0].path:
                self._enter(gang, entry._replace(path=entry.path[0].path))
        for queue in self._cache.queues.by_name.values():
            annotations = queue.resource.metadata.annotations if queue.resource else {}
            for fault in budget_faults(annotations, {}):
                yield queue, f"{fault.path}: {fault.message}"

    def note(self, gang: Gang, usage: Usage) -> None:
        """Its pods or its usage may have changed."""
        # A pod that came with its node may ask for a resource of any name.
        held = {name: n for name, n in gang.allocated.items() if n and name in self._offered}
        entry = _Entry(gang.queue.path, held, usage.inqueue) if held or usage.inqueue else None
        if entry != self._entries.get(gang):
            self._enter(gang, entry)
        need = None
        if (usage.is_pending or gang.waiting) and not (
            gang.diagnosed and gang.diagnosed.unresolvable
        ):
            need = gang.queue, frozenset(gang.next_need.items() if self.follows_needs else ())
        if need != self._needs.get(gang):
            self._want(gang, need)

    def settle(self) -> None:
        """Once every gang is noted. Those that a budget now stops, or no longer, become dirty."""
        now = self._cache.now
        if not self._is_arranged:
            self._is_arranged = True
            self.generation += 1
            for queue in self._cache.queues.by_name.values():
                if queue.resource:
                    self._read(queue, queue.resource)
        if now >= self._tidy_at:
            self._tidy_at = now + HOUR
            for queue in self._cache.queues.by_name.values():
                queue.account.forget_namespaces(now, self.half_life, self._cache.nodes.total)
        if self._to_judge or self.timers.next <= now:
            self._judge_budgets(now)

    def _judge_budgets(self, now: float) -> None:
        changed = set()
        for queue in (*self._to_judge, *self.timers.ring(now)):
            account = queue.account
            before = account.exhausted, account.renewal
            next_change = account.judge_budget(now)
            self.timers.set(queue, next_change if queue.resource else math.inf)
            if before != (account.exhausted, account.renewal):
                changed.add(queue)
        self._to_judge.clear()
        for queue in self._cache.queues.by_name.values() if changed else ():
            for gang in () if changed.isdisjoint(queue.path) else queue.usages:
                if gang.waiting or gang in queue.pending:
                    self._cache.mark_dirty(gang)

    def is_outdated(self, queue: Queue) -> bool:
        """Whether its annotation says something that is not so, or somebody has changed it."""
        account = queue.account
        if not (queue.resource and account.is_recovered):
            return False
        return account.stored != (
            account.revision,
            queue.resource.metadata.annotations.get(keys.USAGE, ""),
        )

    def record(self, queue: Queue, now: float) -> QueueUsage:
        uid = queue.resource.metadata.uid if queue.resource else ""
        return queue.account.record(uid, now, self.half_life, self._cache.nodes.total)

    def _read(self, queue: Queue, resource: api.Queue) -> None:
        account, now, metadata = queue.account, self._cache.now, resource.metadata
        budget = Budget.of(metadata.annotations)
        if account.is_recovered and budget.period != account.budget.period:
            account.accrue(now, self.half_life)
            account.revision += 1
        account.budget = budget
        self._to_judge[queue] = None
        if not account.is_recovered:
            account.is_recovered = True
            account.stored = 0, metadata.annotations.get(keys.USAGE, "")
            if stored := QueueUsage.of(metadata.annotations, metadata.uid):
                account.restore(stored, now, self.half_life)
            else:
                account.revision += keys.USAGE in metadata.annotations

    def _enter(self, gang: Gang, new: _Entry | None) -> None:
        old, now, namespace = self._entries.pop(gang, None), self._cache.now, gang.namespace
        if new:
            self._entries[gang] = new
        self.revision += 1
        before, after = (each[:2] if each and each.held else None for each in (old, new))
        for entry, sign in ((old, -1), (new, 1)):
            if entry is None:
                continue
            own = entry.path[0].account
            if namespace not in own.namespaces:
                own.namespaces[namespace] = Meter(at=now)
            own.changed.add(namespace)
            self.changed.update(entry.path)
            for meter in (own.namespaces[namespace], *(each.account for each in entry.path)):
                meter.before_change(now, self.half_life)
                add_to(meter.held, entry.held, sign)
                if entry.claimed:
                    add_to(meter.claimed, entry.claimed, sign)
            for queue in entry.path if before != after else ():
                queue.account.revision += 1
                queue.account.changed_at = now
                if queue.account.budget.hours:
                    self._to_judge[queue] = None

    def _want(self, gang: Gang, new: tuple[Queue, Need] | None) -> None:
        namespace = gang.namespace
        self.revision += 1
        if old := self._needs.pop(gang, None):
            queue, need = old
            needs = self.waiting[queue][namespace]
            needs[need] -= 1
            if not needs[need]:
                del needs[need]
            if not needs:
                del self.waiting[queue][namespace]
            if not self.waiting[queue]:
                del self.waiting[queue]
        if new:
            self._needs[gang] = new
            needs = self.waiting.setdefault(new[0], {}).setdefault(namespace, {})
            needs[new[1]] = needs.get(new[1], 0) + 1

    def _meters(self) -> Iterator[Meter]:
        for queue in self._cache.queues.by_name.values():
            yield queue.account
            yield from queue.account.namespaces.values()

    def _outdate(self) -> None:
        self.generation += 1
        for queue in self._cache.queues.by_name.values():
            if queue.account.is_recovered and queue.account.hours:
                queue.account.revision += 1
            self._to_judge[queue] = None
