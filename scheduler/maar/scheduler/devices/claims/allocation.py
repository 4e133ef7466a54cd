"""A claim's devices, as the cache counts them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from maar.api.kinds import Object
from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.counters import Allocation, DeviceCounter, Hold
from maar.scheduler.devices.claims.catalog import Catalog
from maar.scheduler.devices.claims.charges import charge_for
from maar.scheduler.devices.claims.extended import ExtendedRequest, is_for_own_resource
from maar.scheduler.devices.claims.objects import ClaimSpec, Result
from maar.scheduler.devices.claims.pools import SHARES, Device


@dataclass(frozen=True, kw_only=True)
class ClaimAllocation(Allocation):
    """Its `holder` is the claim's key, or a name for the claim that is still to be made."""

    results: tuple[Result, ...]
    is_extended: bool = False
    """It is for the pod's extended resources."""
    node_selector: Object | None = field(default=None, compare=False)
    claim_uid: str = field(default="", compare=False)
    extended_requests: tuple[ExtendedRequest, ...] = field(default=(), compare=False)
    """What the claim for extended resources is to ask for."""

    def shared(self) -> "ClaimAllocation":
        """Whether it has devices decides where its other pods can go, so it is never local."""
        return replace(self, is_shared=True, is_local=False)


def allocation_of(
    catalog: Catalog,
    holder: str,
    spec: ClaimSpec,
    results: tuple[Result, ...],
    *,
    is_extended: bool = False,
) -> ClaimAllocation:
    """A result may name a device that no slice has, or not yet."""
    classes = {each.name: each.criteria.class_name for each in spec.subrequests}
    named = catalog.cache.nodes.counters.named
    amounts: list[tuple[DeviceCounter, int]] = []
    shared, charge, is_local = [], Amounts(), True
    for request, id, is_admin, consumed in results:
        if is_admin:
            continue
        device = catalog.devices.get(id)
        is_local = is_local and device is not None and device.is_local
        if consumed is None:
            amounts += [(named(id), SHARES), *(device.consumes if device else ())]
        else:
            amounts += [(named(id), 1), *((named(f"{id}:{name}"), n) for name, n in consumed)]
            shared += [Hold(id, device.consumes)] if device and device.consumes else []
        name, whole = classes.get(request, ""), device.size.whole if device else ()
        is_paid = is_extended and is_for_own_resource(request)
        resource = "" if is_paid else catalog.offer.resources.get(name, "")
        add_to(charge, charge_for(name, whole if consumed is None else consumed, resource))
    return ClaimAllocation(
        holder=holder,
        holds=(Hold(holder, tuple(amounts)), *dict.fromkeys(shared)),
        charge=charge,
        is_local=is_local,
        results=results,
        is_extended=is_extended,
    )


def node_selector_of(devices: Sequence[Device], node: str) -> Object | None:
    """The nodes from which all of these devices can be used. None for every node."""
    if any(each.place.get("nodeName") or each.body.get("bindsToNode") for each in devices):
        name = {"key": "metadata.name", "operator": "In", "values": [node]}
        return {"nodeSelectorTerms": [{"matchFields": [name]}]}
    # The API allows a slice one term.
    selectors = (each.place.get("nodeSelector") or {} for each in devices)
    terms = [term for each in selectors for term in each.get("nodeSelectorTerms") or ()]
    joined = {
        part: requirements
        for part in ("matchExpressions", "matchFields")
        if (requirements := _distinct(each for term in terms for each in term.get(part) or ()))
    }
    return {"nodeSelectorTerms": [joined]} if joined else None


def _distinct(requirements: Iterable[Object]) -> list[Object]:
    return list({repr(each): each for each in requirements}.values())
