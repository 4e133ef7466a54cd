"""The network's tiers, as admission needs to know them, and the hook for HyperNodes."""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from maar.api import kinds
from maar.api.field_errors import FieldError
from maar.api.hypernode import HyperNode
from maar.api.schedulerconfig import CONFIG_NAME, SchedulerConfig
from maar.kube.client import Client
from maar.kube.informer import Informer
from maar.kube.store import Index
from maar.topology.labels import labels_in_effect
from maar.webhooks.review import AdmissionResult, Request, first_faults
from maar.webhooks.rules.hypernode import member_faults, tree_verdict
from maar.webhooks.rules.topology import Topologies, tier_name_faults


class NetworkStore:
    """The cache may allow work, but only the API server's own answer refuses it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._tier_names = Informer(client, kinds.HYPER_NODE, _name_and_tier_name, optional=True)
        self._by_tier_name = Index(
            self._tier_names.store, key=lambda each: each[0], groups=lambda each: [each[1]]
        )
        self._configs = Informer(
            client, kinds.SCHEDULER_CONFIG, SchedulerConfig.model_validate_json, optional=True
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._tier_names.run())
            tasks.create_task(self._configs.run())

    async def validate_hypernode(self, request: Request) -> AdmissionResult:
        new = HyperNode.model_validate(request.body)
        old = HyperNode.model_validate(request.old_object) if request.old_object else None
        if faults := first_faults(member_faults(new, old)):
            return AdmissionResult(faults)
        faults, warnings = tree_verdict(new, old, await self._hypernodes())
        return AdmissionResult(faults, warnings=warnings)

    async def check_tier_names(self, topologies: Topologies) -> tuple[list[FieldError], list[str]]:
        """The faults, and warnings in their place while the tiers cannot be known."""
        names = {each.highest_tier_name for each in topologies.values()} - {""}
        labels = _labels(self._configs.store.get(CONFIG_NAME))
        if all(name in labels if labels else self._by_tier_name[name] for name in names):
            return [], []
        labels = _labels(await self._config())
        known = set(labels or (each.spec.tier_name for each in await self._hypernodes())) - {""}
        faults = first_faults(tier_name_faults(topologies, known))
        return (faults, []) if known and labels is not None else ([], list(map(str, faults)))

    async def _config(self) -> SchedulerConfig | None:
        try:
            body = await self._client.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME)
            return SchedulerConfig.model_validate(body) if body else None
        except ValidationError:
            return None

    async def _hypernodes(self) -> list[HyperNode]:
        """Live, since a tree's HyperNodes are applied one right after another."""
        found = []
        async for page in self._client.pages(kinds.HYPER_NODE):
            for item in page.items or ():
                with suppress(ValidationError):
                    found.append(HyperNode.model_validate_json(bytes(item)))
        return found


def _labels(config: SchedulerConfig | None) -> list[str] | None:
    """None if only the scheduler, which may have a file, could tell, and it has not yet."""
    if config and config.spec.topology_labels is not None:
        return config.spec.topology_labels
    if config and config.status.observed_generation == config.metadata.generation:
        return labels_in_effect(config)
    return None


def _name_and_tier_name(raw: bytes) -> tuple[str, str]:
    hypernode = HyperNode.model_validate_json(raw)
    return hypernode.key, hypernode.spec.tier_name
