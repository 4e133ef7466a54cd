"""Watching Jobs: one of them until it ends, or a list of them for `maar job list -w`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Self

import msgspec
import typer

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of, split_key
from maar.cli.output import print_object
from maar.frontend import job_rows
from maar.frontend.job_pods import own_selector, owned
from maar.frontend.text import NONE, printable
from maar.kube.client import Client, path_of
from maar.kube.errors import ForbiddenError
from maar.kube.informer import Informer
from maar.kube.store import Store

# These change with the clock alone.
_TIMES = ("AGE", "DURATION", "START")
_UID_LENGTH = 36


@asynccontextmanager
async def watched(
    client: Client, kind: Kind, namespace: str, **query: str
) -> AsyncIterator[Store[Object]]:
    """It lives through outages, but a refusal at the start is raised."""
    await client.send("GET", path_of(kind, f"{namespace}/"), query=query | {"limit": "1"})
    informer = Informer[Object](
        client, kind, msgspec.json.decode, optional=False, namespace=namespace, **query
    )
    task = asyncio.create_task(informer.run())
    try:
        await informer.store.synced.wait()
        yield informer.store
    finally:
        task.cancel()
        await asyncio.wait([task])


class JobWatch(AsyncExitStack):
    """`job` is the last state that was seen, even once the Job is gone."""

    def __init__(self, client: Client, job: Object) -> None:
        super().__init__()
        self.job = job
        self.is_gone = False
        self._client = client
        self._groups: Store[Object] = Store()
        self._pods: Store[Object] = Store()
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        name = self.job["metadata"]["name"]
        jobs = await self._watch(kinds.JOB, fieldSelector=f"metadata.name={name}")
        self.is_gone = True
        jobs.subscribe(self._job_changed)
        return self

    async def watch_group(self) -> None:
        name = split_key(job_rows.group_key(self.job))[1]
        with suppress(ForbiddenError):
            self._groups = await self._watch(kinds.POD_GROUP, fieldSelector=f"metadata.name={name}")

    async def watch_pods(self) -> None:
        self._pods = await self._watch(kinds.POD, labelSelector=own_selector(self.job))

    @property
    def group(self) -> Object | None:
        return self._groups.get(job_rows.group_key(self.job))

    @property
    def pods(self) -> list[Object]:
        return owned(self.job, self._pods.objects.values())

    @property
    def has_ended(self) -> bool:
        return self.is_gone or job_rows.phase_of(self.job) in job_rows.ENDED

    def pod_like(self, pod: Object) -> Object | None:
        """That very pod as it is now, and not one that has its name."""
        found = self._pods.get(key_of(pod))
        return found if found and found["metadata"]["uid"] == pod["metadata"]["uid"] else None

    async def changed(self) -> None:
        """For one task, which misses no change between two calls."""
        await self._changed.wait()
        self._changed.clear()

    def wake(self, *_: object) -> None:
        self._changed.set()

    async def _watch(self, kind: Kind, **query: str) -> Store[Object]:
        namespace = self.job["metadata"]["namespace"]
        store = await self.enter_async_context(watched(self._client, kind, namespace, **query))
        store.subscribe(self.wake)
        return store

    def _job_changed(self, old: Object | None, new: Object | None) -> None:
        self.is_gone = not new or new["metadata"]["uid"] != self.job["metadata"]["uid"]
        if new and not self.is_gone:
            self.job = new


class ChangingTable:
    """Prints a Job's row again when more than its times have changed. Columns only widen."""

    def __init__(self, *, headers: bool) -> None:
        self._headers = headers
        self._widths: dict[str, int] = {}
        self._shown: dict[str, object] = {}

    def show(self, rows: dict[str, Object]) -> None:
        """By the Job's UID."""
        news = [row for uid, row in rows.items() if self._is_news(uid, row)]
        if news and self._headers:
            news.insert(0, {heading: heading for heading in news[0]})
            self._headers = False
        for row in news:
            for heading, cell in row.items():
                least = len("Terminating") if heading == "STATUS" else len(heading)
                self._widths[heading] = max(self._widths.get(heading, least), len(str(cell)))
        for row in news:
            cells = (printable(cell).ljust(self._widths[heading]) for heading, cell in row.items())
            typer.echo("   ".join(cells).rstrip())

    def _is_news(self, uid: str, row: Object) -> bool:
        state = (
            [cell for heading, cell in row.items() if heading not in _TIMES],
            row["START"] == NONE,
        )
        is_news = self._shown.pop(uid, None) != state
        if row["STATUS"] != "Deleted":
            self._shown[uid] = state
        return is_news


async def watch_list(
    client: Client,
    namespace: str,
    *,
    selector: str,
    choose: Callable[[list[Object]], list[Object]],
    output: str | None,
    headers: bool,
) -> None:
    """Runs until cancelled."""
    changes: asyncio.Queue[tuple[Object, bool]] = asyncio.Queue()
    groups: Store[Object] = Store()
    table = ChangingTable(headers=headers)

    def job_changed(old: Object | None, new: Object | None) -> None:
        for job in choose([new or old or {}]):
            changes.put_nowait((job, new is None))

    def group_changed(old: Object | None, new: Object | None) -> None:
        if new and (job := jobs.get(key_of(new)[: -len("-") - _UID_LENGTH])):
            job_changed(job, job)

    def row(job: Object, is_deleted: bool) -> Object:
        group = groups.get(job_rows.group_key(job))
        cells = job_rows.row(job, group, namespace=not namespace, wide=output == "wide")
        return cells | {"STATUS": "Deleted", "REASON": ""} if is_deleted else cells

    async with AsyncExitStack() as stack:
        watch = watched(client, kinds.JOB, namespace, labelSelector=selector)
        jobs = await stack.enter_async_context(watch)
        if output in (None, "wide"):
            with suppress(ForbiddenError):
                groups = await stack.enter_async_context(
                    watched(client, kinds.POD_GROUP, namespace)
                )
        jobs.subscribe(job_changed)
        first = [changes.get_nowait() for _ in range(changes.qsize())]
        groups.subscribe(group_changed)
        while True:
            batch, first = first or [await changes.get()], []
            if output in ("json", "yaml"):
                for job, _ in batch:
                    typer.echo("---\n" if output == "yaml" else "", nl=False)
                    print_object(job, output)
            else:
                table.show({job["metadata"]["uid"]: row(job, is_gone) for job, is_gone in batch})
