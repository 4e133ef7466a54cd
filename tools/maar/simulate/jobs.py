"""The Job controller's own plans, carried out on a simulated cluster."""

from maar.api.job import Job, JobPhase
from maar.api.podgroup import PodGroup
from maar.api.times import format_time
from maar.jobs.pods import PodBuilder
from maar.operator.job.planning.phases import FINAL
from maar.operator.job.planning.plan import Observed, Plan, Prerequisites, plan
from maar.operator.job.planning.podgroup import CreateGroup, DeleteGroup, GroupWrite, PatchGroup
from maar.operator.job.planning.pods import KnownPods
from maar.operator.job.planning.spec import CheckedSpec
from maar.scheduler.cache.cache import Cache
from maar.scheduler.runtime.status import group_status
from maar.simulate.pods import LivePod, Pods
from maar.simulate.recording import Work
from maar.snapshot.bodies import merged
from maar.snapshot.pod_defaults import PodRefusedError

OVER = (*FINAL, JobPhase.ABORTED)
"""Nobody resumes a Job in a simulation."""


class LiveJob:
    def __init__(self, job: Job, work: Work, *, is_stored: bool) -> None:
        self.job = job
        self.work = work
        self.group: PodGroup | None = None
        self.pods: dict[str, LivePod] = {}
        self.has_policies = bool(job.spec.policies) or any(task.policies for task in job.spec.tasks)
        self.wake_at: float | None = None
        self._checked = CheckedSpec.of(job)
        self._known_pods = KnownPods()
        # A cluster's snapshot has all of its claims, so one that it lacks does not exist.
        named = (each.volume_claim_name for each in job.spec.volumes if each.volume_claim is None)
        self._needed_claims = frozenset(named if is_stored else ())

    def observe(self, pod: LivePod) -> None:
        if pod.is_gone:
            del self.pods[pod.view.metadata.name]
            self._known_pods.observe_gone(pod.view.metadata.uid)
        else:
            self.pods[pod.view.metadata.name] = pod
            self._known_pods.observe(pod.view)

    def reconcile(self, cache: Cache, pods: Pods) -> bool:
        """One pass. Returns whether another is due without news of a pod or of the group."""
        job, now = self.job, cache.now
        if self.has_policies and self.group and (gang := cache.gangs.get(self.group.key)):
            self.group.status = group_status(gang, self.group.status, gang.diagnosis, now)
        members = self._known_pods.members(now)
        writes = plan(
            job, self._checked, Observed(members, self.group, (), Prerequisites.READY), now
        )
        before = job.status.state.phase
        job.status = writes.status or job.status
        forgot = self._known_pods.forget_gone(members)
        self.wake_at = writes.wake_at
        self.work.obstacle = str(self._checked.fault or "")
        for member in writes.delete_pods:
            pods.delete(self.pods[member.name])
        if writes.group:
            self._write_group(cache, writes.group)
        if writes.create_pods:
            self._create_pods(writes, pods)
        # A plan makes one transition, and another may follow it: but not the Job's very first,
        # nor the one to Running with every pod up.
        phase, running = job.status.state.phase, job.status.running
        is_all_up = phase is JobPhase.RUNNING and 0 < running == job.spec.replicas
        moved = before not in (None, phase) and not is_all_up
        return forgot or moved or isinstance(writes.group, DeleteGroup)

    def _write_group(self, cache: Cache, write: GroupWrite) -> None:
        match write:
            case CreateGroup(body):
                group = self.group = PodGroup.model_validate(body)
                # Every attempt has a new group, and so a new place in line.
                group.metadata.creation_timestamp = format_time(cache.now)
            case PatchGroup(old, patch):
                group = self.group = PodGroup.model_validate(merged(old.model_dump(), patch))
            case DeleteGroup(group):
                self.group = None
        self.work.group = group.key
        cache.put_group(group.key, self.group)

    def _create_pods(self, writes: Plan, pods: Pods) -> None:
        assert self.group
        builder = PodBuilder(self.job, group_name=self.group.metadata.name)
        try:
            for task, index in writes.create_pods:
                body = builder.build(task, index)
                pods.create(body, self.work, needed_claims=self._needed_claims)
        except PodRefusedError as error:
            self.work.obstacle = str(error)
