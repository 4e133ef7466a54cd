"""Turns what has happened to a Job's pods into the actions that its policies ask for.

An event is a difference between the pods and the record, so one that happened while the
controller was down is still found. The same write that records it also sets its timer, or
carries out its action, so it is found once.
"""

import math
from collections.abc import Iterable, Mapping

from maar.api.job import JobAction, JobEvent, Task
from maar.api.podgroup import PodGroup
from maar.api.times import parse_duration
from maar.jobs.partitions import whole_partitions
from maar.jobs.pods import pod_name
from maar.jobs.policies import policy_for
from maar.operator.job.planning import evictions
from maar.operator.job.planning.losses import describe_loss, rejected_and_due, was_rejected
from maar.operator.job.planning.phases import Cause, Notice, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts, TaskPods
from maar.operator.job.planning.podgroup import is_split, stuck_cause
from maar.operator.job.planning.pods import PENDING, RUNNING, Presence
from maar.operator.job.planning.record import Indexes, Timer, no_indexes
from maar.operator.job.planning.transitions import has_enough_successes
from maar.pods.evictions import EvictionReason
from maar.pods.stuck import StuckReason

Timers = dict[Timer, set[int]]

_TARGETED = (JobAction.RESTART_TASK, JobAction.RESTART_PARTITION, JobAction.RESTART_POD)
_RESTARTS = (JobAction.RESTART_JOB, *_TARGETED)
# The kubelet tries a failed pull again after 10 seconds, and a node that restarts is soon back.
_MAY_PASS = (StuckReason.CANNOT_START, StuckReason.NODE_DOWN, StuckReason.REJECTED)
_PASSING_SECONDS = 20
_STORIES = {
    JobEvent.POD_PENDING: "pod {pod} was pending for too long",
    JobEvent.POD_FAILED: "pod {pod} failed",
    JobEvent.POD_EVICTED: "pod {pod} was deleted",
    JobEvent.TASK_COMPLETED: "task {task} completed",
    JobEvent.TASK_FAILED: "the containers of task {task} restarted too often",
    JobEvent.UNKNOWN: "the gang runs below its minimum",
}


def owed_actions(draft: StatusDraft, counts: PodCounts, group: PodGroup | None) -> Timers:
    """Notes new events in the record, and returns every timer that is running."""
    evictions.notice(draft, counts, group)
    for member in counts.newly_failed:
        task = counts.tasks[member.task].task
        if timer := _timer(draft, task, JobEvent.POD_FAILED, exit_code=member.exit_code):
            draft.record.timers.setdefault(timer, set()).add(member.index)
    stuck = stuck_cause(group)
    delay = _PASSING_SECONDS if stuck and stuck.reason in _MAY_PASS else 0
    is_below = is_split(group) and not evictions.is_under_way(counts)
    _follow_state(draft, None, JobEvent.UNKNOWN, holds=is_below, least_seconds=delay)
    pending: Timers = {}
    for each in counts.tasks.values():
        if each.task.policies or draft.job.spec.policies:
            _notice_departures(draft, counts, each)
            _notice_task_states(draft, each)
            pending |= _pending_timers(draft, each, is_stuck=stuck is not None)
    _cancel_for_recovered_pods(draft, counts)
    return draft.record.timers | pending


def act_on_due(
    draft: StatusDraft,
    counts: PodCounts,
    timers: Timers,
    group: PodGroup | None,
    postponed: Mapping[int, float],
) -> None:
    due = [t for t in timers if postponed.get(t.due, t.due) <= draft.now and draft.allows(t.action)]
    # When a launcher ends, its workers often fail as a result: the completion came first.
    if has_enough_successes(draft.job.spec, counts):
        due = [timer for timer in due if timer.event is JobEvent.TASK_COMPLETED]
    if not due:
        return
    due.sort(
        key=lambda t: (t.action in _TARGETED, t.due, t.event is not JobEvent.TASK_COMPLETED, t)
    )
    first = due[0]
    indexes = timers[first]
    pods = None
    if first.action in _TARGETED:
        # Pods that go down together, as with their node, cost one retry between them.
        pods = no_indexes()
        for timer in due:
            pods[timer.task].update(_targets(timer, timers[timer], counts.tasks[timer.task]))
    else:
        due = [first]
    for timer in due:
        draft.record.timers.pop(timer, None)
    if all(_follows_eviction(draft, timer, timers[timer]) for timer in due):
        _restart_for_free(draft, counts, first.action, pods)
        return
    story = _story(draft, counts, first, indexes)
    if first.event in (JobEvent.UNKNOWN, JobEvent.POD_PENDING) and (stuck := stuck_cause(group)):
        story += f": {stuck.message}"
    cause = Cause(first.event, f"{first.action}, because {story}")
    draft.notices.append(Notice("ExecuteAction", cause.message))
    if pods is None:
        draft.execute(first.action, cause)
    else:
        draft.restart_pods(pods, cause)


def restart_after_rejection(draft: StatusDraft, counts: PodCounts) -> None:
    """Members that restart together after a failure do so too once a rejected pod's pause is over.

    The workload had no part in it, so it spends no retry.
    """
    pods, cause = no_indexes(), None
    for member in rejected_and_due(draft, counts) if draft.allows(JobAction.RESTART_JOB) else ():
        task = counts.tasks[member.task].task
        action, timeout = _reaction(draft, task, JobEvent.POD_FAILED) or (None, 0)
        # With a timeout, the policy lets the replacement run first.
        if timeout or _reaction(draft, task, JobEvent.POD_EVICTED):
            continue
        story = f"{action}, with no retry spent, because {describe_loss(member)}"
        if action is JobAction.RESTART_TASK:
            pods[task.name].update(range(task.replicas))
        elif action is JobAction.RESTART_PARTITION:
            pods[task.name].update(whole_partitions(task, {member.index}))
        elif action is not JobAction.RESTART_JOB:
            continue
        cause = Cause(StuckReason.REJECTED, story)
        if action is JobAction.RESTART_JOB:
            pods.clear()
            break
    if cause:
        draft.notices.append(Notice("ExecuteAction", cause.message))
        draft.restart_for_free(pods or None, cause)


def _follows_eviction(draft: StatusDraft, timer: Timer, indexes: set[int]) -> bool:
    is_loss = timer.event in (JobEvent.POD_EVICTED, JobEvent.POD_FAILED)
    is_known = draft.record.eviction is not None and indexes <= draft.record.evicted[timer.task]
    return is_loss and is_known and timer.action in _RESTARTS


def _restart_for_free(
    draft: StatusDraft, counts: PodCounts, action: JobAction, pods: Indexes | None
) -> None:
    record = draft.record
    assert record.eviction
    for name, each in counts.tasks.items():
        running = {index for index, member in each.live.items() if member.phase == RUNNING}
        record.evicted[name] |= running if pods is None else running & pods.get(name, set())
    message = f"{action}, with no retry spent. {record.eviction.message}"
    draft.notices.append(Notice("ExecuteAction", message))
    draft.restart_for_free(pods, Cause(record.eviction.reason, message))


def _story(draft: StatusDraft, counts: PodCounts, timer: Timer, indexes: set[int]) -> str:
    pod = ""
    if indexes:
        each = counts.tasks[timer.task]
        if (member := each.departing.get(min(indexes))) and member.loss:
            return describe_loss(member)
        pod = pod_name(draft.job, each.task, min(indexes))
    return _STORIES[timer.event].format(pod=pod, task=timer.task)


def _targets(timer: Timer, indexes: set[int], each: TaskPods) -> Iterable[int]:
    if not indexes and timer.event is JobEvent.TASK_FAILED:
        worst = max(each.live.values(), key=lambda m: (m.restarts, -m.index))
        indexes = {worst.index}
    if not indexes or timer.action is JobAction.RESTART_TASK:
        return range(each.task.replicas)
    return (
        indexes if timer.action is JobAction.RESTART_POD else whole_partitions(each.task, indexes)
    )


def _timer(
    draft: StatusDraft,
    task: Task | None,
    event: JobEvent,
    *,
    exit_code: int | None = None,
    least_seconds: float = 0,
) -> Timer | None:
    """What the first matching policy asks for, if the event happens now."""
    if reaction := _reaction(draft, task, event, exit_code):
        action, seconds = reaction[0], max(reaction[1], least_seconds)
        due = math.ceil(draft.now + seconds) if seconds > 0 else math.floor(draft.now)
        return Timer(due, event, action, task.name if task else "")
    return None


def _reaction(
    draft: StatusDraft, task: Task | None, event: JobEvent, exit_code: int | None = None
) -> tuple[JobAction, float] | None:
    if not (policy := policy_for(draft.job, task, event, exit_code)):
        return None
    action = JobAction(policy.action)
    # A Job with pods has nothing to resume, and an event of the whole Job names no target.
    if action is JobAction.RESUME_JOB or (task is None and action in _TARGETED):
        return None
    return action, parse_duration(policy.timeout or "0")


def _notice_departures(draft: StatusDraft, counts: PodCounts, each: TaskPods) -> None:
    record, name = draft.record, each.task.name
    fresh = [m for m in each.departing.values() if m.index not in record.leaving[name]]
    gone = evictions.vanished(record, each) | {m.index for m in fresh if not m.released}
    if record.eviction and record.eviction.reason is EvictionReason.MOVED:
        # The scheduler has places for the replacements, which a restart would forfeit.
        gone -= record.evicted[name]
    evicted = _timer(draft, each.task, JobEvent.POD_EVICTED) if gone else None
    answered = set(gone) if evicted else set()
    if evicted and evicted.action not in _RESTARTS:
        answered -= record.evicted[name]
    if evicted and answered:
        record.timers.setdefault(evicted, set()).update(answered)
    lost = {m.index for m in fresh if m.loss and not was_rejected(m)} & (gone - answered)
    failed = _timer(draft, each.task, JobEvent.POD_FAILED) if lost else None
    if failed and failed.action in _RESTARTS:
        # Members that restart together must do so now too, but a loss is no cause to end the Job.
        record.timers.setdefault(failed, set()).update(lost)
    record.created[name] = {
        i for i, m in each.live.items() if m.presence is Presence.PRESENT and not m.released
    }
    # A pod that is scaled away must not look evicted if the task grows again before it has gone.
    surplus = {m.index for m in counts.surplus if m.task == name and m.index >= 0}
    record.leaving[name] = each.departing.keys() | surplus


def _notice_task_states(draft: StatusDraft, each: TaskPods) -> None:
    task = each.task
    completed = 0 < task.replicas == len(each.succeeded)
    _follow_state(draft, task, JobEvent.TASK_COMPLETED, holds=completed)
    restarts = sum(member.restarts for member in each.live.values())
    _follow_state(draft, task, JobEvent.TASK_FAILED, holds=0 < task.max_retry <= restarts)


def _follow_state(
    draft: StatusDraft, task: Task | None, event: JobEvent, *, holds: bool, least_seconds: float = 0
) -> None:
    record, state = draft.record, (event, task.name if task else "")
    if holds and state not in record.raised:
        if timer := _timer(draft, task, event, least_seconds=least_seconds):
            record.raised.add(state)
            record.timers[timer] = set()
    elif not holds and state in record.raised:
        record.raised.remove(state)
        record.timers = {t: s for t, s in record.timers.items() if (t.event, t.task) != state}


def _pending_timers(draft: StatusDraft, each: TaskPods, *, is_stuck: bool) -> Timers:
    """These run from each pod's creation, so they need no record."""
    timers: Timers = {}
    if reaction := _reaction(draft, each.task, JobEvent.POD_PENDING):
        action, seconds = reaction
        # A victim's replacement waits because of the scheduler, unless it has a node and is stuck.
        excused = () if is_stuck else draft.record.evicted[each.task.name]
        for member in each.live.values():
            is_pending = member.phase == PENDING and member.presence is Presence.PRESENT
            if is_pending and member.index not in excused:
                # Creation times are cut to the second, and a timer must never be early.
                due = math.ceil(member.created_at + 1 + seconds)
                timer = Timer(due, JobEvent.POD_PENDING, action, each.task.name)
                timers.setdefault(timer, set()).add(member.index)
    return timers


def _cancel_for_recovered_pods(draft: StatusDraft, counts: PodCounts) -> None:
    for timer, indexes in list(draft.record.timers.items()):
        if each := counts.tasks.get(timer.task):
            recovered = [
                index
                for index in indexes
                if index in each.succeeded
                or index >= each.task.replicas
                or (index in each.live and each.live[index].phase == RUNNING)
            ]
            draft.record.cancel(timer, recovered)
        elif timer.task:
            del draft.record.timers[timer]
