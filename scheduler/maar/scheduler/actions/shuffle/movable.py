"""Which pods may be moved: those that preemption could take, and that would come back."""

from collections.abc import Callable
from dataclasses import dataclass

from maar.api.quantity import Amounts, amounts_of
from maar.api.queue_access import closed_to_priority_class
from maar.scheduler.actions.obstacles import obstacle
from maar.scheduler.actions.preemption.victims import Bundle, Victims, cheapness
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, requests_of
from maar.scheduler.framework.framework import Framework


@dataclass(frozen=True, slots=True)
class Scope:
    """What a search may consider, before any protection."""

    takes_gang: Callable[[Gang], bool]
    takes_pod: Callable[[Pod], bool]
    takes_bundle: Callable[[Bundle], bool]


class Movable(Victims):
    """A moved pod loses no share, so it takes no grounds. Every protection holds all the same."""

    def __init__(self, cache: Cache, framework: Framework, gang: Gang, scope: Scope) -> None:
        self._scope = scope
        super().__init__(cache, framework, gang, {}, [])
        evictables = [
            *framework.evictables("enablePreemptable"),
            *framework.evictables("enableReclaimable"),
        ]
        self.evictables = dict.fromkeys((False, True), evictables)
        self.takes_whole = dict.fromkeys((False, True), framework.takes_whole_gangs("shuffle"))

    def candidates(self) -> list[Gang]:
        return sorted(filter(self.is_candidate, self.cache.running), key=cheapness)

    def is_candidate(self, gang: Gang) -> bool:
        is_at_rest = not (gang.waiting or gang.missing or gang.backoff or gang.bind_diagnosis)
        return (
            is_at_rest
            and gang not in self.cache.reservations.by_gang
            and self._scope.takes_gang(gang)
            and not obstacle(gang)
            and not (gang.group and gang.group.metadata.deletion_timestamp)
            and (gang.queue is self.gang.queue or self.lends(gang))
        )

    def borrows(self, gang: Gang, gone: Amounts) -> bool:
        return True

    def heeds(self, gang: Gang) -> bool:
        return True

    def has_grounds(self, bundle: Bundle, besides: list[Bundle]) -> bool:
        queue = bundle.gang.queue
        going = [each for each in (*besides, bundle) if each.gang.queue is queue]
        gone = requests_of(pod for each in going for pod in each.pods)
        keeps_guarantees = all(
            above.allocated.get(name, 0) - gone[name] >= guarantee
            for above in (self.apart(queue) if queue is not self.gang.queue else ())
            for name, guarantee in amounts_of(above.spec.guarantee.resource).items()
            if name in bundle.amounts
        )
        return self._scope.takes_bundle(bundle) and keeps_guarantees and not bundle.dependents

    def judge_pod(self, pod: Pod) -> bool:
        name, path = pod.view.spec.priority_class_name, pod.gang.queue.resources if pod.gang else []
        comes_back = not closed_to_priority_class(path, name, pod.view.metadata.namespace)
        # A claim that the pod names keeps its devices until the pod has gone, if not longer.
        comes_back &= not any(
            each.get("resourceClaimName") for each in pod.view.spec.resource_claims
        )
        return pod.is_bound and comes_back and self._scope.takes_pod(pod) and super().judge_pod(pod)
