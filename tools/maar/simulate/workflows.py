"""The plans of CronJobs and JobFlows, carried out on a simulated cluster."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from maar.api import keys, kinds
from maar.api.cronjob import CronJob
from maar.api.job import Job
from maar.api.jobflow import JobFlow, JobTemplate
from maar.api.kinds import Object
from maar.api.times import format_duration, format_time, parse_duration
from maar.operator.job.planning.phases import Cause
from maar.operator.workflow.planning import cronjob, jobflow
from maar.operator.workflow.planning.writes import Observed, Plan, Refusal
from maar.simulate.calendar import Calendar
from maar.simulate.inputs.checks import faults_in
from maar.simulate.jobs import OVER
from maar.simulate.workload import SimulatedWorkload
from maar.snapshot.snapshot import Snapshot

_DEFAULT_SCHEDULE_SECONDS = 24 * 3600
_MOST_NOTES = 5


@dataclass(slots=True, eq=False)
class _Owner:
    resource: CronJob | JobFlow
    jobs: dict[str, Job] = field(default_factory=dict)
    refusals: dict[str, Refusal] = field(default_factory=dict)
    wake_at: float | None = None


class SimulatedWorkflows:
    def __init__(self, snapshot: Snapshot, workload: SimulatedWorkload, calendar: Calendar) -> None:
        self._workload = workload
        self._calendar = calendar
        self._templates = {
            key: JobTemplate.model_validate(body)
            for key, body in snapshot.of(kinds.JOB_TEMPLATE).items()
        }
        self._owners: dict[str, _Owner] = {}
        """By UID."""
        self._due: dict[_Owner, None] = {}
        self._numbers = count()
        self._schedules_end = math.inf
        self._is_open_ended = False
        workload.on_job = self._on_job
        for model in (CronJob, JobFlow):
            for body in snapshot.of(model.KIND).values():
                self._add(model.model_validate(body))

    def run_for(self, seconds: float) -> None:
        """A schedule never ends, so a run without a limit gives it one."""
        self._is_open_ended = seconds == math.inf
        self._schedules_end = self._calendar.now + (
            _DEFAULT_SCHEDULE_SECONDS if self._is_open_ended else seconds
        )

    def reconcile_due(self) -> bool:
        """Returns whether there was any."""
        due, self._due = self._due, {}
        for owner in due:
            self._reconcile(owner)
        return bool(due)

    def notes(self) -> Iterator[str]:
        resources = [each.resource for each in self._owners.values()]
        if self._is_open_ended and any(isinstance(each, CronJob) for each in resources):
            yield f"CronJobs ran for {format_duration(_DEFAULT_SCHEDULE_SECONDS)} (--until)."
        states = ((r, r.status if isinstance(r, CronJob) else r.status.state) for r in resources)
        held_up = [
            f"{r.KIND.name} {r.key}: {state.message}." for r, state in states if state.reason
        ]
        yield from held_up[:_MOST_NOTES]
        if (more := len(held_up) - _MOST_NOTES) > 0:
            yield f"{more} more CronJobs and JobFlows are held up."

    def _add(self, resource: CronJob | JobFlow) -> None:
        metadata, arrival = resource.metadata, self._calendar.now
        if after := metadata.annotations.get(keys.SIMULATED_ARRIVAL):
            arrival += parse_duration(after)
            metadata.creation_timestamp = format_time(arrival)
        owner = self._owners[metadata.uid] = _Owner(resource)
        self._calendar.at(arrival, partial(self._wake, owner))

    def _wake(self, owner: _Owner) -> None:
        self._due[owner] = None

    def _on_job(self, job: Job) -> None:
        for reference in job.metadata.owner_references:
            if reference.controller and (owner := self._owners.get(reference.uid)):
                owner.jobs[job.metadata.name] = job
                self._wake(owner)

    def _plan(self, owner: _Owner) -> Plan:
        resource, now = owner.resource, self._calendar.now
        observed = Observed(owner.jobs, owner.refusals)
        if isinstance(resource, JobFlow):
            return jobflow.plan(resource, observed, now, templates=self._templates)
        return cronjob.plan(resource, observed, now) if now <= self._schedules_end else Plan()

    def _reconcile(self, owner: _Owner) -> None:
        writes, resource = self._plan(owner), owner.resource
        if writes.status:
            owner.resource = resource.model_copy(update={"status": writes.status})
        resource.metadata.annotations.pop(writes.remove_annotation, None)
        for job in writes.delete_jobs:
            self._delete(owner, job)
        for step, body in writes.create_jobs.items():
            if why := self._create(body):
                cause = Cause(
                    "FailedCreate", f"Cannot create Job {body['metadata']['name']}: {why}"
                )
                # Nothing that refuses a Job changes in a simulation.
                owner.refusals[step] = Refusal(cause, body["spec"], math.inf, math.inf)
            else:
                for job in writes.replace_jobs:
                    self._delete(owner, job)
        if writes.acts:
            # By then the Job controller has had a pass over each new Job.
            self._wake(owner)
        if writes.wake_at != owner.wake_at and (moment := writes.wake_at):
            owner.wake_at = moment
            if moment <= self._schedules_end:
                self._calendar.at(moment, partial(self._wake, owner))

    def _delete(self, owner: _Owner, job: Job) -> None:
        del owner.jobs[job.metadata.name]
        if job.status.state.phase not in OVER:
            self._workload.delete_job(job.metadata.uid, "its CronJob replaced it")

    def _create(self, body: Object) -> str:
        """Returns why it is refused, if it is."""
        if faults := faults_in(kinds.JOB, body, is_stored=True):
            return str(faults[0])
        uid = f"simulated-run-{next(self._numbers)}"
        stored = {"uid": uid, "creationTimestamp": format_time(self._calendar.now)}
        self._workload.submit(kinds.JOB, body | {"metadata": body["metadata"] | stored})
        return self._workload.refusal_of(uid)
