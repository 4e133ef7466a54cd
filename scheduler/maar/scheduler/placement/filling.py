"""The quick way to place a gang's pods: a pod set at a time, each pod on its best node."""

from maar.api.quantity import Amounts
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members
from maar.scheduler.placement.members import Lack, PodSet
from maar.scheduler.placement.placer import Placer, Search


class Filling:
    """What it placed stays in the statement, also when that is too few."""

    def __init__(self, placer: Placer, gang: Gang, statement: Statement, quota: Amounts) -> None:
        self._placer = placer
        self._gang = gang
        self._statement = statement
        self._quota = dict(quota)

    def reach_minimum(self, pod_sets: list[PodSet], search: Search) -> bool:
        """Members are chosen from the earliest pod sets, and the hardest are placed first."""
        gang, placer = self._gang, self._placer
        if len(pod_sets) == 1:
            wanted = Lack(gang).wanted(pod_sets[0][0].task)
            self.take(members.waiting(pod_sets[0])[:wanted], search)
            return not gang.missing
        pod_sets = list(filter(None, map(members.waiting, pod_sets)))
        chosen = list(filter(None, members.choose_members(gang, pod_sets)))
        if len(chosen) > 1:
            # The second sort is stable, so of equally hard pod sets the dearest goes first.
            chosen = members.cheapest_first(chosen, placer.nodes.total, reverse=True)
            alike = {pod_set[0].shape: pod_set for pod_set in chosen}
            places = {shape: placer.places(pod_set, search) for shape, pod_set in alike.items()}
            chosen.sort(key=lambda pod_set: places[pod_set[0].shape])
        full = [pod_set for pod_set in chosen if self.take(pod_set, search) < len(pod_set)]
        if full:
            self._stand_in(pod_sets, full, search)
        return not gang.missing

    def take(self, pod_set: PodSet, search: Search) -> int:
        """Places pods from the front of the pod set while the nodes and the quota have room."""
        return self._placer.place(pod_set, self._statement, search, self._quota)

    def _stand_in(self, pod_sets: list[PodSet], full: list[PodSet], search: Search) -> None:
        """Others may replace those that did not fit, or fit now that their peers are placed."""
        lack, constraints = Lack(self._gang), self._placer.constraints
        closed = {pod_set[0].shape for pod_set in full if not constraints(pod_set[0])}
        pod_sets = [b for b in pod_sets if b[0].shape not in closed or constraints(b[0])]
        while pod_sets and lack.total:
            before = lack.total
            for pod_set in pod_sets:
                task = pod_set[0].task
                lack.reduce(task, self.take(members.waiting(pod_set)[: lack.wanted(task)], search))
            pod_sets = [b for b in pod_sets if constraints(b[0])] if lack.total < before else []
