"""Kopf's handlers for Queues, and for the Commands that are aimed at them."""

from typing import Any

import kopf

from maar.api.kinds import COMMAND, QUEUE
from maar.operator.queue.controller import ALL_COMMANDS, QueueController, has_moved
from maar.operator.watching import Manager


def register(manager: Manager) -> None:
    registry, caches = manager.registry, manager.caches
    controller = QueueController(manager.client, caches, manager.events)
    manager.add_workers(controller.run)

    @kopf.on.event(QUEUE.api_version, QUEUE.plural, registry=registry)
    async def on_queue(event: kopf.RawEvent, name: str, **_: Any) -> None:
        old = caches.queues.get(name)
        if (new := caches.queues.observe(event)) and has_moved(old, new):
            await controller.work.process(name)

    @kopf.on.event(
        COMMAND.api_version,
        COMMAND.plural,
        field="target.kind",
        value=QUEUE.name,
        registry=registry,
    )
    async def on_queue_command(event: kopf.RawEvent, **_: Any) -> None:
        if caches.commands.observe(event):
            await controller.command_work.process(ALL_COMMANDS)
