"""What the network's domains have for a gang, or for its subgroups, that must lie in one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maar.explain.findings import Findings
from maar.explain.report import DomainRoom, TierRoom
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.placement import members, topology
from maar.scheduler.placement.bounds import ROUNDING, Demand, measure
from maar.scheduler.placement.domains import nearest_first
from maar.scheduler.placement.units import Unit

_MOST_DOMAINS = 3
_MOST_HOLDERS = 3
_MOST_POLICIES = 3


class Confined(NamedTuple):
    """Each array has an entry for each of the tier's domains."""

    who: str
    tier: Tier
    demand: Demand
    order: Ints
    """The domains that it may use: those that are large enough first, and then by their room."""
    is_large: Mask
    now: Floats
    """For how many of its pods there is room."""
    when_empty: Floats
    subgroups: int = 0
    """How many like it must start. If several, the room is what those that fit leave over."""
    fitting: int = 0

    @property
    def nearest(self) -> int:
        """The domain that lacks the least, even if it is too small."""
        return int(self.order[np.argmax(self.now[self.order])])

    def name_of(self, domain: int) -> str:
        return self.tier.paths[domain][-1]


def confinements(findings: Findings) -> list[Confined]:
    """The gang's own rule comes first. Its subgroups are then measured in its roomiest domain."""
    gang, within = findings.gang, None
    if findings.diagnosis.reason not in (Reason.NODES, Reason.ADMISSION) or not findings.pod_sets:
        return []
    found = list(_of_gang(findings))
    if found:
        within = found[0].tier.mask(found[0].order[0])

    def kind_of(unit: Unit) -> object:
        return unit.subjob and (unit.subjob if unit.subjob.placed else unit.subjob.key.place)

    for alike in members.grouped(findings.units, kind_of)[:_MOST_POLICIES]:
        if subjob := alike[0].subjob:
            tier = topology.open_to(findings.cache, gang, subjob).within(within)
            found += _of_subgroups(findings, tier, subjob, alike)
    return found


def tier_rooms(findings: Findings, confined: list[Confined]) -> Iterator[TierRoom]:
    empty = findings.cache.nodes.inventory.when_empty()
    for each in confined:
        large = each.order[each.is_large[each.order]]
        roomiest = []
        for domain in (large if len(large) else each.order)[:_MOST_DOMAINS].tolist():
            holders = findings.holders_in(each.tier.mask(domain))
            room = int(each.now[domain]), int(each.when_empty[domain])
            first, more = tuple(holders[:_MOST_HOLDERS]), len(holders[_MOST_HOLDERS:])
            roomiest.append(DomainRoom(each.name_of(domain), *room, first, more))
        takes_nodes = all(empty.slots(pods[0].shape).max() <= 1 for pods in each.demand.pod_sets)
        yield TierRoom(
            who=each.who,
            tier=each.tier.name,
            wanted=each.demand.count,
            unit="node" if takes_nodes else "pod",
            domains=len(each.order),
            large_enough=len(large),
            roomiest=tuple(roomiest),
            subgroups=each.subgroups,
            fitting=each.fitting,
        )


def _of_gang(findings: Findings) -> Iterator[Confined]:
    gang, placer = findings.gang, findings.placer
    tier = topology.open_to(findings.cache, gang)
    if not (tier.name and (tier.codes >= 0).any()):
        return
    if findings.units:
        demand = Demand.whole(placer.pod_sets([p for unit in findings.units for p in unit.pods]))
    else:
        demand = Demand.of(gang, findings.allocator.pod_sets(gang))
    order, is_possible = nearest_first(placer, tier, demand)
    is_large = np.zeros(len(tier.paths), np.bool_)
    is_large[order] = is_possible
    inventory = placer.nodes.inventory
    now, when_empty = (
        np.minimum(measure(placer, demand, each, tier, as_is=True).pods, demand.count)
        for each in (inventory, inventory.when_empty(gang.placed.values()))
    )
    yield Confined("the gang", tier, demand, order, is_large, now, when_empty)


def _of_subgroups(
    findings: Findings, tier: Tier, subjob: SubJob, alike: list[Unit]
) -> Iterator[Confined]:
    placer, usable = findings.placer, np.unique(tier.codes[tier.codes >= 0])
    if not (tier.name and len(usable)):
        return
    demand, inventory = Demand.whole(placer.pod_sets(alike[0].pods)), placer.nodes.inventory
    now, when_empty = (
        measure(placer, demand, each, tier, as_is=True).copies * ROUNDING
        for each in (inventory, inventory.when_empty(findings.gang.placed.values()))
    )
    whole = np.floor(now)
    if (fitting := int(whole.sum())) >= len(alike):
        return
    now, when_empty = (np.floor(np.clip(n - whole, 0, 1) * demand.count) for n in (now, when_empty))
    is_large = when_empty >= demand.count
    order = usable[np.lexsort([-when_empty[usable], -now[usable], ~is_large[usable]])]
    who = f'each subgroup of "{subjob.policy.name}"' if alike[1:] else str(subjob)
    yield Confined(who, tier, demand, order, is_large, now, when_empty, len(alike), fitting)
