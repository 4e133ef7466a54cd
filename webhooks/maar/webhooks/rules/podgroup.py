"""The rules for a PodGroup's own fields."""

from collections.abc import Iterator

from maar.api import keys
from maar.api.field_errors import FieldError
from maar.api.podgroup import PodGroup, PodGroupSpec
from maar.api.time_limits import syntax_faults
from maar.webhooks.rules.fields import quantity_faults
from maar.webhooks.rules.topology import (
    no_limit_faults,
    topologies_of,
    two_limit_faults,
    wait_faults,
)


def group_faults(spec: PodGroupSpec) -> Iterator[FieldError]:
    yield from quantity_faults("spec.minResources", spec.min_resources)
    yield from two_limit_faults(topologies_of(spec))


def reported_faults(group: PodGroup) -> Iterator[FieldError]:
    """Those that the scheduler would also report on the group, if it were stored."""
    yield from no_limit_faults(topologies_of(group.spec))
    yield from wait_faults(group.metadata.annotations)
    yield from syntax_faults(group.metadata.annotations, keys.TIME_LIMIT)
