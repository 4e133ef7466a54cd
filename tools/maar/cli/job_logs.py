"""The logs of a Job's pods, as lines that are safe for a terminal."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

import typer

from maar.api.kinds import Object, key_of
from maar.cli.connection import complain, fail, warn
from maar.cli.job_watch import JobWatch
from maar.frontend.job_pods import Selection, has_log, list_pods, statuses_of
from maar.frontend.job_rows import phase_of
from maar.frontend.log_cursor import Cursor
from maar.frontend.requests import describe
from maar.kube.client import Client
from maar.kube.errors import ApiError, ForbiddenError
from maar.pods.phases import is_finished

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 5
_LAST_WORDS_SECONDS = 1
_QUIET_FAILURES = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class LogOptions:
    selection: Selection = Selection()  # noqa: RUF009
    tail: int | None = None
    timestamps: bool = False
    previous: bool = False
    most_streams: int = 100


class _PodLog:
    def __init__(self, client: Client, job: Object, pod: Object, options: LogOptions) -> None:
        self.is_complete = False
        self._client = client
        self._pod = pod
        self._options = options
        self._container = options.selection.container_in(pod)
        self._prefix = f"[{pod['metadata']['name']}] " if options.selection.size(job) > 1 else ""
        self._cursor = Cursor()

    async def read(self, *, follow: bool = False) -> None:
        """From where the last call stopped."""
        query = {"container": self._container, "timestamps": "true"}
        query |= {"follow": "true"} if follow else {}
        query |= {"previous": "true"} if self._options.previous else {}
        if self._cursor.stamp:
            query["sinceTime"] = self._cursor.stamp
        elif self._options.tail is not None:
            query["tailLines"] = str(self._options.tail)
        self._cursor.rewind()
        async with aclosing(self._client.pod_log(key_of(self._pod), **query)) as chunks:
            async for chunk in chunks:
                self._print(chunk)
        self._print(b"")

    async def follow(self, watch: JobWatch) -> None:
        """A stream also ends when a container restarts, or a kubelet or an API server does."""
        pause, failures = _FIRST_PAUSE_SECONDS, 0
        while pod := watch.pod_like(self._pod):
            stamp = self._cursor.stamp
            try:
                await self.read(follow=True)
                if is_finished(pod):
                    self.is_complete = True
                    return
            except ForbiddenError:
                raise
            except ApiError as error:
                if (failures := failures + 1) == _QUIET_FAILURES:
                    warn(f"{self.failure(error)}; trying again")
            if self._cursor.stamp != stamp:
                pause, failures = _FIRST_PAUSE_SECONDS, 0
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def failure(self, error: ApiError) -> str:
        return f"cannot read the log of pod {self._pod['metadata']['name']}: {describe(error)}"

    def _print(self, chunk: bytes) -> None:
        stamped = self._options.timestamps
        lines = [
            f"{self._prefix}{stamp} {line}" if stamped else self._prefix + line
            for stamp, line in self._cursor.lines(chunk)
        ]
        if lines:
            typer.echo("\n".join(lines))


async def print_logs(client: Client, job: Object, options: LogOptions) -> bool:
    """Rank by rank. Returns whether every log could be read."""
    selection, subject = options.selection, f'job "{job["metadata"]["name"]}"'
    pods = [pod for _, pod in selection.ranked(job, await list_pods(client, job))]
    if not (started := _started(pods, selection)):
        if phase_of(job) in ("Pending", "Running", "Restarting"):
            fail(f"{subject} is {phase_of(job)}, and has no such log yet: add -f to wait for it")
        fail(f"{subject} is {phase_of(job)}, and no pod that ran is left to read a log from")
    is_whole = True
    for pod in started:
        is_whole &= await _read_rest(_PodLog(client, job, pod, options))
    return is_whole


async def follow_logs(
    client: Client, watch: JobWatch, options: LogOptions, on_change: Callable[[], None]
) -> None:
    """Through every attempt, until the Job ends."""
    selection, most = options.selection, options.most_streams
    logs: dict[tuple[str, str], _PodLog] = {}
    tasks: set[asyncio.Task[None]] = set()

    def followed(pods: list[Object]) -> dict[tuple[str, str], Object]:
        ranked = selection.ranked(watch.job, pods)
        first = [pod for rank, pod in ranked if rank < most or selection.rank is not None]
        started = _started(first, selection)
        return {(pod["metadata"]["uid"], selection.container_in(pod)): pod for pod in started}

    if (size := selection.size(watch.job)) > most:
        warn(f"following the first {most} of {size} pods: see `maar job logs --help` for others")
    await watch.watch_pods()
    try:
        while not watch.has_ended:
            on_change()
            for key, pod in followed(watch.pods).items():
                if key not in logs:
                    logs[key] = _PodLog(client, watch.job, pod, options)
                    tasks.add(task := asyncio.create_task(logs[key].follow(watch)))
                    task.add_done_callback(watch.wake)
            await watch.changed()
            for task in [each for each in tasks if each.done()]:
                tasks.remove(task)
                task.result()
        if tasks:
            await asyncio.wait(tasks, timeout=_LAST_WORDS_SECONDS)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    # The watch of the pods may be behind that of the Job.
    for key, pod in followed(await list_pods(client, watch.job)).items():
        log = logs.get(key) or _PodLog(client, watch.job, pod, options)
        if not log.is_complete and "deletionTimestamp" not in pod["metadata"]:
            await _read_rest(log)


def _started(pods: list[Object], selection: Selection) -> list[Object]:
    names = {each["name"] for pod in pods for each in statuses_of(pod)}
    if selection.container and names and selection.container not in names:
        choices = ", ".join(sorted(names))
        fail(f'no pod has a container "{selection.container}": choose from {choices}')
    return [pod for pod in pods if has_log(pod, selection.container_in(pod))]


async def _read_rest(log: _PodLog) -> bool:
    """One node that does not answer hides no other's log."""
    try:
        await log.read()
    except ForbiddenError:
        raise
    except ApiError as error:
        complain(log.failure(error))
        return False
    return True
