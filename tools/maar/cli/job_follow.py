"""Staying with a Job until it ends. Logs go to standard output, and news to standard error."""

import asyncio
from collections.abc import Sequence

import typer

from maar.api.kinds import Object
from maar.cli.connection import complain, note
from maar.cli.job_logs import LogOptions, follow_logs
from maar.cli.job_watch import JobWatch
from maar.frontend.job_attempts import first_failure
from maar.frontend.job_rows import (
    ENDED,
    is_out_of_attempts,
    last_retry,
    phase_of,
    predicted_start,
    reason_of,
    size_of,
    state_of,
)
from maar.frontend.text import printable
from maar.kube.client import Client

_POD_REASONS = (
    "PodFailed",
    "PodEvicted",
    "TaskFailed",
    "TooFewSucceeded",
    "DependencyFailed",
    "MaxRetryReached",
)


class _Narrator:
    """Tells each new phase and reason once, with the predicted start."""

    def __init__(self, watch: JobWatch) -> None:
        self._watch = watch
        self._told: object = None

    def __call__(self) -> None:
        job, group = self._watch.job, self._watch.group
        if phase_of(job) == "Restarting" and is_out_of_attempts(job):
            # It only clears up, and then fails.
            return
        is_waiting = phase_of(job) == "Pending"
        start, state = predicted_start(group) if is_waiting else "", _state(job)
        moment = start.partition(" ")[0]
        news = state, moment
        if news != self._told and (reason_of(job) or not is_waiting):
            self._told = news
            note(f"{state}. Predicted start: {start}" if moment not in state else state)


def _state(job: Object) -> str:
    state = f'job "{job["metadata"]["name"]}" is {phase_of(job)}'
    return f"{state}: {reason_of(job)}" if reason_of(job) else state


def _outcome(watch: JobWatch) -> str:
    if phase_of(watch.job) in ENDED:
        return _state(watch.job)
    return f'job "{watch.job["metadata"]["name"]}" was deleted before it ended'


async def stream_logs(client: Client, job: Object, options: LogOptions) -> Object:
    """Returns the Job as it ended."""
    async with JobWatch(client, job) as watch:
        await watch.watch_group()
        await follow_logs(client, watch, options, _Narrator(watch))
        note(_outcome(watch))
        return watch.job


async def follow_job(client: Client, job: Object) -> int:
    """Returns 0 if it completed, or else the exit code of the pod that failed first, or 1."""
    job = await stream_logs(client, job, LogOptions())
    if phase_of(job) == "Completed":
        return 0
    is_pods_doing = state_of(job).get("reason") in _POD_REASONS
    failure = await first_failure(client, job) if is_pods_doing else None
    if not failure or failure.retry not in (None, last_retry(job)):
        return 1
    typer.echo("\n".join(failure.lines(with_log=size_of(job) > 1)), err=True)
    return failure.exit_code if failure.exit_code and 0 < failure.exit_code < 256 else 1


async def wait_for_jobs(client: Client, jobs: Sequence[Object], seconds: float | None) -> bool:
    """Whether they all completed in time."""

    async def wait(job: Object) -> bool:
        async with JobWatch(client, job) as watch:
            try:
                async with asyncio.timeout(seconds):
                    while not watch.has_ended:
                        await watch.changed()
            except TimeoutError:
                complain(f"timed out while {_state(watch.job)}")
                return False
            typer.echo(printable(_outcome(watch)))
            return phase_of(watch.job) == "Completed"

    async with asyncio.TaskGroup() as tasks:
        waits = [tasks.create_task(wait(job)) for job in jobs]
    return all(each.result() for each in waits)
