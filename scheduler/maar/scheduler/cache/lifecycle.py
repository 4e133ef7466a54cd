"""A gang's state machine. No other module assigns a gang's state or its clocks.

             admit             place              bound
    Pending ───────▶ Inqueue ─────────▶ Binding ────────▶ Running ─────▶ Finished
                      ▲   │               ▲  ▲              │  ▲
                      │   │ nominate      │  │ place        │  │ a stuck pod starts
                      │   ▼               │  │              ▼  │
                      │  Nominated ───────┘  └─────────── Degraded
                      │                                     │
                      └──────── no pod works any more ──────┘

The named transitions follow the scheduler's decisions. The others follow the pods, in `observe`,
which also makes a gang Running if the watch shows its binds before `bound` is called.
A gang that is Degraded, or Running and growing, can be nominated too.
"""

import math
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from maar.api.podgroup import GroupPhase
from maar.api.quantity import PODS, Amounts, raise_to
from maar.api.times import parse_time
from maar.config.arguments import AllocateArguments
from maar.scheduler.cache import checkpoint
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState, requests_of
from maar.scheduler.cache.reservations import Reservation
from maar.scheduler.cache.states import (
    Attempt,
    Backoff,
    Binding,
    Blocked,
    Claim,
    Degraded,
    Diagnosed,
    Finished,
    Inqueue,
    Nominated,
    Pending,
    Progress,
    Running,
)

_FIRST_BACKOFF_SECONDS = 2
_LONGEST_BACKOFF_SECONDS = 300
# A driver that is ready needs longer to make its pods than a controller does.
_CLAIM_FACTOR = 15


def admit(gang: Gang, *, pods_due: float, claims: bool) -> None:
    """With `claims`, its queue keeps its minResources until its pods are due."""
    gang.claim = Claim(gang.queue.name, gang.spec.resources if claims else {})
    _advance(gang, Inqueue(pods_due))


def nominate(cache: Cache, reservation: Reservation) -> None:
    """The reservation keeps the room that its victims are leaving."""
    cache.reserve(reservation)
    reservation.gang.state = Nominated(reservation.gang.progress)


def unreserve(cache: Cache, gang: Gang) -> None:
    """Whatever was reserved or freed for the gang is anybody's again."""
    gang.state = gang.progress
    cache.unreserve(gang)


def place(cache: Cache, gang: Gang, *, grants_rest: bool) -> None:
    """Pods were placed: its minimum, or more above that."""
    unreserve(cache, gang)
    granted = dict(gang.spec.resources) if grants_rest else _taken(gang)
    if gang.has_started and gang.claim.queue == gang.queue.name:
        raise_to(granted, gang.claim.granted)
        gang.claim = replace(gang.claim, granted=granted)
    else:
        gang.claim = Claim(gang.queue.name, granted)
    gang.blocked, gang.started_at = None, cache.now
    match gang.state:
        case Pending() | Inqueue() | Finished():
            gang.state = Binding(gang.spec.minimum)
        case Running(minimum) if minimum < gang.spec.minimum:
            gang.state = Binding(minimum)
        case Degraded(minimum):
            gang.state = Binding(minimum)
    follow_attempt(gang)


def follow_claim(gang: Gang, now: float, timing: AllocateArguments) -> None:
    """Gives up a running gang's claim on pods that do not come."""
    is_unresolvable = gang.diagnosed and gang.diagnosed.unresolvable
    if gang.claim.granted and not gang.working and (gang.has_members or is_unresolvable):
        # Others may take its quota now, so the claim must not come back.
        gang.claim = Claim()
    since = (gang.claim.since or now) if gang.working and gang.claimed else 0
    if since != gang.claim.since:
        gang.claim = replace(gang.claim, since=since)
    if now >= claim_deadline(gang, now, timing):
        gang.claim = Claim(gang.queue.name, _taken(gang))


def follow_attempt(gang: Gang) -> None:
    if not gang.placed:
        gang.attempt = None
        return
    attempt = gang.attempt or Attempt(min(pod.placed_at for pod in gang.placed.values()))
    if isinstance(gang.progress, Binding | Running):
        held, has = dict(attempt.held), gang.allocated
        # A pod that is leaving or stuck would count beside its replacement.
        if has.get(PODS) != gang.working:
            has = requests_of(pod for pod in gang.placed.values() if not pod.stuck)
        raise_to(held, has)
        attempt = replace(attempt, held=dict(sorted(held.items())))
    gang.attempt = attempt


def claim_deadline(gang: Gang, now: float, timing: AllocateArguments) -> float:
    """Its pods make no others before they are ready."""
    if not (since := gang.claim.since):
        return math.inf
    starts = (_ready_at(pod, now) for pod in gang.placed.values())
    ready_at = now if gang.waiting else max([since, *starts])
    return min(ready_at + _CLAIM_FACTOR * timing.claim_seconds, since + timing.reservation_seconds)


def hold_binds(gang: Gang, diagnosis: Diagnosis | None) -> None:
    """Says what its placed minimum waits for, or that it waits no longer."""
    if isinstance(state := gang.state, Binding) or (diagnosis and isinstance(state, Running)):
        gang.state = Binding(state.minimum, diagnosis)


def bound(gang: Gang) -> None:
    gang.backoff = None
    if isinstance(gang.state, Binding) and not (gang.state.diagnosis or gang.missing):
        gang.state = Running(gang.spec.minimum)


def release(cache: Cache, gang: Gang) -> None:
    """Its working pods were given up."""
    cache.unreserve(gang)
    gang.state = Inqueue(has_run=True)


def renew_repair(gang: Gang, now: float) -> None:
    """A subgroup was released to start elsewhere, and gets the whole time for that."""
    if isinstance(state := gang.state, Degraded):
        gang.state = replace(state, since=now)


def block(gang: Gang, now: float) -> Blocked:
    """Its minimum does not fit."""
    gang.blocked = gang.blocked or Blocked(now)
    return gang.blocked


def keep_place(gang: Gang, now: float) -> None:
    gang.blocked = replace(block(gang, now), keeps_place=True)


def expire_reservation(gang: Gang, now: float, *, pause_seconds: float) -> None:
    blocked = block(gang, now)
    gang.blocked = replace(
        blocked,
        expiries=blocked.expiries + 1,
        may_reserve_at=now + pause_seconds,
        keeps_place=False,
    )


def delay(gang: Gang, now: float, seconds: float, *, limit_seconds: float) -> Blocked:
    """Gangs that overran have put off its predicted start."""
    blocked = block(gang, now)
    seconds += blocked.delayed_seconds
    gang.blocked = replace(blocked, delayed_seconds=seconds, lends=seconds <= limit_seconds)
    return gang.blocked


def back_off(gang: Gang, reason: Reason, message: str, now: float) -> Backoff:
    failures = gang.backoff.failures if gang.backoff else 0
    seconds = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures, 16), _LONGEST_BACKOFF_SECONDS)
    gang.backoff = Backoff(failures + 1, now + seconds, reason, message)
    return gang.backoff


def diagnose(gang: Gang, diagnosis: Diagnosis | None, now: float) -> None:
    old, gang.diagnosis = gang.diagnosed, diagnosis
    if diagnosis is None:
        gang.diagnosed = None
    else:
        since = old.since if old and old.reason is diagnosis.reason else now
        gang.diagnosed = Diagnosed(diagnosis.reason, since, diagnosis.unresolvable)


def saved(gang: Gang) -> Callable[[], None]:
    """Returns what takes back every transition from now on."""
    time_limit, attempt = gang.time_limit, gang.attempt
    before = gang.state, gang.claim, gang.blocked, gang.backoff, gang.started_at
    diagnosed, expected = (gang.diagnosed, gang.diagnosis), gang.expected

    def restore() -> None:
        gang.state, gang.claim, gang.blocked, gang.backoff, gang.started_at = before
        (gang.diagnosed, gang.diagnosis), gang.expected = diagnosed, expected
        gang.time_limit, gang.attempt = time_limit, attempt

    return restore


def recover(cache: Cache, gang: Gang) -> None:
    """Takes over from whoever scheduled the gang's PodGroup so far. `observe` must follow."""
    stored = checkpoint.read(gang)
    cache.unreserve(gang)  # An earlier PodGroup of this name may have had one.
    gang.state = Nominated(stored.state) if stored.nominated else stored.state
    gang.blocked, gang.backoff = stored.blocked, stored.backoff
    gang.diagnosed, gang.diagnosis = stored.diagnosed, None
    gang.claim = stored.claim or Claim(gang.queue.name, _taken(gang))
    gang.started_at = stored.started_at or gang.started_at
    gang.expected, gang.attempt = stored.expected, stored.attempt or gang.attempt
    if stored.reservation:
        cache.reserve(checkpoint.reservation_of(cache, gang, stored.reservation))
    gang.is_recovered = True


def observe(gang: Gang, now: float, *, claim_seconds: float) -> None:
    """Follows a change to the gang's PodGroup or pods."""
    state = gang.progress
    if isinstance(state, Pending):
        state = _admitted_by_others(gang, pods_due=now + claim_seconds)
    if isinstance(state, Pending):
        return
    if gang.working:
        _advance(gang, _with_working_pods(gang, state, now))
    elif _is_finished(gang, state):
        _advance(gang, Finished())
    elif not isinstance(state, Inqueue) or state.has_run or gang.has_bound_pods:
        _advance(gang, Inqueue(has_run=True))
    else:
        _advance(gang, _awaiting_pods(gang, state, claim_seconds))


def _taken(gang: Gang) -> Amounts:
    """The part of minResources that its pods have taken."""
    to_come = gang.to_come
    return {name: amount - to_come.get(name, 0) for name, amount in gang.spec.resources.items()}


def _ready_at(pod: Pod, now: float) -> float:
    status = pod.view.status
    if (ready := status.condition("Ready")) is None:
        return now if status.phase == "Pending" else 0
    since = ready.last_transition_time
    return now if ready.status != "True" else parse_time(since) if since else 0


def _advance(gang: Gang, state: Progress) -> None:
    gang.state = Nominated(state) if gang.nominated else state


def _admitted_by_others(gang: Gang, *, pods_due: float) -> Progress:
    """By a client that wrote its status, or bound its pods."""
    status = gang.group and gang.group.status
    if status and status.phase not in (None, GroupPhase.PENDING):
        return checkpoint.state_by_status(gang, status, pods_due=pods_due)
    # Pods that were bound before the group was made may be of an earlier attempt.
    is_bound = status and gang.has_bound_pods and gang.started_at > gang.created
    return Inqueue(has_run=True) if is_bound else Pending()


def _awaiting_pods(gang: Gang, state: Inqueue, claim_seconds: float) -> Inqueue:
    """Its quota is kept for as long as pods keep coming."""
    if gang.pods and not gang.has_members:
        newest = max(pod.created for pod in gang.pods.values())
        if newest < state.pods_due < newest + claim_seconds:
            return replace(state, pods_due=newest + claim_seconds)
    return state


def _with_working_pods(gang: Gang, state: Progress, now: float) -> Progress:
    wanted = gang.spec.minimum
    if not gang.missing:
        if isinstance(state, Binding) and not all(pod.is_bound for pod in gang.placed.values()):
            return state
        return Running(wanted)
    met = state.minimum if isinstance(state, Binding | Running | Degraded) else wanted
    if met < wanted and met <= wanted + gang.surplus:
        return Running(met)
    if not (gang.waiting or gang.stuck):
        return Degraded(met)
    since = state.since if isinstance(state, Degraded) else None
    return Degraded(met, min(since or math.inf, now))


def _is_finished(gang: Gang, state: Progress) -> bool:
    if gang.waiting or gang.placed:
        return False
    pods = Counter(pod.state for pod in gang.pods.values())
    ended = pods[PodState.SUCCEEDED] + pods[PodState.FAILED]
    if ended + pods[PodState.GONE] < pods.total() or gang.unreplaced():
        return False
    if isinstance(state, Finished) and not ended:
        return True  # Some groups outlive their pods, and have no more work to come.
    # A pod that was stopped has no result, however its containers exited.
    is_cut_short = pods[PodState.GONE] and gang.missing > pods[PodState.FAILED]
    has_run = not isinstance(state, Inqueue) or state.has_run
    return bool((ended or (has_run and gang.spec.succeeded)) and not is_cut_short)
