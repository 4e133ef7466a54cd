"""Decides, without I/O, which writes a Job needs next.

The status goes first, and every other write follows from it. So whichever of them are lost, the
next plan asks for the rest again, and never takes the same decision twice.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import islice

from maar.api.command import Command
from maar.api.job import Job, JobPhase, JobStatus, Task
from maar.api.podgroup import PodGroup
from maar.api.times import parse_time
from maar.operator.job.planning import (
    attempts,
    commands,
    evictions,
    losses,
    policies,
    quota,
    schedulers,
    time_limits,
    transitions,
)
from maar.operator.job.planning.phases import (
    ENDS_AS,
    FINAL,
    HELD_UP,
    LIVE,
    Cause,
    Notice,
    Obstacle,
    StatusDraft,
)
from maar.operator.job.planning.pod_counts import PodCounts, count_pods
from maar.operator.job.planning.podgroup import (
    DeleteGroup,
    GroupWrite,
    group_write,
    is_admitted,
    is_outdated,
    is_split,
    missing_minimum,
    stuck_cause,
    waiting_cause,
)
from maar.operator.job.planning.pods import Member, Presence
from maar.operator.job.planning.spec import CheckedSpec
from maar.operator.job.planning.status import status_of
from maar.operator.job.planning.takeover import adopt
from maar.pods.stuck import Stuck, StuckReason

GROUP_PENDING = "PodGroupPending"

# A plan makes at least this many pods, or a tenth of the Job: enough to keep the cost of planning
# linear, and few enough that a large Job soon notices a Command.
_PODS_A_PLAN = 500
_PLUGIN_ENTRY = "plugin-"


class Prerequisites(Enum):
    """What is known of the Job's claims and its plugins' objects, which are not cached."""

    UNKNOWN = auto()
    READY = auto()
    REMOVED = auto()


@dataclass(frozen=True, slots=True)
class Observed:
    members: Collection[Member] = ()
    group: PodGroup | None = None
    commands: Collection[Command] = ()
    prerequisites: Prerequisites = Prerequisites.UNKNOWN
    obstacle: Obstacle | None = None
    postponed: Mapping[int, float] = field(default_factory=dict)
    """By a timer's `due`, when it really is, if the clock has jumped ahead since it was set."""


@dataclass(slots=True)
class Plan:
    """The writes, in the order in which to make them."""

    status: JobStatus | None = None
    urgent: bool = False
    """If not, the status only brings counters up to date, and may wait for the next change."""
    notices: list[Notice] = field(default_factory=list)
    delete_commands: list[Command] = field(default_factory=list)
    delete_pods: list[Member] = field(default_factory=list)
    prerequisites: Prerequisites | None = None
    """The state to bring them to. If that fails, the writes after it must not be made."""
    group: GroupWrite | None = None
    create_pods: list[tuple[Task, int]] = field(default_factory=list)
    delete_job: bool = False
    wake_at: float | None = None
    timeouts: Mapping[int, float] = field(default_factory=dict)
    """The policies' timers that are not due yet, in the form of `Observed.postponed`."""

    def wake_by(self, moment: float) -> None:
        self.wake_at = min(moment, self.wake_at or moment)

    @property
    def builds_or_removes(self) -> bool:
        return bool(self.delete_pods or self.prerequisites or self.group or self.create_pods)

    @property
    def acts(self) -> bool:
        """Whether there is anything to write but the status."""
        return self.builds_or_removes or bool(self.delete_commands) or self.delete_job

    @property
    def only_creates_pods(self) -> bool:
        return bool(self.create_pods) and not replace(self, create_pods=[]).acts


def plan(job: Job, checked: CheckedSpec, observed: Observed, now: float) -> Plan:
    if job.metadata.deletion_timestamp:
        return Plan(delete_commands=list(observed.commands))
    draft, writes = StatusDraft.of(job, now), Plan()
    adopt(draft, observed.group, observed.members)
    counts = count_pods(draft, observed.members)
    _decide(draft, counts, checked, observed, writes)
    if draft.moved:
        counts = count_pods(draft, observed.members)

    writes.delete_commands = commands.spent(draft, observed.commands)
    if not draft.active:
        _dismantle(draft, counts, observed, writes)
    elif not checked.fault:
        _build(draft, counts, checked, observed, writes)
    if draft.phase in LIVE and not quota.paused_until(draft):
        _explain(draft, counts, checked, observed)
    elif draft.phase in (*ENDS_AS, JobPhase.RESTARTING):
        _explain_delay(draft, counts, observed, writes)
    if draft.phase in FINAL and not draft.moved:
        _expire(job, now, writes)

    writes.notices = draft.notices
    if (status := status_of(draft, counts)) != job.status:
        writes.status = status
        writes.urgent = writes.acts or _cannot_wait(job.status, status, observed.members)
    return writes


def _decide(
    draft: StatusDraft, counts: PodCounts, checked: CheckedSpec, observed: Observed, writes: Plan
) -> None:
    """Makes the one transition that is called for, if any."""
    if _was_stopped_by_hand(draft):
        draft.stop(draft.phase, draft.cause)
    timers: policies.Timers = {}
    group = observed.group
    current = group if group and not is_outdated(group, draft.version) else None
    if draft.active:
        time_limits.fail_if_reached(draft, counts, current)
    if draft.active and not checked.fault:
        quota.follow_minimum(draft, counts)
        attempts.note_failures(draft, counts)
        timers = policies.owed_actions(draft, counts, current)
    commands.obey_next(draft, observed.commands)
    if not draft.moved:
        policies.act_on_due(draft, counts, timers, current, observed.postponed)
    if not draft.moved and not checked.fault:
        policies.restart_after_rejection(draft, counts)
    if not draft.moved and draft.phase in LIVE and not checked.fault:
        quota.requeue_if_partial(draft, counts, checked, current, observed.obstacle)
    if not draft.moved and not (checked.fault and draft.phase is JobPhase.PENDING):
        transitions.advance(draft, counts)
    moments = {timer.due: observed.postponed.get(timer.due, timer.due) for timer in timers}
    writes.timeouts = {due: at for due, at in moments.items() if at > draft.now}
    writes.wake_at = min(writes.timeouts.values(), default=None)


def _was_stopped_by_hand(draft: StatusDraft) -> bool:
    """TorchX cancels a Job by writing Aborted into its status, and leaves the conditions."""
    conditions, running = draft.job.status.conditions, (*LIVE, JobPhase.RESTARTING)
    return draft.phase not in running and bool(conditions) and conditions[-1].status in running


def _build(
    draft: StatusDraft, counts: PodCounts, checked: CheckedSpec, observed: Observed, writes: Plan
) -> None:
    job, group = draft.job, observed.group
    writes.delete_pods = counts.to_delete + losses.to_replace(draft, counts)
    if (backoff := draft.record.backoff) and draft.now < backoff.until:
        writes.wake_by(backoff.until)
    if group and is_outdated(group, draft.version):
        writes.group = DeleteGroup(group)
        return
    if draft.phase not in LIVE:
        return
    if until := quota.paused_until(draft):
        writes.wake_by(until)
        return
    if given_up := quota.pods_to_give_up(draft, counts, checked, observed.obstacle):
        writes.delete_pods += given_up
        return
    if observed.obstacle and draft.now < observed.obstacle.retry_at:
        return
    entries = {f"{_PLUGIN_ENTRY}{name}": name for name in checked.plugins}
    for volume in job.spec.volumes:
        if claim := volume.volume_claim_name:
            entries[f"volume-pvc-{claim}"] = claim
    draft.record.objects |= entries
    if (checked.plugins or job.spec.volumes) and observed.prerequisites is not Prerequisites.READY:
        writes.prerequisites = Prerequisites.READY
    writes.group = group_write(
        job, checked, counts, group, version=draft.version, failures=draft.record.failures
    )
    if is_admitted(group):
        writes.create_pods = _missing_pods(job, counts, checked, observed.obstacle)


def _missing_pods(
    job: Job, counts: PodCounts, checked: CheckedSpec, obstacle: Obstacle | None
) -> list[tuple[Task, int]]:
    """Spare pods wait for the next plan, in case a quota has room only for the minimum."""
    withheld, limit = counts.withheld(), max(_PODS_A_PLAN, job.spec.replicas // 10)

    def first(most: Mapping[str, int]) -> list[tuple[Task, int]]:
        missing = [
            (each.task, index)
            for name, each in counts.tasks.items()
            if name not in withheld
            for index in islice(each.creatable(), min(most.get(name, 0), limit))
        ]
        return sorted(missing, key=lambda pod: pod[1] >= pod[0].minimum)[:limit]

    every = first(dict.fromkeys(counts.tasks, limit))
    # If anything else refuses a pod of the minimum, a spare one may stand in for it.
    if not every or (obstacle and not quota.is_refusal(obstacle)):
        return every
    return first(missing_minimum(job, counts, checked)) or every


def _dismantle(draft: StatusDraft, counts: PodCounts, observed: Observed, writes: Plan) -> None:
    writes.delete_pods = counts.to_delete
    if observed.group and observed.group.metadata.owner_references:
        writes.group = DeleteGroup(observed.group)
    objects = draft.record.objects
    if observed.prerequisites is Prerequisites.REMOVED:
        draft.record.objects = {k: v for k, v in objects.items() if not k.startswith(_PLUGIN_ENTRY)}
    elif any(key.startswith(_PLUGIN_ENTRY) for key in objects):
        writes.prerequisites = Prerequisites.REMOVED


def _explain(
    draft: StatusDraft, counts: PodCounts, checked: CheckedSpec, observed: Observed
) -> None:
    """Says what the Job is waiting for."""
    before, draft.cause, group = draft.cause, Cause(), observed.group
    unschedulable = waiting_cause(group) if draft.phase is JobPhase.PENDING else None
    # An old pod that does not go is not why a gang that has enough others waits.
    stuck = stuck_cause(group)
    is_aside = stuck and stuck.reason == StuckReason.TERMINATING and not is_split(group)
    if checked.fault:
        draft.cause = Cause("InvalidJob", str(checked.fault))
    elif observed.obstacle:
        draft.cause = observed.obstacle.cause
    elif rejection := losses.rejection(draft, counts):
        draft.cause = rejection
    elif replaced := schedulers.replacement(draft.job, counts):
        draft.cause = replaced
    elif stuck and not (unschedulable and is_aside):
        draft.cause = stuck
        # The kubelet words a failed pull in two ways, by turns.
        if stuck.reason == before.reason:
            return
    elif evicted := evictions.cause(draft.record, counts, unschedulable):
        draft.cause = evicted
        return
    elif unschedulable:
        draft.cause = unschedulable
        if unschedulable.reason != before.reason:
            draft.notices.append(Notice(GROUP_PENDING, unschedulable.message, warning=True))
        return
    elif withheld := counts.withheld():
        draft.cause = Cause("WaitingForTasks", f"Task {min(withheld)} waits for its dependsOn")
        return
    if draft.cause.reason and draft.cause != before:
        draft.notices.append(Notice(*draft.cause, warning=True))


def _explain_delay(draft: StatusDraft, counts: PodCounts, observed: Observed, writes: Plan) -> None:
    """A restart or a stop waits for the old pods to go, and says which does not."""
    awaited = (each.stuck for each in counts.terminating if each.stuck)
    if not (stuck := min(awaited, key=_urgency, default=None)):
        return
    if draft.now < stuck.since:
        writes.wake_by(stuck.since)
        return
    # The scheduler knows how the node is, but has no PodGroup to say it in after every action.
    cause = stuck_cause(observed.group)
    why = cause.message if cause and cause.reason == stuck.reason else stuck.message
    draft.cause = Cause(draft.cause.reason, draft.cause.message + HELD_UP + why)
    if HELD_UP not in draft.job.status.state.message:
        draft.notices.append(Notice(stuck.reason, why, warning=True))


def _urgency(stuck: Stuck) -> tuple[float, str]:
    return stuck.since, stuck.message


def _expire(job: Job, now: float, writes: Plan) -> None:
    ttl, finished = job.spec.ttl_seconds_after_finished, job.status.state.last_transition_time
    if ttl is not None and finished:
        expires = parse_time(finished) + ttl
        writes.delete_job = now >= expires
        writes.wake_at = None if writes.delete_job else expires


def _cannot_wait(old: JobStatus, new: JobStatus, members: Collection[Member]) -> bool:
    def decisions(status: JobStatus) -> object:
        record = status.controlled_resources
        lasting = {key: value for key, value in record.items() if not key.startswith("created-")}
        return status.state.phase, status.version, status.retry_count, lasting

    # A pod that is gone is forgotten, and its name reused, only once the status is current.
    return decisions(old) != decisions(new) or any(m.presence is Presence.GONE for m in members)
