"""The explainer's process. It watches only its queries, and reads the cluster when it is asked."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from maar.api import kinds
from maar.explainer.queues import QueueAnswerer
from maar.explainer.replays import Replays
from maar.kube.client import connect
from maar.kube.logs import Logger
from maar.kube.process import serve_health
from maar.kube.query_server import QueryServer

log = Logger(__name__)


async def run_explainer(
    *,
    kubeconfig: Path | None,
    healthz_address: str,
    scheduler_names: Sequence[str],
    verbosity: int,
    log_format: str,
) -> None:
    """It has no Lease: a second replica would only write the same answers again."""
    ready = asyncio.Event()
    settings = {
        "kubeconfig": kubeconfig and str(kubeconfig),
        "scheduler_names": list(scheduler_names),
        "verbosity": verbosity,
        "log_format": log_format,
    }
    async with (
        serve_health(healthz_address, ready=ready.is_set),
        connect(kubeconfig, agent="maar-explainer") as client,
        Replays.of_worker(settings) as replays,
        asyncio.TaskGroup() as tasks,
    ):
        # They are apart so that a list of queues never waits for a replay.
        servers = (
            QueryServer(client, kinds.QUEUE_QUERY, QueueAnswerer(client).answer),
            QueryServer(client, kinds.EXPLAIN_QUERY, replays.answer, workers=64),
        )
        tasks.create_task(replays.stop_when_idle())
        for server in servers:
            tasks.create_task(server.run())
        for server in servers:
            await server.synced.wait()
        ready.set()
        log.info("Answering queries")
