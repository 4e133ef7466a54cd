"""Kopf's handlers for Jobs, and for the Commands that are not aimed at a Queue."""

from typing import Any

import kopf

from maar.api.kinds import COMMAND, JOB, QUEUE
from maar.operator.commands import job_key_of
from maar.operator.job.controller import JobController
from maar.operator.watching import Manager


def register(manager: Manager) -> None:
    registry, caches = manager.registry, manager.caches
    controller = JobController(manager.client, caches, manager.events, manager.owners)
    manager.add_workers(controller.run)

    @kopf.on.event(JOB.api_version, JOB.plural, registry=registry)
    async def on_job(event: kopf.RawEvent, **_: Any) -> None:
        if (job := caches.jobs.observe(event)) and controller.is_news(job):
            process = controller.work.process if job.status.state.phase else controller.process_new
            await process(job.key)

    @kopf.on.event(
        COMMAND.api_version,
        COMMAND.plural,
        field="target.kind",
        value=lambda kind, **_: kind != QUEUE.name,
        registry=registry,
    )
    async def on_job_command(event: kopf.RawEvent, **_: Any) -> None:
        if command := caches.commands.observe(event):
            await controller.work.process(job_key_of(command))
