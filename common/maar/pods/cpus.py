"""Which containers get CPUs to themselves under the kubelet's static CPU policy."""

from maar.api.quantity import CPU, MEMORY, amounts_of
from maar.api.views import Container, PodSpec
from maar.pods.requests import container_requests


def may_have_exclusive_cpus(spec: PodSpec) -> bool:
    """The pod must be Guaranteed by its containers' resources, and have none at its own level."""
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return False
    return all(map(_is_guaranteed, spec.init_containers + spec.containers))


def whole_cpus(container: Container) -> int:
    """Zero if it asks for a fraction."""
    cpus, fraction = divmod(container_requests(container).get(CPU, 0), 1000)
    return 0 if fraction else cpus


def _is_guaranteed(container: Container) -> bool:
    limits = amounts_of(container.resources.limits) if container.resources else {}
    requests = container_requests(container)
    return all(limits.get(name) and limits[name] == requests[name] for name in (CPU, MEMORY))
