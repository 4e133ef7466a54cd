"""Has the runtime ask Volcano's extender whether a gang may be admitted.

A permission lasts until the PodGroup's spec changes, so that a gang which then waits for room
keeps its turn, and costs no more calls. A refusal is asked about again.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from maar.api.podgroup import PodGroupSpec
from maar.config.extender import VolcanoExtender
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.decisions import Decision, VoteRequest
from maar.scheduler.extenders import refusal_seconds


@dataclass(slots=True)
class _Vote:
    subject: tuple[str, PodGroupSpec]
    """The PodGroup's UID and spec."""
    request: object = None
    """The token of the question that is open."""
    refusal: Diagnosis | None = None
    rounds: int = 0


class EnqueueVotes:
    def __init__(self, cache: Cache, config: VolcanoExtender, decisions: list[Decision]) -> None:
        self._cache = cache
        self._decisions = decisions
        self._name = f"extender {config.url_prefix:.200}"
        self._votes: WeakKeyDictionary[Gang, _Vote] = WeakKeyDictionary()

    def obstacle(self, gang: Gang) -> Diagnosis | None:
        if gang.admitted or gang.group is None:
            return None
        subject, vote = (gang.group.metadata.uid, gang.group.spec), self._votes.get(gang)
        if vote is None or vote.subject != subject:
            vote = self._votes[gang] = _Vote(subject)
            self._ask(gang, vote)
        elif vote.refusal and not vote.request and self._cache.now >= vote.refusal.retry_at:
            self._ask(gang, vote)
        if vote.refusal:
            # It stands until the next answer, so that status does not flicker.
            lifecycle.unreserve(self._cache, gang)
            return vote.refusal
        if vote.request:
            return Diagnosis(Reason.EXTENDER, f"it waits for an answer from {self._name}")
        return None

    def hear(self, request: VoteRequest, refusal: str, now: float) -> None:
        vote = self._votes.get(request.gang)
        if vote is None or vote.request is not request.token:
            return  # It was about an earlier spec, or an earlier policy asked it.
        vote.request, vote.refusal = None, None
        if refusal:
            retry_at = now + refusal_seconds(vote.rounds)
            message = f"{self._name} {refusal}"
            vote.refusal = Diagnosis(
                Reason.ADMISSION, message, unresolvable=True, retry_at=retry_at
            )
            vote.rounds += 1
        self._cache.mark_dirty(request.gang)

    def _ask(self, gang: Gang, vote: _Vote) -> None:
        vote.request = object()
        self._decisions.append(VoteRequest(gang, vote.request))
