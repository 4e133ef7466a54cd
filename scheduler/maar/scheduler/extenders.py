"""Has the runtime ask the extenders about a gang, which waits until the answers are in.

A gang is first asked about when it would start, grow or evict if the extenders agreed. So those
that wait for room cost no calls.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.decisions import Decision, ExtenderRequest
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.placer import Placer
from maar.scheduler.plugins.extenders import Answer, Answers, Candidates, Extenders

_APPROVAL_SECONDS = 10
_FIRST_REFUSAL_SECONDS = 2
_LONGEST_REFUSAL_SECONDS = 30
# On a busy cluster, a node that a refused gang was not asked about frees all the time.
_CALM_SECONDS = 1
_GANGS_AT_ONCE = 16
_REFUSALS = (Reason.NODES, Reason.MAXIMUM, Reason.ERROR)


class Pause(Diagnosis):
    """For answers, or for its turn to ask."""


@dataclass(frozen=True, slots=True)
class _Open:
    question: ExtenderRequest
    extenders: set[int]
    claim: Reservation
    """Keeps only later questions to these extenders off the room, so that they keep their order."""


class ExtenderRunner:
    def __init__(
        self, cache: Cache, extenders: Extenders, placer: Placer, decisions: list[Decision]
    ) -> None:
        self._cache = cache
        self._extenders = extenders
        self._placer = placer
        self._decisions = decisions
        self._open: dict[Gang, _Open] = {}

    def hear(self, question: ExtenderRequest, by_uid: Mapping[str, Answer], now: float) -> None:
        """`by_uid` has an answer for each pod of the question."""
        gang = question.gang
        if gang not in self._open or self._open[gang].question is not question:
            return  # An earlier policy asked it.
        del self._open[gang]
        answers = self._extenders.answers.setdefault(gang, Answers())
        answers.by_pod |= by_uid
        answers.received_at |= dict.fromkeys(by_uid, now)
        answers.last_at = now
        answers.has_refusal |= any(each.reasons or each.failure for each in by_uid.values())
        self._cache.notify(EventType.EXTENDERS)

    def withdraw(self, gang: Gang) -> None:
        """Its cycle failed, so a request that it made was not sent."""
        self._open.pop(gang, None)

    def run(self, gang: Gang, actions: Callable[[], Diagnosis | None]) -> Diagnosis | None:
        """Runs the part of a cycle in which `place` and `vet` may be called."""
        if gang in self._open:
            return self._pause(gang, self._open[gang].extenders)
        answers = self._extenders.answers.get(gang)
        if answers and self._cache.now >= _expiry(answers):
            answers = Answers(rounds=answers.rounds + 1, has_refusal=answers.has_refusal)
            self._extenders.answers[gang] = answers
        had_reservation = gang in self._cache.reservations.by_gang
        self._extenders.hoping_for = gang
        try:
            diagnosis = actions()
            if diagnosis and not isinstance(diagnosis, Pause) and answers and answers.has_refusal:
                diagnosis = self._vet_reservation(gang, is_new=not had_reservation) or diagnosis
        finally:
            self._extenders.hoping_for = None
        if diagnosis and answers and gang not in self._open:
            return diagnosis.retrying(at=_expiry(answers))
        return diagnosis

    def place(
        self, gang: Gang, statement: Statement, attempt: Callable[[], Diagnosis | None]
    ) -> Diagnosis | None:
        """As `attempt`, but only approved placements stay in the statement."""
        answers = self._extenders.answers.get(gang)
        if answers and answers.by_pod:
            # Approved nodes first: a better one that freed meanwhile would start the asking over.
            self._extenders.hoping_for = None
            if attempt() is None and self._use(gang, statement.placements()):
                return None
            self._extenders.hoping_for = gang
            statement.discard()
        if diagnosis := attempt():
            return diagnosis
        placements = statement.placements()
        if self._use(gang, placements):
            return None
        statement.discard()
        needed = self._needed(placements)
        if ahead := self._ahead(needed):
            placements = self._beside(ahead, statement, attempt)
        if not self._needed(placements):
            return self._pause(
                gang, needed, hints=EventType.EXTENDERS | EventType.FREED | EventType.NODES
            )
        return self._ask(gang, placements, full_nodes=False)

    def vet(self, gang: Gang, placements: list[Assignment]) -> Diagnosis | None:
        """Nobody is evicted for these placements until all of them are approved."""
        if self._are_approved(gang, placements):
            return None
        return self._ask(gang, placements, full_nodes=True)

    def _vet_reservation(self, gang: Gang, *, is_new: bool) -> Diagnosis | None:
        """Asks about reserved nodes too: a gang that is always refused must not drain them."""
        reservation, extenders = self._cache.reservations.by_gang.get(gang), self._extenders
        if reservation is None or reservation.purpose is not Purpose.BLOCKED_GANG:
            return None
        placements = reservation.assignments
        if all(extenders.has_passed(p, n) for p, n, *_ in placements if extenders.asked_about(p)):
            return None
        if is_new:
            lifecycle.unreserve(self._cache, gang)
        return self._ask(gang, placements, full_nodes=True)

    def _are_approved(self, gang: Gang, placements: list[Assignment]) -> bool:
        extenders, oldest = self._extenders, self._cache.now - _APPROVAL_SECONDS
        return all(
            extenders.has_passed(pod, node)
            and extenders.answers[gang].received_at[pod.view.metadata.uid] > oldest
            for pod, node, *_ in placements
            if extenders.asked_about(pod)
        )

    def _use(self, gang: Gang, placements: list[Assignment]) -> bool:
        """An approval serves once: a pod whose bind fails is asked about again."""
        if not self._are_approved(gang, placements):
            return False
        if answers := self._extenders.answers.get(gang):
            answers.rounds = 0
            for pod, *_ in placements:
                answers.by_pod.pop(pod.view.metadata.uid, None)
                answers.received_at.pop(pod.view.metadata.uid, None)
            if not answers.by_pod:
                del self._extenders.answers[gang]
        return True

    def _needed(self, placements: list[Assignment]) -> set[int]:
        return {place for pod, *_ in placements for place in self._extenders.asked_about(pod)}

    def _ahead(self, needed: set[int]) -> list[Reservation]:
        """The claims that a gang waits behind: none that awaits an extender it does not need."""
        return [each.claim for each in self._open.values() if each.extenders <= needed]

    def _beside(
        self,
        claims: list[Reservation],
        statement: Statement,
        attempt: Callable[[], Diagnosis | None],
    ) -> list[Assignment]:
        claimants = {claim.gang for claim in claims}
        others = [each for each in self._cache.reservations.in_force if each.gang not in claimants]
        with statement.nested(others + claims):
            placements = [] if attempt() else statement.placements()
            statement.discard()
        return placements

    def _ask(self, gang: Gang, placements: list[Assignment], *, full_nodes: bool) -> Diagnosis:
        extenders, needed = self._extenders, self._needed(placements)
        planned = {pod: node for pod, node, *_ in placements if extenders.asked_about(pod)}
        answers = extenders.answers.get(gang, Answers())
        is_repeat = not full_nodes and all(map(extenders.answer, planned))
        if is_repeat and self._cache.now < answers.last_at + _CALM_SECONDS:
            return self._pause(gang, needed, retry_at=answers.last_at + _CALM_SECONDS)
        if len(self._ahead(needed)) >= _GANGS_AT_ONCE:
            return self._pause(gang, needed, hints=EventType.EXTENDERS)
        # While stand-ins are refused as well, each question takes twice as many of them.
        unasked = (pod for pod in gang.waiting.values() if extenders.filter_key(pod) is True)
        further = islice((pod for pod in unasked if pod not in planned), len(answers.by_pod))
        parts = []
        for pod_set in self._placer.pod_sets([*planned, *further]):
            wanted = [planned[pod].index for pod in pod_set if pod in planned]
            parts.append((pod_set, self._candidates(pod_set[0], wanted, full_nodes=full_nodes)))
        question = ExtenderRequest(gang, parts)
        claim = Reservation.covering(gang, Purpose.BLOCKED_GANG, placements, {})
        self._open[gang] = _Open(question, needed, claim)
        self._decisions.append(question)
        return self._pause(gang, needed)

    def _candidates(self, pod: Pod, wanted: list[int], *, full_nodes: bool) -> Candidates:
        """Where the pod fits now, as kube-scheduler would send, unless the gang needs more."""
        nodes = self._cache.nodes
        chosen = self._placer.suitability(pod.shape).allowed.copy()
        if not full_nodes:
            chosen &= nodes.inventory.unreserved().slots(pod.shape) > 0
            # One member's place can open a node to another, which only a wider question covers.
            allowed_now = self._placer.allowed_now(pod)
            if self._extenders.answer(pod) is None and allowed_now[wanted].all():
                chosen &= allowed_now
        chosen[wanted] = True
        indexes = np.flatnonzero(chosen).tolist()
        return Candidates(sorted(nodes.by_index[index].name for index in indexes))

    def _pause(
        self,
        gang: Gang,
        needed: set[int],
        *,
        hints: EventType = EventType.NONE,
        retry_at: float = math.inf,
    ) -> Pause:
        if (
            (last := gang.diagnosis)
            and last.reason in _REFUSALS
            and gang in self._extenders.answers
        ):
            # The last refusal stands until the next answer, so that status does not flicker.
            return Pause(last.reason, last.cause, hints, last.notes, retry_at=retry_at)
        urls = ", ".join(self._extenders.configs[place].url_prefix for place in sorted(needed))
        message = f"it waits for an answer from extender {urls:.300}"
        return Pause(Reason.EXTENDER, message, hints, retry_at=retry_at)


def _expiry(answers: Answers) -> float:
    if not answers.by_pod:
        return math.inf
    return answers.last_at + refusal_seconds(answers.rounds)


def refusal_seconds(rounds: int) -> int:
    """How long a refusal stands, after so many others in a row."""
    return min(_FIRST_REFUSAL_SECONDS << min(rounds, 16), _LONGEST_REFUSAL_SECONDS)
