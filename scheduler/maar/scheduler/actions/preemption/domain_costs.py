"""A quick estimate of what it costs to make room in each domain, so that the cheapest are tried."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from maar.api.quantity import add_to
from maar.scheduler.actions.preemption.victims import Victims, cheapness
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.placement.bounds import Demand, measure
from maar.scheduler.placement.placer import Placer
from maar.scheduler.placement.room import Sizes

_UNKNOWN = ((math.inf,),)


class _Place(NamedTuple):
    """Room for one more pod."""

    position: int
    """Of its last victim, among all."""
    victims: list[Pod]


class DomainCosts:
    """It counts in pods of the gang's main shape, and follows the cache as victims leave."""

    def __init__(self, placer: Placer, victims: Victims) -> None:
        self._placer = placer
        self._nodes = placer.nodes
        self._victims = victims
        self._places: dict[tuple[object, int], tuple[int, list[_Place]]] = {}

    def cheapest_first(self, tiers: Iterable[Tier], demand: Demand, need: float) -> Iterable[Mask]:
        """Of domains that cost the same, those of the earlier tiers come first."""
        placer, inventory = self._placer, self._nodes.inventory
        main = Sizes.of(placer, demand.pod_sets).main
        allowed = placer.suitability(main.shape).allowed
        free = inventory.slots(main.shape) * allowed
        ranked: list[tuple[tuple[Any, ...], Tier, int]] = []
        for height, tier in enumerate(tiers):
            possible = measure(placer, demand, inventory.when_empty(), tier).fits
            lacks = np.ceil(need - 1e-6 - np.bincount(tier.codes + 1, free, len(possible) + 1)[1:])
            places: dict[int, list[_Place]] = {
                code: [] for code in np.flatnonzero(lacks <= 0).tolist()
            }
            codes = np.where(allowed, tier.codes, -1).tolist()
            for node in self._by_node:
                if codes[node] >= 0:
                    places.setdefault(codes[node], []).extend(self._places_on(node, main))
            for code in (each for each in places if possible[each]):
                cost = _cost(places[code], int(lacks[code]))
                ranked.append(((cost[:3], height, cost[3:], lacks[code], code), tier, code))
        ranked.sort(key=lambda each: each[0])
        return (tier.mask(code) for _, tier, code in ranked)

    @cached_property
    def _by_node(self) -> dict[int, list[tuple[int, Pod]]]:
        by_node: dict[int, list[tuple[int, Pod]]] = {}
        for position, pod in enumerate(self._victims.pods):
            if pod.node:
                by_node.setdefault(pod.node.index, []).append((position, pod))
        return by_node

    def _places_on(self, index: int, main: Pod) -> list[_Place]:
        known, tick = self._places.get((main.shape, index)), self._nodes.changed_at[index]
        if known and known[0] == tick:
            return known[1]
        asked = main.shape.requests
        free = {name: int(self._nodes.free(name, index)) for name in asked}
        had, places, victims = max(min(free[name] // n for name, n in asked.items()), 0), [], []
        for position, pod in self._by_node[index]:
            if pod.state is PodState.PLACED:
                victims.append(pod)
                add_to(free, pod.resources)
                if (slots := min(free[name] // n for name, n in asked.items())) > had:
                    places += [_Place(position, victims)] * (slots - had)
                    had, victims = slots, []
        self._places[main.shape, index] = int(tick), places
        return places


def _cost(places: list[_Place], lack: int) -> tuple[Any, ...]:
    """In the manner of `Victims.cost`."""
    if lack <= 0:
        return ((-math.inf,),)
    if lack > len(places):
        return _UNKNOWN
    cheapest = sorted(places, key=lambda each: each.position)[:lack]
    lost: dict[Any, set[Pod]] = {}
    for pod in (pod for place in cheapest for pod in place.victims):
        lost.setdefault(pod.gang, set()).add(pod)
    wholes = [gang for gang, pods in lost.items() if len(pods) > gang.surplus]
    pods = sum(len(gang.placed if gang in wholes else each) for gang, each in lost.items())
    return max(cheapness(each)[:2] for each in lost), bool(wholes), pods, cheapest[-1].position
