"""One Job and its objects in memory, for driving the pure plan one write at a time."""

import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

import msgspec

from maar.api import keys
from maar.api.command import Command
from maar.api.job import Job
from maar.api.podgroup import GroupCondition, GroupPhase, PodGroup
from maar.api.times import format_time
from maar.api.views import PodView
from maar.jobs.pods import PodBuilder
from maar.operator.job.expectations import Timeouts
from maar.operator.job.planning.plan import Observed, Prerequisites, plan
from maar.operator.job.planning.podgroup import CreateGroup, DeleteGroup, PatchGroup
from maar.operator.job.planning.pods import KnownPods
from maar.operator.job.planning.spec import CheckedSpec
from tests.support import objects
from tests.support.pod_statuses import LOST

START = 1_800_000_000


class World:
    """The Job is named `j`. Methods name its pods without that prefix: `worker-0`."""

    def __init__(self, *tasks, admits=True, reaps=True, **spec):
        body = objects.job("j", tasks=list(tasks), **spec)
        body["metadata"] |= {"uid": "uid", "creationTimestamp": format_time(START)}
        self.job = Job.model_validate(body)
        self._checked = CheckedSpec.of(self.job)
        self.now = START
        self.jumped = 0
        self.pods = {}
        self.group = None
        self.commands = []
        self.creations = Counter()
        self.phases = []
        self.notices = []
        self.admits = admits
        """Whether a new PodGroup is admitted at once."""
        self.reaps = reaps
        """Whether a deleted pod is gone at once."""
        self._uids = map(str, itertools.count(1))
        self.restart_controller()

    @property
    def status(self):
        return self.job.status

    @property
    def phase(self):
        return self.status.state.phase

    # The controller.

    def restart_controller(self):
        self._timeouts = Timeouts()
        self._known_pods, self.prerequisites, self.obstacle = (
            KnownPods(),
            Prerequisites.UNKNOWN,
            None,
        )
        for name in self.pods:
            self._observe(name)

    def plan(self):
        clocks = self.now, self.now - self.jumped
        observed = replace(self._observed(), postponed=self._timeouts.postponed(*clocks))
        decided = plan(self.job, self._checked, observed, self.now)
        self._timeouts.follow(decided.timeouts, *clocks)
        return decided

    def step(self, *, crash_after=None):
        """Makes one plan's writes, or only the first few. Returns whether there were any."""
        members = self._observed().members
        decided = self.plan()
        writes = list(self._writes(decided))
        for write in writes[:crash_after]:
            write()
        if crash_after is not None:
            self.restart_controller()
        return self._known_pods.forget_gone(members) or bool(writes)

    def settle(self):
        for _ in range(50):
            if not self.step():
                return self
        raise AssertionError(f"the plan never comes to rest: {self.plan()}")

    def wait(self, seconds):
        self.now += seconds
        return self.settle()

    def jump(self, seconds):
        """The wall clock is set, and no time passes."""
        self.jumped += seconds
        return self.wait(seconds)

    # Everybody else.

    def start(self):
        """Runs every pod that the Job makes, and those that it makes as a result."""
        while pending := [name for name in self.settle().pods if self.pod_phase(name) == "Pending"]:
            self.run(*pending)
        return self

    def run(self, *names, ready=True, restarts=0):
        for name in names:
            container = {"ready": ready, "restartCount": restarts}
            self.report(name, phase="Running", containerStatuses=[container])
        return self

    def end(self, *names, code=0):
        for name in names:
            container = {"state": {"terminated": {"exitCode": code}}}
            self.report(
                name, phase="Failed" if code else "Succeeded", containerStatuses=[container]
            )
        return self

    def fail(self, *names):
        return self.end(*names, code=1)

    def lose(self, *names, how="shutdown"):
        """Its node ends it, in one of the ways of `pod_statuses.LOST`, and nobody deletes it."""
        for name in names:
            self.pods[name]["spec"]["nodeName"] = "n"
            self.report(name, **LOST[how])
        return self

    def report(self, name, **status):
        self.pods[name]["status"] = status
        self._observe(name)
        return self

    def delete(self, *names):
        for name in names:
            self.pods[name]["metadata"]["deletionTimestamp"] = format_time(self.now)
            self._observe(name)
        return self.reap() if self.reaps else self

    def release(self, *names):
        for name in names:
            self.pods[name]["metadata"]["annotations"][keys.RELEASED] = "true"
        return self.delete(*names)

    def reap(self):
        for name in [name for name in self.pods if self.is_deleting(name)]:
            self._known_pods.observe_gone(self.pods.pop(name)["metadata"]["uid"])
        return self

    def command(self, *actions, **fields):
        for action in actions:
            uid = next(self._uids)
            metadata = {"name": f"c{uid}", "uid": uid, "resourceVersion": uid}
            self.commands.append(Command(metadata=metadata, action=action, **fields))
        return self

    def scale(self, name, replicas, *, minimum=None):
        spec = self.job.spec
        task = next(task for task in spec.tasks if task.name == name)
        task.replicas, task.min_available = replicas, minimum
        spec.min_available = sum(task.minimum for task in spec.tasks)
        self._checked = CheckedSpec.of(self.job)
        return self

    def judge_group(self, phase, *, unschedulable=None):
        self.group.status.phase = GroupPhase(phase)
        condition = GroupCondition(
            type="Unschedulable",
            status=str(unschedulable is not None),
            reason="NotEnoughResources",
            message=unschedulable or "",
        )
        self.group.status.conditions = [condition]
        return self

    def pod_phase(self, name):
        return self.pods[name].get("status", {}).get("phase", "Pending")

    def is_deleting(self, name):
        return "deletionTimestamp" in self.pods[name]["metadata"]

    def replaced(self):
        return {name for name, count in self.creations.items() if count > 1}

    def _observed(self):
        members = self._known_pods.members(self.now)
        return Observed(
            members, self.group, tuple(self.commands), self.prerequisites, self.obstacle
        )

    def _observe(self, name):
        self._known_pods.observe(msgspec.convert(self.pods[name], PodView))

    def _writes(self, decided):
        if decided.status:
            yield partial(self._write_status, decided)
        for command in decided.delete_commands:
            yield partial(self.commands.remove, command)
        for member in decided.delete_pods:
            yield partial(self.delete, member.name.removeprefix("j-"))
        if decided.prerequisites:
            yield partial(setattr, self, "prerequisites", decided.prerequisites)
        if decided.group:
            yield partial(self._write_group, decided.group)
        for task, index in decided.create_pods:
            yield partial(self._create_pod, task, index)

    def _write_status(self, decided):
        if decided.status.state.phase != self.phase:
            self.phases.append(decided.status.state.phase)
        self.job.status = decided.status
        self.notices += decided.notices

    def _write_group(self, write):
        match write:
            case CreateGroup(body):
                assert self.group is None
                self.group = PodGroup.model_validate(body)
                self.group.metadata.uid = next(self._uids)
                self.group.status.phase = GroupPhase.INQUEUE if self.admits else None
            case PatchGroup(group, patch):
                self.group = PodGroup.model_validate(_merged(group.model_dump(), patch))
            case DeleteGroup():
                self.group = None

    def _create_pod(self, task, index):
        name = f"{task.name}-{index}"
        assert name not in self.pods
        pod = PodBuilder(self.job, group_name=self.group.metadata.name).build(task, index)
        pod["metadata"] |= {"uid": next(self._uids), "creationTimestamp": format_time(self.now)}
        self.pods[name] = pod
        self.creations[name] += 1
        self._observe(name)


def policy(event, action, **fields):
    return {"event": event, "action": action, **fields}


def _merged(target, patch):
    if not (isinstance(patch, dict) and isinstance(target, dict)):
        return patch
    merged = target | {key: _merged(target.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}
