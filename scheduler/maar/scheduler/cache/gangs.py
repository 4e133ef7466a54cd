"""A gang: a PodGroup and the pods that name it."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import TYPE_CHECKING, Any

from maar.api import keys
from maar.api.kinds import object_key, split_key
from maar.api.podgroup import PodGroup
from maar.api.quantity import PODS, Amounts, add_to
from maar.api.revocable import ANY_ZONE, is_revocable
from maar.pods.outcomes import ended_at
from maar.pods.programs import Program
from maar.pods.stuck import Stuck
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gang_spec import GangSpec, SubGroup
from maar.scheduler.cache.past_runs import PastRuns
from maar.scheduler.cache.pods import Pod, PodState, requests_of
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.cache.states import (
    Admission,
    Attempt,
    Backoff,
    Binding,
    Blocked,
    Claim,
    Degraded,
    Diagnosed,
    Expected,
    Inqueue,
    Nominated,
    Pending,
    Progress,
    Running,
    State,
    TimeLimit,
)
from maar.scheduler.cache.subjobs import Standings, SubJob, SubJobKey, include

if TYPE_CHECKING:
    from maar.scheduler.cache.queues import Queue


@dataclass(slots=True, weakref_slot=True, eq=False)
class Gang:
    """It lives while its PodGroup or any of its pods does."""

    key: str
    queue: "Queue"
    namespace: str = field(init=False)
    group: PodGroup | None = None
    namespace_queue: "Queue | None" = None
    """It bears on no other namespace. See `namespace_queues.py`."""
    spec: GangSpec = field(default_factory=GangSpec)
    complaints: list[str] = field(default_factory=list)
    """About its annotations, and not reported yet."""
    created: float = 0.0
    priority: int = 0
    admission: Admission | None = None
    """It counts only while the gang has a pod on a node."""
    rank: tuple[Any, ...] = ()
    """Its place among its queue's gangs, lowest first, as of when it was last queued."""

    granted_seconds: float = math.inf
    """The time limit that its next attempt gets, by its own word or its queue's."""
    limit_fault: str = ""
    """Why it gets none, and cannot start."""
    time_limit: TimeLimit | None = None
    """That of its running attempt."""
    kept_off: frozenset[tuple[str, float]] = frozenset()
    """The NodeReservations that its waiting pods must keep out of, each with a grace period."""

    pods: dict[str, Pod] = field(default_factory=dict)
    waiting: dict[str, Pod] = field(default_factory=dict)
    placed: dict[str, Pod] = field(default_factory=dict)
    subjobs: dict[SubJobKey, SubJob] = field(default_factory=dict)
    standings: Standings | None = None
    """From its first subgroup on."""
    stuck: dict[str, Stuck] = field(default_factory=dict)
    """By the pod's key."""
    working: int = 0
    """How many of its placed pods are not stuck."""
    counted: Counter[str] = field(default_factory=Counter)
    """By task, the pods that count toward the minimum: those working, and those that succeeded."""
    waiting_by_task: Counter[str] = field(default_factory=Counter)
    shapes: Counter[Shape] = field(default_factory=Counter)
    """Of the pods that wait or are on a node."""
    allocated: Amounts = field(default_factory=dict)
    """What its pods take on nodes."""
    finite: Amounts = field(default_factory=dict)
    """The part of that which is expected to end."""
    asked: Amounts = field(default_factory=dict)
    """What its waiting pods ask for."""
    sharing: Counter[str] = field(default_factory=Counter)
    """How many of those share each allocation. `asked` has its charge once."""
    spent: Amounts = field(default_factory=dict)
    """What its finished pods took."""

    started_at: float = 0.0
    """When the last of its pods was placed."""
    may_evict_at: float = 0.0
    """A long search for victims that found none is not repeated before then."""

    # `run_times.py` keeps these.
    program: Program | None = None
    runs_by_namespace: Mapping[str, PastRuns] | None = None
    expected: Expected | None = None

    # Only `lifecycle.py` assigns these, but that the cache asks for a new PodGroup's recovery.
    is_recovered: bool = False
    state: State = field(default_factory=Pending)
    claim: Claim = field(default_factory=Claim)
    attempt: Attempt | None = None
    blocked: Blocked | None = None
    backoff: Backoff | None = None
    diagnosed: Diagnosed | None = None
    diagnosis: Diagnosis | None = None
    """Why its last cycle failed. None until this scheduler has tried it."""

    def __post_init__(self) -> None:
        self.namespace = split_key(self.key)[0]

    @property
    def progress(self) -> Progress:
        """Its state, whether or not it is nominated."""
        return self.state.previous if isinstance(self.state, Nominated) else self.state

    @property
    def nominated(self) -> bool:
        return isinstance(self.state, Nominated)

    @property
    def admitted(self) -> bool:
        return not isinstance(self.progress, Pending)

    @property
    def has_run(self) -> bool:
        state = self.progress
        return state.has_run if isinstance(state, Inqueue) else not isinstance(state, Pending)

    @property
    def has_started(self) -> bool:
        """In its present attempt."""
        return isinstance(self.progress, Binding | Running | Degraded)

    @property
    def pods_due(self) -> float:
        return state.pods_due if isinstance(state := self.progress, Inqueue) else 0

    @property
    def bind_diagnosis(self) -> Diagnosis | None:
        return self.state.diagnosis if isinstance(self.state, Binding) else None

    @property
    def is_broken(self) -> bool:
        """It is Degraded, and a replacement waits or a pod is stuck."""
        return isinstance(state := self.progress, Degraded) and state.since is not None

    @property
    def has_bound_pods(self) -> bool:
        return bool(self.placed or self.spent.get(PODS))

    @property
    def is_revocable(self) -> bool:
        """Whether all its pods may use a revocable zone. Until it has any, its PodGroup tells."""
        if self.shapes or self.group is None:
            return bool(self.shapes) and all(each.is_revocable for each in self.shapes)
        return is_revocable(self.group.metadata.annotations)

    @property
    def stand_in_annotations(self) -> dict[str, str]:
        """For a pod that stands for one to come."""
        return {keys.REVOCABLE_ZONE: ANY_ZONE} if self.is_revocable else {}

    @property
    def job(self) -> str:
        """The key of the PodGroup's owner, if it has one."""
        owners = self.group.metadata.owner_references if self.group else []
        return object_key(self.namespace, owners[0].name) if owners else ""

    @property
    def surplus(self) -> int:
        """How far it is above its minimum, or below when negative."""
        spec = self.spec
        return sum(self.counted.values()) + sum(spec.succeeded.values()) - spec.root.minimum

    def task_surplus(self, task: str) -> int:
        counted = self.counted.get(task, 0) + self.spec.succeeded.get(task, 0)
        return counted - leaf.minimum if (leaf := self.spec.root.children.get(task)) else counted

    @property
    def missing_by_task(self) -> dict[str, int]:
        tasks = self.spec.root.children
        return {task: -surplus for task in tasks if (surplus := self.task_surplus(task)) < 0}

    @property
    def missing(self) -> int:
        """The pods that must still be placed, together, to reach the minimum."""
        missing = self._missing_in(self.spec.root, self.surplus)
        return max(missing, self._missing_in_subjobs()) if self.spec.policies else missing

    @property
    def missing_by_policy(self) -> dict[int, int]:
        """By its place, how many more whole subgroups it needs. Negative if some are spare."""
        missing = {place: each.minimum for place, each in enumerate(self.spec.policies)}
        for lack, place, count in self._lacks():
            missing[place] -= 0 if lack else count
        return missing

    def lack_of(self, subjob: SubJob) -> int:
        return subjob.lack(sum(self.spec.succeeded.values()))

    def broken_subjobs(self) -> list[SubJob]:
        """Those that have members on nodes, and wait for a replacement."""
        begun = (each for each in self.subjobs.values() if each.placed and each.waiting)
        return sorted(filter(self.lack_of, begun), key=lambda each: each.order)

    def _current_subjobs(self) -> list[SubJob]:
        """After an edit of the policies, the pods are sorted anew one by one."""
        count = len(self.spec.policies)
        return [each for each in self.subjobs.values() if each.key.place < count]

    def _missing_in_subjobs(self) -> int:
        missing, wanted = 0, [each.minimum for each in self.spec.policies]
        for lack, place, count in sorted(self._lacks()):
            missing += lack * (taken := min(count, wanted[place]))
            wanted[place] -= taken
        unborn = sum(n * each.size for n, each in zip(wanted, self.spec.policies, strict=True))
        return missing + max(unborn - sum(self.spec.succeeded.values()), 0)

    def _lacks(self) -> list[tuple[int, int, int]]:
        """A number of pods, the place of a policy, and how many of its subgroups lack so many."""
        gone = sum(self.spec.succeeded.values())
        counts = self.standings.counts(len(self.spec.policies)) if self.standings else []
        return [(each.lack(gone), each.place, count) for each, count in counts]

    def _missing_in(self, group: SubGroup, surplus: int) -> int:
        below = 0
        for name, child in group.children.items():
            counted = self.counted.get(name, 0) + self.spec.succeeded.get(name, 0)
            below += self._missing_in(child, counted - child.minimum)
        return below if below > -surplus else -surplus

    def is_completed_by(self, pods: Counter[str]) -> bool:
        """Whether so many more pods of each task would bring it to its minimum."""
        return sum(pods.values()) >= -self.surplus and all(
            pods[task] >= -self.task_surplus(task) for task in self.spec.root.children
        )

    @property
    def has_members(self) -> bool:
        """Whether enough pods exist to reach the minimum."""
        if not self.spec.policies:
            return self.is_completed_by(self.waiting_by_task)
        usable, missing = self.waiting_by_task.copy(), self.missing_by_policy
        for subjob in self._current_subjobs():
            if (lack := self.lack_of(subjob)) > len(subjob.waiting):
                usable.subtract(subjob.waiting_by_task)
            elif lack:
                missing[subjob.key.place] -= 1
        gone = sum(self.spec.succeeded.values())
        unborn = sum(max(n, 0) * self.spec.policies[place].size for place, n in missing.items())
        return self.is_completed_by(usable) and unborn <= gone

    @property
    def is_stuck(self) -> bool:
        """It has started, and stuck pods keep it below its minimum."""
        if not (self.stuck and self.missing and self.has_run):
            return False
        return isinstance(self.progress, Degraded) if self.working else not self.has_members

    def is_backing_off(self, now: float) -> bool:
        return self.backoff is not None and now < self.backoff.until

    def first_stuck(self) -> Stuck | None:
        """Its message counts the others too."""
        if not self.stuck:
            return None
        first, more = self.stuck[min(self.stuck)], len(self.stuck) - 1
        others = f"; {more} more {'pod is' if more == 1 else 'pods are'} stuck" if more else ""
        return first._replace(message=first.message + others)

    def unreplaced(self) -> list[Pod]:
        """Its lost pods that are still there, and after whose end no other pod was made."""
        gone = (pod for pod in self.pods.values() if pod.state is PodState.GONE)
        if not (lost := [pod for pod in gone if not pod.view.metadata.deletion_timestamp]):
            return []
        newest = max(
            (pod.created for pod in self.pods.values() if pod.state is not PodState.GONE), default=0
        )
        return [pod for pod in lost if newest < ended_at(pod.view) or newest <= pod.created]

    @property
    def to_come(self) -> Amounts:
        """The part of minResources that no pod has taken yet."""
        if not (self.allocated or self.spent or self.spec.succeeded):
            return dict(self.spec.resources)
        # Members that succeeded and are gone are taken to have had equal parts of it.
        gone, minimum, rest = sum(self.spec.succeeded.values()), self.spec.minimum, {}
        for name, amount in self.spec.resources.items():
            taken = self.allocated.get(name, 0) + self.spent.get(name, 0)
            if (left := amount - taken - amount * gone // minimum) > 0:
                rest[name] = left
        return rest

    @property
    def claimed(self) -> Amounts:
        """The part of `to_come` that it was granted, and that its queue's caps allow."""
        claimed = {}
        for name, amount in self.to_come.items() if self.claim.queue == self.queue.name else ():
            amount -= max(self.spec.resources[name] - self.claim.granted.get(name, 0), 0)
            for queue in self.charged.path:
                if name in queue.capability:
                    amount = min(amount, queue.capability[name] - self.allocated.get(name, 0))
            if amount > 0:
                claimed[name] = amount
        return claimed

    @property
    def next_need(self) -> Amounts:
        """Roughly what it would take next: its minimum, or else one more pod."""
        missing = self.missing
        if missing and (to_come := self.to_come):
            return to_come
        if missing == len(self.waiting):
            return {name: amount for name, amount in self.asked.items() if amount}
        return requests_of(map(self.waiting.__getitem__, nsmallest(missing or 1, self.waiting)))

    def name_for(self, namespace: str) -> str:
        """In a message on that namespace's objects. Tenants read each other's names nowhere."""
        return self.job or self.key if namespace == self.namespace else "another gang"

    @property
    def charged(self) -> "Queue":
        """The lowest queue that counts it. Its NamespaceQueue may have moved away, or gone."""
        own = self.namespace_queue
        return own if own and own.anchor is self.queue else self.queue

    def add(self, pod: Pod, subjob: SubJobKey | None) -> None:
        """While the pod is GONE, as for `remove`."""
        self.pods[pod.key] = pod
        if subjob:
            pod.subjob = self.subjobs.setdefault(subjob, SubJob(subjob))
            pod.subjob.pods += 1
            self._note(pod.subjob)

    def remove(self, pod: Pod) -> None:
        del self.pods[pod.key]
        if subjob := pod.subjob:
            pod.subjob, subjob.pods = None, subjob.pods - 1
            self._note(subjob)
            if not subjob.pods:
                del self.subjobs[subjob.key]

    def _note(self, subjob: SubJob) -> None:
        self.standings = self.standings or Standings()
        self.standings.changed.add(subjob)

    def count_shape(self, pod: Pod, sign: int) -> None:
        """No Statement changes this for good, so it is apart from `count`."""
        if pod.node or pod.state is PodState.WAITING:
            self.shapes[pod.shape] += sign
            if not self.shapes[pod.shape]:
                del self.shapes[pod.shape]

    def count(self, pod: Pod, sign: int) -> None:
        """Adds the pod's present state to the tallies, or takes it out."""
        if pod.subjob:
            pod.subjob.count(pod, sign)
            self._note(pod.subjob)
        state = pod.state
        if state is PodState.WAITING:
            include(self.waiting, pod, sign)
            self.waiting_by_task[pod.task] += sign
            add_to(self.asked, pod.shape.requests, sign)
            for holder, charge in pod.shape.shared.items():
                self._share(holder, charge, sign)
        elif state is PodState.PLACED:
            include(self.placed, pod, sign)
            if not pod.stuck:
                self.working += sign
                self.counted[pod.task] += sign
        elif state is PodState.SUCCEEDED or state is PodState.FAILED:
            add_to(self.spent, pod.shape.requests, sign)
            if state is PodState.SUCCEEDED:
                self.counted[pod.task] += sign

    def _share(self, holder: str, charge: Amounts, sign: int) -> None:
        # While its pods get new shapes one by one, they tell of different charges.
        key = f"{holder}{charge}"
        self.sharing[key] += sign
        if self.sharing[key] == (sign > 0):
            add_to(self.asked, charge, sign)
        if not self.sharing[key]:
            del self.sharing[key]
