"""Which claimed devices and shared cards a Job's pods hold."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from maar.api import cards, kinds
from maar.api.kinds import Object
from maar.frontend.job_pods import own_selector
from maar.pods.phases import UNFINISHED

if TYPE_CHECKING:
    from maar.kube.client import Client

_ON_NODES = f"spec.nodeName!=,{UNFINISHED}"


async def device_rows(client: "Client", job: Object) -> list[Object]:
    """It leaves out what the user may not read."""
    from maar.kube.errors import ForbiddenError, NotFoundError

    namespace, own = job["metadata"]["namespace"], own_selector(job)
    pods: list[Object] = []
    claims: list[Object] = []
    with suppress(ForbiddenError, NotFoundError):
        if _may_have_devices(job):
            pods = await client.list(
                kinds.POD, namespace, labelSelector=own, fieldSelector=_ON_NODES
            )
        if any(map(_has_claims, pods)):
            claims = await client.list(kinds.RESOURCE_CLAIM, namespace)
    claimed: dict[str, list[str]] = {}
    for status in (each.get("status", {}) for each in claims):
        results = status.get("allocation", {}).get("devices", {}).get("results", ())
        for consumer in status.get("reservedFor", ()):
            claimed.setdefault(consumer["uid"], []).extend(map(_device, results))
    return [
        {"POD": pod["metadata"]["name"], "NODE": pod["spec"]["nodeName"], "HOLDS": ", ".join(held)}
        for pod in pods
        if (held := [*claimed.get(pod["metadata"]["uid"], ()), *_cards(pod)])
    ]


def _may_have_devices(job: Object) -> bool:
    """By its text, since a template may be of any shape. Extended resources are always limits."""
    tasks = str(job.get("spec", {}).get("tasks"))
    return "'resourceClaims'" in tasks or "'limits'" in tasks


def _has_claims(pod: Object) -> bool:
    return "resourceClaims" in pod["spec"] or "extendedResourceClaimStatus" in pod.get("status", {})


def _device(result: Object) -> str:
    parts = ", ".join(f"{n} {name}" for name, n in result.get("consumedCapacity", {}).items())
    return f"{result['device']} ({parts})" if parts else str(result["device"])


def _cards(pod: Object) -> Iterator[str]:
    annotations = pod["metadata"].get("annotations", {})
    with suppress(ValueError):
        for container in cards.parse_shares(annotations.get(cards.IDS, "")):
            for uuid, memory, cores in container:
                yield f"{uuid} ({memory} MiB{f', {cores}% of cores' if cores else ''})"
    for index in filter(None, annotations.get(cards.GPU_INDEX, "").split(",")):
        yield f"card {index}"
