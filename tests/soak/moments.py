"""The moments, between two of the scheduler's requests, that faults are aimed at.

The referee says when one has come, so a fault that strikes beside it is not counted.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.claims import consumers_of

# A Job's name begins with the way in which its pods ask for devices.
_WITH_CLAIMS = "^(template|extended)-"


@dataclass(frozen=True)
class Moment:
    name: str
    call: tuple[str, str]
    names: str
    """It lasts while the calls for the objects with these names are held back."""
    is_now: Callable
    needs_claims: bool = False


def _is_evicted_in_part(referee):
    members = referee.members.values()
    holders = {each.job for each in members if each.holds_its_place}
    losers = {each.job for each in members if not each.holds_its_place}
    return any(referee.victims[job] for job in holders & losers)


def _has_room_been_made(referee):
    members = referee.members.values()
    is_awaited = any(each.nominated and not each.node for each in members)
    return is_awaited and any(referee.victims[each.job] for each in members)


def _allocations_by_gang(referee):
    """For each pod that is not bound, whether it has its devices."""
    served = {uid for claim in referee.claims.values() for uid in consumers_of(claim)}
    gangs = defaultdict(set)
    for member in referee.members.values():
        if not member.node:
            gangs[member.job].add(member.uid in served)
    return gangs.values()


BETWEEN_EVICTIONS = Moment(
    "between two evictions",
    ("post", "pods/eviction"),
    # The first partition loses a part, and the second nothing.
    "-victim-worker-[2-9]$",
    _is_evicted_in_part,
)
AFTER_EVICTIONS = Moment(
    "between eviction and bind", ("post", "pods/binding"), "-rival-", _has_room_been_made
)
BETWEEN_ALLOCATIONS = Moment(
    "between two allocations",
    ("put", "resourceclaims/status"),
    f"{_WITH_CLAIMS}.*-worker-[1-9]-",
    lambda referee: {True, False} in _allocations_by_gang(referee),
    needs_claims=True,
)
AFTER_ALLOCATIONS = Moment(
    "between allocation and bind",
    ("post", "pods/binding"),
    _WITH_CLAIMS,
    lambda referee: {True} in _allocations_by_gang(referee),
    needs_claims=True,
)
MOMENTS = (BETWEEN_EVICTIONS, AFTER_EVICTIONS, BETWEEN_ALLOCATIONS, AFTER_ALLOCATIONS)
