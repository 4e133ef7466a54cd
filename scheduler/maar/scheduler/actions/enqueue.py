"""The enqueue action: admits a gang to its queue, so that its pods get made."""

from collections.abc import Callable, Collection
from dataclasses import replace

from maar.api.quantity import Amounts
from maar.scheduler.actions.obstacles import missing_members
from maar.scheduler.actions.preemption.preemptor import Preemptor
from maar.scheduler.actions.reserve import Reserver
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Also, Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.usage import stands_aside
from maar.scheduler.decisions import Admitted, Decision
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.quota import headroom_of


class Enqueue:
    def __init__(
        self,
        cache: Cache,
        framework: Framework,
        preemptor: Preemptor,
        reserver: Reserver,
        decisions: list[Decision],
    ) -> None:
        self._cache = cache
        self._framework = framework
        self._preemptor = preemptor
        self._reserver = reserver
        self._decisions = decisions

    def run(self, gang: Gang, diagnosis: Diagnosis | None, statement: Statement) -> Diagnosis:
        """`diagnosis` says why its pods do not fit. It is None if it has too few of them to try."""
        cache = self._cache
        refusal = None if gang.admitted or gang.nominated else self._refusal(gang)
        if refusal and diagnosis:
            if refusal.reason is Reason.QUOTA and diagnosis.reason is Reason.NODES:
                # More nodes would not help, so an autoscaler must not be asked for them.
                diagnosis = diagnosis.noting(Also(refusal.cause), Reason.QUOTA)
            return diagnosis.retrying(on=refusal.hints, at=refusal.retry_at)
        if refusal and (refusal := self._overrule(gang, refusal, statement)):
            return refusal
        if not gang.admitted:
            pods_due = cache.now + self._framework.timing.claim_seconds
            # A gang that cannot fit holds no quota against one that can.
            fits = diagnosis is None and not self._shortage(gang.to_come)
            lifecycle.admit(gang, pods_due=pods_due, claims=fits)
            self._decisions.append(Admitted(gang))
        if diagnosis:
            return diagnosis
        # A reservation outlives the admission that it led to, until the pods are here to use it.
        own = cache.reservations.by_gang.get(gang)
        if own and own.purpose is not Purpose.REPLACEMENT and cache.now >= gang.pods_due:
            lifecycle.unreserve(cache, gang)
        return missing_members(gang)

    def _overrule(self, gang: Gang, refusal: Diagnosis, statement: Statement) -> Diagnosis | None:
        """Evicting and reserving nodes both take pods, so a gang that could do either gets them."""
        if refusal.unresolvable:
            return refusal
        need, headroom = gang.to_come, headroom_of(self._cache, self._framework, gang)
        if diagnosis := self._preemptor.could_make_room(gang, self._shortage(need), refusal):
            lifecycle.block(gang, self._cache.now)
            diagnosis = self._reserver.run(gang, diagnosis, statement)
            if gang not in self._cache.reservations.by_gang or headroom.exceeded_by(need):
                return diagnosis
        return None

    def _refusal(self, gang: Gang) -> Diagnosis | None:
        cache, framework, need = self._cache, self._framework, gang.to_come
        if "enqueue" not in framework.actions or not need:
            return None
        if refusal := headroom_of(cache, framework, gang).refusal(need):
            return refusal
        # A gang that has its pods was tried just now, so it is known not to fit.
        if not gang.has_members and not self._shortage(need):
            return None
        if refusal := headroom_of(cache, framework, gang, behind_unschedulable=True).refusal(need):
            return refusal
        return vote_on(cache, framework, gang, need)

    def _shortage(self, need: Amounts) -> Amounts:
        cache = self._cache
        return shortage_of(cache, need, cache.reservations.in_force, cache.nodes.idle)


def shortage_of(
    cache: Cache, need: Amounts, reservations: Collection[Reservation], idle: Callable[[str], int]
) -> Amounts:
    """What the idle nodes lack, added up, beside what others were promised."""
    shortage = {}
    for name, amount in need.items():
        amount += cache.queues.root.inqueue.get(name, 0)
        for each in reservations:
            amount += each.quota.get(name, 0)
        if (short := amount - idle(name)) > 0:
            shortage[name] = short
    return shortage


def vote_on(cache: Cache, framework: Framework, gang: Gang, need: Amounts) -> Diagnosis | None:
    """The plugins' refusal of a gang that does not fit."""
    # A queue's first waiting gang gets its pods, so that an autoscaler sees them.
    ahead = (other for other in gang.queue.pending if other.rank < gang.rank and other.admitted)
    if all(stands_aside(other, cache.now) for other in ahead):
        return None
    for tier in framework.enqueueables:
        votes = [plugin.job_enqueueable(gang, need) for plugin in tier]
        if refusal := next((vote for vote in votes if isinstance(vote, Diagnosis)), None):
            starving_at = framework.starving_at(gang)
            if starving_at > cache.now and starving_at != refusal.retry_at:
                return replace(refusal, retry_at=starving_at)
            return refusal
        if any(votes):
            break
    return None
