"""A World that records its reasons as the shell does, has real Jobs, and can be explained."""

import json
import shlex
from copy import deepcopy

import jsonpatch

from maar.api import kinds
from maar.api.job import Job
from maar.api.times import format_time
from maar.explain.answer import explain
from maar.jobs.pods import PodBuilder
from maar.operator.job.planning.plan import Observed, plan
from maar.operator.job.planning.spec import CheckedSpec
from maar.snapshot.snapshot import Snapshot, policy_of
from tests.support import objects
from tests.support.world import World

KINDS = {
    "job": kinds.JOB,
    "vcjob": kinds.JOB,
    "podgroup": kinds.POD_GROUP,
    "pod": kinds.POD,
    "nodereservation": kinds.NODE_RESERVATION,
    "queue": kinds.QUEUE,
    "namespacequeue": kinds.NAMESPACE_QUEUE,
    "resourcequota": kinds.RESOURCE_QUOTA,
}


class ExplainedWorld(World):
    def __init__(self, *nodes, **options):
        self.jobs = {}
        super().__init__(*nodes, **options)

    def submit(self, name, size=1, *, spec=None, tasks=None, annotations=None, **options):
        """A Job, in place of any of that name. Its PodGroup has the same name."""
        if f"default/{name}" in self.groups:
            self.remove(name)
            self.settle()
        tasks = tasks or [objects.task("worker", size, objects.template(**{"cpu": 1} | options))]
        body = objects.job(name, tasks=tasks, **spec or {})
        body["metadata"] |= {"uid": f"job-{name}", "annotations": annotations or {}}
        self._put_job(body)
        job = Job.model_validate(body)
        builder = PodBuilder(job, group_name=name)
        self._unmade[job.key] = [
            builder.build(task, index) for task in job.spec.tasks for index in range(task.replicas)
        ]

    def snapshot(self):
        found = {kinds.JOB: self.jobs, kinds.POD_GROUP: self.groups, kinds.POD: self.pods}
        for (kind, key), body in self._others.items():
            found.setdefault(kind, {})[key] = body
        return Snapshot(deepcopy(found), self._policy.model_dump(exclude_none=True))

    def explain(self, reference, *, record=True):
        if record:
            self.write_status()
        word, name = reference.split("/")
        return explain(self.snapshot(), KINDS[word], f"default/{name}", self.now)

    def patch(self, kind, key, patch):
        if kind is kinds.JOB:
            return self._put_job(_merged(self.jobs[key], patch))
        store, name = self._store(kind, key)
        body = _merged(store[name], patch)
        if kind is kinds.RESOURCE_QUOTA:
            body["status"]["hard"] = body["spec"]["hard"]
        return self.put(kind, body)

    def run(self, command):
        """One that `maar explain` printed."""
        match shlex.split(command):
            case ["kubectl", "patch", "schedulerconfig", "default", "--type=merge", "-p", patch]:
                settings = self._policy.model_dump(exclude_none=True) | json.loads(patch)["spec"]
                self.configure(policy_of(settings))
            case ["kubectl", "patch", word, name, *where, "--type=merge", "-p", patch]:
                key = kinds.object_key(where[1] if where else "", name)
                self.patch(KINDS[word], key, json.loads(patch))
            case ["kubectl", "patch", word, name, "-n", namespace, "--type=json", "-p", steps]:
                key, kind = kinds.object_key(namespace, name), KINDS[word]
                old = (self.jobs if kind is kinds.JOB else self.groups)[key]
                self.patch(kind, key, {"spec": jsonpatch.apply_patch(old, steps)["spec"]})
            case ["kubectl", "uncordon", *names]:
                for name in names:
                    self.patch(kinds.NODE, name, {"spec": {"unschedulable": False, "taints": []}})
            case ["maar", "queue", "open", name]:
                self.patch(kinds.QUEUE, name, {"status": {"state": "Open"}})
            case _:
                raise AssertionError(f"not a known command: {command}")

    def _put_job(self, body):
        job = Job.model_validate(body)
        self.jobs[job.key] = body
        made = plan(job, CheckedSpec.of(job), Observed(), self.now).group.body
        made["metadata"] |= {"name": job.metadata.name, "creationTimestamp": format_time(self.now)}
        passed_on = {"metadata": {"annotations": made["metadata"]["annotations"]}}
        group = _merged(self.groups.get(job.key, made), passed_on)
        self.put(kinds.POD_GROUP, group | {"spec": made["spec"]})


def suggested(answer):
    """Each suggestion by the kinds of its changes: `cap+nodes`."""
    return {"+".join(each.kind for each in one.changes): one for one in answer.suggestions}


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    new = (old or {}) | {key: _merged((old or {}).get(key), each) for key, each in patch.items()}
    return {key: each for key, each in new.items() if each is not None}
