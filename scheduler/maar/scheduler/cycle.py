"""The scheduling cycle: the actions, in order, until one of them helps the gang."""

from functools import partial

from maar.scheduler.actions.allocate import Allocate
from maar.scheduler.actions.enqueue import Enqueue
from maar.scheduler.actions.obstacles import obstacle
from maar.scheduler.actions.preemption.preemptor import Preemptor
from maar.scheduler.actions.relocate import Relocator
from maar.scheduler.actions.reserve import Reserver
from maar.scheduler.actions.shuffle.rebind import Rebinder
from maar.scheduler.autoscaling.scale_up import ScaleUp
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.decisions import Decision
from maar.scheduler.extenders import ExtenderRunner, Pause
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.queue.precheck import PreCheck
from maar.scheduler.queue.scheduling_queue import SchedulingQueue
from maar.scheduler.votes import EnqueueVotes

_NO_ALLOCATE = Diagnosis(Reason.TURN, "the scheduler's actions do not include allocate")


class Cycle:
    def __init__(
        self, cache: Cache, framework: Framework, queue: SchedulingQueue, decisions: list[Decision]
    ) -> None:
        self._cache = cache
        self._framework = framework
        self._queue = queue
        allocator = self._allocator = Allocator(cache, framework)
        self.extenders: ExtenderRunner | None = None
        if framework.extenders:
            self.extenders = ExtenderRunner(cache, framework.extenders, allocator.placer, decisions)
        voter = framework.extenders and framework.extenders.voter
        self.votes = EnqueueVotes(cache, voter, decisions) if voter else None
        self._preemptor = Preemptor(cache, framework, allocator, decisions, self.extenders)
        self.reserver = Reserver(cache, framework, allocator)
        self._enqueue = Enqueue(cache, framework, self._preemptor, self.reserver, decisions)
        self._allocate = Allocate(cache, framework, allocator, self.extenders, decisions)
        self._rebinder = Rebinder(cache, framework, allocator.placer, self._allocate)
        self._relocator = Relocator(cache, framework, allocator, decisions)
        self._scale_up = ScaleUp(cache, framework, allocator)
        self.pre_check = partial(PreCheck, cache, framework, allocator, self.reserver)

    def reservations_for(self, gang: Gang) -> list[Reservation]:
        """Those in force as its cycle begins. Finding them may take a division of the shares."""
        if gang.has_members:
            asks_room = not self._queue.diagnosis_ahead(gang)
        else:
            asks_room = not gang.admitted and bool(gang.to_come)
        if asks_room or gang in self._cache.reservations.by_gang:
            return self.reserver.against(gang)
        return []

    def schedule_one(self, gang: Gang, statement: Statement) -> Diagnosis | None:
        """Returns why the gang waits, unless it placed pods."""
        # 1. A gang that is being moved takes the very places that were proved for it.
        reservation = self._cache.reservations.by_gang.get(gang)
        if reservation and reservation.purpose is Purpose.MOVE:
            return self._framework.pre_filter(gang) or self._rebinder.run(reservation, statement)
        # 2. Turn away a gang that no amount of room would help.
        if diagnosis := obstacle(gang) or self._framework.pre_filter(gang):
            lifecycle.unreserve(self._cache, gang)
            return diagnosis
        if self.votes and (diagnosis := self.votes.obstacle(gang)):
            return diagnosis
        # 3. If an equivalent gang ahead of it does not fit, neither does this one.
        if diagnosis := self._queue.diagnosis_ahead(gang):
            placer = self._allocator.placer
            if not any(
                placer.constraints(each[0]) for each in placer.pod_sets(gang.waiting.values())
            ):
                lifecycle.block(gang, self._cache.now)
                return self._enqueue.run(gang, diagnosis, statement)
            self._cache.reservations.enforce(self.reserver.against(gang))
        # 4. Enqueue: admit a gang whose pods do not exist yet, so that they are made. Unlike in
        #    Volcano, one that has its pods is placed first, and that admits it.
        if not gang.has_members:
            return self._enqueue.run(gang, None, statement)
        if "allocate" not in self._framework.actions:
            return self._enqueue.run(gang, _NO_ALLOCATE, statement)
        # 5 to 8 are in `_place`, which extenders may pause.
        place = partial(self._place, gang, statement)
        diagnosis = self.extenders.run(gang, place) if self.extenders else place()
        # 9. Move a subgroup or the gang as a whole, if a replacement cannot join it.
        if diagnosis and not (diagnosis.plugin or isinstance(diagnosis, Pause)):
            diagnosis = self._relocator.run(gang, diagnosis, statement)
        # 10. Ask an autoscaler for nodes only if they would help.
        return self._scale_up.run(gang, diagnosis)

    def _place(self, gang: Gang, statement: Statement) -> Diagnosis | None:
        # 5. Allocate: place its minimum whole or not at all, or else pods above the minimum.
        diagnosis = self._allocate.run(gang, statement, others_wait=self._queue.has_active)
        if diagnosis is None or diagnosis.plugin or isinstance(diagnosis, Pause):
            return diagnosis
        if not gang.missing:
            if diagnosis.reason is Reason.MEMBERS:
                return diagnosis
            return self._preemptor.run(gang, diagnosis, statement)
        if not gang.nominated and (final := self._framework.post_filter(gang, diagnosis)):
            lifecycle.unreserve(self._cache, gang)
            return self._enqueue.run(gang, final, statement)
        lifecycle.block(gang, self._cache.now)
        # 6. Preempt and reclaim: evict others, if it is proved that the gang then fits.
        diagnosis = self._preemptor.run(gang, diagnosis, statement)
        # 7. Reserve: or else keep room for it as that frees.
        if not gang.nominated:
            diagnosis = self.reserver.run(gang, diagnosis, statement)
        # 8. Enqueue it although it does not fit, if its queue has room for it.
        return self._enqueue.run(gang, diagnosis, statement)
