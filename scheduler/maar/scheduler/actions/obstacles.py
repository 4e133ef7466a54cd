"""What keeps a gang waiting however much room there is."""

from collections import Counter
from dataclasses import dataclass

from maar.api import keys
from maar.api.queue_access import closed_to_namespace, closed_to_priority_class
from maar.pods.stuck import Stuck
from maar.scheduler.actions.budgets import over_budget
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import PodState
from maar.scheduler.cache.queues import NO_QUEUE, Queue
from maar.scheduler.placement.quota import OverQuota, exceeds_own_limits

# A cycle takes time for each, and nothing else runs meanwhile: not even the Lease's renewal.
_MOST_SHAPES = 1000
_MOST_TASKS_NAMED = 8


@dataclass(frozen=True)
class MissingMembers(Cause):
    minimum: int
    count: int
    by_task: dict[str, int]
    subgroups: str
    gated: int
    gate: str
    """What the first of the pods waits for that are held back by something else."""
    stuck: Stuck | None
    stuck_pod: str

    @property
    def substance(self) -> object:
        stuck = self.stuck_pod, self.stuck and self.stuck.reason.value
        return "members", self.gate or bool(self.gated), *stuck

    def __str__(self) -> str:
        tasks = [f'{count} of task "{task}"' for task, count in self.by_task.items()]
        lacking = (
            ", ".join(tasks[:_MOST_TASKS_NAMED]) or self.count or "some subgroup is incomplete"
        )
        gated = f"; {self.gated} have scheduling gates" if self.gated else ""
        gated += f"; {self.gate}" if self.gate else ""
        stuck = f"; {self.stuck.message}" if self.stuck else ""
        return f"the minimum of {self.minimum} lacks pods: {lacking}{self.subgroups}{gated}{stuck}"


def obstacle(gang: Gang) -> Diagnosis | None:
    if gang.group is None:
        message = f'PodGroup "{gang.key}" does not exist; create it'
        return Diagnosis(Reason.GROUP, message, unresolvable=True)
    if gang.spec.missing_source:
        return Diagnosis(Reason.GROUP, gang.spec.missing_source, unresolvable=True)
    if unsupported := gang.spec.unsupported or _too_varied(gang):
        return Diagnosis(Reason.UNSUPPORTED, unsupported, unresolvable=True)
    if fault := _queue_fault(gang):
        return Diagnosis(Reason.QUEUE, fault, EventType.QUEUES, unresolvable=True)
    if diagnosis := over_budget(gang):
        return diagnosis
    for queue in dict.fromkeys((gang.queue, gang.charged)):
        if queue.spec.dequeue_strategy == "fifo" and _is_behind(gang, queue):
            message = f'queue "{queue.name}" is first in, first out, and a gang ahead waits'
            hints = EventType.QUOTA | EventType.QUEUES | EventType.SHARES | EventType.NODES
            return Diagnosis(Reason.TURN, message, hints)
    return None


def _is_behind(gang: Gang, queue: Queue) -> bool:
    pending = gang.queue.pending
    if gang not in pending or gang.nominated:
        return False
    ahead = (other for other in pending if other.rank < gang.rank and _could_start(other))
    if queue is gang.queue:
        # Or a tenant could hold up the others by a cap of its own.
        return not all(map(exceeds_own_limits, ahead))
    return any(other.charged is queue for other in ahead)


def missing_members(gang: Gang) -> Diagnosis:
    by_task = {task: n - gang.waiting_by_task[task] for task, n in gang.missing_by_task.items()}
    cause = MissingMembers(
        gang.spec.minimum,
        max(gang.missing - len(gang.waiting), 0),
        {task: count for task, count in by_task.items() if count > 0},
        _subgroups_lacking(gang),
        sum(pod.state is PodState.GATED and not pod.gate for pod in gang.pods.values()),
        min((pod.gate for pod in gang.pods.values() if pod.gate), default=""),
        gang.first_stuck(),
        min(gang.stuck, default=""),
    )
    return Diagnosis(Reason.MEMBERS, cause)


def _subgroups_lacking(gang: Gang) -> str:
    complete = (s for s in gang.subjobs.values() if gang.lack_of(s) <= len(s.waiting))
    counts = Counter(subjob.key.place for subjob in complete)
    for place, policy in enumerate(gang.spec.policies):
        if counts[place] < policy.minimum:
            wanted = f"{policy.minimum} subgroups of {policy.size} pods"
            return f'; subGroupPolicy "{policy.name[:63]}" needs {wanted}, and has {counts[place]}'
    return ""


def _too_varied(gang: Gang) -> str:
    if len(gang.shapes) <= _MOST_SHAPES:
        return ""
    if (count := len({pod.shape for pod in gang.waiting.values()})) <= _MOST_SHAPES:
        return ""
    return (
        f"its pods have {count} different sets of resources, images and placement rules, and the"
        f" limit is {_MOST_SHAPES}: make more of them alike, or split the gang"
    )


def _could_start(gang: Gang) -> bool:
    """One that never can has no place in its queue's order."""
    cause = gang.diagnosis and gang.diagnosis.cause
    if isinstance(cause, OverQuota) and cause.need > cause.limit.most:
        return False
    return not ((gang.diagnosed and gang.diagnosed.unresolvable) or _queue_fault(gang))


def _queue_fault(gang: Gang) -> str:
    queue, namespace = gang.queue, gang.namespace
    if (own := gang.namespace_queue) and own.fault and not (own.anchor and gang.is_broken):
        return own.fault
    if queue.name == NO_QUEUE:
        return f'queue "{gang.spec.queue}" does not allow namespace "{namespace}"'
    if queue.resource is None:
        return f'queue "{queue.name}" does not exist; create it'
    # Closing a queue lets its work finish, which a broken gang could not.
    if not (queue.is_open or gang.is_broken):
        return f'queue "{queue.name}" is {queue.resource.state}; open it'
    path = queue.resources
    if closed := closed_to_namespace(path, namespace):
        listing = keys.ALLOWED_NAMESPACES
        return f'queue "{closed.key}" does not list namespace "{namespace}" in {listing}'
    classes = {pod.view.spec.priority_class_name for pod in gang.waiting.values()}
    classes.add(gang.spec.priority_class)
    for name in sorted(classes - {""}):
        if closed := closed_to_priority_class(path, name, namespace):
            listing = keys.ALLOWED_PRIORITY_CLASSES
            return f'queue "{closed.key}" does not list PriorityClass "{name}" in {listing}'
    return ""
