"""Claims that hold devices although no pod on a node accounts for them."""

from typing import NamedTuple

from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.known import KnownClaims
from maar.scheduler.devices.claims.objects import Claim


class _Held(NamedTuple):
    allocation: ClaimAllocation
    is_foreign: bool
    """No end of a pod frees it."""


class Unattached:
    def __init__(self, known: KnownClaims) -> None:
        self._known = known
        self._cache = known.cache
        self._held: dict[str, _Held] = {}
        self._idle: dict[str, list[Pod]] = {}
        """By claim, the scheduler's own pods that have it, and are not on a node."""

    def update(self, key: str, pods: list[Pod]) -> None:
        """`pods` are those that name the claim, or that it was made for."""
        cache, claim = self._cache, self._known.claims.get(key)
        self._idle.pop(key, None)
        if claim and (idle := [pod for pod in pods if _has_in_vain(pod, claim)]):
            self._idle[key] = idle
        old, new = self._held.pop(key, None), self._unaccounted(claim, pods) if claim else None
        since = cache.deallocating.pop(key, (None, cache.now))[1]
        if new:
            self._held[key] = new
            if not new.is_foreign and all(pod.view.finished for pod in self._idle.get(key, ())):
                cache.deallocating[key] = new.allocation, since
        if old != new:
            for held, sign in ((new, 1), (old, -1)):
                if held:
                    cache.nodes.hold(held.allocation, sign, is_foreign=held.is_foreign)
        if old and old != new and old.allocation.holds[0] not in cache.nodes.used.devices.holds:
            cache.notify(EventType.FREED)
        if old and old != new and old.is_foreign:
            cache.notify(EventType.FREED | EventType.NODES)

    def abandoned(self) -> dict[str, list[Pod]]:
        """By claim, the pods that should give it up, since their gangs were tried in vain.

        A crash or a refusal between a claim's write and the bind leaves such claims. Until its
        next cycle a gang keeps them, and it may then start with them.
        """
        return {key: pods for key in self._idle if (pods := self.abandoned_by(key))}

    def abandoned_by(self, key: str) -> list[Pod]:
        claim = self._known.claims.get(key)
        # A claim for extended resources is made anew with each placement.
        is_spent = claim and claim.is_for_extended_resources
        idle = self._idle.get(key, ()) if claim else ()
        return [pod for pod in idle if not pod.node and (is_spent or _was_tried(pod))]

    def _unaccounted(self, claim: Claim, pods: list[Pod]) -> _Held | None:
        if claim.results is None:
            return None
        is_foreign = not all(each.pod for each in claim.consumers)
        allocations = (each for pod in pods if pod.assignment for each in pod.assignment.devices)
        if not is_foreign and any(
            isinstance(each, ClaimAllocation)
            and each.results == claim.results
            and (each.holder == claim.key or (each.is_extended and claim.is_for_extended_resources))
            for each in allocations
        ):
            return None
        allocation = self._known.allocation(claim.key)
        return _Held(allocation, is_foreign or not claim.consumers) if allocation else None


def _has_in_vain(pod: Pod, claim: Claim) -> bool:
    uid = pod.view.metadata.uid
    is_its_own = claim.is_for_extended_resources and claim.owner and claim.owner.uid == uid
    is_leftover = bool(is_its_own) and not claim.is_deleting
    if not pod.gang or pod.state not in (PodState.WAITING, PodState.GATED):
        # The claim controller of Kubernetes 1.34 overlooks the end of a pod with only such a claim.
        return bool(pod.gang) and pod.view.finished and is_leftover
    return is_leftover or any(each.uid == uid for each in claim.consumers)


def _was_tried(pod: Pod) -> bool:
    """A gated pod never is, and its gang may run without it."""
    return pod.state is PodState.GATED or (pod.gang is not None and pod.gang.diagnosis is not None)
