"""A gang's hard topology in the only terms that an autoscaler has: node labels."""

from typing import NamedTuple

import numpy as np

from maar.api import keys
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.scopes import NetworkRule, highest_tier
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.placement.topology import insists_until, topology_of


class HardRule(NamedTuple):
    field: str
    """What the user wrote."""
    noun: str
    labels: tuple[str, ...]
    """A domain has one value of each. Empty if no labels tell the domains apart."""


def may_be_confined(cache: Cache, gang: Gang) -> bool:
    """A quick test. If not, it has no hard rule."""
    topologies = gang.spec.root.topology, *(each.topology for each in gang.spec.policies)
    return any(each.is_hard for each in topologies) or bool(insists_until(cache, gang))


def hard_rule(cache: Cache, gang: Gang, subjob: SubJob | None = None) -> HardRule | None:
    topology, found = topology_of(cache, gang, subjob), list[HardRule]()
    if topology.required:
        found.append(HardRule(keys.REQUIRED_TOPOLOGY, topology.required, (topology.required,)))
    if topology.insists:
        found.append(HardRule(keys.TOPOLOGY_WAIT, topology.preferred, (topology.preferred,)))
    if (rule := topology.network) and rule.is_hard:
        limit = _limit(cache, rule)
        found += [limit] if isinstance(limit, HardRule) else []
    if not found:
        return None
    if unlabelled := next((each for each in found if not each.labels), None):
        return unlabelled
    labels = dict.fromkeys(label for each in found for label in each.labels)
    return HardRule(found[0].field, found[-1].noun, tuple(labels))


def fault_of(cache: Cache, gang: Gang) -> str:
    """Which of its rules no new node would mend. A label that no node has yet is no such fault."""
    rules = {"networkTopology": gang.spec.root.topology.network}
    for subjob in gang.subjobs.values():
        if subjob.waiting:
            field = f"subGroupPolicy[{subjob.key.place}].networkTopology"
            rules[field] = subjob.policy.topology.network
    hard = ((field, rule) for field, rule in rules.items() if rule and rule.is_hard)
    return next((field for field, rule in hard if isinstance(_limit(cache, rule), str)), "")


def _limit(cache: Cache, rule: NetworkRule) -> HardRule | str | None:
    """As `highest_tier`, but the settings' labels define tiers before any node has them."""
    network, name = cache.network, rule.highest_tier_name
    numbers = network.tier_numbers
    if network.labels:
        number = numbers.get(name) if name else rule.highest_tier
        if number is None or number < min(numbers.values()):
            return "no such tier"
        path = tuple(each for each in network.labels if numbers[each] >= number)
        return HardRule("networkTopology", path[-1], path) if path else None
    tier = highest_tier(network.tiers, numbers, rule)
    if not isinstance(tier, Tier):
        return tier
    tiers = list(network.tiers.values())
    path = tuple(each.label for each in tiers[tiers.index(tier) :][::-1] if each.label)
    is_told = tier.label and _tell_apart(cache, tier, path)
    return HardRule("networkTopology", tier.name, path if is_told else ())


def _tell_apart(cache: Cache, tier: Tier, labels: tuple[str, ...]) -> bool:
    """A HyperNode's tier can have the name of a label, and yet other members."""
    columns = np.stack([tier.codes, *(cache.nodes.label_values(each).codes for each in labels)])
    distinct = np.unique(columns[:, (tier.codes >= 0) & (columns[-1] >= 0)], axis=1)
    count = distinct.shape[1]
    return bool(0 < count == len(set(distinct[0])) == np.unique(distinct[1:], axis=1).shape[1])
