"""The rules for the topology that a Job or a PodGroup asks for."""

from collections.abc import Collection, Iterator, Mapping

from maar.api import keys
from maar.api.field_errors import FieldError, suggestion
from maar.api.job import JobSpec
from maar.api.podgroup import NetworkTopology, PodGroupSpec
from maar.api.times import parse_duration

Topologies = Mapping[str, NetworkTopology]
"""By path."""

_MOST_NAMES_TO_SUGGEST = 20


def topologies_of(spec: JobSpec | PodGroupSpec) -> Topologies:
    found = {"spec": spec.network_topology}
    if isinstance(spec, JobSpec):
        for position, task in enumerate(spec.tasks):
            if policy := task.partition_policy:
                found[f"spec.tasks[{position}].partitionPolicy"] = policy.network_topology
    else:
        for position, each in enumerate(spec.sub_group_policy):
            found[f"spec.subGroupPolicy[{position}]"] = each.network_topology
    return {f"{path}.networkTopology": each for path, each in found.items() if each}


def two_limit_faults(topologies: Topologies) -> Iterator[FieldError]:
    for path, each in topologies.items():
        if each.highest_tier_allowed is not None and each.highest_tier_name:
            yield FieldError(path, "sets both highestTierAllowed and highestTierName: keep one")


def no_limit_faults(topologies: Topologies) -> Iterator[FieldError]:
    for path, each in topologies.items():
        if each.mode == "hard" and each.highest_tier_allowed is None and not each.highest_tier_name:
            fix = "set highestTierAllowed or highestTierName, or set mode to soft"
            yield FieldError(path, f"is hard, and has no limit: {fix}")


def tier_name_faults(topologies: Topologies, known: Collection[str]) -> Iterator[FieldError]:
    for path, each in topologies.items():
        if (name := each.highest_tier_name) and name not in known:
            if not known:
                fix = "give HyperNodes that tierName, or set topologyLabels in the SchedulerConfig"
            else:
                fix = suggestion(name, sorted(known)[:_MOST_NAMES_TO_SUGGEST])
            yield FieldError(f"{path}.highestTierName", f'no tier is named "{name}": {fix}')


def wait_faults(annotations: Mapping[str, str]) -> Iterator[FieldError]:
    path = f"metadata.annotations[{keys.TOPOLOGY_WAIT}]"
    try:
        if (
            keys.TOPOLOGY_WAIT in annotations
            and parse_duration(annotations[keys.TOPOLOGY_WAIT]) <= 0
        ):
            yield FieldError(path, "write a duration above zero, like 30m, or remove it")
    except ValueError as error:
        yield FieldError(path, str(error))
