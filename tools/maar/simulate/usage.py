"""What pods use of what nodes offer, with devices counted as hardware rather than as quota.

A quota counts a tenth of a card as one. Here it is a tenth, so that full hardware reads 100%.
"""

from collections import Counter, defaultdict
from statistics import fmean

import numpy as np

from maar.api import cards as api
from maar.api.quantity import Amounts, add_to, amounts_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.counters import DeviceCounter
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.devices.cards.allocation import CardAllocation
from maar.scheduler.devices.cards.cards import Plugin
from maar.scheduler.devices.cards.manager import Cards
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.charges import CLASS_KEY
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.claims.objects import Result
from maar.scheduler.devices.claims.pools import Device
from maar.simulate.recording import CAPACITY, Recording

WHOLE = 1_000_000
"""One card or device."""
_CARDS = {Plugin.VGPU: api.VGPU_NUMBER, Plugin.GPU_SHARE: api.GPU_NUMBER}


def unit_of(resource: str) -> int:
    """What one of it counts as in a Recording."""
    return WHOLE if resource in _CARDS.values() or resource.startswith(CLASS_KEY) else 1


class Usage:
    def __init__(self, cache: Cache, recording: Recording) -> None:
        self._cache = cache
        self._recording = recording
        self._claims = cache.tracker(Claims).known
        self._cards = cache.tracker(Cards).registry.cards
        self._offered: Amounts = {}
        self._counter_sets: dict[str, set[DeviceCounter]] = {}
        self._counted: dict[str, tuple[str, Amounts]] = {}
        """By holder: a pod or a claim. A shared claim stays with the queue that had it first."""
        self._holders: dict[str, list[str]] = {}
        """By pod."""
        self._users: Counter[str] = Counter()

    def count_nodes(self, now: float) -> None:
        """At the start, and after nodes have arrived."""
        self._cache.settle_devices()
        offered = Amounts()
        for node in self._cache.nodes.by_name.values():
            add_to(offered, amounts_of(node.view.status.allocatable) if node.view else {})
        for plugin, name in _CARDS.items():
            if count := sum(map(len, self._cards[plugin].values())):
                offered[name] = count * WHOLE
        offered |= self._offered_by_class()
        self._recording.count(CAPACITY, self._offered, -1, now)
        self._recording.count(CAPACITY, offered, 1, now)
        self._offered = offered

    def start(self, pod: str, queue: str, now: float) -> None:
        assignment = self._cache.pods[pod].assignment
        assert assignment
        own = assignment.without_devices if assignment.devices else assignment.resources
        held = {pod: own}
        for each in assignment.devices:
            if isinstance(each, CardAllocation):
                held[pod] = held[pod] | each.charge | self._of_cards(each)
            elif isinstance(each, ClaimAllocation):
                held[pod] = self._without_stand_ins(held[pod], assignment)
                held[f"claim:{each.holder}"] = self._of_claim(each)
        self._holders[pod] = list(held)
        for holder, amounts in held.items():
            self._users[holder] += 1
            if holder not in self._counted:
                self._counted[holder] = queue, amounts
                self._recording.count(queue, amounts, 1, now)

    def end(self, pod: str, now: float) -> None:
        for holder in self._holders.pop(pod):
            self._users[holder] -= 1
            if not self._users[holder]:
                del self._users[holder]
                self._recording.count(*self._counted.pop(holder), -1, now)

    def _offered_by_class(self) -> Amounts:
        """Partitions that draw on one counter set are one piece of hardware."""
        table, offered = self._claims.catalog.table, Amounts()
        self._counter_sets = defaultdict(set)
        for counter, _ in (each for device in table.devices for each in device.consumes):
            self._counter_sets[_set_of(counter)].add(counter)
        for name in table.classes if table.devices else ():
            members = (table.devices[n] for n in np.flatnonzero(table.in_class(name).passed))
            pieces = {
                piece
                for each in members
                if self._is_on_hand(each)
                for piece in [_set_of(counter) for counter, _ in each.consumes] or [each.id]
            }
            offered[CLASS_KEY + name] = len(pieces) * WHOLE
        return offered

    def _is_on_hand(self, device: Device) -> bool:
        """Its slice may be there before its node."""
        name = device.place.get("nodeName")
        node = self._cache.nodes.by_name.get(name or "")
        return not name or bool(node and node.view)

    def _of_cards(self, allocation: CardAllocation) -> Amounts:
        """By memory, unless a container has all of a card's cores."""
        cards = self._cards[allocation.plugin].get(allocation.node, ())
        sizes = {each.spec.uuid: each.spec.memory_mib for each in cards}
        shares = [each for container in allocation.shares for each in container]
        parts = (
            WHOLE if cores >= api.ALL_CORES else WHOLE * memory // sizes[uuid]
            for uuid, memory, cores in shares
            if sizes.get(uuid)
        )
        amounts = {_CARDS[allocation.plugin]: sum(parts)}
        if allocation.plugin is Plugin.GPU_SHARE:
            amounts[api.GPU_MEMORY] = sum(each.memory_mib for each in shares)
        return amounts

    def _of_claim(self, allocation: ClaimAllocation) -> Amounts:
        claim, amounts = self._claims.claims.get(allocation.holder), Amounts()
        requests = claim.spec.subrequests if claim else ()
        classes = {each.name: each.criteria.class_name for each in requests}
        for each in allocation.results:
            if not each.is_admin and each.request in classes:
                add_to(amounts, {CLASS_KEY + classes[each.request]: int(WHOLE * self._part(each))})
        return amounts

    def _part(self, result: Result) -> float:
        """Means, since the largest parts of several capacities may add up to more than all."""
        if (device := self._claims.catalog.devices.get(result.device)) is None:
            return 0
        whole = dict(device.size.whole)
        shares = [n / whole[name] for name, n in result.consumed or () if whole.get(name)]
        sizes = self._cache.nodes.counters.capacity.amounts
        pieces = sum(
            n / max(int(sizes[counter.index]), 1) / len(members)
            for counter, n in device.consumes
            if (members := self._counter_sets.get(_set_of(counter)))
        )
        return (fmean(shares) if shares else 1) * (pieces or 1)

    def _without_stand_ins(self, amounts: Amounts, assignment: Assignment) -> Amounts:
        """An extended resource that comes from devices counts under their class."""
        native, at = self._claims.catalog.offer.native, assignment.node.index
        return {name: n for name, n in amounts.items() if name not in native or native[name][at]}


def _set_of(counter: DeviceCounter) -> str:
    return counter.name.rpartition(":")[0]
