"""A Job's pods, complete and ready to create."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from maar.api import keys
from maar.api.job import Job, Task
from maar.api.kinds import POD, Object
from maar.api.namespace_queue import as_label
from maar.jobs.draft import PodDraft
from maar.jobs.names import pod_name
from maar.jobs.partitions import partition_size
from maar.jobs.pinning import pinned
from maar.jobs.plugins import plugins_of
from maar.jobs.policies import eviction_restarts_others

__all__ = ["PodBuilder", "pod_name"]

_INHERITED_LABELS = (keys.PREEMPTABLE, keys.COOLDOWN_TIME)
_INHERITED_ANNOTATIONS = (*_INHERITED_LABELS, keys.REVOCABLE_ZONE)
_DEADLINE: dict[str, str | Object] = {
    "MAAR_DEADLINE": {"fieldRef": {"fieldPath": f"metadata.annotations['{keys.DEADLINE}']"}}
}


class PodBuilder:
    """Make one for all the pods of a Job: what they have in common is worked out once."""

    def __init__(
        self, job: Job, *, group_name: str, forwarded: bool = False, has_deadline: bool = False
    ) -> None:
        self._job = job
        self._has_deadline = has_deadline
        self._plugins = plugins_of(job)
        metadata = job.metadata
        both = {keys.JOB_NAME: metadata.name, keys.JOB_QUEUE: job.spec.queue}
        if forwarded:
            both[keys.JOB_FORWARDING] = "true"
        self._labels = {
            **both,
            keys.JOB_QUEUE: as_label(job.spec.queue),
            **_only(metadata.labels, _INHERITED_LABELS),
            keys.JOB_NAMESPACE: metadata.namespace,
        }
        budget = _only(metadata.annotations, [keys.JDB_MIN_AVAILABLE])
        self._annotations = {
            **both,
            **_only(metadata.annotations, _INHERITED_ANNOTATIONS),
            **(budget or _only(metadata.annotations, [keys.JDB_MAX_UNAVAILABLE])),
            keys.GROUP_NAME: group_name,
            keys.JOB_VERSION: str(job.status.version),
            keys.JOB_RETRY_COUNT: str(job.status.retry_count),
        }

    def build(self, task: Task, index: int) -> Object:
        # A deep copy, ten times as fast as copy.deepcopy.
        template = msgspec.json.decode(msgspec.json.encode(task.template))
        spec = _merged(template.get("spec"), {})
        metadata = self._metadata(task, index, template.get("metadata"))
        if isinstance(spec, dict):
            name = self._job.metadata.name
            self._complete(PodDraft(name, task, index, spec, metadata["annotations"]))
        return {"apiVersion": POD.api_version, "kind": POD.name, "metadata": metadata, "spec": spec}

    def _metadata(self, task: Task, index: int, given: object) -> Object:
        own = given if isinstance(given, dict) else {}
        place = {keys.TASK_NAME: task.name, keys.TASK_INDEX: str(index)}
        annotations = self._annotations | place
        annotations[keys.TEMPLATE_UID] = f"{self._job.metadata.name}-{task.name}"
        if eviction_restarts_others(self._job, task):
            annotations[keys.RESTARTS_GANG] = "true"
        if task.topology_policy:
            annotations[keys.NUMA_POLICY] = task.topology_policy
        labels = self._labels | place
        if task.partition_policy:
            labels[keys.PARTITION_ID] = str(index // partition_size(task))
        return {
            "name": pod_name(self._job, task, index),
            "namespace": self._job.metadata.namespace,
            "ownerReferences": [self._job.as_controller()],
            "labels": _merged(own.get("labels"), labels),
            "annotations": _merged(own.get("annotations"), annotations),
        }

    def _complete(self, pod: PodDraft) -> None:
        job = self._job
        pod.set_default("schedulerName", job.spec.scheduler_name)
        pod.set_default("priorityClassName", job.spec.priority_class_name)
        node = pod.spec.get("nodeName")
        if node and isinstance(node, str) and (affinity := pinned(pod.spec.get("affinity"), node)):
            # A pod that is born bound would pass its gang's minimum and its queue's cap.
            pod.spec["affinity"] = affinity
            del pod.spec["nodeName"]
        if pod.spec.get("hostNetwork"):
            pod.set_default("dnsPolicy", "ClusterFirstWithHostNet")
        by_path = {volume.mount_path: volume for volume in job.spec.volumes}
        for position, (path, volume) in enumerate(by_path.items()):
            # Admission builds a pod before the controller has named the Job's own claims.
            claim = volume.volume_claim_name or f"{job.metadata.name}-pvc-{position}"
            name = pod.add_volume("pvc", {"persistentVolumeClaim": {"claimName": claim}})
            pod.insist_on_mount(name, path)
        if self._has_deadline:
            pod.add_env(pod.all_containers, _DEADLINE)
        for plugin in self._plugins:
            plugin.change(pod)


def _only(values: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: values[name] for name in names if name in values}


def _merged(given: object, added: Object) -> Any:
    """A value of the wrong type is left for the API server to name."""
    if given is None:
        return added
    return given | added if isinstance(given, dict) else given
