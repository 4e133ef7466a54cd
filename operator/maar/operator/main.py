"""The operator process: what every replica runs, and what only the leader runs."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from maar.api import kinds
from maar.api.views import PodView
from maar.kube.client import Client, connect
from maar.kube.election import Election
from maar.kube.informer import Informer
from maar.kube.lease import Lease
from maar.kube.logs import LogFormat, Logger
from maar.kube.process import exporter_on, serve_health
from maar.kube.verbosity import follow_log_settings
from maar.kube.volcano import outlasting_volcano, volcano_absent
from maar.operator import COMPONENT
from maar.operator.builtin import create_builtin_objects, create_own_objects, keep_builtin_objects
from maar.operator.caches import job_of
from maar.operator.definitions import ensure_definitions
from maar.operator.hypernode import handlers as hypernode_handlers
from maar.operator.job import handlers as job_handlers
from maar.operator.podgroup import handlers as podgroup_handlers
from maar.operator.queue import handlers as queue_handlers
from maar.operator.supervisor import Supervisor
from maar.operator.watching import Manager
from maar.operator.workflow import handlers as workflow_handlers

if TYPE_CHECKING:
    from maar.kube.metrics import Exporter

log = Logger(__name__)

_decode_pod = msgspec.json.Decoder(PodView).decode


@dataclass(frozen=True, slots=True)
class Flags:
    election: Election | None
    kubeconfig: Path | None
    healthz_address: str
    metrics_address: str
    verbosity: int | None
    logging_format: LogFormat | None
    scheduler_names: frozenset[str]
    apply_crds: bool
    controller_config_map: str


async def run_operator(flags: Flags, scheduler: Supervisor) -> None:
    """It is ready once the cluster would take a Job, which is what `helm install --wait` awaits.

    That never depends on a leader: a rolling update stops the old one only when this is ready.
    """
    ready = asyncio.Event()
    exporter = exporter_on(flags.metrics_address, component="operator")
    async with (
        connect(flags.kubeconfig, agent=COMPONENT) as client,
        serve_health(
            flags.healthz_address,
            ready=ready.is_set,
            fault=scheduler.fault,
            exporter=exporter,
            client=client,
        ),
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(scheduler.restart_on_exit())
        tasks.create_task(
            follow_log_settings(
                client, "operator", verbosity_flag=flags.verbosity, format_flag=flags.logging_format
            )
        )
        await _stand_for_election(client, flags, exporter, on_ready=ready.set)


@outlasting_volcano
async def _stand_for_election(
    client: Client,
    flags: Flags,
    exporter: "Exporter | None",
    *,
    on_ready: Callable[[], object],
) -> None:
    async def get_ready() -> None:
        await create_builtin_objects(client)
        on_ready()

    async def get_ready_beside_volcano() -> None:
        if flags.apply_crds:
            await ensure_definitions(client, apply=True, only=[kinds.SCHEDULER_CONFIG])
        await create_own_objects(client)
        on_ready()

    async with (
        asyncio.TaskGroup() as tasks,
        volcano_absent(client, on_standby=lambda: tasks.create_task(get_ready_beside_volcano())),
    ):
        await ensure_definitions(client, apply=flags.apply_crds)
        # Beside the election, so that running Jobs are looked after while the webhook is down.
        tasks.create_task(get_ready())
        async with Lease(client, flags.election).held() if flags.election else nullcontext():
            await _lead(client, flags, exporter)


async def _lead(client: Client, flags: Flags, exporter: "Exporter | None") -> None:
    main_task = asyncio.current_task()
    assert main_task
    pods = Informer(client, kinds.POD, partial(_pod_of_ours, flags.scheduler_names))
    async with AsyncExitStack() as term, asyncio.TaskGroup() as tasks:
        manager = Manager(client, pods.store, tasks)
        job_handlers.register(manager)
        workflow_handlers.register(manager)
        queue_handlers.register(manager)
        podgroup_handlers.register(manager)
        hypernode_handlers.register(manager, config_map=flags.controller_config_map)
        keep_builtin_objects(manager)
        tasks.create_task(manager.events.run())
        tasks.create_task(manager.run_kopf(main_task=main_task))
        # A pod is checked against its Job as it arrives.
        await manager.caches.jobs.synced.wait()
        tasks.create_task(pods.run())
        await manager.caches.synced()
        if exporter:
            from maar.operator.metrics import ControllerMetrics

            term.enter_context(exporter.leading(ControllerMetrics(manager.caches).collect))
        log.detail(1, "Started the controllers")


def _pod_of_ours(scheduler_names: frozenset[str], raw: bytes) -> PodView | None:
    pod = _decode_pod(raw)
    return pod if pod.spec.scheduler_name in scheduler_names or job_of(pod) else None
