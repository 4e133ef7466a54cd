"""A PodGroup's anti-affinity to other PodGroups."""

from typing import NamedTuple

from maar.api.podgroup import PodGroupAffinityTerm, TopologyAffinity
from maar.api.selectors import Selector, selector_of

# Each is matched against every other PodGroup.
_MOST_TERMS = 16
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class GroupTerm(NamedTuple):
    groups: Selector
    namespaces: Selector | None
    """None for the gang's own."""
    tier: int | str
    weight: int


class GroupTerms(NamedTuple):
    required: tuple[GroupTerm, ...] = ()
    preferred: tuple[GroupTerm, ...] = ()


def group_terms(given: TopologyAffinity | None) -> tuple[GroupTerms, list[str], list[str]]:
    """Those that can be read, then the faults of the required and of the preferred ones."""
    if not (given and (rules := given.pod_group_anti_affinity)):
        return GroupTerms(), [], []
    required, faults = _read(rules.required, "required")
    preferred, complaints = _read(rules.preferred, "preferred")
    return GroupTerms(required, preferred), faults, complaints


def _read(given: list[PodGroupAffinityTerm], kind: str) -> tuple[tuple[GroupTerm, ...], list[str]]:
    path, terms, faults = f"topologyAffinity.podGroupAntiAffinity.{kind}", [], []
    if len(given) > _MOST_TERMS:
        faults.append(f"{path} has over {_MOST_TERMS} terms; merge some")
    for place, each in enumerate(given[:_MOST_TERMS]):
        if isinstance(term := _term(each, is_required=kind == "required"), str):
            faults.append(f"{path}[{place}]{term}")
        else:
            terms.append(term)
    return tuple(terms), faults


def _term(given: PodGroupAffinityTerm, *, is_required: bool) -> GroupTerm | str:
    if bool(given.topology_tier_name) == (given.topology_tier is not None):
        return " needs exactly one of topologyTierName and topologyTier"
    if not (is_required or 1 <= (given.weight or 0) <= 100):
        return ".weight must be from 1 to 100"
    if given.pod_group_selector is None:
        return ".podGroupSelector is missing; write {} to select every PodGroup"
    selectors = []
    for name, body in (
        ("podGroupSelector", given.pod_group_selector),
        ("namespaceSelector", given.namespace_selector or {}),
    ):
        try:
            hash(selector := selector_of(body))
            is_valid = body.keys() <= {"matchLabels", "matchExpressions"} and all(
                each.operator in _OPERATORS and all(isinstance(v, str) for v in each.values)
                for each in selector
            )
        except (AttributeError, KeyError, TypeError):
            is_valid = False
        if not is_valid:
            return f".{name} is no label selector; correct it"
        selectors.append(selector)
    namespaces = None if given.namespace_selector is None else selectors[1]
    tier = given.topology_tier_name or given.topology_tier or 0
    return GroupTerm(selectors[0], namespaces, tier, given.weight or 0)
