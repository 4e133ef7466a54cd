"""Defaults, as JSON patches.

They apply to updates too: `kubectl apply` and `replace` send a manifest without them again.
Mutation comes before the schema check, so a part of the wrong type is left for that to refuse.
"""

from collections.abc import Iterator

import jsonpatch

from maar.api import keys
from maar.api.job import Job, JobSpec, Task
from maar.api.kinds import Object
from maar.api.podgroup import PodGroup
from maar.jobs.plugins import plugin_names


def job_defaults(body: Object, job: Job, old: Job | None = None) -> list[Object]:
    """`job` is `body` as a model, and so has the plain defaults already."""
    if not job.spec.tasks:
        return []
    spec, given = job.spec, body["spec"]
    patch: list[Object] = []
    if old:
        spec = _with_kept_minimums(body, spec, old.spec)
        patch += _keep_claim_names(spec, old.spec)
    filled = {
        "queue": spec.queue,
        "schedulerName": spec.scheduler_name,
        "maxRetry": spec.max_retry,
        "minAvailable": spec.min_available,
    }
    patch += _set("/spec", given, filled)
    implied = (name for name in plugin_names(job) if name not in spec.plugins)
    patch += [_add(f"/spec/plugins/{name}", []) for name in implied]
    for position, task in enumerate(spec.tasks):
        patch += _task_defaults(f"/spec/tasks/{position}", given["tasks"][position], task)
    return patch


def defaulted_job(body: Object) -> Job:
    """A stored Job lacks the defaults if it was created while there was no webhook."""
    job = Job.model_validate(body)
    patch = job_defaults(body, job)
    return Job.model_validate(jsonpatch.apply_patch(body, patch)) if patch else job


def queue_defaults(body: Object) -> list[Object]:
    given = body.get("spec")
    if given is None:
        patch = [_add("/spec", {"reclaimable": True, "weight": 1})]
    elif isinstance(given, dict):
        filled = {"reclaimable": given.get("reclaimable", True), "weight": given.get("weight") or 1}
        patch = _set("/spec", given, filled)
    else:
        return []
    annotations = body.get("metadata", {}).get("annotations") or {}
    path, weights = annotations.get(keys.HIERARCHY), annotations.get(keys.HIERARCHY_WEIGHTS)
    if path and weights and path.partition("/")[0] != keys.ROOT_QUEUE:
        rooted = {
            keys.HIERARCHY: f"{keys.ROOT_QUEUE}/{path}",
            keys.HIERARCHY_WEIGHTS: f"1/{weights}",
        }
        patch.append(_add("/metadata/annotations", annotations | rooted))
    return patch


def group_defaults(body: Object, old: PodGroup | None, namespace_queue: str) -> list[Object]:
    """A namespace's queue stands in for `default`, but moves no group that exists."""
    given = body.get("spec") or {}
    if not isinstance(given, dict) or given.get("queue") not in (None, "", keys.DEFAULT_QUEUE):
        return []
    queue = namespace_queue or keys.DEFAULT_QUEUE
    if old and old.spec.queue != queue:
        queue = keys.DEFAULT_QUEUE
    return [] if given.get("queue") == queue else [_add("/spec", given | {"queue": queue})]


def pod_defaults(body: Object) -> list[Object]:
    """The chart sends only new pods that ask for the allocation gate."""
    spec, gate = body.get("spec") or {}, {"name": keys.ALLOCATION_GATE}
    gates = spec.get("schedulingGates") or []
    # The API server refuses a gate on a pod that has a node.
    if gate in gates or spec.get("nodeName"):
        return []
    return [_add("/spec/schedulingGates", [*gates, gate])]


def _task_defaults(path: str, given: Object, task: Task) -> Iterator[Object]:
    filled = {"name": task.name, "maxRetry": task.max_retry, "minAvailable": task.minimum}
    yield from _set(path, given, filled)
    pod = task.template.get("spec")
    if isinstance(pod, dict) and pod.get("hostNetwork") and not pod.get("dnsPolicy"):
        yield _add(f"{path}/template/spec/dnsPolicy", "ClusterFirstWithHostNet")


def _with_kept_minimums(body: Object, spec: JobSpec, old: JobSpec) -> JobSpec:
    """A task's omitted minimum falls with its replicas, but never rises: that could break a
    running gang. One with minPartitions follows that. A Job's minimum that nobody set stays the
    sum of its tasks'."""
    tasks = [task.model_copy() for task in spec.tasks]
    for task, before in zip(tasks, old.tasks, strict=False):
        if task.partition_minimum and task.min_available in (None, before.minimum):
            task.min_available = task.partition_minimum
        elif task.min_available is None:
            task.min_available = min(before.minimum, task.replicas)
    is_set = body["spec"].get("minAvailable") and not _has_default_minimum(body, spec, old)
    minimum = spec.min_available if is_set else sum(task.minimum for task in tasks)
    return spec.model_copy(update={"tasks": tasks, "min_available": minimum})


def _has_default_minimum(body: Object, spec: JobSpec, old: JobSpec) -> bool:
    """The API server records an owner for each field that a client set, and none for a default."""
    managers = body.get("metadata", {}).get("managedFields") or ()
    return (
        spec.min_available == old.min_available == sum(task.minimum for task in old.tasks)
        and bool(managers)
        and not any("f:minAvailable" in m.get("fieldsV1", {}).get("f:spec", {}) for m in managers)
    )


def _keep_claim_names(spec: JobSpec, old: JobSpec) -> Iterator[Object]:
    """The controller writes the name of each claim that it creates into the spec."""
    for position, (volume, before) in enumerate(zip(spec.volumes, old.volumes, strict=False)):
        if volume.volume_claim and before.volume_claim_name and not volume.volume_claim_name:
            yield _add(f"/spec/volumes/{position}/volumeClaimName", before.volume_claim_name)


def _set(path: str, given: Object, fields: Object) -> list[Object]:
    return [
        _add(f"{path}/{key}", value) for key, value in fields.items() if given.get(key) != value
    ]


def _add(path: str, value: object) -> Object:
    return {"op": "add", "path": path, "value": value}
