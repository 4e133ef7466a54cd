"""What the scheduler reads of claims and classes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec import Struct

from maar.api.kinds import Object, key_of, object_key
from maar.api.quantity import Quantity, parse_quantity
from maar.api.views import Toleration
from maar.scheduler.cache.counters import LARGEST_COUNT

FINALIZER = "resource.kubernetes.io/delete-protection"
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"
CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, it is an extended resource that every class has."""
MOST_CONSUMERS = 256


class _Frozen(Struct, frozen=True, rename="camel"):
    pass


class _Cel(_Frozen, frozen=True):
    expression: str = ""


class CelSelector(_Frozen, frozen=True):
    cel: _Cel = _Cel()


class _Capacity(_Frozen, frozen=True):
    requests: dict[str, Quantity] = {}


class _Exact(_Frozen, frozen=True):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[CelSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: _Capacity = _Capacity()


class _Request(_Frozen, frozen=True):
    name: str = ""
    exactly: _Exact | None = None
    first_available: tuple[_Exact, ...] = ()


class Constraint(_Frozen, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""

    @property
    def attribute(self) -> str:
        return self.match_attribute or self.distinct_attribute

    def covers(self, request: str) -> bool:
        named = self.requests
        return not named or request in named or request.partition("/")[0] in named


class _DeviceClaim(_Frozen, frozen=True):
    requests: tuple[_Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()


class Criteria(NamedTuple):
    """What makes a device right for a request."""

    class_name: str
    selectors: tuple[str, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    capacity: tuple[tuple[str, int], ...] = ()
    """In thousandths."""


class SubRequest(NamedTuple):
    """An exact request, or one of a request's alternatives."""

    name: str
    """As results name it."""
    criteria: Criteria
    number: int | None = 1
    """None for all that match."""
    is_admin: bool = False


class ClaimSpec(NamedTuple):
    requests: tuple[tuple[SubRequest, ...], ...]
    constraints: tuple[Constraint, ...] = ()
    fault: str = ""
    """What a newer API may have that this scheduler cannot honour."""

    @property
    def subrequests(self) -> list[SubRequest]:
        return [each for request in self.requests for each in request]


class Result(NamedTuple):
    """One device, given to one request."""

    request: str
    device: str
    """As `driver/pool/name`."""
    is_admin: bool = False
    consumed: tuple[tuple[str, int], ...] | None = None
    """In thousandths of each capacity. None unless the device is shared."""


class Consumer(NamedTuple):
    pod: str
    """Its key. Empty for a consumer that is no pod."""
    uid: str


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    key: str
    body: Object
    spec: ClaimSpec
    results: tuple[Result, ...] | None
    """None until it is allocated."""
    consumers: tuple[Consumer, ...]
    owner: Consumer | None
    """The pod that controls it."""

    def __str__(self) -> str:
        return f'ResourceClaim "{self.body["metadata"]["name"]}"'

    @property
    def uid(self) -> str:
        return str(self.body["metadata"].get("uid", ""))

    @property
    def version(self) -> int:
        return int(self.body["metadata"].get("resourceVersion") or 0)

    @property
    def is_deleting(self) -> bool:
        return bool(self.body["metadata"].get("deletionTimestamp"))

    @property
    def is_for_extended_resources(self) -> bool:
        annotations = self.body["metadata"].get("annotations") or {}
        return annotations.get(EXTENDED_RESOURCE_CLAIM) == "true" and self.owner is not None

    @property
    def node_selector(self) -> Object | None:
        selector: Object | None = self.body["status"]["allocation"].get("nodeSelector")
        return selector


class DeviceClass(NamedTuple):
    name: str
    selectors: tuple[str, ...]
    extended_resource: str
    created: str


def thousandths(quantity: Quantity) -> int:
    return min(math.ceil(parse_quantity(quantity) * 1000), LARGEST_COUNT)


def expressions_of(selectors: object) -> tuple[str, ...]:
    return tuple(
        each.cel.expression for each in msgspec.convert(selectors or (), list[CelSelector])
    )


def read_class(body: Object) -> DeviceClass:
    spec, metadata = body.get("spec") or {}, body["metadata"]
    return DeviceClass(
        metadata["name"],
        expressions_of(spec.get("selectors")),
        spec.get("extendedResourceName") or "",
        metadata.get("creationTimestamp") or "",
    )


def read_spec(spec: Object) -> ClaimSpec:
    devices = msgspec.convert(spec.get("devices") or {}, _DeviceClaim)
    requests, faults = [], []
    for request in devices.requests:
        exacts = [request.exactly] if request.exactly else request.first_available
        requests.append(tuple(_subrequest(request, each) for each in exacts))
        if not exacts or any(each.allocation_mode not in ("ExactCount", "All") for each in exacts):
            faults.append(f'request "{request.name}" is of an unknown kind or allocationMode')
    if not all(each.attribute for each in devices.constraints):
        faults.append("a constraint has neither matchAttribute nor distinctAttribute")
    return ClaimSpec(tuple(requests), devices.constraints, next(iter(faults), ""))


def read_claim(body: Object, known: Claim | None = None) -> Claim:
    """`known` is an earlier state. A spec never changes."""
    metadata, status = body["metadata"], body.get("status") or {}
    namespace, results = metadata.get("namespace"), None
    if (allocation := status.get("allocation")) is not None:
        results = tuple(map(_result, (allocation.get("devices") or {}).get("results") or ()))
    consumers = tuple(
        Consumer(object_key(namespace, each["name"]) if _is_pod(each) else "", each["uid"])
        for each in status.get("reservedFor") or ()
    )
    owners = (
        Consumer(object_key(namespace, each["name"]), each["uid"])
        for each in metadata.get("ownerReferences") or ()
        if each.get("controller") and each["kind"] == "Pod"
    )
    is_same = known and known.body.get("spec") == body.get("spec")
    spec = known.spec if known and is_same else read_spec(body.get("spec") or {})
    return Claim(key_of(body), body, spec, results, consumers, next(owners, None))


def _subrequest(request: _Request, exact: _Exact) -> SubRequest:
    criteria = Criteria(
        exact.device_class_name,
        tuple(each.cel.expression for each in exact.selectors),
        exact.tolerations,
        _amounts(exact.capacity.requests),
    )
    name = request.name if request.exactly else f"{request.name}/{exact.name}"
    count = None if exact.allocation_mode == "All" else exact.count or 1
    return SubRequest(name, criteria, count, exact.admin_access)


def _result(body: Object) -> Result:
    device = f"{body['driver']}/{body['pool']}/{body['device']}"
    consumed = _amounts(body.get("consumedCapacity") or {}) if body.get("shareID") else None
    return Result(body["request"], device, bool(body.get("adminAccess")), consumed)


def _amounts(quantities: dict[str, Quantity]) -> tuple[tuple[str, int], ...]:
    return tuple((name, max(thousandths(quantities[name]), 0)) for name in sorted(quantities))


def _is_pod(consumer: Object) -> bool:
    return consumer["resource"] == "pods" and not consumer.get("apiGroup")
