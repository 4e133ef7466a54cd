"""Places a gang's minimum, whole or not at all, and then the pods above it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to, raise_to
from maar.scheduler.actions import members
from maar.scheduler.actions.members import Batch
from maar.scheduler.actions.placer import USUAL, Placer, Search
from maar.scheduler.actions.quota import Budget, budget_of
from maar.scheduler.actions.shortfall import explain_shortfall, is_hopeless
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.pods import Pod, PodState
from maar.scheduler.cluster.shapes import Shape
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.cluster.trial import Trial
from maar.scheduler.cluster.waits import Change, Wait
from maar.scheduler.plugins.base import MAX_SCORE, Load, Score
from maar.scheduler.plugins.rules import Rules


class TightestFit:
    def score_load(self, shape: Shape, load: Load) -> Score:
        return MAX_SCORE * sum((load.of(name) for name in shape.requests if name != PODS), 0.0)


class Allocator:
    """Each method either places pods in the trial, or leaves it as it was and returns why."""

    def __init__(self, cluster: Cluster, rules: Rules) -> None:
        self.placer = Placer(cluster, rules)
        self._cluster = cluster
        self._rules = rules

    def batches(self, gang: Gang) -> list[Batch]:
        return self.placer.batches(sorted(gang.waiting.values(), key=self._rules.pod_rank))

    def need(self, gang: Gang, batches: list[Batch]) -> Amounts:
        """The quota that its minimum takes. Starting a driver commits to its executors."""
        need = members.least_need(gang, batches)
        if not gang.placed:
            raise_to(need, gang.to_come)
        return need

    def start(
        self, gang: Gang, trial: Trial, *, budget: Budget | None = None, search: Search = USUAL
    ) -> Wait | None:
        batches = self.batches(gang)
        budget = budget or budget_of(self._cluster, self._rules, gang)
        if refusal := budget.refusal(self.need(gang, batches)):
            return refusal
        before, missing = len(trial), gang.missing
        if search is USUAL and self._follow_hold(gang, trial, budget):
            return None
        for order, way in self._attempts(gang, batches, budget, search):
            trial.undo(to=before)
            room = budget.room
            stuck = self._place_minimum(gang, order, trial, room, way)
            if stuck is None:
                return None
        assert stuck, "there is always a first attempt"
        placed = trial.placements(since=before)
        taken = members.total_of([pod] for pod, _ in placed)
        add_to(taken, stuck.shape.requests)
        summary = f"{len(placed)} of the {missing} pods that must start together fit"
        wait = budget.refusal(taken) or self._explain(gang, stuck, summary, way)
        trial.undo(to=before)
        return self._assess(gang, batches, wait)

    def extend(self, gang: Gang, trial: Trial, *, most: int) -> Wait | None:
        """Places up to `most` pods above the minimum."""
        batches = self.batches(gang)
        budget = budget_of(self._cluster, self._rules, gang)
        room, left = budget.room, most
        for batch in batches:
            left -= self._take(batch[:left], trial, room, USUAL)
        if left < most:
            return None
        pod = batches[0][0]
        summary = "the gang has its minimum, and no further pod fits"
        wait = budget.refusal(pod.shape.requests) or self._explain(gang, pod, summary, USUAL)
        return self._assess(gang, batches, wait)

    def places(self, batch: Batch, search: Search) -> int:
        """How many of its pods the nodes have room for. The fewer, the harder the batch."""
        shape = batch[0].shape
        allowed = self.placer.suitability(shape).allowed
        at = np.flatnonzero(allowed if search.within is None else allowed & search.within)
        return int(self.placer.ranking(shape, search).slots(at).clip(0).sum())

    def _follow_hold(self, gang: Gang, trial: Trial, budget: Budget) -> bool:
        """A hold is a proven placement, which a fresh search might not find again."""
        hold, before = self._cluster.holds.by_gang.get(gang), len(trial)
        if hold is None or budget.exceeded_by(hold.quota):
            return False
        for pod, node, _ in hold.spots:
            if gang.waiting.get(pod.key) is not pod or not self.placer.fits(pod, node):
                break
            trial.place(pod, node)
        if gang.missing:
            trial.undo(to=before)
        return not gang.missing

    def _attempts(
        self, gang: Gang, batches: list[Batch], budget: Budget, search: Search
    ) -> Iterator[tuple[list[Batch], Search]]:
        """Orders of preference among the members, each with a way to search for nodes."""
        yield batches, search
        if len(batches) > 1:
            cheapest = members.cheapest_first(batches, self._cluster.nodes.total | budget.room)
            if len(gang.pods) > gang.terms.minimum and cheapest != batches:
                yield cheapest, search
            yield cheapest, replace(search, scorer=TightestFit())

    def _place_minimum(
        self, gang: Gang, batches: list[Batch], trial: Trial, room: Amounts, search: Search
    ) -> Pod | None:
        """Returns a pod that was wanted and did not fit, unless the minimum was reached."""
        chosen = list(filter(None, members.choose_members(gang, batches)))
        if len(chosen) > 1:
            chosen.sort(key=lambda batch: self.places(batch, search))
        for batch in chosen:
            self._take(batch, trial, room, search)
        # Others may stand in for those that did not fit, or fit now that their peers are placed.
        progress = len(batches) > 1
        while gang.missing and progress:
            before = len(trial)
            for batch in batches:
                if rest := [pod for pod in batch if pod.state is PodState.WAITING]:
                    wanted = members.still_wanted(gang, batch[0].task)
                    self._take(rest[:wanted], trial, room, search)
            progress = len(trial) > before
        if not gang.missing:
            return None
        waiting = (pod for batch in chosen for pod in batch if pod.state is PodState.WAITING)
        return next(waiting)

    def _take(self, batch: Batch, trial: Trial, room: Amounts, search: Search) -> int:
        if not batch:
            return 0
        requests = batch[0].shape.requests
        limited = [name for name in requests if name in room]
        allowed = min(
            (max(room[name], 0) // requests[name] for name in limited), default=len(batch)
        )
        count = self.placer.place(batch[:allowed], trial, search)
        for name in limited:
            room[name] -= requests[name] * count
        return count

    def _explain(self, gang: Gang, pod: Pod, summary: str, search: Search) -> Wait:
        return explain_shortfall(
            self._cluster, self.placer, gang, pod, summary=summary, search=search
        )

    def _assess(self, gang: Gang, batches: list[Batch], wait: Wait) -> Wait:
        """Adds what could help the gang as a whole."""
        if is_hopeless(self._cluster.nodes, self.placer, gang, batches):
            return replace(wait, wakes_on=Change.NODES | Change.QUEUES, hopeless=True)
        wakes_on = wait.wakes_on
        if len(batches) > 1:
            wakes_on |= Change.QUOTA | Change.QUEUES
        for batch in batches:
            for constraint in self.placer.constraints(batch[0]):
                wakes_on |= constraint.wakes_on
        return replace(wait, wakes_on=wakes_on, hopeless=False)
