"""The jobs of a simulation: their admission, their controllers, and the record of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial

from maar.api import keys, kinds
from maar.api.job import Job
from maar.api.kinds import Kind, Object, object_key
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.times import format_time, parse_time
from maar.operator.podgroup.adapters.registry import BY_KIND, membership_of
from maar.operator.podgroup.plan import (
    group_for,
    has_unknown_controller,
    lone_group_name,
    needs_lone_group,
    own_group_key,
)
from maar.pods.outcomes import FAILED, SUCCEEDED, result_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nominations import is_nominated
from maar.simulate.adapted import AdaptedGangs
from maar.simulate.calendar import Calendar
from maar.simulate.jobs import OVER, LiveJob
from maar.simulate.pods import LivePod, Pods
from maar.simulate.recording import Recording, Step, Work
from maar.simulate.refusals import queue_refusals
from maar.simulate.usage import Usage
from maar.snapshot.bodies import without_nulls
from maar.snapshot.pod_defaults import PodRefusedError
from maar.snapshot.snapshot import Snapshot, parse
from maar.webhooks.defaults import group_defaults

# Pods may be lost this often each, and so many times more, while no job arrives or gets on.
_MOST_LOSSES_A_POD = 20
_SPARE_LOSSES = 1000


class SimulatedWorkload:
    def __init__(
        self,
        snapshot: Snapshot,
        cache: Cache,
        calendar: Calendar,
        recording: Recording,
        usage: Usage,
        *,
        run_seconds: float | None,
    ) -> None:
        self.pods = Pods(
            snapshot,
            cache,
            calendar,
            usage,
            default_run_seconds=run_seconds,
            on_change=self._on_pod,
        )
        self.by_group: dict[str, Work] = {}
        self.ended = 0
        self.on_job: Callable[[Job], None] = lambda _: None
        """Called after each pass over a Job."""
        self._snapshot = snapshot
        self._cache = cache
        self._calendar = calendar
        self._recording = recording
        self._jobs: dict[Work, LiveJob] = {}
        self._by_uid: dict[str, Work] = {}
        self._due: dict[Work, None] = {}
        """Jobs for the controller to look at."""
        self._changed: dict[Work, None] = {}
        """Those whose record is behind."""
        self._held_up: defaultdict[str, dict[Work, None]] = defaultdict(dict)
        """By namespace, the Jobs whose pods were refused."""
        self._losses = 0
        """Pods that failed or were deleted since the last sign of progress."""
        self._adapted = AdaptedGangs(
            put_group=self._put_adapted_group, add_pod=partial(self.submit, kinds.POD)
        )
        self._restore()

    @property
    def has_due_jobs(self) -> bool:
        return bool(self._due or self._adapted.due)

    @property
    def is_looping(self) -> bool:
        """Whether pods are being replaced without end."""
        return self._losses > _SPARE_LOSSES + _MOST_LOSSES_A_POD * self.pods.most

    def submit(self, kind: Kind, body: Object) -> None:
        self._losses, self._recording.end = 0, self._calendar.now
        if kind is kinds.JOB:
            job = Job.model_validate(body)
            job.spec.queue = self._queue_for(job.metadata.namespace, job.spec.queue)
            self._add_job(job, is_stored=False)
        elif kind is kinds.POD_GROUP:
            self._add_group(self._admitted_group(body))
        elif kind in BY_KIND:
            self._adapted.submit(kind, body)
        else:
            self._add_pod(deepcopy(body), self._create_pod)

    def refusal_of(self, uid: str) -> str:
        """Why the Job that was just submitted with this UID was refused, if it was."""
        return "" if uid in self._by_uid else self._recording.works[-1].message

    def delete_job(self, uid: str, why: str) -> None:
        """With its group and its pods, unless it has ended."""
        if job := self._jobs.pop(work := self._by_uid[uid], None):
            self._end(work, "Deleted", why)
            for pod in list(job.pods.values()):
                self.pods.delete(pod)
            self._cache.put_group(work.group, None)

    def reconcile_due_jobs(self) -> None:
        self._adapted.reconcile()
        due, self._due = self._due, {}
        for work in due:
            self._reconcile(work)

    def on_admitted(self, group_key: str) -> None:
        self._due[self.by_group[group_key]] = None

    def on_new_reason(self, group_key: str) -> None:
        if work := self.by_group.get(group_key):
            self._changed[work] = None
            gang = self._cache.gangs.get(group_key)
            has_started = work.running or (gang and gang.stuck)
            if has_started and work in self._jobs and self._jobs[work].has_policies:
                self._due[work] = None

    def record(self) -> None:
        for work in self._changed:
            self._record(work)
        self._changed.clear()

    def _restore(self) -> None:
        for body in self._snapshot.of(kinds.JOB).values():
            job = Job.model_validate(without_nulls(body))
            if job.status.state.phase not in OVER and not job.metadata.deletion_timestamp:
                self._add_job(job, is_stored=True)
        for body in self._snapshot.of(kinds.POD_GROUP).values():
            group = PodGroup.model_validate(body)
            if group.status.phase is not GroupPhase.COMPLETED:
                self._add_group(group)
        for body in self._snapshot.of(kinds.POD).values():
            self._add_pod(body, self.pods.restore)
        views = (each.view for each in self.pods.by_key.values())
        self.pods.resource_claims.release_all_but({v.metadata.uid for v in views if not v.finished})
        for work in self._recording.works:
            work.was_running = work.started is not None

    def _add_work(self, kind: Kind, key: str, queue: str, created: str | None) -> Work:
        now = self._calendar.now
        arrived = parse_time(created) if created and now == self._recording.start else now
        work = Work(kind.name, key, queue or keys.DEFAULT_QUEUE, min(arrived, now))
        self._recording.works.append(work)
        self._changed[work] = None
        return work

    def _add_job(self, job: Job, *, is_stored: bool) -> None:
        spec, metadata = job.spec, job.metadata
        work = self._add_work(kinds.JOB, job.key, spec.queue, metadata.creation_timestamp)
        work.size = spec.replicas
        if not is_stored and (refusal := next(iter(self._refusals(job)), None)):
            self._end(work, "Refused", refusal)
            return
        self._jobs[work] = LiveJob(job, work, is_stored=is_stored)
        self._by_uid[metadata.uid] = work
        self._due[work] = None

    def _refusals(self, job: Job) -> Iterable[str]:
        yield from map(str, queue_refusals(self._cache, job))
        if job.spec.scheduler_name not in self._snapshot.scheduler_names:
            yield f'it is for the scheduler "{job.spec.scheduler_name}" (see --scheduler-name)'

    def _queue_for(self, namespace: str, asked: str) -> str:
        """A namespace can name the queue of groups that ask for the default one."""
        metadata = self._snapshot.of(kinds.NAMESPACE).get(namespace, {}).get("metadata", {})
        preferred = metadata.get("annotations", {}).get(keys.QUEUE_NAME, "")
        patch = group_defaults({"spec": {"queue": asked}}, None, preferred)
        return str(patch[0]["value"]["queue"]) if patch else asked

    def _admitted_group(self, body: Object) -> PodGroup:
        group = PodGroup.model_validate(body)
        group.spec.queue = self._queue_for(group.metadata.namespace, group.spec.queue)
        return group

    def _add_group(self, group: PodGroup) -> None:
        owners = (self._by_uid.get(owner.uid) for owner in group.metadata.owner_references)
        if work := next(filter(None, owners), None):
            self._jobs[work].group = group
        elif work := self.by_group.get(group.key):
            work.queue = group.spec.queue
        else:
            created = group.metadata.creation_timestamp
            work = self._add_work(kinds.POD_GROUP, group.key, group.spec.queue, created)
        work.group, self.by_group[group.key] = group.key, work
        self._cache.put_group(group.key, group)

    def _put_adapted_group(self, body: Object) -> None:
        group = self._admitted_group(body)
        group.metadata.creation_timestamp = format_time(self.by_group[group.key].arrived)
        if (gang := self._cache.gangs.get(group.key)) and gang.group:
            group.metadata.uid, group.status = gang.group.metadata.uid, gang.group.status
        self._add_group(group)

    def _add_pod(self, body: Object, add: Callable[[Object, Work | None], None]) -> None:
        view = parse(kinds.POD, body)
        metadata = view.metadata
        work = self._by_uid.get(metadata.controller.uid) if metadata.controller else None
        if work is None and view.spec.scheduler_name in self._snapshot.scheduler_names:
            name = metadata.annotations.get(keys.GROUP_NAME)
            if not name and (gang := membership_of(view)):
                has_group = gang.group_key in self._snapshot.of(kinds.POD_GROUP)
                body, name = self._adapted.join(body, gang, has_group=has_group), gang.group_name
            key = object_key(metadata.namespace, name) if name else own_group_key(view)
            shared = None if name else self._cache.gangs.get(key)
            if shared and shared.group and has_unknown_controller(view):
                has_finished = any(pod.view.finished for pod in shared.pods.values())
                if needs_lone_group(view, shared.group, has_finished_pods=has_finished):
                    key = object_key(metadata.namespace, lone_group_name(view))
            if view.finished and key not in self.by_group:
                return
            if not name:
                joined = metadata.annotations | {keys.GROUP_NAME: kinds.split_key(key)[1]}
                body = body | {"metadata": body["metadata"] | {"annotations": joined}}
            if key not in self.by_group:
                self._add_group_of(key, body, is_automatic=not name)
            work = self.by_group[key]
            work.size += 1
        if work or (view.spec.node_name and not view.finished) or is_nominated(view):
            add(body, work)

    def _add_group_of(self, key: str, pod: Object, *, is_automatic: bool) -> None:
        created = pod["metadata"].get("creationTimestamp")
        if is_automatic:
            group = self._admitted_group(group_for(parse(kinds.POD, pod), None, 1))
            group.metadata.creation_timestamp = created
            self._add_group(group)
        else:
            self.by_group[key] = self._add_work(kinds.POD_GROUP, key, "", created)
            self.by_group[key].group = key

    def _create_pod(self, body: Object, work: Work | None) -> None:
        try:
            self.pods.create(body, work)
        except PodRefusedError as error:
            if work:
                work.obstacle = str(error)
                self._changed[work] = None

    def _on_pod(self, pod: LivePod) -> None:
        work, view = pod.work, pod.view
        self._adapted.observe(pod)
        if view.finished or pod.is_gone:
            self._due |= self._held_up.pop(view.metadata.namespace, {})
            self._losses = 0 if view.status.phase == SUCCEEDED else self._losses + 1
        if work is None or work.outcome:
            return
        self._changed[work] = None
        if job := self._jobs.get(work):
            job.observe(pod)
            self._due[work] = None
        elif pod.is_gone and pod.was_evicted and view.metadata.controller:
            self.pods.recreate(pod)

    def _reconcile(self, work: Work) -> None:
        if (job := self._jobs.get(work)) is None:
            return
        timer = job.wake_at
        while job.reconcile(self._cache, self.pods):
            if job.job.status.state.phase in OVER:
                break
        self.by_group[work.group] = work
        self._changed[work] = None
        self.on_job(job.job)
        state = job.job.status.state
        if state.phase in OVER:
            del self._jobs[work]
            self._end(work, str(state.phase), state.message)
            for pod in job.pods.values():
                self.pods.clear_away(pod)
            return
        if work.obstacle:
            self._held_up[job.job.metadata.namespace][work] = None
        if job.wake_at and job.wake_at != timer:
            self._calendar.at(job.wake_at, lambda: self._due.update({work: None}))

    def _end(self, work: Work, outcome: str, message: str = "") -> None:
        work.outcome, work.message = outcome, message
        work.ended = self._recording.end = self._calendar.now
        self.ended += 1
        self._losses = 0

    def _record(self, work: Work) -> None:
        gang = self._cache.gangs.get(work.group)
        has_stopped = work.started is not None and not (work.running or work.outcome)
        if has_stopped and work.kind != kinds.JOB.name and (outcome := _outcome_of(gang)):
            self._end(work, "Failed" if work.message else outcome, work.message)
        if work.outcome:
            return
        diagnosis, now = gang.diagnosis if gang else None, self._calendar.now
        if work.running:
            work.note(Step(now, work.running))
        elif work.obstacle and (diagnosis is None or diagnosis.reason is Reason.MEMBERS):
            work.note(Step(now, 0, "PodsRefused", work.obstacle))
        elif gang and gang.is_stuck and (stuck := gang.first_stuck()):
            work.note(Step(now, 0, stuck.reason.value, stuck.message))
        else:
            work.note(
                Step(now, 0, diagnosis.reason.value, diagnosis.message)
                if diagnosis
                else Step(now, 0)
            )


def _outcome_of(gang: Gang | None) -> str:
    """For a group that no Job controls. Empty while it has a pod that has not finished."""
    views = [pod.view for pod in gang.pods.values()] if gang else []
    if not all(view.finished for view in views):
        return ""
    results = set(map(result_of, views))
    if FAILED in results:
        return "Failed"
    return "Completed" if gang and SUCCEEDED in results and not gang.unreplaced() else "Evicted"
