"""A JobSet: each attempt is a gang, with a task for each replicated job."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import field, structs

from maar.api import keys
from maar.api.kinds import Kind, Object
from maar.api.podgroup import MOST_SUB_GROUP_POLICIES
from maar.api.quantity import Amounts, add_to, raise_to
from maar.api.views import Meta, PodView, View
from maar.operator.podgroup.adapters.base import (
    Adapter,
    Members,
    Needs,
    Reference,
    Source,
    Template,
    UnsupportedError,
    has_succeeded,
    is_live,
)
from maar.operator.podgroup.adapters.tasks import (
    Task,
    declare,
    scheduler_names,
    subgroup_topology,
    total_cost,
    will_join,
)
from maar.operator.podgroup.annotations import (
    COPIED_ANNOTATIONS,
    TOPOLOGY,
    network_topology,
    pick,
    whole_number,
)

JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")

_PREFIX = "jobset.sigs.k8s.io/"
NAME = _PREFIX + "jobset-name"
UID = _PREFIX + "jobset-uid"
ATTEMPT = _PREFIX + "restart-attempt"
REPLICATED_JOB = _PREFIX + "replicatedjob-name"
JOB_INDEX = _PREFIX + "job-index"
EXCLUSIVE = f"alpha.{_PREFIX}exclusive-topology"
NODE_SELECTOR = f"alpha.{_PREFIX}node-selector"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_OF_ITS_GANG = (*COPIED_ANNOTATIONS, *TOPOLOGY, keys.QUEUE_NAME)


class _JobSpec(View):
    template: Template
    parallelism: int = 1
    completions: int | None = None
    scheduling: Object | None = None
    """From it, the Job controller of Kubernetes 1.37 makes a PodGroup for each Job."""


class _JobTemplate(View):
    spec: _JobSpec
    metadata: Meta = field(default_factory=Meta)


class _Dependency(View):
    name: str
    status: str


class ReplicatedJob(View):
    name: str
    template: _JobTemplate
    replicas: int = 1
    depends_on: tuple[_Dependency, ...] = ()

    @property
    def completions(self) -> int:
        spec = self.template.spec
        return spec.parallelism if spec.completions is None else spec.completions

    @property
    def size(self) -> int:
        """The pods that each of its Jobs runs at once."""
        return max(min(self.template.spec.parallelism, self.completions), 0)

    @property
    def minimum(self) -> int:
        """How many of those must start together."""
        asked = whole_number(self.template.metadata.annotations.get(keys.GROUP_MIN_MEMBER, ""))
        return self.size if asked is None else min(max(asked, 1), self.size)

    @property
    def pod(self) -> Template:
        """With what the Job's own annotations say of its gang."""
        pod = self.template.spec.template
        said = pick(self.template.metadata.annotations, _OF_ITS_GANG)
        metadata = structs.replace(pod.metadata, annotations=said | pod.metadata.annotations)
        return Template(metadata, pod.spec)


class _StartupPolicy(View):
    startup_policy_order: str = ""


class _Spec(View):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: _StartupPolicy = field(default_factory=_StartupPolicy)
    suspend: bool = False


class JobCounts(View):
    name: str
    ready: int = 0
    succeeded: int = 0
    failed: int = 0


class _Status(View):
    restarts: int = 0
    terminal_state: str = ""
    replicated_jobs_status: tuple[JobCounts, ...] = ()


class JobSet(Source):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def stages(
        self, counts: Mapping[str, JobCounts]
    ) -> Iterator[tuple[ReplicatedJob, bool, set[str]]]:
        """Each replicated job, whether its Jobs may be made now, and which must complete first."""
        is_in_order = self.spec.startup_policy.startup_policy_order == "InOrder"
        have_started = True
        started: set[str] = set()
        complete: set[str] = set()
        after: dict[str, set[str]] = {}
        for job in self.spec.replicated_jobs:
            is_due, before = have_started or not is_in_order, set[str]()
            for each in job.depends_on:
                must_complete = each.status == "Complete"
                is_due &= each.name in (complete if must_complete else started)
                before |= after.get(each.name, set()) | ({each.name} if must_complete else set())
            after[job.name] = before
            own = counts.get(job.name, JobCounts(job.name))
            if own.ready + own.succeeded >= job.replicas:
                started.add(job.name)
            if own.succeeded >= job.replicas:
                complete.add(job.name)
            have_started &= job.name in started
            yield job, is_due, before - complete

    def exclusive_topology(self, job: ReplicatedJob) -> str:
        """The node label, if each Job's other pods are refused until its first has a node."""
        annotations = self.metadata.annotations | job.template.metadata.annotations
        return "" if NODE_SELECTOR in annotations else annotations.get(EXCLUSIVE, "")


class JobSets(Adapter[JobSet]):
    prefix = "jobset"
    kinds = (JOB_SET,)
    view = JobSet

    def reference(self, pod: PodView) -> Reference | None:
        labels = pod.metadata.labels
        if not (labels.get(NAME) and labels.get(REPLICATED_JOB)):
            return None
        return Reference(labels[NAME], (labels.get(ATTEMPT, "0"), labels.get(UID, "")))

    def is_source_of(self, source: JobSet, reference: Reference) -> bool:
        # Older releases do not label their pods with the UID.
        return reference.instance[1] in ("", source.metadata.uid)

    def pod_annotations(self, source: JobSet | None, pod: PodView) -> dict[str, str]:
        return {keys.TASK_NAME: _task_of(pod)}

    def needs(self, source: JobSet, members: Members) -> Needs:
        is_current = members.reference.instance[0] == str(source.status.restarts)
        counts = {each.name: each for each in source.status.replicated_jobs_status}
        # Just after a restart, the status still tells of the attempt that failed.
        if not is_current or any(each.failed for each in counts.values()):
            counts = {}
        pods: defaultdict[str, list[PodView]] = defaultdict(list)
        for pod in members.pods:
            pods[pod.metadata.labels[REPLICATED_JOB]].append(pod)
        jobs = source.spec.replicated_jobs
        schedulers = scheduler_names(members.pods, (job.pod for job in jobs if pods[job.name]))
        ours = {
            job.name: job
            for job in jobs
            if job.size and job.replicas > 0
            if pods[job.name]
            or (will_join(job.pod, schedulers) and not job.template.spec.scheduling)
        }
        _check_queues(source, ours.values())
        has_parts = sum(job.replicas for job in ours.values()) > 1

        tasks: dict[str, list[Task]] = {}
        policies: list[Object] = []
        later: list[tuple[ReplicatedJob, set[str]]] = []
        for job, is_due, before in source.stages(counts):
            own = pods[job.name]
            if job.name not in ours:
                continue
            if before and not own:
                later.append((job, before))
                continue
            gone = _gone(job, own, counts.get(job.name), members.ended)
            is_exclusive = bool(source.exclusive_topology(job))
            tasks[job.name] = _tasks(job, own, gone, is_exclusive=is_exclusive)
            if not (is_due or own):
                tasks[job.name] = [replace(task, due=0) for task in tasks[job.name]]
            elif has_parts:
                policies += _subgroups(job, are_whole=not (gone or is_exclusive))

        unfinished = {
            job.name: tasks[job.name]
            for job in jobs
            if job.name in tasks and counts.get(job.name, JobCounts("")).succeeded < job.replicas
        }
        every = [task for each in tasks.values() for task in each]
        spec, annotations = declare(every, _room_for(later, unfinished))
        said = {name: pick(job.pod.metadata.annotations, TOPOLOGY) for name, job in ours.items()}
        if len(policies) > MOST_SUB_GROUP_POLICIES:
            policies = [each for each in policies if said[each["name"]]]
        if policies:
            spec["subGroupPolicy"] = policies
            annotations |= subgroup_topology(said)
        if len(jobs) == 1 == jobs[0].replicas and (label := source.exclusive_topology(jobs[0])):
            annotations[keys.REQUIRED_TOPOLOGY] = label
        is_stopped = source.spec.suspend or bool(source.status.terminal_state) or not is_current
        return Needs(spec, annotations, [job.pod for job in ours.values()], is_stopped, has_parts)


def _check_queues(source: JobSet, jobs: Iterable[ReplicatedJob]) -> None:
    queues = sorted({job.pod.metadata.annotations.get(keys.QUEUE_NAME, "") for job in jobs} - {""})
    if len(queues) > 1 and not source.metadata.annotations.get(keys.QUEUE_NAME):
        raise UnsupportedError(
            f'its templates name the queues "{queues[0]}" and "{queues[1]}", and a gang has one:'
            f" put the annotation {keys.QUEUE_NAME} on the JobSet"
        )


def _task_of(pod: PodView) -> str:
    name, annotations = pod.metadata.labels[REPLICATED_JOB], pod.metadata.annotations
    is_exclusive = annotations.get(EXCLUSIVE) and NODE_SELECTOR not in annotations
    return f"{name}.leader" if is_exclusive and annotations.get(COMPLETION_INDEX) == "0" else name


def _tasks(
    job: ReplicatedJob, pods: Sequence[PodView], gone: int, *, is_exclusive: bool
) -> list[Task]:
    spec, count = job.pod.spec, job.replicas * job.minimum - gone
    if not is_exclusive:
        return [Task(job.name, spec, count, count)]
    present = [pod for pod in pods if is_live(pod) or has_succeeded(pod)]
    leaders = [pod for pod in present if _task_of(pod) != job.name]
    absent = min(gone, max(job.replicas - len(leaders), 0))
    leading = job.replicas - absent
    following = count - leading
    unbound = leading - sum(bool(pod.spec.node_name) for pod in leaders)
    due = min(max(following - unbound * (job.minimum - 1), 0), following)
    return [
        Task(f"{job.name}.leader", spec, leading, leading),
        Task(job.name, spec, following, due),
    ]


def _gone(
    job: ReplicatedJob,
    pods: Sequence[PodView],
    counts: JobCounts | None,
    by_owner: Mapping[str, int],
) -> int:
    """Members that are not made again, and have no Succeeded pod. Nothing must wait for them."""

    def members(pods: Iterable[PodView]) -> int:
        by_job = Counter(pod.metadata.labels.get(JOB_INDEX) for pod in pods)
        return sum(min(count, job.minimum) for count in by_job.values())

    owners = {owner.uid for pod in pods if (owner := pod.metadata.controller)}
    ended = [by_owner.get(uid, 0) for uid in owners]
    under_way = [min(count, job.minimum) for count in ended if count < job.completions]
    complete = max(counts.succeeded if counts else 0, len(ended) - len(under_way))
    absent = job.replicas * job.minimum - members(filter(is_live, pods))
    reported = min(complete * job.minimum + sum(under_way), absent)
    return max(reported - members(filter(has_succeeded, pods)), 0)


def _subgroups(job: ReplicatedJob, *, are_whole: bool) -> list[Object]:
    """One for each Job, where that says more than the task's minimum does.

    Jobs that cannot have all their pods now keep their topology, and have no minimum.
    """
    said = pick(job.pod.metadata.annotations, TOPOLOGY)
    if not said and (not are_whole or 1 in (job.replicas, job.size)):
        return []
    policy: Object = {
        "name": job.name,
        "subGroupSize": job.minimum if are_whole else 1,
        "minSubGroups": job.replicas if are_whole else 0,
        "labelSelector": {"matchLabels": {REPLICATED_JOB: job.name}},
        "matchLabelKeys": [JOB_INDEX],
    }
    topology = network_topology(said)
    return [policy | ({"networkTopology": topology} if topology else {})]


def _room_for(
    later: Sequence[tuple[ReplicatedJob, set[str]]], unfinished: Mapping[str, list[Task]]
) -> Amounts:
    """What the jobs that follow a completion need, beyond the room that it frees.

    If all that runs ends before them, the set holds nothing while they wait, and cannot deadlock.
    """
    room: Amounts = {}
    stages: defaultdict[frozenset[str], list[Task]] = defaultdict(list)
    for job, before in later:
        count = job.replicas * job.minimum
        stages[frozenset(before)].append(Task(job.name, job.pod.spec, count, 0))
    for ending, tasks in stages.items():
        if unfinished.keys() - ending:
            need = total_cost(tasks)
            add_to(need, total_cost(t for name in ending for t in unfinished.get(name, ())), -1)
            raise_to(room, need)
    return {name: amount for name, amount in room.items() if amount > 0}
