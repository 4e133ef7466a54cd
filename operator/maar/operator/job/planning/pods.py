"""A Job's pods, each reduced to what a plan reads."""

from collections.abc import Iterable
from enum import Enum, auto
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from maar.api import keys
from maar.api.times import parse_time
from maar.api.views import PodView
from maar.pods.evictions import Eviction, eviction_of, mark_in
from maar.pods.outcomes import Loss, exceeded_own_limit, exit_code_of, failed_at, loss_of, result_of
from maar.pods.stuck import Stuck, stuck_terminating

PENDING = "Pending"
RUNNING = "Running"
SUCCEEDED = "Succeeded"
FAILED = "Failed"
UNKNOWN = "Unknown"

# An object that is made and deleted during a gap in the watch never arrives.
EXPECTED_SECONDS = 60.0


class Presence(Enum):
    EXPECTED = auto()
    """Created, and not yet in the cache."""
    PRESENT = auto()
    DELETING = auto()
    GONE = auto()
    """Deleted, and remembered until the Job's status has taken account of it."""


_DELETED = (Presence.DELETING, Presence.GONE)
_FINISHED = (SUCCEEDED, FAILED)


class Member(Struct, frozen=True, gc=False, kw_only=True):
    name: str
    task: str
    index: int
    version: int
    """The Job's `status.version` when the pod was made."""
    retry: int
    """The Job's `status.retryCount` when the pod was made."""
    presence: Presence
    uid: str = ""
    group: str = ""
    created_at: float = 0
    phase: str = PENDING
    """Succeeded or Failed only as the workload's own result. A pod that is lost or deleted keeps
    the phase that it had before."""
    node: str = ""
    """Only where it bears on a plan, so that a bind alone is no news."""
    is_bound: bool = False
    """A change of this alone is no news either."""
    ready: bool = False
    restarts: int = 0
    exit_code: int | None = None
    cause: str = ""
    """The limit of its own that a failed pod exceeded."""
    ended: tuple[float, int] = (0, 0)
    """When it failed or was lost, to the second, and then the order in which that was seen."""
    loss: Loss | None = None
    stuck: Stuck | None = None
    """For a pod that is being deleted: what to say if it outstays its grace period."""
    scheduler: str = ""
    released: bool = False
    """Whoever deletes it says that this is no eviction."""
    eviction: Eviction | None = None
    """The scheduler's mark. Once the pod is departing, only if that is why."""

    @property
    def finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def departing(self) -> bool:
        return self.presence in _DELETED or self.loss is not None

    @property
    def is_deleted(self) -> bool:
        return self.presence in _DELETED


class KnownPods:
    """One Job's pods as the cache shows them, corrected by the controller's own writes."""

    def __init__(self) -> None:
        self._seen: dict[str, Member] = {}
        """By UID: a pod that is gone is remembered for a while, and may have a namesake."""
        self._expected: dict[str, Member] = {}
        """By name, since the watch can deliver a pod before its creation returns a UID."""
        self._gone: set[str] = set()
        self._order = count(1)

    @property
    def all_gone(self) -> bool:
        return len(self._gone) == len(self._seen)

    @property
    def is_expecting(self) -> bool:
        return bool(self._expected)

    def members(self, now: float) -> list[Member]:
        oldest = now - EXPECTED_SECONDS
        self._expected = {name: m for name, m in self._expected.items() if m.created_at > oldest}
        return [*self._seen.values(), *self._expected.values()]

    def observe(self, pod: PodView) -> bool:
        """Whether anything changed that a plan reads."""
        uid = pod.metadata.uid
        self._expected.pop(pod.metadata.name, None)
        self._gone.discard(uid)
        earlier = self._seen.get(uid)
        self._seen[uid] = member = _member_of(pod, earlier, next(self._order))
        return earlier is None or member != replace(earlier, is_bound=member.is_bound)

    def observe_gone(self, uid: str) -> None:
        if member := self._seen.get(uid):
            self._seen[uid] = replace(member, presence=Presence.GONE)
            self._gone.add(uid)

    def forget_gone(self, members: Iterable[Member]) -> bool:
        """Call it once the status has taken account of these. Returns whether any was gone."""
        gone = self._gone & {member.uid for member in members if member.presence is Presence.GONE}
        for uid in gone:
            del self._seen[uid]
        self._gone -= gone
        return bool(gone)

    def expect(self, member: Member) -> None:
        self._expected[member.name] = member

    def stop_expecting(self, name: str) -> None:
        self._expected.pop(name, None)

    def assume_deleted(self, uid: str) -> None:
        if (member := self._seen.get(uid)) and not member.is_deleted:
            self._seen[uid] = replace(member, presence=Presence.DELETING)


def _member_of(pod: PodView, earlier: Member | None, order: int) -> Member:
    """`earlier` is what was last known about the same pod."""
    metadata, status = pod.metadata, pod.status
    annotations = metadata.annotations
    loss = None if earlier and earlier.finished else loss_of(pod)
    deleting = metadata.deletion_timestamp is not None
    phase = status.phase
    eviction = _eviction(pod, earlier)
    if eviction and phase == FAILED and not deleting:
        loss = loss or Loss(eviction.reason, eviction.message)
    if deleting or pod.finished:
        phase = (None if loss else result_of(pod)) or (earlier.phase if earlier else RUNNING)
    # The cache may still deliver states from before the controller's own delete.
    deleting = deleting or (earlier is not None and earlier.is_deleted)
    has_failed = bool(loss) or phase == FAILED
    ended = earlier.ended if earlier else (0, 0)
    if has_failed and ended == (0, 0):
        ended = failed_at(pod), order
    containers = (*status.container_statuses, *status.init_container_statuses)
    return Member(
        name=metadata.name,
        task=annotations.get(keys.TASK_NAME) or metadata.labels.get(keys.TASK_NAME, ""),
        index=_number(metadata.name.rpartition("-")[2], default=-1),
        version=_number(annotations.get(keys.JOB_VERSION, ""), default=0),
        retry=_number(annotations.get(keys.JOB_RETRY_COUNT, ""), default=0),
        presence=Presence.DELETING if deleting else Presence.PRESENT,
        uid=metadata.uid,
        group=annotations.get(keys.GROUP_NAME, ""),
        created_at=parse_time(metadata.creation_timestamp) if metadata.creation_timestamp else 0,
        phase=phase,
        node=pod.spec.node_name if has_failed else "",
        is_bound=bool(pod.spec.node_name),
        ready=phase == RUNNING and all(each.ready for each in status.container_statuses),
        restarts=sum(each.restart_count for each in containers),
        exit_code=exit_code_of(pod) if status.phase == FAILED else None,
        cause=exceeded_own_limit(pod) if phase == FAILED else "",
        ended=ended,
        loss=loss,
        stuck=stuck_terminating(pod) if metadata.deletion_timestamp else None,
        scheduler=pod.spec.scheduler_name,
        released=keys.RELEASED in annotations or keys.OUT_OF_SYNC in annotations,
        eviction=eviction,
    )


def _eviction(pod: PodView, earlier: Member | None) -> Eviction | None:
    """The first sight of a pod's end settles whose doing it was."""
    if earlier and (earlier.departing or earlier.finished):
        return earlier.eviction
    if pod.finished or pod.metadata.deletion_timestamp:
        return eviction_of(pod)
    return mark_in(pod.metadata.annotations)


def _number(text: str, *, default: int) -> int:
    return int(text) if text.isdecimal() and len(text) <= 10 else default
