"""Tells the pod that failed first from the peers that failed because of it."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

from maar.api.views import PodView, digest_of
from maar.pods.evictions import eviction_of
from maar.pods.outcomes import (
    PEER_SECONDS,
    SUCCEEDED,
    exceeded_own_limit,
    failed_at,
    loss_of,
    result_of,
)
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod


class Outcome(Enum):
    SUCCEEDED = auto()
    FAILED = auto()
    REJECTED = auto()
    WAS_NOT_FIRST = auto()
    """Takes back a failure: a peer that was reported later had ended earlier."""


class End(NamedTuple):
    outcome: Outcome
    node: str
    gang: str
    images: str
    placed_at: float


@dataclass(slots=True)
class _Disruption:
    """A gang's first pod to end without success."""

    seen_at: float
    peers: set[str]
    """The UIDs of the pods that had nodes then."""
    ended_at: float
    blamed: End | None


class PodEnds:
    def __init__(self) -> None:
        self.new: list[End] = []
        """Since the scheduler last looked."""
        self._disruptions: WeakKeyDictionary[Gang, _Disruption] = WeakKeyDictionary()

    def observe(self, pod: Pod, view: PodView | None, now: float, *, notes_success: bool) -> None:
        """Before the cache takes in that the pod has ended, is being deleted or is gone."""
        gang, old = pod.gang, pod.view
        if not (gang and pod.node) or old.finished or old.metadata.deletion_timestamp:
            return
        if view and result_of(view) == SUCCEEDED:
            if notes_success:
                self.new.append(_end(Outcome.SUCCEEDED, pod, gang, view))
            return
        outcome = _blame(gang, view) if view else None
        end = _end(outcome, pod, gang, view) if outcome and view else None
        ended_at = failed_at(view) if view and view.finished else math.inf
        first = self._disruptions.get(gang)
        if not (first and old.metadata.uid in first.peers and now < first.seen_at + PEER_SECONDS):
            peers = {each.view.metadata.uid for each in gang.pods.values() if each.node}
            self._disruptions[gang] = _Disruption(now, peers, ended_at, end)
        elif outcome is Outcome.REJECTED:
            pass  # No peer is the cause of that.
        elif first.blamed and first.blamed.outcome is Outcome.FAILED and ended_at < first.ended_at:
            self.new.append(first.blamed._replace(outcome=Outcome.WAS_NOT_FIRST))
            first.ended_at, first.blamed = ended_at, end
        else:
            return
        if end:
            self.new.append(end)


def images_of(view: PodView) -> str:
    """Without the commands, or the jobs of a sweep would all be unlike."""
    return digest_of([each.image for each in view.spec.containers])


def _end(outcome: Outcome, pod: Pod, gang: Gang, view: PodView) -> End:
    return End(outcome, view.spec.node_name, gang.key, images_of(view), pod.placed_at)


def _blame(gang: Gang, view: PodView) -> Outcome | None:
    """None if its end says nothing against its node."""
    if loss := loss_of(view):
        return Outcome.REJECTED if loss.rejected else None
    has_other_cause = gang.stuck or eviction_of(view) or exceeded_own_limit(view)
    return Outcome.FAILED if result_of(view) and not has_other_cause else None
