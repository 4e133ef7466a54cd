"""The gangs of the real cluster: which wait, which are whole, and which hold nodes in between."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.api.quantity import CPU
from maar.api.views import PodView
from maar.operator.podgroup.adapters.registry import Membership
from maar.pods.requests import pod_requests
from maar.simulate.jobs import OVER


class State(Enum):
    WAITING = auto()
    HOLDING = auto()
    SUCCEEDED = auto()
    OVER = auto()
    """It failed, or is being deleted."""


def state_of(pod: PodView) -> State:
    if pod.metadata.deletion_timestamp or pod.status.phase == "Failed":
        return State.OVER
    if pod.finished:
        return State.SUCCEEDED
    return State.HOLDING if pod.spec.node_name else State.WAITING


@dataclass(slots=True, eq=False)
class Member:
    """A pod. Its times are when the changes were seen."""

    body: Object
    view: PodView
    arrived: float
    gang: "Gang | None" = None
    """None for the pod of a scheduler that is not followed."""
    state: State = State.WAITING
    bound: float | None = None
    ran_from: float | None = None
    """Since when it has had a node, and its gang has been whole."""
    ended: float | None = None
    at_start: Object | None = None
    """The pod as it was then, if it was running."""
    is_gone: bool = False

    @property
    def task(self) -> str:
        return self.view.metadata.annotations.get(keys.TASK_NAME, "")

    @property
    def usage(self) -> dict[str, float]:
        """Its devices, and its CPUs in cores."""
        requests = pod_requests(self.view.spec).items()
        return {r: n / 1000 if r == CPU else n for r, n in requests if r == CPU or "/" in r}


@dataclass(slots=True, eq=False)
class Gang:
    key: str
    """Of its PodGroup."""
    name: str
    """Of what its user made: a Job, a PodGroup or a pod."""
    arrived: float
    group: Object | None = None
    """As last seen, or as Maar would make it."""
    is_stored: bool = False
    """The cluster has that PodGroup now."""
    membership: Membership | None = None
    job: Object | None = None
    members: dict[Member, None] = field(default_factory=dict)
    counts: Counter[State] = field(default_factory=Counter)
    ready: Counter[str] = field(default_factory=Counter)
    """By task, the pods that hold a node or have succeeded in this attempt."""
    is_whole: bool = False
    was_running: bool = False
    """Before it was followed."""
    started: float | None = None
    whole_since: float | None = None
    last_bound: float | None = None
    last_ended: float = 0

    @property
    def spec(self) -> Object:
        return dict((self.group or {}).get("spec", {}))

    @property
    def annotations(self) -> dict[str, str]:
        return dict((self.group or {}).get("metadata", {}).get("annotations", {}))

    @property
    def queue(self) -> str:
        return str(self.spec.get("queue") or keys.DEFAULT_QUEUE)

    @property
    def minimum(self) -> int:
        return max(int(self.spec.get("minMember", 1)), 1)

    @property
    def job_key(self) -> str:
        metadata = (self.group or {}).get("metadata", {})
        for owner in metadata.get("ownerReferences", ()):
            if (owner["apiVersion"], owner["kind"]) == (kinds.JOB.api_version, kinds.JOB.name):
                return kinds.object_key(metadata["namespace"], owner["name"])
        return ""

    @property
    def is_live(self) -> bool:
        """It has pods that wait or run, or is a Job that has yet to get them."""
        if self.counts[State.WAITING] or self.counts[State.HOLDING]:
            return True
        phase = (self.job or {}).get("status", {}).get("state", {}).get("phase")
        return bool(self.job and self.is_stored and not self.members and phase not in OVER)

    @property
    def waits(self) -> bool:
        has_unplaced = bool(self.counts[State.WAITING]) or not self.members
        return has_unplaced and self.is_live and not self.is_whole

    @property
    def is_split(self) -> bool:
        return bool(self.group and self.counts[State.HOLDING] and not self.is_whole)

    @property
    def holders(self) -> list[Member]:
        return [each for each in self.members if each.state is State.HOLDING]

    def ran_after(self, moment: float) -> bool:
        """Whether it is whole, or has become so since, if only for a while."""
        return self.is_whole or (self.whole_since is not None and self.whole_since >= moment)

    def add(self, member: Member) -> None:
        self.members[member] = None
        self.counts[member.state] += 1
        self.ready[member.task] += member.state in (State.HOLDING, State.SUCCEEDED)

    def remove(self, member: Member, *, keep_success: bool = False) -> None:
        """A controller may delete the pods that have succeeded while the others run on."""
        del self.members[member]
        self.counts[member.state] -= 1
        counted = (State.HOLDING,) if keep_success else (State.HOLDING, State.SUCCEEDED)
        self.ready[member.task] -= member.state in counted

    def judge(self) -> None:
        """After a change to its members or to its group."""
        if not (self.counts[State.HOLDING] or self.counts[State.SUCCEEDED]):
            self.ready.clear()
        by_task = self.spec.get("minTaskMember", {})
        tasks_apply = sum(by_task.values()) <= self.minimum
        is_whole = (
            self.group is not None
            and self.ready.total() >= self.minimum
            and not (tasks_apply and any(self.ready[task] < n for task, n in by_task.items()))
        )
        if is_whole and not self.is_whole:
            self.whole_since = self.arrived if self.last_bound is None else self.last_bound
            self.started = self.whole_since if self.started is None else self.started
            for each in self.holders:
                each.ran_from = self.whole_since if each.ran_from is None else each.ran_from
        self.is_whole = is_whole
