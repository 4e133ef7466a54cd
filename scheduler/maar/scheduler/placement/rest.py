"""Room for the rest of a gang: the pods that minResources declares, and that do not exist yet."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to, format_amount
from maar.api.views import Meta, PodSpec, PodView
from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Columns, Inventory
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.reservations import Purpose
from maar.scheduler.framework.framework import Framework
from maar.scheduler.placement import members, topology
from maar.scheduler.placement.bounds import ROUNDING
from maar.scheduler.placement.placer import Placer, Search

# So many of the tightest domains are tried, and then so many of the roomiest.
_TRIES = 4


@dataclass(frozen=True)
class NoRoomToFinish(Cause):
    amounts: Amounts
    task: str
    """The one that does not fit, if the gang tells of its pods."""
    is_too_large: bool

    @property
    def substance(self) -> object:
        return "rest", self.task

    def __str__(self) -> str:
        asked = sorted(self.amounts.items())
        amounts = ", ".join(f"{format_amount(name, n)} {name}" for name, n in asked)
        what = f'task "{self.task}"' if self.task else "the rest of minResources"
        lack = "would never have" if self.is_too_large else "have no"
        return f"its first pods fit, but the nodes then {lack} room for {what} ({amounts})"


class Rest:
    """Its answers are for after the gang's minimum was placed."""

    def __init__(self, placer: Placer, framework: Framework) -> None:
        self._cache = placer.cache
        self._placer = placer
        self._framework = framework

    def obstacle(self, gang: Gang, releasing: Columns | None = None) -> Diagnosis | None:
        """Why a gang that has not started should not."""
        if gang.has_started or not (amounts := self.amounts(gang.to_come)):
            return None
        lack = self._find(gang, amounts, self._free(releasing))
        if not isinstance(lack, NoRoomToFinish):
            return None
        # Only pods that exist make an autoscaler add nodes.
        may_grow = self._framework.node_groups.has_autoscaler
        if not self.could_ever_fit(gang, amounts):
            if may_grow or not lack.task:
                return None
            never = NoRoomToFinish(lack.amounts, lack.task, is_too_large=True)
            return Diagnosis(Reason.NODES, never, CAPACITY_EVENTS, unresolvable=True)
        # One such gang at a time cannot deadlock.
        reservations = self._cache.reservations.by_gang.values()
        has_hope = may_grow or (not lack.task and self._fits_elsewhere(gang, amounts, releasing))
        if has_hope and all(r.assignments for r in reservations if r.purpose is Purpose.CLAIM):
            return None
        return Diagnosis(Reason.NODES, lack, CAPACITY_EVENTS)

    def room(
        self,
        gang: Gang,
        amounts: Amounts,
        releasing: Columns | None = None,
        domain: Mask | None = None,
    ) -> list[Assignment]:
        """All of it, or none. The `domain` counts only for a gang that has a hard one."""
        amounts = self.amounts(amounts)
        found = self._find(gang, amounts, self._free(releasing), domain) if amounts else []
        return [] if isinstance(found, NoRoomToFinish) else found

    def domains(self, gang: Gang, search: Search) -> tuple[list[Mask], Mask | None]:
        """Before the minimum is placed, since that settles the hard domain for the rest too.

        Returns the domains whose room adds up to all of it, the tightest first, and the nodes of
        those where it ever could. None leaves the choice free.
        """
        if gang.placed or gang.has_started or not any(gang.spec.root.topology):
            return [], None
        amounts = self.amounts(gang.to_come)
        tier = topology.open_to(self._cache, gang).within(search.within)
        if not tier.name or all(n <= gang.asked.get(name, 0) for name, n in amounts.items()):
            return [], None

        def copies(inventory: Inventory) -> Floats:
            free = ((np.maximum(inventory.free(name), 0), n) for name, n in amounts.items())
            sums = [np.bincount(tier.codes + 1, each, len(tier.paths) + 1) / n for each, n in free]
            return np.asarray(np.minimum.reduce(sums)[1:] * ROUNDING)

        now = copies(self._free(search.releasing))
        order = [code for code in np.argsort(now, kind="stable").tolist() if now[code] >= 1]
        del order[_TRIES:-_TRIES]
        ever = np.append(copies(self._cache.nodes.inventory.when_empty()) >= 1, False)
        return list(map(tier.mask, order)), ever[tier.codes] if ever.any() else None

    def could_ever_fit(self, gang: Gang, amounts: Amounts) -> bool:
        inventory = self._cache.nodes.inventory.when_empty(gang.placed.values())
        return not isinstance(self._find(gang, amounts, inventory, is_ever=True), NoRoomToFinish)

    def amounts(self, declared: Amounts) -> Amounts:
        """Without names that only quotas know."""
        total = self._cache.nodes.total
        return {r: n for r, n in declared.items() if r != PODS and ("/" in r or total.get(r))}

    def _fits_elsewhere(self, gang: Gang, amounts: Amounts, releasing: Columns | None) -> bool:
        """Executors often run in another pool than their driver, such as on spot nodes."""
        nodes, free = self._cache.nodes, self._free(releasing).free
        usable = (topology.open_to(self._cache, gang).codes >= 0) & ~nodes.cordoned
        own = np.logical_or.reduce([self._placer.suitable(each, None) for each in gang.shapes])
        is_pinned = any(each.spec.node_selector or each.spec.affinity for each in gang.shapes)
        return bool(is_pinned and (usable & ~own).any()) and all(
            np.maximum(free(name), 0).sum(where=usable, dtype=np.float64) >= amount
            for name, amount in amounts.items()
        )

    def _free(self, releasing: Columns | None) -> Inventory:
        return self._cache.nodes.inventory.after(releasing)

    def _find(
        self,
        gang: Gang,
        amounts: Amounts,
        inventory: Inventory,
        domain: Mask | None = None,
        *,
        is_ever: bool = False,
    ) -> list[Assignment] | NoRoomToFinish:
        """The withheld tasks' pods where they fit best, then what is left over as it comes."""
        left, room = dict(amounts), list[Assignment]()
        tier = topology.open_to(self._cache, gang)
        within = tier.within(domain if tier.name else None).codes >= 0
        reservations = self._cache.node_reservations
        if reservations.current and not is_ever:
            closed = reservations.against(self._stand_in(gang, "", PodSpec()))
            within &= reservations.open_nodes(closed)
        with ExitStack() as taken:
            for pod, count in self._withheld(gang):
                requests = self.amounts(pod.shape.requests)
                count = min([count, *(left.get(name, 0) // n for name, n in requests.items())])
                slots = inventory.slots(pod.shape) * self._placer.suitable(pod.shape, within)
                if slots.sum(dtype=np.float64) < count:
                    asked = {name: n * count for name, n in requests.items()}
                    return NoRoomToFinish(asked, pod.task, is_too_large=False)
                add_to(left, requests, -count)
                # The tightest node that takes them all, or else the roomiest ones.
                costs = np.where(
                    slots >= count, -1 / np.maximum(slots, 1), 1 / np.maximum(slots, 1)
                )
                for index in self._in_order(costs, slots > 0):
                    if not (requests and (here := min(int(slots[index]), count))):
                        break
                    count -= here
                    resources = {name: n * here for name, n in pod.shape.requests.items()}
                    room.append(Assignment(pod, self._cache.nodes.by_index[index], resources))
                    inventory.reserved.add(index, resources)
                    taken.callback(inventory.reserved.add, index, resources, -1)
            left = {name: amount for name, amount in left.items() if amount > 0}
            spread = self._spread(gang, left, inventory, within) if left else []
        return NoRoomToFinish(left, "", is_too_large=False) if spread is None else room + spread

    def _withheld(self, gang: Gang) -> list[tuple[Pod, int]]:
        """The largest pods first."""
        withheld = (each for each in gang.spec.pod_sets if each.withheld)
        pods = [(self._stand_in(gang, each.task, each.spec), each.count) for each in withheld]
        total = self._cache.nodes.total
        return sorted(pods, key=lambda each: -members.price(each[0].shape.requests, total))

    def _spread(
        self, gang: Gang, amounts: Amounts, inventory: Inventory, within: Mask
    ) -> list[Assignment] | None:
        """The pods' sizes are unknown, so the nodes with the most room come first."""
        pod, left, room = self._stand_in(gang, "", PodSpec()), dict(amounts), []
        free = {name: inventory.free(name) for name in amounts}
        parts = np.minimum.reduce([free[name] / amount for name, amount in amounts.items()])
        allowed = self._nodes_for(gang, pod, amounts, within) & (parts > 0)
        for index in self._in_order(-parts, allowed):
            resources = {name: min(int(free[name][index]), n) for name, n in left.items() if n}
            room.append(Assignment(pod, self._cache.nodes.by_index[index], resources))
            add_to(left, resources, -1)
            if not any(left.values()):
                return room
        return None

    def _nodes_for(self, gang: Gang, plain: Pod, amounts: Amounts, within: Mask) -> Mask:
        """Those that its present pods may use, unless they are too small for the rest."""
        nodes = self._cache.nodes
        own = np.logical_or.reduce([self._placer.suitable(each, within) for each in gang.shapes])
        sizes = (
            (name, nodes.allocatable[name].sum(where=own, dtype=np.float64)) for name in amounts
        )
        if all(size >= amounts[name] + gang.allocated.get(name, 0) for name, size in sizes):
            return np.asarray(own)
        # Pods that ask for a device usually tolerate its nodes' taint.
        has_devices = any("/" in name for name in amounts)
        others = (
            within & ~nodes.cordoned if has_devices else self._placer.suitable(plain.shape, within)
        )
        return np.asarray(own | others)

    def _in_order(self, costs: Floats, allowed: Mask) -> list[int]:
        at = np.flatnonzero(allowed)
        ordered: list[int] = at[np.lexsort((self._cache.nodes.name_ranks[at], costs[at]))].tolist()
        return ordered

    def _stand_in(self, gang: Gang, task: str, spec: PodSpec) -> Pod:
        view = PodView(Meta(namespace=gang.namespace, annotations=gang.stand_in_annotations), spec)
        return Pod(view.metadata.key, view, self._cache.shapes.of(view), gang, task)
