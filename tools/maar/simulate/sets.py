"""The pods that the controllers of a JobSet and of a LeaderWorkerSet would make."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.api.views import PodView
from maar.operator.podgroup.adapters import jobset, lws
from maar.operator.podgroup.adapters.base import has_succeeded, is_live
from maar.operator.podgroup.adapters.jobset import JobCounts, JobSet
from maar.operator.podgroup.adapters.lws import LeaderWorkerSet
from maar.operator.podgroup.annotations import pick

_JOB_KEY = "jobset.sigs.k8s.io/job-key"
_GROUP_KEY = "leaderworkerset.sigs.k8s.io/group-key"
_SUBGROUP_KEY = "leaderworkerset.sigs.k8s.io/subgroup-key"


def job_counts(source: JobSet, pods: Sequence[PodView]) -> tuple[JobCounts, ...]:
    """The JobSet's status. A simulated pod is ready as soon as it has a node."""
    succeeded = Counter(_job_of(pod) for pod in pods if has_succeeded(pod))
    running = Counter(_job_of(pod) for pod in pods if is_live(pod) and pod.spec.node_name)
    counts = []
    for job in source.spec.replicated_jobs:
        own = [(job.name, str(index)) for index in range(job.replicas)]
        left = [each for each in own if succeeded[each] < job.completions]
        ready = sum(running[each] + succeeded[each] >= job.size for each in left)
        counts.append(JobCounts(job.name, ready, len(own) - len(left)))
    return tuple(counts)


def jobset_pods(
    source: JobSet, body: Object, pods: Sequence[PodView], made: set[str]
) -> Iterator[Object]:
    """Those that are due, and not `made` yet. Nothing is retried or resumed."""
    staying = (pod for pod in pods if not pod.metadata.deletion_timestamp)
    if source.spec.suspend or any(pod.status.phase == "Failed" for pod in staying):
        return
    succeeded = Counter(_job_of(pod) for pod in pods if has_succeeded(pod))
    bound = {pod.metadata.name for pod in pods if pod.spec.node_name}
    given_jobs = body.get("spec", {}).get("replicatedJobs", ())
    stages = source.stages({each.name: each for each in source.status.replicated_jobs_status})
    for (job, is_due, _), given in zip(stages, given_jobs, strict=True):
        topology = source.exclusive_topology(job)
        for index in map(str, range(job.replicas if is_due else 0)):
            owner = f"{source.metadata.name}-{job.name}-{index}"
            count = min(job.size + succeeded[job.name, index], job.completions)
            if topology and f"{owner}-0" not in bound:
                count = min(count, 1)
            labels = {
                jobset.NAME: source.metadata.name,
                jobset.UID: source.metadata.uid,
                jobset.ATTEMPT: str(source.status.restarts),
                jobset.REPLICATED_JOB: job.name,
                jobset.JOB_INDEX: index,
                _JOB_KEY: f"{source.metadata.namespace}.{owner}",
            }
            for place in (each for each in range(count) if f"{owner}-{each}" not in made):
                template = given["template"]["spec"]["template"]
                pod = _pod(template, body, f"{owner}-{place}", labels, (kinds.BATCH_JOB, owner))
                pod["metadata"]["annotations"][jobset.COMPLETION_INDEX] = str(place)
                if topology:
                    pod["metadata"]["annotations"][jobset.EXCLUSIVE] = topology
                    _keep_exclusive(pod, _JOB_KEY, topology)
                yield pod


def lws_pods(
    source: LeaderWorkerSet, body: Object, pods: Sequence[PodView], made: set[str]
) -> Iterator[Object]:
    """Those that are due, and not `made` yet."""
    templates, size = body["spec"]["leaderWorkerTemplate"], source.spec.leader_worker_template.size
    of_worker = templates["workerTemplate"]
    bound = {pod.metadata.name for pod in pods if pod.spec.node_name}
    topology = source.metadata.annotations.get(lws.EXCLUSIVE)
    is_ordered = topology or source.spec.startup_policy == "LeaderReady"
    for index in map(str, range(source.spec.replicas)):
        leader = f"{source.metadata.name}-{index}"
        for place in range(1 if is_ordered and leader not in bound else size):
            if (name := f"{leader}-{place}" if place else leader) in made:
                continue
            labels = {lws.NAME: source.metadata.name, lws.GROUP_INDEX: index}
            labels |= {lws.WORKER_INDEX: str(place), _GROUP_KEY: leader}
            template = of_worker if place else templates.get("leaderTemplate") or of_worker
            pod = _pod(template, body, name, labels, (kinds.STATEFUL_SET, leader))
            if topology:
                _keep_exclusive(pod, _GROUP_KEY, topology)
            _put_in_subgroup(pod, source, place)
            yield pod


def _put_in_subgroup(pod: Object, source: LeaderWorkerSet, place: int) -> None:
    given, metadata = source.spec.leader_worker_template, pod["metadata"]
    if not (policy := given.sub_group_policy) or (each := policy.sub_group_size) < 1:
        return
    kind = policy.sub_group_policy_type
    metadata["annotations"] |= {lws.SUBGROUP_SIZE: str(each), lws.SUBGROUP_TYPE: kind}
    if not place and kind == "LeaderExcluded":
        return
    # Where only the workers divide evenly, the leader is an extra pod in the first subgroup.
    index = str(max(place - bool(given.size % each), 0) // each)
    key = f"{metadata['labels'][_GROUP_KEY]}.{index}"
    metadata["labels"] |= {lws.SUBGROUP_INDEX: index, _SUBGROUP_KEY: key}
    if topology := source.metadata.annotations.get(lws.SUBGROUP_EXCLUSIVE):
        metadata["annotations"][lws.SUBGROUP_EXCLUSIVE] = topology
        _keep_exclusive(pod, _SUBGROUP_KEY, topology)


def _job_of(pod: PodView) -> tuple[str, str]:
    return pod.metadata.labels[jobset.REPLICATED_JOB], pod.metadata.labels.get(jobset.JOB_INDEX, "")


def _pod(
    template: Object, source: Object, name: str, labels: dict[str, str], owner: tuple[Kind, str]
) -> Object:
    given, (kind, owner_name) = template.get("metadata", {}), owner
    reference = {"apiVersion": kind.api_version, "kind": kind.name, "name": owner_name}
    reference["uid"] = f"{source['metadata']['uid']}-{owner_name}"
    run_time = pick(source["metadata"].get("annotations", {}), [keys.SIMULATED_RUN_TIME])
    metadata = {
        "name": name,
        "namespace": source["metadata"]["namespace"],
        "labels": given.get("labels", {}) | labels,
        "annotations": run_time | given.get("annotations", {}),
        "ownerReferences": [{**reference, "controller": True}],
    }
    return {"metadata": metadata, "spec": deepcopy(template["spec"])}


def _keep_exclusive(pod: Object, label: str, topology: str) -> None:
    """With the pods that share its value of the label, and away from those with another."""
    own = {"key": label, "operator": "In", "values": [pod["metadata"]["labels"][label]]}
    others = [{"key": label, "operator": "Exists"}, own | {"operator": "NotIn"}]
    for part, expressions in (("podAffinity", [own]), ("podAntiAffinity", others)):
        rules = pod["spec"].setdefault("affinity", {}).setdefault(part, {})
        term = {"topologyKey": topology, "labelSelector": {"matchExpressions": expressions}}
        rules.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(term)
