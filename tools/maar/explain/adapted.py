"""Finds the PodGroup that stands for the object of another gang API."""

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.explain.subject import unschedulable
from maar.kube.client import Client
from maar.kube.errors import NotFoundError
from maar.operator.podgroup.adapters.lws import LEADER_WORKER_SET
from maar.operator.podgroup.adapters.registry import BY_KIND


def adapted_kind(text: str) -> Kind | None:
    """From `jobset`, or from `jobset.jobset.x-k8s.io` as kubectl prints it."""
    word, _, group = text.lower().partition(".")
    word = LEADER_WORKER_SET.plural if word == "lws" else word
    named = (kind for kind in BY_KIND if word in (kind.name.lower(), kind.plural))
    return next((kind for kind in named if group in ("", kind.group)), None)


async def group_of(client: Client, kind: Kind, namespace: str, name: str) -> Object:
    """Of several, such as a LeaderWorkerSet's replicas, the first that waits."""
    selector = f"{keys.ADAPTED_FROM}={BY_KIND[kind].resource}"
    groups = [
        group
        for group in await client.list(kinds.POD_GROUP, namespace, labelSelector=selector)
        if any(each["name"] == name for each in group["metadata"].get("ownerReferences", ()))
    ]
    if not groups:
        raise NotFoundError(
            f'Maar has no gang for {kind.name} "{name}" in namespace "{namespace}": it does not'
            " exist, has no pods for Maar, or was refused, which its pods' Events would say",
            code=404,
        )
    return next(filter(unschedulable, groups), groups[-1])
