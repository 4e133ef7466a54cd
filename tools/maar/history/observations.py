"""Reads pods, Jobs and PodGroups into the few facts that the history keeps."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from maar.api import keys, kinds
from maar.api.history import Outcome
from maar.api.job import Job
from maar.api.kinds import Object, object_key
from maar.api.podgroup import PodGroup
from maar.api.quantity import CPU, MEMORY, Amounts
from maar.api.times import parse_time
from maar.api.views import PodSpec, PodView
from maar.history.records import End, PodSet, Submission
from maar.pods.evictions import EvictionReason, eviction_of
from maar.pods.outcomes import (
    FAILED,
    SUCCEEDED,
    ended_at,
    ended_long_before,
    exit_code_of,
    loss_of,
    result_of,
)
from maar.pods.requests import pod_requests, template_spec
from maar.scheduler.cache.admission import record_of

_LONGEST_TEXT = 317
_LARGEST_CONSTRAINTS_BYTES = 2048
_ENDED = ("Completed", "Failed", "Aborted", "Terminated")
_STOPPED = (*_ENDED, "Completing", "Aborting", "Terminating", "Restarting")
_EVICTIONS = {EvictionReason.MOVED: Outcome.MOVED, EvictionReason.TIME_LIMIT: Outcome.FAILED}
_REPLAYED = (*keys.PLACEMENT, keys.TIME_LIMIT)


@dataclass(slots=True, kw_only=True)
class SeenPod:
    """A pod that has a node."""

    uid: str
    gang: str
    node: str = ""
    created: int = 0
    started: int = 0
    seen: int = field(default=0, compare=False)
    queue: str = ""
    """Empty if Maar did not bind it. It is then its PodGroup's."""
    priority_class: str = ""
    priority: int = 0
    version: str = ""
    resources: Amounts = field(default_factory=dict)
    shared: dict[str, Amounts] = field(default_factory=dict)
    constraints: Object = field(default_factory=dict)
    end: End | None = None
    """UNKNOWN if it went while nobody watched, and then dated when it was last seen."""
    is_dated: bool = False
    """Its containers say when they ended. Those of a pod that was lost often do not."""

    def ran_until(self, moment: float) -> None:
        """It was seen to run then."""
        if self.end and not self.is_dated:
            self.end.at = max(self.end.at, int(moment))


@dataclass(slots=True, kw_only=True)
class SeenOwner:
    """A Job, or a PodGroup."""

    gang: str
    submission: Submission
    queue: str
    priority_class: str = ""
    is_job: bool = False
    entered: dict[str, int] = field(default_factory=dict)
    """By a Job's phase, when it last entered it."""
    end: End | None = None
    pod_sets: list[PodSet] = field(default_factory=list)
    """What an ended Job declared."""

    def stopped_after(self, moment: int) -> int | None:
        times = (self.entered.get(phase, -1) for phase in _STOPPED)
        return min((each for each in times if each >= moment), default=None)


def text_of(text: str) -> str:
    """Bounded and printable. PostgreSQL refuses a NUL, and with it everyone's records."""
    return "".join(each if each.isprintable() else " " for each in text[:_LONGEST_TEXT])


def seen_pod(
    pod: PodView,
    *,
    now: int,
    scheduler_names: Collection[str],
    offered_by: Callable[[str], Collection[str]],
) -> SeenPod | None:
    """None for a pod of no gang. The record of its bind decides the charge, if it has one."""
    metadata, spec, record = pod.metadata, pod.spec, record_of(pod)
    group = record.pod_group if record else metadata.annotations.get(keys.GROUP_NAME)
    if not (group and spec.node_name and spec.scheduler_name in scheduler_names):
        return None
    resources = pod_requests(spec, pod.status)
    if record is None:
        # A pod that came with its node can name any resource.
        real = {CPU, MEMORY, *offered_by(spec.node_name)}
        resources = {name: amount for name, amount in resources.items() if name in real}
    elif record.resources:
        resources = record.resources | {n: resources[n] for n in (CPU, MEMORY) if n in resources}
    created = min(_seconds(metadata.creation_timestamp), now)
    scheduled = pod.status.condition("PodScheduled")
    bound = _seconds(scheduled.last_transition_time) if scheduled else 0
    started = min(max(created, bound), now)
    return SeenPod(
        uid=metadata.uid,
        gang=object_key(metadata.namespace, text_of(group)),
        node=spec.node_name,
        created=created,
        started=started,
        seen=now,
        queue=text_of(record.queue) if record else "",
        priority_class=text_of(record.priority_class if record else spec.priority_class_name),
        priority=record.priority if record else spec.priority,
        version=text_of(metadata.annotations.get(keys.JOB_VERSION, "")[:10]),
        resources=resources,
        shared=(record and record.shared) or {},
        constraints=_constraints(spec),
        is_dated=ended_long_before(pod, math.inf),
        end=end_of(pod, at=min(max(int(ended_at(pod)), started), now)) if pod.finished else None,
    )


def end_of(pod: PodView, *, at: int) -> End:
    """Of a pod that has finished, or whose object has gone."""
    name = pod.metadata.name
    if eviction := eviction_of(pod):
        outcome = _EVICTIONS.get(eviction.reason, Outcome.PREEMPTED)
        reason = "" if eviction.reason.value == outcome.value else eviction.reason.value
        return End(at=at, outcome=outcome, reason=reason, message=text_of(eviction.message))
    if loss := loss_of(pod):
        message = text_of(f"Pod {name} was lost on {pod.spec.node_name}: {loss}")
        return End(at=at, outcome=Outcome.LOST, reason=text_of(loss.reason), message=message)
    result = result_of(pod)
    if result == SUCCEEDED:
        return End(at=at, outcome=Outcome.COMPLETED)
    if result == FAILED:
        return End(
            at=at,
            outcome=Outcome.FAILED,
            reason=text_of(pod.status.reason or _container_reason(pod)),
            message=text_of(f"Pod {name} failed on {pod.spec.node_name}"),
            exit_code=exit_code_of(pod),
        )
    if keys.RELEASED in pod.metadata.annotations:
        return End(at=at, outcome=Outcome.RELEASED, message="The gang could not be made whole")
    if (target := pod.status.condition("DisruptionTarget")) and target.status == "True":
        message = text_of(f"Pod {name} was evicted from {pod.spec.node_name}")
        return End(at=at, outcome=Outcome.LOST, reason=text_of(target.reason), message=message)
    return End(at=at, outcome=Outcome.DELETED)


def seen_job(job: Job) -> SeenOwner:
    metadata, state = job.metadata, job.status.state
    owner = SeenOwner(
        gang=object_key(metadata.namespace, f"{metadata.name}-{metadata.uid}"),
        submission=_submission(job, kinds.JOB.name, job.spec.min_available),
        queue=text_of(job.spec.queue),
        priority_class=text_of(job.spec.priority_class_name),
        is_job=True,
        entered={
            each.status: _seconds(each.last_transition_time) for each in job.status.conditions
        },
    )
    owner.submission.running_estimate = text_of(job.spec.running_estimate)
    if state.phase and state.phase in _ENDED:
        owner.end = End(
            at=_seconds(state.last_transition_time or metadata.creation_timestamp),
            outcome=Outcome(state.phase),
            reason=text_of(state.reason),
            message=text_of(state.message),
        )
        for task in job.spec.tasks:
            with suppress(ValueError):
                spec = template_spec(task.template)
                pod_set = PodSet(resources=pod_requests(spec), constraints=_constraints(spec))
                pod_set.most = task.replicas
                owner.pod_sets.append(pod_set)
    return owner


def seen_group(group: PodGroup) -> SeenOwner:
    """It goes by the name of the workload that it was made for, if any."""
    submission = _submission(group, kinds.POD_GROUP.name, group.spec.min_member)
    if owner := next((each for each in group.metadata.owner_references if each.controller), None):
        is_batch = owner.api_version == kinds.BATCH_JOB.api_version
        submission.kind = text_of(owner.kind + ".batch" * is_batch)
        submission.name, submission.uid = text_of(owner.name), text_of(owner.uid)
    return SeenOwner(
        gang=group.key,
        submission=submission,
        queue=text_of(group.spec.queue or keys.DEFAULT_QUEUE),
        priority_class=text_of(group.spec.priority_class_name),
    )


def _submission(owner: Job | PodGroup, kind: str, minimum: int) -> Submission:
    annotations, topology = owner.metadata.annotations, owner.spec.network_topology
    return Submission(
        uid=owner.metadata.uid,
        kind=kind,
        name=owner.metadata.name,
        submitter=text_of(annotations.get(keys.SUBMITTER, "")),
        created=_seconds(owner.metadata.creation_timestamp),
        minimum=minimum,
        running_estimate=text_of(annotations.get(keys.RUNNING_ESTIMATE, "")),
        annotations={key: text_of(annotations[key]) for key in _REPLAYED if key in annotations},
        network_topology=_if_small(topology.model_dump(mode="json", exclude_unset=True))
        if topology
        else None,
    )


def _constraints(spec: PodSpec) -> Object:
    affinity = (spec.affinity or {}).get("nodeAffinity")
    given = {
        "nodeSelector": spec.node_selector,
        "affinity": affinity and {"nodeAffinity": affinity},
        "tolerations": [
            {name: value for name, value in msgspec.structs.asdict(each).items() if value}
            for each in spec.tolerations
            # The API server adds two such to every pod.
            if not each.key.startswith("node.kubernetes.io/")
        ],
    }
    return _if_small({name: value for name, value in given.items() if value})


def _if_small(value: Object) -> Object:
    return value if len(msgspec.json.encode(value)) <= _LARGEST_CONSTRAINTS_BYTES else {}


def _container_reason(pod: PodView) -> str:
    statuses = (*pod.status.container_statuses, *pod.status.init_container_statuses)
    ends = (each.state.terminated for each in statuses if each.state)
    code = exit_code_of(pod)
    return next((each.reason for each in ends if each and each.exit_code == code), "")


def _seconds(timestamp: str | None) -> int:
    return int(parse_time(timestamp)) if timestamp else 0
