"""Keeps a gang and its subgroups within their domains, and in few of the narrower ones."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from maar.api import keys
from maar.api.times import format_time
from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.scopes import NetworkRule, Scope, Topology, highest_tier
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.placement import domains, members
from maar.scheduler.placement.bounds import Demand, measure
from maar.scheduler.placement.fill_order import FillOrder
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Placer, Search
from maar.scheduler.placement.room import Sizes, begun
from maar.scheduler.placement.shortfall import Confinement

ANYWHERE = Topology(network=NetworkRule(is_hard=False))


def insists_until(cache: Cache, gang: Gang) -> float:
    """Until then its preferences are hard. Zero if they are not."""
    if not gang.spec.topology_wait_seconds or gang.has_started:
        return 0
    until = (gang.blocked.since if gang.blocked else cache.now) + gang.spec.topology_wait_seconds
    return until if cache.now < until else 0


def scope_of(cache: Cache, gang: Gang, subjob: SubJob | None = None) -> Scope:
    topology = topology_of(cache, gang, subjob)
    return cache.network.scope(topology) if any(topology) else Scope(cache.nodes.tier())


def topology_of(cache: Cache, gang: Gang, subjob: SubJob | None = None) -> Topology:
    """A subgroup of a gang with a topology is kept together too, though only as a preference."""
    topology = subjob.policy.topology if subjob else gang.spec.root.topology
    if subjob and any(gang.spec.root.topology):
        topology = topology._replace(network=topology.network or ANYWHERE.network)
    if any(topology) and insists_until(cache, gang):
        return _hardened(cache, gang, topology, subjob)
    return topology


def _hardened(cache: Cache, gang: Gang, topology: Topology, subjob: SubJob | None) -> Topology:
    """A soft rule's limit is its own, or else the lowest tier that could ever hold the pods."""
    topology = topology._replace(insists=bool(topology.preferred))
    rule, network = topology.network, cache.network
    if rule is None or rule.is_hard or (subjob and not subjob.policy.topology.network):
        return topology
    if not isinstance(highest_tier(network.tiers, network.tier_numbers, rule), str):
        return topology._replace(network=rule._replace(is_hard=True))
    pods = subjob.waiting if subjob else gang.waiting
    count = min(len(pods), subjob.policy.size if subjob else gang.missing)
    for shape, most in Counter(pod.shape for pod in pods.values()).most_common(1):
        slots = cache.nodes.inventory.when_empty().slots(shape)
        for number, tier in network.tiers.items():
            if np.bincount(tier.codes + 1, slots)[1:].max(initial=0) >= min(count, most):
                return topology._replace(network=NetworkRule(True, number))
    return topology


def homes_of(pods: Iterable[Pod]) -> list[int]:
    return [pod.node.index for pod in pods if pod.node]


def open_to(cache: Cache, gang: Gang, subjob: SubJob | None = None) -> Tier:
    """The domains that it may choose from: once it has members, only the one with the most."""
    tier = scope_of(cache, gang, subjob).hard
    if tier.name and len(own := tier.domains_of(homes_of((subjob or gang).placed.values()))):
        return tier.within(tier.mask(own[0]))
    return tier


def searches(
    placer: Placer, gang: Gang, pod_sets: list[PodSet], search: Search
) -> Iterable[Search]:
    """The search, narrowed to each set of nodes that the gang may use, the best first."""
    if not any(gang.spec.root.topology):
        return [search]
    demands = [Demand.of(gang, pod_sets)]
    if gang.missing and len(gang.waiting) > gang.missing:
        demands.insert(0, Demand.whole(pod_sets))
    sizes = Sizes.of(placer, pod_sets)
    least = list(filter(None, members.choose_members(gang, pod_sets))) or pod_sets
    needs = [sizes.need(each) for each in (pod_sets, least)][-len(demands) :]
    room = sizes.room(placer, search)
    return (
        each
        for demand, need in zip(demands, needs, strict=True)
        for each in narrowed(placer, gang, demand, room, need, search)
    )


def narrowed(
    placer: Placer,
    gang: Gang,
    demand: Demand,
    room: Floats,
    need: float,
    search: Search,
    *,
    is_bound: bool = False,
) -> Iterator[Search]:
    """One domain of the lowest tier that will do. See `Sizes` for `room` and `need`.

    If the room `is_bound`, a domain that has too little of it is not tried.
    """
    cache = placer.cache
    scope, hard = scope_of(cache, gang), open_to(cache, gang).within(search.within)
    order, homes = FillOrder(scope.levels, room, begun(placer)), homes_of(gang.placed.values())
    is_forecast = search.releasing is not None
    # A preference never makes a gang wait, so its reservation takes the room that frees first.
    for depth in range(0 if homes or is_forecast else len(scope.lower), -1, -1):
        tier = scope.lower[depth - 1].within(hard.codes >= 0) if depth else hard
        masks: Iterable[Mask | None] = [search.within]
        if tier.name:
            sizes = np.bincount(tier.codes + 1, room, len(tier.paths) + 1)[1:]
            is_too_small = sizes < need - 1e-6
            if depth and is_too_small.all():
                continue
            keys = [] if is_forecast else _keys(scope, depth, order, room, need)
            excluded = is_too_small if depth or is_bound else None
            masks = domains.tightest_first(placer, tier, demand, search, keys, excluded)
        elif demand.count > gang.missing > 0 and room.sum() < need:
            continue
        for mask in masks:
            ranks = None if is_forecast else order.ranks(need, mask, homes)
            yield replace(search, within=mask, ranks=ranks)


def _keys(scope: Scope, depth: int, order: FillOrder, room: Floats, need: float) -> list[Floats]:
    """By the tier's domain: the room of its parent, then the narrower domains that it takes."""
    level, tier = scope.levels[depth], scope.tiers[-1 - depth]
    own = np.zeros(len(tier.paths) + 1, np.int64)
    own[tier.codes] = level.codes
    above = scope.levels[depth - 1].codes if depth else np.zeros_like(level.codes)
    around = np.asarray(np.bincount(above, room), np.float64)
    return [each[own[:-1]] for each in (around[level.parents], *order.spans(depth, need)[::-1])]


def allows(cache: Cache, gang: Gang, assignments: Collection[Assignment]) -> bool:
    """Whether further members may take all of these places, and no others with them."""
    if not _is_one(open_to(cache, gang), assignments):
        return False
    for own in members.grouped((a for a in assignments if a.pod.subjob), lambda a: a.pod.subjob):
        subjob = own[0].pod.subjob
        if subjob and not (
            len(own) >= gang.lack_of(subjob) and _is_one(open_to(cache, gang, subjob), own)
        ):
            return False
    return True


def _is_one(tier: Tier, assignments: Iterable[Assignment]) -> bool:
    used = set(tier.codes[[each.node.index for each in assignments]].tolist())
    return len(used) <= 1 and -1 not in used


def confinement(
    placer: Placer,
    gang: Gang,
    demand: Demand,
    within: Mask | None = None,
    subjob: SubJob | None = None,
) -> Confinement | None:
    cache, who = placer.cache, str(subjob or "the gang")
    scope = scope_of(cache, gang, subjob)
    if not scope.hard.name:
        return None
    tier, noun = open_to(cache, gang, subjob).within(within), scope.hard.name
    nearest, is_possible = domains.nearest_first(placer, tier, demand)
    if not len(nearest):
        nowhere = np.zeros(placer.nodes.size, np.bool_)
        return Confinement(
            nowhere, f"{scope.fault or f'{who} has no {noun} to go to'}:", f"in no {noun}"
        )
    name = tier.paths[nearest[0]][-1]
    if len(tier.domains_of(homes_of((subjob or gang).placed.values()))):
        preface = f"{who} must stay within {noun}={name}:"
    else:
        has = _nodes_in(placer, tier, int(nearest[0]), demand)
        has = has or (" is too full" if is_possible[0] else " is too small")
        preface = f"no single {noun} has room for {who}; the roomiest, {name},{has}:"
    if until := insists_until(cache, gang):
        end = format_time(math.ceil(until))
        preface = f"{keys.TOPOLOGY_WAIT} keeps its preference until {end}, and {preface}"
    return Confinement(tier.mask(nearest[0]), preface, f"outside that {noun}")


def _nodes_in(placer: Placer, tier: Tier, code: int, demand: Demand) -> str:
    """Empty unless each pod takes a node."""
    empty = placer.nodes.inventory.when_empty()
    if all(empty.slots(each[0].shape).max() <= 1 for each in demand.pod_sets):
        nodes = int(measure(placer, demand, placer.nodes.inventory, tier).nodes[code])
        if nodes < demand.count:
            return f" has {nodes} of the {demand.count} nodes"
    return ""
