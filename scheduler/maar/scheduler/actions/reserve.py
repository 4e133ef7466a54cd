"""Reservations: a blocked gang keeps room as it frees, and lends it to jobs that end in time."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to, raise_to
from maar.api.times import format_time
from maar.scheduler.actions.allocate import Allocator
from maar.scheduler.actions.placer import Search
from maar.scheduler.actions.quota import budget_of
from maar.scheduler.actions.shares import is_within_share
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.holds import Hold, Purpose
from maar.scheduler.cluster.nodes import Columns, Node
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.shapes import Shape
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.cluster.trial import Trial
from maar.scheduler.cluster.waits import Change, Wait
from maar.scheduler.plugins.base import MAX_SCORE, Load, Score
from maar.scheduler.plugins.rules import Rules

_Spots = list[tuple[Pod, Node, Amounts]]


class NearestToFree:
    """Room that is free already comes first, then the nodes where the least must still end."""

    def score_load(self, shape: Shape, load: Load) -> Score:
        fullest = np.maximum.reduce([load.of(name) for name in shape.requests])
        score: Score = MAX_SCORE * np.where(fullest > 1, -fullest, fullest)
        return score


class Reserver:
    def __init__(self, cluster: Cluster, rules: Rules, allocator: Allocator) -> None:
        self._cluster = cluster
        self._rules = rules
        self._allocator = allocator

    def binds(self, hold: Hold, gang: Gang) -> bool:
        """Whether the gang must keep out of what the hold keeps."""
        if hold.gang is gang:
            return False
        if hold.purpose is Purpose.EVICTION:
            return True
        if gang.nominated:
            return False
        if hold.purpose is Purpose.REPLACEMENT:
            return not gang.is_broken
        if _needs_more_to_end(gang):
            return False
        ends_at = self._cluster.now + gang.terms.estimate_seconds
        if "backfill" in self._rules.actions and ends_at <= hold.needed_at < math.inf:
            return False
        own = self._cluster.holds.by_gang.get(gang)
        if own and own.purpose is Purpose.RESERVATION:
            # A strict order, or two reservations could wait for each other.
            return _seniority(hold.gang) < _seniority(gang) and self._outranks(hold.gang, gang)
        return self._outranks(hold.gang, gang)

    def reserve(self, gang: Gang, wait: Wait) -> Wait:
        """Makes, renews or drops the gang's reservation, and says so in its reason."""
        cluster, holds = self._cluster, self._cluster.holds
        old = holds.by_gang.get(gang)
        if old and old.purpose is not Purpose.RESERVATION:
            return wait
        if cluster.now < gang.may_reserve_at:
            return replace(wait, retry_at=min(wait.retry_at, gang.may_reserve_at))
        rivals = self._rivals(gang)
        wanted = self._rules.timing.reserve and not wait.hopeless and rivals is not None
        hold = self._plan(gang) if wanted else None
        if hold and not self._keep_time(hold, old):
            gang.may_reserve_at = cluster.now + self._patience(gang)
            gang.lapses += 1
            wait, hold = replace(wait, retry_at=gang.may_reserve_at), None
        if old and (hold is None or _essence(old) != _essence(hold)):
            cluster.changes |= Change.ROOM
        if hold is None:
            holds.drop(gang)
            return wait
        for rival in rivals or ():
            holds.drop(rival)
            cluster.touched[rival] = None
            cluster.changes |= Change.ROOM
        holds.put(hold)
        return _with_reservation(wait, hold)

    def _outranks(self, holder: Gang, gang: Gang) -> bool:
        ours, theirs = _standing(holder), _standing(gang)
        shares = self._rules.quota_shares
        if shares and holder.queue is not gang.queue and ours[:2] == theirs[:2]:
            # Between queues, having less than one's share counts before the jobs' priorities.
            entitled, rival_entitled = (
                is_within_share(shares, each.queue, each.next_need, each.next_need)
                for each in (holder, gang)
            )
            if entitled != rival_entitled:
                return entitled or self._is_overdue(holder)
        return ours < theirs or (ours == theirs and self._is_overdue(holder))

    def _is_overdue(self, gang: Gang) -> bool:
        due = gang.blocked_since + self._rules.timing.reservation_wait_seconds
        if self._rules.sla:
            due = min(due, self._rules.sla.deadline(gang))
        return gang.is_broken or self._cluster.now >= due

    def _rivals(self, gang: Gang) -> list[Gang] | None:
        """Those whose reservations its own would replace, or None if it may not have one."""
        holders = [
            hold.gang
            for hold in self._cluster.holds.by_gang.values()
            if hold.purpose is Purpose.RESERVATION and hold.gang is not gang
        ]
        rivals = [holder for holder in holders if holder.queue is gang.queue]
        if not rivals and len(holders) >= self._rules.timing.reservations:
            rivals = [max(holders, key=_seniority)]
        return None if any(_seniority(each) < _seniority(gang) for each in rivals) else rivals

    def _patience(self, gang: Gang) -> float:
        """It doubles with each lapse, so that a gang outlasts running jobs of any length."""
        return self._rules.timing.reservation_seconds * float(2 ** min(gang.lapses, 20))

    def _keep_time(self, hold: Hold, old: Hold | None) -> bool:
        """A reservation lasts while it gains room or its start is predicted, and a while more."""
        now, patience = self._cluster.now, self._patience(hold.gang)
        hold.shortage, hold.expires_at = self._shortage(hold), now + patience
        if old and hold.shortage >= old.shortage:
            hold.shortage, hold.expires_at = old.shortage, old.expires_at
        elif hold.needed_at < math.inf:
            hold.expires_at = hold.needed_at + patience
        return now < hold.expires_at

    def _shortage(self, hold: Hold) -> float:
        """The parts of the hold that are not free yet, on the nodes and in the quota."""
        wanted: dict[Node, Amounts] = {}
        for _, node, amounts in hold.spots:
            add_to(wanted.setdefault(node, {}), amounts)
        shortage = 0.0
        for node, amounts in wanted.items():
            free = self._cluster.nodes.free_on(node, amounts)
            shortage += sum(
                max(n - free[name], 0) / hold.quota[name] for name, n in amounts.items()
            )
        room = budget_of(self._cluster, self._rules, hold.gang).room
        over = (max(n - room.get(name, n), 0) / n for name, n in hold.quota.items())
        return round(shortage + sum(over), 9)

    def _plan(self, gang: Gang) -> Hold | None:
        """The earliest placement that the estimates promise, or else one for when work ends."""
        now = self._cluster.now
        running = [each for each in self._cluster.running if each is not gang]
        timed = sorted((each for each in running if now < _end(each) < math.inf), key=_end)
        hold = self._plan_after(gang, running, self._credit_of_all(gang))
        if hold is None or not timed:
            return hold
        ends = _Ends(self._cluster, timed)

        def plan(count: int) -> Hold | None:
            return self._plan_after(gang, timed[:count], ends.credit(count))

        count = bisect_left(range(len(timed) + 1), True, lo=1, key=lambda n: plan(n) is not None)
        if count <= len(timed) and (earliest := plan(count)):
            earliest.needed_at = _end(timed[count - 1])
            return earliest
        return hold

    def _plan_after(self, gang: Gang, ended: list[Gang], credit: Columns) -> Hold | None:
        with self._quota_freed(gang, ended):
            budget = budget_of(self._cluster, self._rules, gang)
        quota = dict(gang.to_come) if not gang.placed else {}
        spots: _Spots = []
        if gang.has_members:
            with Trial(self._cluster) as trial:
                search = Search(scorer=NearestToFree(), credit=credit)
                if self._allocator.start(gang, trial, budget=budget, search=search):
                    return None
                spots = [(pod, node, pod.shape.requests) for pod, node in trial.placements()]
            asked: Amounts = {}
            for _, _, amounts in spots:
                add_to(asked, amounts)
            raise_to(quota, asked)
        elif budget.exceeded_by(quota) or not self._adds_up(quota, credit):
            return None
        return Hold(gang, Purpose.RESERVATION, spots, quota, math.inf)

    def _adds_up(self, need: Amounts, credit: Columns) -> bool:
        nodes = self._cluster.nodes
        return all(
            name == PODS or nodes.idle(name) + credit[name].sum(dtype=np.float64) >= amount
            for name, amount in need.items()
        )

    def _credit_of_all(self, gang: Gang) -> Columns:
        nodes = self._cluster.nodes
        credit = Columns(nodes.size)
        credit.update({name: used - nodes.lasting[name] for name, used in nodes.used.items()})
        for pod in gang.placed.values():
            if pod.node and not pod.is_lasting:
                credit.add(pod.node.index, pod.shape.requests, -1)
        return credit

    @contextmanager
    def _quota_freed(self, gang: Gang, ended: list[Gang]) -> Iterator[None]:
        queues = self._cluster.queues
        limited = queues.guaranteed or any(queue.capability for queue in gang.queue.path)
        freed = [each for each in ended if not _is_service(each)] if limited else []
        entries = [(each, each.queue.entries[each]) for each in freed]
        for each, entry in entries:
            each.queue.charge(each.allocated, -1)
            each.queue.enter(each, entry._replace(claimed={}))
        try:
            yield
        finally:
            for each, entry in entries:
                each.queue.charge(each.allocated, 1)
                each.queue.enter(each, entry)


class _Ends:
    """The room that gangs give back, in the order in which they end."""

    def __init__(self, cluster: Cluster, gangs: list[Gang]) -> None:
        self._size = cluster.nodes.size
        pods = [(pod.node, pod) for gang in gangs for pod in gang.placed.values()]
        pods = [*((pod.node, pod) for pod in cluster.leaving.values()), *pods]
        self._counts = np.cumsum([len(cluster.leaving), *(len(gang.placed) for gang in gangs)])
        self._indexes = np.array([node.index for node, _ in pods if node])
        self._amounts = {
            name: np.array([pod.shape.requests.get(name, 0) for _, pod in pods])
            for name in cluster.nodes.used
        }

    def credit(self, gangs: int) -> Columns:
        credit, pods = Columns(self._size), self._counts[gangs]
        for name, amounts in self._amounts.items():
            credit[name] = np.zeros(self._size, np.int64)
            np.add.at(credit[name], self._indexes[:pods], amounts[:pods])
        return credit


def _end(gang: Gang) -> float:
    return gang.started_at + gang.terms.estimate_seconds if gang.placed else math.inf


def _needs_more_to_end(gang: Gang) -> bool:
    """A driver never ends without executors, and the holder may be waiting for it to end."""
    if not (gang.placed and gang.waiting) or gang.missing:
        return False
    shape = next(iter(gang.waiting.values())).shape
    return bool(gang.to_come) or all(
        pod.shape.requests != shape.requests for pod in gang.placed.values()
    )


def _is_service(gang: Gang) -> bool:
    return any(pod.is_lasting for pod in gang.placed.values())


def _standing(gang: Gang) -> tuple[bool, int, int]:
    """Lower is stronger."""
    return not gang.is_broken, -gang.queue.spec.priority, -gang.priority


def _seniority(gang: Gang) -> tuple[Any, ...]:
    return *_standing(gang), gang.created, gang.key


def _essence(hold: Hold) -> object:
    return hold.spots, hold.quota, hold.needed_at


def _with_reservation(wait: Wait, hold: Hold) -> Wait:
    note = "Room is reserved for it as it frees"
    if hold.needed_at < math.inf:
        note += f"; its predicted start is {format_time(hold.needed_at)}"
    return replace(
        wait,
        message=f"{wait.message}. {note}",
        gist=(*(wait.gist or (wait.message,)), note),
        retry_at=min(wait.retry_at, hold.needed_at),
    )
