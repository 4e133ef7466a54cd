"""A change that someone could make, and the objects that the scheduler would then see."""

import json
import shlex
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from maar.api import cards, kinds
from maar.api.job import Job, Task
from maar.api.kinds import Kind, Object, key_of, split_key
from maar.api.quantity import format_amount
from maar.api.times import format_time
from maar.explain.report import Advice
from maar.explain.subject import Subject
from maar.jobs.partitions import partition_size
from maar.jobs.pods import PodBuilder
from maar.operator.job.planning.phases import StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts, count_pods
from maar.operator.job.planning.podgroup import CreateGroup, group_write
from maar.operator.job.planning.spec import CheckedSpec
from maar.snapshot.bodies import merged, without_nulls
from maar.snapshot.pod_defaults import PodDefaults, PodRefusedError, refusing_malformed
from maar.snapshot.snapshot import Snapshot, parse


class Patch(NamedTuple):
    """A JSON merge patch. It creates an object that does not exist."""

    kind: Kind
    key: str
    body: Object

    @property
    def command(self) -> str:
        return patch_command(self.kind, self.key, "merge", self.body)


def patch_command(kind: Kind, key: str, form: str, patch: object) -> str:
    namespace, name = split_key(key)
    resource = "vcjob" if kind is kinds.JOB else kind.name.lower()
    text = json.dumps(patch, separators=(",", ":"))
    where = ["-n", namespace] if namespace else []
    return shlex.join(["kubectl", "patch", resource, name, *where, f"--type={form}", "-p", text])


class Rewrite(NamedTuple):
    """An edit inside a list. Unlike patches, several of one list add up."""

    kind: Kind
    key: str
    edit: Callable[[Object], object]


@dataclass(frozen=True, slots=True)
class Change:
    advice: Advice
    patches: Sequence[Patch] = ()
    respec: Callable[[Object], object] | None = None
    """Edits a pod's spec in place. The pods are then made again, and so is their Job."""
    rewrite: Rewrite | None = None
    dropped_annotation: str = ""
    """Of the pods that `respec` makes again."""


@dataclass(frozen=True, slots=True, eq=False)
class Remedy:
    """One kind of change in all its sizes, the smallest first."""

    sizes: Sequence[int]
    change: Callable[[int], Change]
    in_use: Callable[[], float] | None = None
    """Asked as the gang starts in a replay: how much of the change was in use by then."""


def fixed(change: Change) -> Remedy:
    return Remedy([0], lambda _: change)


def round_step(resource: str, amount: int) -> int:
    """For a smaller request."""
    if resource == "cpu":
        return 1000 if amount > 2000 else 100
    if resource in (cards.VGPU_MEMORY, cards.GPU_MEMORY):
        return 1000 if amount > 4000 else 100
    if resource != cards.VGPU_MEMORY_PERCENTAGE and format_amount(resource, 2**30) == "1Gi":
        return 2**30 if amount > 2**32 else 2**26
    return 1


def by_patch(kind: str, summary: str, *patches: Patch) -> Change:
    return Change(Advice(kind, summary, tuple(patch.command for patch in patches)), patches)


@dataclass(slots=True)
class Edits:
    objects: dict[tuple[Kind, str], Object] = field(default_factory=dict)
    pods: list[Object] | None = None
    """If the gang is submitted again, its new pods."""


def edits_for(snapshot: Snapshot, subject: Subject, changes: Sequence[Change], now: float) -> Edits:
    edits = Edits()
    for kind, key, patch in (patch for change in changes for patch in change.patches):
        old = edits.objects.get((kind, key)) or snapshot.of(kind).get(key)
        edits.objects[kind, key] = merged(old, patch)
    for kind, key, edit in (change.rewrite for change in changes if change.rewrite):
        edits.objects[kind, key] = deepcopy(edits.objects.get((kind, key), snapshot.of(kind)[key]))
        edit(edits.objects[kind, key])
    job = edits.objects.pop((kinds.JOB, key_of(subject.job)), None) if subject.job else None
    if respecs := [change.respec for change in changes if change.respec]:
        job = deepcopy(job or subject.job)
        # The pods that exist show what admission adds to a template.
        pods = subject.unbound
        if job and not pods:
            pods = pods_of(job, subject.gang_key, PodDefaults(snapshot))
        edits.pods = [deepcopy({"metadata": pod["metadata"], "spec": pod["spec"]}) for pod in pods]
        templates = [task.get("template", {}) for task in job["spec"]["tasks"]] if job else []
        for each in (*edits.pods, *templates):
            for respec in respecs:
                respec(each.get("spec") or {})
            annotations = (each.get("metadata") or {}).get("annotations") or {}
            for change in changes:
                annotations.pop(change.dropped_annotation, None)
    if job and subject.group:
        group = _group_of(job, subject.group)
        if respecs:
            # A new Job goes to the back of the line.
            group["metadata"]["creationTimestamp"] = format_time(now + 1)
            group["metadata"]["uid"] = "resubmitted"
            group["status"] = {}
        edits.objects[kinds.POD_GROUP, subject.gang_key] = group
    return edits


def is_sound(job: Object) -> bool:
    """Admission refuses the others, but it can be switched off."""
    return CheckedSpec.of(Job.model_validate(job)).fault is None


def pods_of(body: Object, gang_key: str, defaults: PodDefaults) -> list[Object]:
    """Those that the Job controller makes on admission, as far as the minimum could use them."""
    if not is_sound(body):
        return []
    job = Job.model_validate(without_nulls(body))
    builder, counts = PodBuilder(job, group_name=split_key(gang_key)[1]), _pod_counts(job)
    withheld = counts.withheld()
    pods = [
        builder.build(each.task, index)
        for name, each in counts.tasks.items()
        if name not in withheld
        for index in islice(each.creatable(), _usable(job, each.task))
    ]
    try:
        with refusing_malformed():
            for pod in pods:
                pod["metadata"]["uid"] = f"{key_of(pod)}+new".replace("/", "+")
                defaults.fill(pod)
                parse(kinds.POD, pod)
    except PodRefusedError:
        return []
    return pods


def _usable(job: Job, task: Task) -> int:
    """A partition starts only whole."""
    size = partition_size(task)
    return -(-max(job.spec.min_available, task.partition_minimum) // size) * size


def _pod_counts(job: Job) -> PodCounts:
    return count_pods(StatusDraft.of(job, 0), ())


def _group_of(body: Object, old: Object) -> Object:
    """As the Job controller would have it, for a Job none of whose pods has started."""
    job = Job.model_validate(body)
    write = group_write(
        job, CheckedSpec.of(job), _pod_counts(job), None, version=job.status.version
    )
    assert isinstance(write, CreateGroup)
    metadata = old["metadata"] | {"annotations": write.body["metadata"]["annotations"]}
    return old | {"metadata": metadata, "spec": write.body["spec"]}
