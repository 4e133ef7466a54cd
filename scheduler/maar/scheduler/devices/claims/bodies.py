"""What to write to a claim, and to a pod, for an allocation that the scheduler has made."""

import uuid
from collections.abc import Collection, Iterable, Iterator

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.times import format_time
from maar.api.views import PodView
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.catalog import Catalog
from maar.scheduler.devices.claims.matches import format_thousandths
from maar.scheduler.devices.claims.objects import EXTENDED_RESOURCE_CLAIM, FINALIZER
from maar.scheduler.devices.claims.table import split_id

_LONGEST_NAME = 200


def consumer_of(view: PodView) -> Object:
    """An entry of `reservedFor`."""
    return {"resource": "pods", "name": view.metadata.name, "uid": view.metadata.uid}


def protected(claim: Object) -> Object:
    finalizers = [*claim["metadata"].get("finalizers", ()), FINALIZER]
    return claim | {"metadata": claim["metadata"] | {"finalizers": finalizers}}


def reserved(
    catalog: Catalog,
    claim: Object,
    allocation: ClaimAllocation,
    pods: Iterable[PodView],
    now: float,
) -> Object:
    """The claim with these further consumers, and with this allocation unless it has one."""
    status = dict(claim.get("status") or {})
    if status.get("allocation") is None:
        status["allocation"] = allocation_body(catalog, claim, allocation, now)
    consumers = [*status.get("reservedFor", ()), *map(consumer_of, pods)]
    status["reservedFor"] = list({each["uid"]: each for each in consumers}.values())
    return claim | {"status": status}


def released(claim: Object, uids: Collection[str]) -> Object:
    """The claim without these consumers. Nobody else frees an allocation that has none."""
    status = claim["status"]
    left = [each for each in status["reservedFor"] if each["uid"] not in uids]
    return claim | {"status": status | {"reservedFor": left} if left else {}}


def allocation_body(
    catalog: Catalog, claim: Object, allocation: ClaimAllocation, now: float
) -> Object:
    """For `status.allocation`."""
    devices, metadata = claim["spec"].get("devices") or {}, claim["metadata"]
    requests = dict(_exact_requests(devices))
    results = []
    for place, (request, id, is_admin, consumed) in enumerate(allocation.results):
        driver, pool, name = split_id(id)
        device = catalog.devices[id].body if id in catalog.devices else {}
        seed = f"{metadata.get('uid')}/{metadata.get('resourceVersion')}/{place}"
        result = {
            "request": request,
            "driver": driver,
            "pool": pool,
            "device": name,
            "adminAccess": is_admin,
            "tolerations": requests[request].get("tolerations"),
            "bindingConditions": device.get("bindingConditions"),
            "bindingFailureConditions": device.get("bindingFailureConditions"),
            "shareID": consumed is not None and str(uuid.uuid5(uuid.NAMESPACE_OID, seed)),
            "consumedCapacity": {each: format_thousandths(each, n) for each, n in consumed or ()},
        }
        results.append(_present(result))
    chosen = {each.request: requests[each.request] for each in allocation.results}
    config = [*_class_config(catalog, chosen), *_claim_config(devices, chosen)]
    has_conditions = any("bindingConditions" in each for each in results)
    return {"devices": _present({"results": results, "config": config})} | _present(
        {
            "nodeSelector": allocation.node_selector,
            "allocationTimestamp": has_conditions and format_time(now),
        }
    )


def extended_claim(view: PodView, allocation: ClaimAllocation) -> Object:
    """The claim to create for a pod's extended resources."""
    pod = view.metadata
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid}
    requests = [
        {
            "name": request.name,
            "exactly": {"deviceClassName": request.criteria.class_name, "count": request.number},
        }
        for _, request, _ in allocation.extended_requests
    ]
    return {
        "apiVersion": kinds.RESOURCE_CLAIM.api_version,
        "kind": kinds.RESOURCE_CLAIM.name,
        "metadata": {
            "generateName": f"{pod.name[:_LONGEST_NAME].rstrip('.-')}-extended-resources-",
            "namespace": pod.namespace,
            "annotations": {EXTENDED_RESOURCE_CLAIM: "true"},
            "finalizers": [FINALIZER],
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": {"devices": {"requests": requests}},
    }


def extended_status(claim_name: str, allocation: ClaimAllocation) -> Object:
    """For the pod's `status.extendedResourceClaimStatus`."""
    mappings = [
        {"containerName": container, "resourceName": resource, "requestName": request.name}
        for resource, request, containers in allocation.extended_requests
        for container in containers
    ]
    return {"resourceClaimName": claim_name, "requestMappings": mappings}


def _exact_requests(devices: Object) -> Iterator[tuple[str, Object]]:
    for request in devices.get("requests") or ():
        if exactly := request.get("exactly"):
            yield request["name"], exactly
        for each in request.get("firstAvailable") or ():
            yield f"{request['name']}/{each['name']}", each


def _class_config(catalog: Catalog, chosen: dict[str, Object]) -> Iterator[Object]:
    by_class: dict[str, list[str]] = {}
    for name, request in chosen.items():
        by_class.setdefault(request["deviceClassName"], []).append(name)
    for class_name, names in by_class.items():
        body = catalog.cache.objects[kinds.DEVICE_CLASS].get(class_name, {})
        for each in (body.get("spec") or {}).get("config") or ():
            yield each | {"source": "FromClass", "requests": names}


def _claim_config(devices: Object, chosen: dict[str, Object]) -> Iterator[Object]:
    names = {*chosen, *(name.partition("/")[0] for name in chosen)}
    for each in devices.get("config") or ():
        if not each.get("requests") or names.intersection(each["requests"]):
            yield each | {"source": "FromClaim"}


def _present(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value}
