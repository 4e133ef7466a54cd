"""Upper bounds on what the domains of a tier can hold. What they rule out does not fit."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.placement import members
from maar.scheduler.placement.members import Goal, PodSet
from maar.scheduler.placement.placer import Placer

# Sums over nodes are floats, and their rounding must not rule out an exact fit.
ROUNDING = 1 + 1e-9


@dataclass(frozen=True, slots=True)
class Demand:
    """Some of the pods in `pod_sets` must fit: `count` in all, and so many of each task."""

    pod_sets: list[PodSet]
    count: int
    by_task: dict[str, int]
    need: Amounts
    """The least that they take."""

    @classmethod
    def of(cls, gang: Goal, pod_sets: list[PodSet]) -> Self:
        """Its minimum, or else one more pod."""
        need = members.least_need(gang, pod_sets)
        return cls(pod_sets, gang.missing or 1, gang.missing_by_task, need)

    @classmethod
    def whole(cls, pod_sets: list[PodSet]) -> Self:
        return cls(pod_sets, sum(map(len, pod_sets)), {}, members.total_of(pod_sets))


class Fit(NamedTuple):
    """Each array has an entry for each domain."""

    fits: Mask
    """False where the demand cannot be met."""
    pods: Floats
    """How many of the pods fit at most."""
    copies: Floats
    """How many times all of the pods fit at most."""
    nodes: Ints
    """How many nodes have room for one of the pods."""


def measure(
    placer: Placer, demand: Demand, inventory: Inventory, tier: Tier, *, as_is: bool = False
) -> Fit:
    """What each domain of the tier has room for.

    `as_is` also applies the rules that depend on other pods. That is a forecast and no bound,
    since placing one member can open nodes to another.
    """
    at = np.flatnonzero(tier.codes >= 0)
    codes, domains = tier.codes[at], len(tier.paths)
    fits, usable = np.ones(domains, np.bool_), np.zeros(len(at), np.bool_)
    pods, copies = np.zeros(domains), np.full(domains, np.inf)
    unseen = Counter(pod_set[0].task for pod_set in demand.pod_sets)
    of_task: dict[str, Floats] = {}
    alike = members.grouped(demand.pod_sets, lambda each: each[0] if as_is else each[0].shape)
    rooms = inventory.slots_of_each((pod_sets[0][0].shape for pod_sets in alike), at)
    for pod_sets, room in zip(alike, rooms, strict=True):
        first, count = pod_sets[0][0], sum(map(len, pod_sets))
        allowed = placer.suitability(first.shape).allowed
        if as_is and (open_now := placer.allowed_now(first)).any():
            allowed = open_now
        by_node = room * allowed[at]
        usable |= by_node > 0
        slots = np.bincount(codes, by_node, domains)
        pods += np.minimum(slots, count)
        copies = np.minimum(copies, slots / count)
        for pod_set in pod_sets:
            if (task := pod_set[0].task) in demand.by_task:
                of_task[task] = of_task.get(task, 0) + np.minimum(slots, len(pod_set))
                unseen[task] -= 1
                if not unseen[task]:
                    fits &= of_task.pop(task) >= demand.by_task[task]
    if len(demand.pod_sets) > 1:
        for name, asked in members.total_of(demand.pod_sets).items():
            offered = np.maximum(inventory.free(name, at), 0)
            total = np.bincount(codes, offered * usable, domains) * ROUNDING
            fits &= total >= float(demand.need.get(name, 0))
            copies = np.minimum(copies, total / float(asked))
    nodes = np.bincount(codes[usable], minlength=domains)
    return Fit(fits & (pods >= demand.count), pods, copies, nodes)


def could_hold(
    placer: Placer,
    demand: Demand,
    inventory: Inventory,
    within: Mask | None = None,
    *,
    at: Ints | None = None,
) -> bool:
    """It saves time to give the indexes `at`, if no other nodes have room for any of the pods."""
    if len(demand.pod_sets) == 1:
        # Most gangs are of one shape, and then a count says it all.
        (pod_set,) = demand.pod_sets
        shape = pod_set[0].shape
        where = slice(None) if at is None else at
        allowed = placer.suitable(shape, within)[where]
        slots = inventory.slots(shape, where)[allowed].sum(dtype=np.float64)
        return min(int(slots), len(pod_set)) >= demand.count
    return bool(measure(placer, demand, inventory, placer.nodes.tier().within(within)).fits[0])
