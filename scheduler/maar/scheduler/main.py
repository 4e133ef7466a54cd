"""The scheduler's process: settings, caches, the Lease, and then scheduling."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from maar.api.kinds import Object
from maar.api.policy import Policy, default_policy
from maar.api.settings_file import read_settings
from maar.runtime.client import connect
from maar.runtime.lease import Lease
from maar.runtime.logs import configure_logging
from maar.runtime.process import serve_health
from maar.scheduler.recorder import FlightRecorder
from maar.scheduler.shell.live import LiveScheduler


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    kubeconfig: Path | None
    scheduler_conf: Path | None
    scheduler_names: Collection[str]
    flags: Object
    """The settings that flags give, under their names in the spec. None means not given."""
    lease: tuple[str, str] | None
    """The namespace and name of the Lease, when there is an election."""
    healthz_address: str
    exit_with_stdin: bool


async def run(options: Options) -> None:
    configure_logging(verbosity=options.flags["verbosity"] or 2, log_format="text")
    if options.exit_with_stdin:
        threading.Thread(target=_terminate_at_end_of_stdin, daemon=True).start()
    async with connect(options.kubeconfig, agent="maar-scheduler") as client:
        scheduler = LiveScheduler(client, FlightRecorder(), scheduler_names=options.scheduler_names)
        async with (
            serve_health(options.healthz_address, ready=scheduler.synced.is_set),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(scheduler.watch())
            file = options.scheduler_conf
            scheduler.configure(
                Policy.model_validate(read_settings(file.read_bytes()))
                if file
                else default_policy()
            )
            await scheduler.synced.wait()
            if options.lease is None:
                await scheduler.lead(is_leader=lambda: True)
            else:
                lease = Lease(client, namespace=options.lease[0], name=options.lease[1])
                async with lease.held():
                    await scheduler.lead(is_leader=lambda: lease.valid)


def _terminate_at_end_of_stdin() -> None:
    """The kernel closes the supervisor's end of the pipe however the supervisor dies."""
    with suppress(OSError):
        while os.read(sys.stdin.fileno(), 4096):
            pass
    os.kill(os.getpid(), signal.SIGTERM)
