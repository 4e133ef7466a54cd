"""Kopf's handler for PodGroups."""

from typing import Any

import kopf

from maar.api.kinds import POD_GROUP, key_of
from maar.operator.podgroup.adapted_controller import AdaptedGroupController
from maar.operator.podgroup.controller import PodGroupController
from maar.operator.watching import Manager


def register(manager: Manager) -> None:
    groups = manager.caches.groups
    controller = PodGroupController(manager.client, manager.caches, manager.events)
    adapted = AdaptedGroupController(
        manager.client, manager.caches, manager.events, controller.batch_jobs, manager.tasks
    )
    manager.add_workers(controller.run)
    manager.add_workers(adapted.run)

    @kopf.on.event(POD_GROUP.api_version, POD_GROUP.plural, registry=manager.registry)
    async def on_pod_group(event: kopf.RawEvent, **_: Any) -> None:
        old = groups.get(key_of(dict(event["object"])))
        new = groups.observe(event)
        if new and controller.manages(new) and not (old and old.spec == new.spec):
            await controller.work.process(new.key)
