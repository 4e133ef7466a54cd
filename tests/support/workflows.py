"""Builders for CronJobs, JobFlows and JobTemplates, and what tests do to them in a cluster."""

from maar.api import kinds
from maar.api.job import Job
from maar.api.times import format_time
from tests.support import objects


def job_spec(*, run_time="0s", exit_code=None, **spec):
    pod = objects.template(cpu=1, run_time=run_time, exit_code=exit_code)
    return {"tasks": [objects.task("w", 1, pod)], **spec}


def template(name, namespace="default", **options):
    return {"metadata": {"name": name, "namespace": namespace}, "spec": job_spec(**options)}


def step(name, *targets, patch=None, probe=None):
    depends_on = {"targets": list(targets)} | ({"probe": probe} if probe else {})
    return {"name": name, "dependsOn": depends_on} | (
        {"patch": {"jobSpec": patch}} if patch else {}
    )


def flow(name, *steps, namespace="default", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {"metadata": metadata, "spec": {"flows": list(steps), **spec}}


def cron_job(name, schedule, namespace="default", *, job=None, **spec):
    spec |= {"schedule": schedule, "jobTemplate": {"spec": job or job_spec()}}
    return {"metadata": {"name": name, "namespace": namespace}, "spec": spec}


def make_due(kube, key):
    """As if the operator had been away for years. It takes an administrator."""
    status = {"lastScheduleTime": "2001-01-01T00:00:00Z"}
    kube.patch(kinds.CRON_JOB, key, {"status": status}, subresource="status")


def stored_job(body, now, phase=None):
    """A plan's Job as the API server would return it."""
    metadata = body["metadata"] | {"uid": f"{now}", "creationTimestamp": format_time(now)}
    return in_phase(Job.model_validate(body | {"metadata": metadata}), phase, now)


def in_phase(job, phase, now, **status):
    status["state"] = {"phase": phase, "lastTransitionTime": format_time(now)}
    return job.model_copy(update={"status": job.status.model_validate(status)})
