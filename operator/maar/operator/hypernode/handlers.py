"""Kopf's handler for HyperNodes."""

from typing import Any

import kopf

from maar.api.kinds import HYPER_NODE
from maar.operator.hypernode.controller import HyperNodeController
from maar.operator.watching import Manager


def register(manager: Manager, *, config_map: str) -> None:
    controller = HyperNodeController(
        manager.client, manager.hypernodes, manager.configs, manager.events, config_map=config_map
    )
    manager.add_workers(controller.run)

    @kopf.on.event(HYPER_NODE.api_version, HYPER_NODE.plural, registry=manager.registry)
    async def on_hypernode(event: kopf.RawEvent, **_: Any) -> None:
        # One pass serves them all, so the controller gathers changes before it makes one.
        manager.hypernodes.observe(event)
