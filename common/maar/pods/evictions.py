"""The mark by which the scheduler tells a victim's owner that the eviction is its doing."""

from collections.abc import Mapping
from enum import StrEnum

import msgspec

from maar.api import keys
from maar.api.views import PodView
from maar.pods.outcomes import FAILED, deleted_at, ended_at

MARK_AGAIN_SECONDS = 15
"""The scheduler renews a mark that is older before it evicts the pod."""

# A mark that a scheduler left behind explains nothing later. Both allow for clocks that differ.
_SECONDS_BEFORE = 30
_SECONDS_AFTER = 60
_LONGEST_MARK = 2048


class EvictionReason(StrEnum):
    PREEMPTED = "Preempted"
    """For another gang, by priority or by share."""
    MOVED = "Moved"
    NODE_RESERVATION = "NodeReservation"
    TIME_LIMIT = "TimeLimit"
    """The only one that ends a Job."""


class Eviction(msgspec.Struct, frozen=True):
    at: float
    reason: EvictionReason
    message: str

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def decode_eviction(text: str | None) -> Eviction | None:
    if not text or len(text) > _LONGEST_MARK:
        return None
    try:
        return msgspec.json.decode(text, type=Eviction)
    except msgspec.DecodeError:
        return None


def mark_in(annotations: Mapping[str, str]) -> Eviction | None:
    return decode_eviction(annotations.get(keys.EVICTED))


def eviction_of(pod: PodView) -> Eviction | None:
    """Its mark, if that explains why the pod is being deleted or has failed.

    A gang's members often fail as soon as the first of them is stopped, before their own turn.
    """
    metadata = pod.metadata
    if not (mark := mark_in(metadata.annotations)):
        return None
    if metadata.deletion_timestamp:
        # The kubelet's last delete takes the grace period away, and may move the time too.
        began = deleted_at(pod) - (metadata.deletion_grace_period_seconds or 0)
    elif pod.status.phase == FAILED:
        began = ended_at(pod)
    else:
        return None
    return mark if -_SECONDS_BEFORE <= began - mark.at <= _SECONDS_AFTER else None
