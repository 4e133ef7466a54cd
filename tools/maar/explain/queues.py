"""The queues that a user may see: all of them, or else those that their namespace may use."""

from contextlib import suppress
from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.quantity import Amounts, add_to, amounts_of
from maar.explain.asking import ask_for_queues
from maar.kube.client import Client, decode_reply
from maar.kube.errors import ForbiddenError, NotFoundError


class QueueView(NamedTuple):
    queues: list[Object]
    cluster_size: Amounts
    """Empty unless it was asked for, and for a user who may list Queues but not Nodes."""
    tenant: str = ""
    """The namespace, if the queues are only those that it may use."""


async def read_queues(client: Client, namespace: str, *, with_size: bool = False) -> QueueView:
    try:
        queues = await client.list(kinds.QUEUE)
    except ForbiddenError:
        answer = await ask_for_queues(client, namespace, {"withClusterSize": with_size})
        size = {name: int(amount) for name, amount in answer.get("clusterSize", {}).items()}
        own = await _namespace_queues(client, namespace)
        return QueueView(answer["queues"] + own, size, namespace)
    size = {}
    with suppress(ForbiddenError):
        size = await read_cluster_size(client) if with_size else {}
    return QueueView(queues + await _namespace_queues(client, "", namespace), size)


async def _namespace_queues(client: Client, *namespaces: str) -> list[Object]:
    """Of the first in which the user may list them. The empty name stands for all."""
    for namespace in namespaces:
        with suppress(ForbiddenError, NotFoundError):
            return await client.list(kinds.NAMESPACE_QUEUE, namespace)
    return []


async def read_cluster_size(client: Client) -> Amounts:
    total: Amounts = {}
    async for page in client.pages(kinds.NODE):
        for item in page.items or ():
            status = decode_reply(item, dict).get("status", {})
            add_to(total, amounts_of(status.get("allocatable")))
    return total
