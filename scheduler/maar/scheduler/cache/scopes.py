"""What a gang's or a subgroup's topology comes to, on the present nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maar.api import keys
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.nodes import Nodes

_LONGEST_NAME = 317


class NetworkRule(NamedTuple):
    """A `networkTopology`."""

    is_hard: bool
    highest_tier: int | None = None
    highest_tier_name: str = ""


class Topology(NamedTuple):
    required: str = ""
    """The node label of which all pods must get one value. Empty for none."""
    preferred: str = ""
    network: NetworkRule | None = None
    insists: bool = False
    """For now, the preferred label counts as required."""

    @property
    def is_hard(self) -> bool:
        return bool(self.required or self.insists or (self.network and self.network.is_hard))


class Level(NamedTuple):
    """A tier in which every node has a domain: a parent's other nodes make one more."""

    codes: Ints
    parents: Ints
    """By domain, its own in the level above."""
    is_real: Mask


@dataclass(frozen=True, eq=False)
class Scope:
    hard: Tier
    """All pods must be in one of its domains."""
    lower: tuple[Tier, ...] = ()
    """They should be in few domains of these. Each lies within the one before."""
    fault: str = ""
    """If so, `hard` has no domain."""

    @property
    def tiers(self) -> tuple[Tier, ...]:
        """The narrowest first."""
        return (*reversed(self.lower), self.hard)

    @cached_property
    def levels(self) -> list[Level]:
        """For `hard` and then `lower`."""
        levels, above = [], np.zeros(len(self.hard.codes), np.int64)
        for tier in (self.hard, *self.lower):
            width = len(tier.paths) + 1
            distinct, codes = np.unique(above * width + tier.codes + 1, return_inverse=True)
            levels.append(Level(codes, distinct // width, distinct % width > 0))
            above = codes
        return levels


def scope_of(
    nodes: Nodes, tiers: Mapping[int, Tier], numbers: Mapping[str, int], topology: Topology
) -> Scope:
    """`tiers` are the network's, the narrowest first, and `numbers` theirs by name."""
    hard, fault = nodes.tier(), ""
    for key, label in (
        (keys.REQUIRED_TOPOLOGY, topology.required),
        (keys.PREFERRED_TOPOLOGY, topology.preferred if topology.insists else ""),
    ):
        if label:
            hard = _divided(hard, nodes.tier(label))
            if not nodes.label_values(label).values:
                fault = f'{key} names the label "{label[:_LONGEST_NAME]}", which no node has'
    if (rule := topology.network) and rule.is_hard:
        if isinstance(limit := highest_tier(tiers, numbers, rule), str):
            fault = limit
        elif limit:
            hard = _divided(hard, limit)
    if fault:
        return Scope(Tier(np.full(nodes.size, -1, np.int64), [], hard.name or "domain"), (), fault)
    wished = list(tiers.values())[::-1]
    if topology.preferred:
        # A network tier comes first only where it keeps no preferred domain from being used whole.
        preferred = nodes.tier(topology.preferred)
        wider = [each for each in wished if _lies_within(preferred, each)]
        wished = [*wider, preferred, *(each for each in wished if each not in wider)]
    lower = [hard]
    for tier in wished:
        if (finer := _divided(lower[-1], tier)) is not lower[-1] and finer.paths:
            lower.append(finer)
    return Scope(hard, tuple(lower[1:]))


def highest_tier(
    tiers: Mapping[int, Tier], numbers: Mapping[str, int], rule: NetworkRule
) -> Tier | str | None:
    """None if the limit is above all tiers. A string says why the rule cannot be kept."""
    if not tiers:
        return (
            "networkTopology is hard, and no node is in a network tier: create HyperNodes, or set"
            " topologyLabels in the SchedulerConfig"
        )
    names = {number: f' ("{name}")' for name, number in numbers.items()}
    known = "the tiers are " + ", ".join(f"{number}{names.get(number, '')}" for number in tiers)
    number = numbers.get(rule.highest_tier_name) if rule.highest_tier_name else rule.highest_tier
    if number is None and rule.highest_tier_name:
        name = ascii(rule.highest_tier_name[:_LONGEST_NAME])[1:-1]
        return f'networkTopology names the unknown tier "{name}"; {known}'
    if number is None:
        return f"networkTopology is hard, and needs highestTierAllowed or highestTierName; {known}"
    if number < min(tiers):
        return f"networkTopology allows at most tier {number}; {known}"
    return None if number > max(tiers) else tiers[max(each for each in tiers if each <= number)]


def _divided(tier: Tier, other: Tier) -> Tier:
    """The same object if that changes nothing."""
    if not tier.name:
        return other
    return tier if _lies_within(tier, other) else tier.divided(other)


def _lies_within(tier: Tier, other: Tier) -> bool:
    inside = tier.codes >= 0
    own, theirs = tier.codes[inside], other.codes[inside]
    firsts = np.zeros(len(tier.paths), np.int64)
    firsts[own] = theirs
    return bool((theirs >= 0).all() and (firsts[own] == theirs).all())
