"""Reads a Numatopology."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import ValidationError

from maar.api import numatopology as api
from maar.api.kinds import Object, object_key
from maar.api.quantity import CPU, amounts_of
from maar.scheduler.devices.numa.kubelet import Counts, Layout

_MOST_CPUS = 8192
_MOST_CELLS = 64
_RANGE = re.compile(r"([0-9]{1,4})(?:-([0-9]{1,4}))?")


class Entry(NamedTuple):
    """One of `podAllocations`."""

    pod: str
    """Its uid or its key, depending on where the exporter looks."""
    cpus: frozenset[int]
    counts: Counts


class Report(NamedTuple):
    layout: Layout
    usable: Counts = ()
    """Without the CPUs that are reserved for the system."""
    taken: Counts = ()
    entries: tuple[Entry, ...] = ()
    fault: str = ""


def read_report(body: Object) -> Report | None:
    """None if the node's kubelet aligns no CPUs."""
    match body.get("spec"):
        case {
            "policies": {api.CPU_MANAGER_POLICY: "static", api.TOPOLOGY_MANAGER_POLICY: policy}
        } if policy in api.POLICIES:
            try:
                return _read(api.NumatopologySpec.model_validate(body["spec"]), policy)
            except ValidationError as error:
                fault = f"spec.{error.errors()[0]['loc'][0]} has a value of the wrong type"
            except ValueError as error:
                fault = str(error)
            return Report(Layout(policy, ()), fault=f"the Numatopology is malformed: {fault}")
    return None


def _read(spec: api.NumatopologySpec, policy: str) -> Report:
    if not (spec.cpu_detail and all(re.fullmatch("[0-9]{1,4}", each) for each in spec.cpu_detail)):
        raise ValueError("spec.cpuDetail must list the CPUs by their numbers")
    details = {int(number): each for number, each in spec.cpu_detail.items()}
    cells = sorted({each.numa for each in details.values()})
    if len(cells) > _MOST_CELLS or len(details) > _MOST_CPUS:
        raise ValueError(f"spec.cpuDetail exceeds {_MOST_CELLS} NUMA nodes or {_MOST_CPUS} CPUs")
    if CPU not in spec.numares:
        raise ValueError("spec.numares.cpu is missing")

    def by_cell(cpus: Iterable[int]) -> Counts:
        counts = Counter(details[each].numa for each in cpus)
        return tuple(counts[each] for each in cells)

    free = _cpu_set(spec.numares[CPU].allocatable, details, "spec.numares.cpu.allocatable")
    entries, listed = [], set[int]()
    for pod in spec.pod_allocations:
        text = ",".join(each.allocations.get(CPU, "") for each in pod.container_allocations)
        if cpus := _cpu_set(text, details, "spec.podAllocations") - listed:
            name = pod.uid or object_key(pod.namespace, pod.name)
            entries.append(Entry(name, cpus, by_cell(cpus)))
            listed |= cpus
    unlisted = {number: each for number, each in details.items() if number not in listed}
    usable = details.keys() - _reserved(spec, unlisted)
    layout = Layout(policy, by_cell(details))
    return Report(layout, by_cell(usable), by_cell(usable - free | listed), tuple(entries))


def _reserved(spec: api.NumatopologySpec, details: Mapping[int, api.CpuDetail]) -> list[int]:
    """The exporter tells only how many, and calls them free. The kubelet takes the first cores."""
    try:
        millis = amounts_of({CPU: spec.res_reserved.get(CPU) or "0"}).get(CPU, 0)
    except ValueError:
        raise ValueError("spec.resReserved.cpu is no quantity; write it like 500m") from None
    cores: dict[tuple[int, int, int], list[int]] = {}
    for number, each in sorted(details.items(), key=lambda item: (item[1].numa, item[0])):
        cores.setdefault((each.numa, each.socket, each.core), []).append(number)
    return [number for core in cores.values() for number in core][: max(-(-millis // 1000), 0)]


def _cpu_set(text: str, known: Mapping[int, object], path: str) -> frozenset[int]:
    cpus: set[int] = set()
    for part in filter(None, map(str.strip, text.split(","))):
        if not (found := _RANGE.fullmatch(part)) or int(found[1]) > int(found[2] or found[1]):
            raise ValueError(f"{path} has no list of CPUs; write it like 0-3,8")
        cpus.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    if not cpus <= known.keys():
        raise ValueError(f"{path} names a CPU that is not in spec.cpuDetail")
    return frozenset(cpus)
