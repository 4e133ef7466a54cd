"""Where and when a blocked gang could start, as running work ends."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to, raise_to
from maar.scheduler.actions.allocate import Allocator
from maar.scheduler.actions.placer import Search
from maar.scheduler.actions.quota import Budget, budget_of
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.holds import Hold, Purpose, Spot
from maar.scheduler.cluster.nodes import Columns
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.shapes import Shape
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.cluster.trial import Trial
from maar.scheduler.plugins.base import MAX_SCORE, Load, Score
from maar.scheduler.plugins.peers.rivals import rivals_of
from maar.scheduler.plugins.rules import Rules


class NearestToFree:
    """Room that is free already comes first, then the nodes where the least must still end."""

    def score_load(self, shape: Shape, load: Load) -> Score:
        fullest = np.maximum.reduce([load.of(name) for name in shape.requests])
        score: Score = MAX_SCORE * np.where(fullest > 1, -fullest, fullest)
        return score


class Forecaster:
    def __init__(self, cluster: Cluster, rules: Rules, allocator: Allocator) -> None:
        self._cluster = cluster
        self._rules = rules
        self._allocator = allocator

    def plan(self, gang: Gang, *, expected_at: float) -> Hold | None:
        """The earliest placement that the estimates promise, or else one for when work ends."""
        now = self._cluster.now
        running = [each for each in self._cluster.running if each is not gang]
        timed = sorted((each for each in running if now < _end(each) < math.inf), key=_end)
        earliest = self._earliest(gang, timed, expected_at) if timed else None
        return earliest or self._plan_after(gang, running, self._credit_of_all(gang))

    def _earliest(self, gang: Gang, timed: list[Gang], expected_at: float) -> Hold | None:
        ends = _Ends(self._cluster, timed)
        plan = cache(lambda count: self._plan_after(gang, timed[:count], ends.credit(count)))
        # The last prediction usually stands, which takes two tries to confirm.
        guess = max(bisect_right(timed, expected_at, key=_end), 1)
        if not plan(guess):
            low, high = guess + 1, len(timed) + 1
        else:
            low, high = (1, guess - 1) if guess > 1 and plan(guess - 1) else (guess, guess)
        count = bisect_left(range(high), True, lo=low, key=lambda each: bool(plan(each)))
        hold: Hold | None = plan(count) if count <= len(timed) else None
        if hold:
            hold.needed_at = _end(timed[count - 1])
        return hold

    def _plan_after(self, gang: Gang, ended: list[Gang], credit: Columns) -> Hold | None:
        with self._quota_freed(gang, ended):
            budget = budget_of(self._cluster, self._rules, gang)
        quota = dict(gang.to_come) if not gang.placed else {}
        spots: list[Spot] = []
        if gang.has_members:
            search = Search(scorer=NearestToFree(), credit=credit)
            spots = self._spots(gang, budget, search, [])
            if not spots and (rivals := self._ending_rivals(gang, ended)):
                spots = self._spots(gang, budget, search, rivals)
            if not spots:
                return None
            asked: Amounts = {}
            for _, _, amounts in spots:
                add_to(asked, amounts)
            raise_to(quota, asked)
        elif budget.exceeded_by(quota) or not self._adds_up(quota, credit):
            return None
        return Hold(gang, Purpose.RESERVATION, spots, quota, math.inf)

    def _ending_rivals(self, gang: Gang, ended: list[Gang]) -> list[Pod]:
        gangs = set(ended)
        rivals = rivals_of(self._cluster, gang.waiting.values())
        return [pod for pod in rivals if pod.gang in gangs and not pod.is_lasting]

    def _spots(self, gang: Gang, budget: Budget, search: Search, rivals: list[Pod]) -> list[Spot]:
        """The rivals are gone, but their room stays taken: the search has credit for it."""
        nodes = self._cluster.nodes
        with Trial(self._cluster) as trial, ExitStack() as undo:
            for pod in rivals:
                assert pod.node
                nodes.hold(pod.node.index, pod.shape.requests, 1)
                undo.callback(nodes.hold, pod.node.index, pod.shape.requests, -1)
                trial.remove(pod)
            if self._allocator.start(gang, trial, budget=budget, search=search):
                return []
            return [(pod, node, pod.shape.requests) for pod, node in trial.placements()]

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


def _is_service(gang: Gang) -> bool:
    return any(pod.is_lasting for pod in gang.placed.values())
