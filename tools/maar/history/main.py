"""The history process."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from maar.api import kinds
from maar.api.history import HistoryQuerySpec
from maar.api.kinds import Object
from maar.api.times import parse_time
from maar.history import reports
from maar.history.database import Database, DatabaseError, postgresql_url, sqlite_url
from maar.history.recorder import Recorder
from maar.kube.client import Client, connect
from maar.kube.logs import Logger
from maar.kube.process import FatalError, serve_health
from maar.kube.queries import QueryError
from maar.kube.query_server import QueryServer

log = Logger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    database: Path | str = field(repr=False)
    """SQLite's file, or PostgreSQL's URL."""
    retention_seconds: float
    scheduler_names: list[str]
    kubeconfig: Path | None
    healthz_address: str


async def run_history(options: Options) -> None:
    ready = asyncio.Event()
    async with (
        serve_health(options.healthz_address, ready=ready.is_set),
        connect(options.kubeconfig, agent="maar-history") as client,
    ):
        database = await asyncio.to_thread(_open, options.database)
        recorder = Recorder(
            client,
            database,
            scheduler_names=options.scheduler_names,
            retention_seconds=options.retention_seconds,
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(recorder.run())
                # Until then, pods that have long gone would count as running.
                await recorder.caught_up.wait()
                answer = partial(_answer, client, database)
                for kind in (kinds.HISTORY_QUERY, kinds.CLUSTER_HISTORY_QUERY):
                    server = QueryServer(client, kind, answer, workers=3)
                    tasks.create_task(server.run())
                ready.set()
        finally:
            database.close()


def _open(where: Path | str) -> Database:
    try:
        database = Database(sqlite_url(where) if isinstance(where, Path) else postgresql_url(where))
        database.migrate()
    except DatabaseError as error:
        raise FatalError(f"cannot open the history's database: {error}") from None
    return database


async def _answer(client: Client, database: Database, namespace: str, body: Object) -> Object:
    spec, now = HistoryQuerySpec.model_validate(body), int(time.time())
    created = 0
    if namespace:
        if not (found := await client.get(kinds.NAMESPACE, namespace)):
            raise QueryError(f'namespace "{namespace}" has been deleted')
        created = int(parse_time(found["metadata"]["creationTimestamp"]))
    try:
        return await asyncio.to_thread(
            reports.answer, database, namespace, spec, now=now, created=created
        )
    except DatabaseError as error:
        log.warning("Cannot read history", error=error)
        raise QueryError("the history's database is unavailable") from None
