"""Says why a gang's pods do not fit on the nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from maar.api.quantity import PODS, format_amount
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason, Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.placement.placer import Placer

_MOST_CAUSES = 8
_RESERVED_FOR = {
    Purpose.BLOCKED_GANG: "{}, which has reserved it",
    Purpose.CLAIM: "{}, whose further pods are to come",
    Purpose.EVICTION: "{}, which pods were evicted for",
    Purpose.MOVE: "{}, to which rescheduling has promised it",
    Purpose.NOMINATION: "a pod that another scheduler has nominated",
    Purpose.REPLACEMENT: "{}, which is replacing a member",
}


class Confinement(NamedTuple):
    """The domain in which a gang, or a subgroup, came nearest to fitting."""

    nodes: Mask
    preface: str
    """Leads the waiting reason."""
    elsewhere: str
    """What is wrong with the other nodes."""


@dataclass(frozen=True)
class Shortfall(Cause):
    """The nodes cannot take the gang's next pod."""

    fitting: tuple[int, int] | None
    """How many pods fit, of those that must start together. None above the minimum."""
    preface: str
    task: str
    causes: dict[str, str]
    """What is wrong with the nodes, each with its amounts."""
    counts: dict[str, int] = field(compare=False)
    """Of the nodes, by cause. They change with every node, which alone is worth no write."""

    @property
    def substance(self) -> object:
        return self.task, *sorted(self.causes)

    def __str__(self) -> str:
        summary = "the gang has its minimum, and no further pod fits"
        if self.fitting:
            summary = "{} of the {} pods that must start together fit".format(*self.fitting)
        details = "; ".join(
            f"{counted(self.counts[cause], 'node')}: {cause}{amounts}" if self.counts else cause
            for cause, amounts in self.causes.items()
        )
        task = f' of task "{self.task}"' if self.task else ""
        return f"{self.preface} {summary}. For the next pod{task}: {details}".lstrip()


def explain_shortfall(
    placer: Placer,
    gang: Gang,
    pod: Pod,
    fitting: tuple[int, int] | None,
    domain: Confinement | None,
    inventory: Inventory | None = None,
) -> Diagnosis:
    """The pods that did fit must be in the `inventory`, or placed. Each node gets one cause."""
    nodes = placer.nodes
    inventory = inventory or nodes.inventory
    left = nodes.present.copy()
    counts: dict[str, int] = {}
    nearest: dict[str, str] = {}
    reason = Reason.NODES
    for verdict, resource in verdicts(placer.cache, placer, gang, pod, domain, inventory):
        refused = left & ~verdict.allowed
        if count := int(np.count_nonzero(refused)):
            counts[verdict.cause] = counts.get(verdict.cause, 0) + count
            amounts = verdict.amounts and f" ({verdict.amounts})"
            nearest[verdict.cause] = amounts or nearest_miss(inventory, resource, refused)
            left &= verdict.allowed
            reason = verdict.reason if reason is Reason.NODES else reason
            if not np.count_nonzero(left):
                break
    commonest = sorted(counts, key=lambda cause: -counts[cause])[:_MOST_CAUSES]
    causes = {cause: nearest[cause] for cause in commonest}
    if not nodes.present.any():
        causes = {"the cluster has no nodes": ""}
    elif too_large := _too_large(nodes, pod):
        causes, counts = {f"no node is large enough for {too_large}": ""}, {}
    shortfall = Shortfall(fitting, domain.preface if domain else "", pod.task, causes, counts)
    return Diagnosis(reason, shortfall, EventType.FREED | EventType.NODES)


def verdicts(
    cache: Cache,
    placer: Placer,
    gang: Gang,
    pod: Pod,
    confinement: Confinement | None,
    inventory: Inventory | None = None,
) -> Iterator[tuple[Verdict, str]]:
    """Every rule about the pod's node, each with the resource that it is about, if any."""
    nodes = cache.nodes
    inventory = inventory or nodes.inventory
    requests = sorted(pod.shape.requests.items(), key=lambda each: ("/" not in each[0], each))
    if confinement:
        yield Verdict(confinement.nodes, confinement.elsewhere), ""
    for verdict in (*placer.suitability(pod.shape).verdicts, *placer.verdicts(pod)):
        yield verdict, ""
    unreserved = inventory.unreserved()
    for request in pod.shape.devices:
        for verdict in request.shortfalls(unreserved):
            yield verdict, ""
    for name, amount in requests:
        roomy = unreserved.free(name) >= amount
        short = f"less than {format_amount(name, amount)} {name} free"
        yield Verdict(roomy, "too many pods" if name == PODS else short), name
    fits = inventory.slots(pod.shape) > 0
    for reservation in cache.reservations.in_force:
        is_local = not pod.shape.devices or all(each.is_local for each in reservation.assignments)
        elsewhere = np.full(nodes.size, is_local)
        elsewhere[[node.index for _, node, *_ in reservation.assignments]] = False
        yield Verdict(fits | elsewhere, f"the room is {reserved_for(reservation, gang)}"), ""


def reserved_for(reservation: Reservation, reader: Gang) -> str:
    who = reservation.gang.name_for(reader.namespace)
    return "held for " + _RESERVED_FOR[reservation.purpose].format(who)


def nearest_miss(inventory: Inventory, resource: str, refused: Mask) -> str:
    """How much of the resource the best of those nodes has free, if it has any."""
    most = int((inventory.allocatable[resource] - inventory.used[resource])[refused].max(initial=0))
    return f" ({format_amount(resource, most)} at most)" if most else ""


def _too_large(nodes: Nodes, pod: Pod) -> str:
    for name, amount in pod.shape.without_devices.items():
        if (largest := int(nodes.allocatable[name].max())) < amount:
            has = f"the largest has {format_amount(name, largest)}" if largest else "none has any"
            return f"{format_amount(name, amount)} {name} ({has})"
    return ""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
