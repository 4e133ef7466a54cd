"""What the simulated kubelet and autoscaler read of a pod's resource claims."""

from collections.abc import Iterator, Mapping

import msgspec

from maar.api import kinds
from maar.api.kinds import Object, object_key
from maar.api.views import PodSpec, PodView
from maar.kube.client import Client
from maar.local.gpus import DRIVER, GPU


async def unready_claim(client: Client, pod: PodView) -> str:
    """Why the pod cannot start yet, or nothing once every claim is reserved for it."""
    for entry, name in _claim_names(pod):
        key = object_key(pod.metadata.namespace, name)
        if not (claim := name and await client.get(kinds.RESOURCE_CLAIM, key)):
            return f"ResourceClaim {name or entry} does not exist yet"
        # The API server allows consumers only on a claim that is allocated.
        consumers = claim.get("status", {}).get("reservedFor", ())
        if all(each["uid"] != pod.metadata.uid for each in consumers):
            return f"ResourceClaim {name} is not allocated and reserved for this pod"
    return ""


def _claim_names(pod: PodView) -> Iterator[tuple[str, str]]:
    """Each entry with its claim's name, which is empty until the controller has made it."""
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    for entry in pod.spec.resource_claims:
        name = entry.get("resourceClaimName") or made.get(entry["name"])
        # A status without a name says that no claim is needed.
        if name != "":
            yield entry["name"], name or ""
    if extended := pod.status.extended_resource_claim_status:
        yield "", extended.resource_claim_name


class ClaimedGpus:
    """Restates claims as `nvidia.com/gpu`, for one scan. A shared claim counts for its first pod.

    Both mappings have a claim's `spec`, by the key of the template or the claim.
    """

    def __init__(
        self, templates: Mapping[str, Object], claims: Mapping[str, Object], *, per_node: int
    ) -> None:
        self._templates = templates
        self._uncounted = dict(claims)
        self._per_node = per_node

    def added_to(self, spec: PodSpec, namespace: str) -> PodSpec:
        count = sum(self._count(entry, namespace) for entry in spec.resource_claims)
        if not count:
            return spec
        return msgspec.structs.replace(spec, overhead=(spec.overhead or {}) | {GPU: count})

    def _count(self, entry: Object, namespace: str) -> int:
        if template := entry.get("resourceClaimTemplateName"):
            spec = self._templates.get(object_key(namespace, template), {})
        else:
            spec = self._uncounted.pop(object_key(namespace, entry["resourceClaimName"]), {})
        requests = spec.get("devices", {}).get("requests", ())
        first_choices = (each.get("exactly") or each["firstAvailable"][0] for each in requests)
        return sum(
            self._per_node if each["allocationMode"] == "All" else each["count"]
            for each in first_choices
            if each["deviceClassName"] == DRIVER and not each.get("adminAccess")
        )
