"""Extended resources that a DeviceClass stands in for."""

from collections.abc import Mapping
from typing import NamedTuple

from maar.api.views import PodSpec
from maar.pods.requests import container_requests
from maar.scheduler.devices.claims.objects import CLASS_RESOURCE_PREFIX, Criteria, SubRequest


class ExtendedRequest(NamedTuple):
    resource: str
    request: SubRequest
    containers: tuple[str, ...]
    """The one that it is for, then the init containers that use its devices before."""


def class_of(resource: str, classes: Mapping[str, str]) -> str:
    if resource.startswith(CLASS_RESOURCE_PREFIX):
        return resource.removeprefix(CLASS_RESOURCE_PREFIX)
    return classes.get(resource, "")


def is_for_own_resource(request: str) -> bool:
    """Whether the pod's own requests have the class's extendedResourceName for it already."""
    return "-request-" in request


def extended_requests(spec: PodSpec, classes: Mapping[str, str]) -> tuple[ExtendedRequest, ...]:
    """One for each container and resource. `classes` is by resource."""
    containers = list(enumerate(spec.init_containers + spec.containers))
    inits = len(spec.init_containers)
    ending = {n for n, each in containers[:inits] if each.restart_policy != "Always"}
    found: list[ExtendedRequest] = []
    lenders: list[int] = []
    for number, container in sorted(containers, key=lambda each: each[0] in ending):
        asked = sorted(container_requests(container).items())
        for place, (resource, count) in enumerate(each for each in asked if each[1]):
            if not (class_name := class_of(resource, classes)):
                continue
            # An init container has ended before a later container starts, so they can share.
            suitable = (
                at
                for at, (other, request, _) in enumerate(found)
                if other == resource and (request.number or 0) >= count
                if lenders[at] > number or lenders[at] in ending
            )
            if number in ending and (at := next(suitable, None)) is not None:
                found[at] = found[at]._replace(containers=(*found[at].containers, container.name))
            else:
                kind = "class" if resource.startswith(CLASS_RESOURCE_PREFIX) else "request"
                name = f"container-{number}-{kind}-{place}"
                request = SubRequest(name, Criteria(class_name), count)
                found.append(ExtendedRequest(resource, request, (container.name,)))
                lenders.append(number)
    return tuple(found)
