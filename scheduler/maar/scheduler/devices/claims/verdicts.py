"""Says why a node cannot give a pod's claims their devices."""

from collections.abc import Iterator

import numpy as np

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.devices.claims.demand import Demand, Part
from maar.scheduler.devices.search import MOST_DEVICES, MOST_STEPS

_MOST_ALTERNATIVES_TOLD = 2


def failure(demand: Demand) -> Verdict | None:
    """As in kube-scheduler, a selector that fails on one device stops the pod on every node."""
    for part in demand.parts:
        for request, match in part.alternatives:
            if failed := match.failure:
                elsewhere = _or_native(part, demand.table.per_node(failed[0]) == 0)
                return Verdict(
                    elsewhere, f'in request "{request.name}", {failed[1]}', Reason.DEVICES
                )
    return None


def unsuitable(demand: Demand) -> Iterator[Verdict]:
    """Whatever is in use."""
    table = demand.table
    for part in demand.parts:
        nowhere = _or_native(part, np.zeros(table.nodes.size, np.bool_))
        for request, _ in part.alternatives:
            if (name := request.criteria.class_name) not in table.classes:
                yield Verdict(nowhere, f'DeviceClass "{name}" does not exist', Reason.DEVICES)
        possible = [each for each in part.alternatives if (each[0].number or 1) <= MOST_DEVICES]
        if not possible:
            cause = f"{_name(part)} asks for over {MOST_DEVICES} devices, which is a claim's limit"
            yield Verdict(nowhere, cause, Reason.DEVICES)
        enough = nowhere
        for request, match in possible:
            is_known = True if request.number else ~table.near_faulty
            enough = enough | (match.counts >= (request.number or 1)) & is_known
        for fault, (reach, first) in table.faults.items():
            yield Verdict(enough | ~reach, f"a pool of devices {fault}", amounts=first)
        if (lacking := table.nodes.present & ~enough).any():
            told = (match.explain(r.number or 1, lacking) for r, match in possible)
            details = "; or else, ".join(list(dict.fromkeys(told))[:_MOST_ALTERNATIVES_TOLD])
            yield Verdict(enough, f"too few devices suit {_name(part)}", amounts=details)


def shortfalls(demand: Demand, inventory: Inventory) -> Iterator[Verdict]:
    for part in demand.parts:
        yield Verdict(
            demand.bound_of(part, inventory) > 0, f"too few devices free for {_name(part)}"
        )
    nodes = np.arange(demand.table.nodes.size)
    stopped = (demand.bound(inventory) > 0) & (demand.slots(inventory, nodes) == 0)
    gave_up = np.zeros_like(stopped)
    gave_up[stopped] = [demand.answer(inventory, each).gave_up for each in nodes[stopped].tolist()]
    cause = f"the search for devices passed its bound of {MOST_STEPS} steps; simplify the claims"
    yield Verdict(~gave_up, cause, Reason.DEVICES)
    cause = "the free devices do not meet all requests, constraints and counters together"
    yield Verdict(~stopped, cause)


def _name(part: Part) -> str:
    request = part.alternatives[0][0] if part.alternatives else None
    return f'request "{request.name.partition("/")[0] if request else ""}"'


def _or_native(part: Part, nodes: Mask) -> Mask:
    return nodes if part.native is None else nodes | part.native
