"""The webhook process."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from maar.kube.client import connect
from maar.kube.logs import LogFormat, Logger
from maar.kube.process import serve_health
from maar.kube.verbosity import follow_log_settings
from maar.kube.volcano import VolcanoWatch
from maar.webhooks.budgets import BudgetStore
from maar.webhooks.hooks import Hooks
from maar.webhooks.network import NetworkStore
from maar.webhooks.nodes import NodeStore
from maar.webhooks.queues import QueueStore
from maar.webhooks.server import serve
from maar.webhooks.templates import TemplateChecker
from maar.webhooks.trust import Trust

log = Logger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    namespace: str
    name: str
    hosts: list[str]
    port: int
    bind_address: str | None
    kubeconfig: Path | None
    healthz_address: str
    verbosity: int | None
    log_format: LogFormat | None


async def run_webhook(options: Options) -> None:
    """Its readiness never depends on the operator, whose own depends on the webhook."""
    ready = asyncio.Event()
    async with (
        serve_health(options.healthz_address, ready=ready.is_set),
        connect(options.kubeconfig, agent="maar-webhook") as client,
        asyncio.TaskGroup() as tasks,
    ):
        trust = Trust(client, namespace=options.namespace, name=options.name, hosts=options.hosts)
        queues = QueueStore(client)
        budgets = BudgetStore(client)
        network = NetworkStore(client)
        templates = TemplateChecker(client, namespace=options.namespace)
        volcano = VolcanoWatch(client)
        nodes = NodeStore(client)
        release = options.name.removesuffix("-webhook")
        operator = f"system:serviceaccount:{options.namespace}:{release}-operator"
        hooks = Hooks(
            client, queues, budgets, network, templates, volcano, nodes, operator=operator
        )
        tasks.create_task(nodes.run())
        tasks.create_task(volcano.run())
        tasks.create_task(trust.run())
        tasks.create_task(queues.run())
        tasks.create_task(hooks.namespace_queues.run())
        tasks.create_task(budgets.run())
        tasks.create_task(network.run())
        tasks.create_task(
            follow_log_settings(
                client, "webhook", verbosity_flag=options.verbosity, format_flag=options.log_format
            )
        )
        await trust.established.wait()
        async with serve(
            hooks.public(),
            hooks.private(),
            configured=trust.paths,
            address=options.bind_address,
            port=options.port,
            tls=trust.tls,
        ):
            log.info("Serving admission requests", port=options.port)
            # Until then it would hold Volcano's users to Maar's rules.
            await volcano.known.wait()
            ready.set()
            await asyncio.Future()
