"""Decides, without I/O, which HyperNodes the nodes' labels call for."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import TypeAlias

from maar.api import keys
from maar.api.hypernode import HyperNode
from maar.api.kinds import Object
from maar.operator.hypernode.settings import LABEL_SOURCE

Nodes: TypeAlias = Mapping[str, Mapping[str, str]]
"""Their labels, by name."""
_Path: TypeAlias = tuple[tuple[str, str], ...]
"""A domain's label and value, after those of the domains above it."""


@dataclass(slots=True)
class Writes:
    """In the order in which to make them, so that a child seldom has two parents."""

    delete: list[HyperNode] = field(default_factory=list)
    patch: list[tuple[HyperNode, Object]] = field(default_factory=list)
    create: list[Object] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Domain:
    type: str
    tier: int
    path: _Path
    nodes: set[str] = field(default_factory=set)
    children: set["_Domain"] = field(default_factory=set)
    name: str = ""

    @property
    def members(self) -> set[str]:
        return self.nodes or {child.name for child in self.children}


def plan(types: Mapping[str, list[str]], nodes: Nodes, existing: Collection[HyperNode]) -> Writes:
    writes = Writes()
    if not types:
        return writes
    label_keys = {key for labels in types.values() for key in labels}
    unclaimed = {each.key: each for each in existing if _is_discovered(each)}
    taken, by_tier = {each.key for each in existing}, _domains(types, nodes)
    # From the leaves up, as a parent's members are its children's names.
    for _, domains in sorted(by_tier.items()):
        found = _match(domains, unclaimed, label_keys)
        for domain in domains:
            if old := found.get(domain):
                domain.name = old.key
                if patch := _changes(old, domain, label_keys):
                    writes.patch.append((old, patch))
            else:
                domain.name = _new_name(domain, taken)
                taken.add(domain.name)
                metadata = {"name": domain.name, "labels": _labels(domain)}
                writes.create.append({"metadata": metadata, "spec": _spec(domain)})
    writes.delete = list(unclaimed.values())
    writes.patch.sort(key=lambda each: len(each[1]["spec"]["members"]) - len(each[0].spec.members))
    return writes


def _is_discovered(hypernode: HyperNode) -> bool:
    metadata = hypernode.metadata
    is_ours = metadata.labels.get(keys.TOPOLOGY_SOURCE) == LABEL_SOURCE
    return is_ours and not metadata.deletion_timestamp


def _domains(types: Mapping[str, list[str]], nodes: Nodes) -> dict[int, list[_Domain]]:
    """By tier. A node joins from tier 1 upward, until the first label that it lacks."""
    domains: dict[tuple[int, _Path], _Domain] = {}
    for type, labels in sorted(types.items()):
        leaves = defaultdict(list)
        for name, values in nodes.items():
            own = [(key, values[key]) for key in takewhile(values.get, reversed(labels))]
            leaves[tuple(reversed(own))].append(name)
        for path, names in leaves.items():
            child = None
            for tier in range(1, len(path) + 1):
                key = tier, path[: len(path) - tier + 1]
                domain = domains.setdefault(key, _Domain(type, *key))
                if child:
                    domain.children.add(child)
                else:
                    domain.nodes.update(names)
                child = domain
    by_tier = defaultdict(list)
    for key in sorted(domains):
        by_tier[key[0]].append(domains[key])
    return by_tier


def _match(
    domains: list[_Domain], unclaimed: dict[str, HyperNode], label_keys: Set[str]
) -> dict[_Domain, HyperNode]:
    """Takes each domain's HyperNode out of `unclaimed`.

    One with the whole path comes first. One that Volcano made has only its own label, and one whose
    parent has changed has the old path: each goes to the domain with the most of its members.
    """
    by_path, by_label = {}, defaultdict(list)
    for _, each in sorted(unclaimed.items(), reverse=True):
        if each.spec.tier == domains[0].tier:
            path = frozenset(item for item in each.metadata.labels.items() if item[0] in label_keys)
            by_path[path] = each
            for label in path:
                by_label[label].append(each)
    found = {}
    for domain in domains:
        if (same := by_path.get(frozenset(domain.path))) and unclaimed.pop(same.key, None):
            found[domain] = same
    candidates = [
        (-len(domain.members & _member_names(each)), each.key, position)
        for position, domain in enumerate(domains)
        if domain not in found
        for each in by_label[domain.path[-1]]
        if each.key in unclaimed
    ]
    for _, name, position in sorted(candidates):
        if domains[position] not in found and name in unclaimed:
            found[domains[position]] = unclaimed.pop(name)
    return found


def _member_names(hypernode: HyperNode) -> set[str]:
    return {exact.name for each in hypernode.spec.members if (exact := each.selector.exact_match)}


def _new_name(domain: _Domain, taken: Set[str]) -> str:
    """It follows from the path, so a pass over an outdated cache makes no second HyperNode."""
    prefix = f"hypernode-{re.sub('[^a-z0-9]', '-', domain.type.lower())}-tier{domain.tier}-"
    digests = (hashlib.sha256(repr((domain.path, n)).encode()).hexdigest() for n in count())
    return next(name for digest in digests if (name := prefix + digest[:5]) not in taken)


def _labels(domain: _Domain) -> dict[str, str]:
    return dict(domain.path) | {keys.TOPOLOGY_SOURCE: LABEL_SOURCE}


def _spec(domain: _Domain) -> Object:
    type = "Node" if domain.nodes else "HyperNode"
    members = [
        {"type": type, "selector": {"exactMatch": {"name": name}}}
        for name in sorted(domain.members)
    ]
    return {"tier": domain.tier, "tierName": domain.path[-1][0], "members": members}


def _changes(old: HyperNode, domain: _Domain, label_keys: Set[str]) -> Object | None:
    """A merge patch."""
    labels, spec, have = _labels(domain), _spec(domain), old.metadata.labels
    stale = dict.fromkeys((have.keys() & label_keys) - labels.keys())
    if (
        stale
        or not labels.items() <= have.items()
        or old.spec.model_dump(exclude_none=True) != spec
    ):
        return {"metadata": {"labels": stale | labels}, "spec": spec}
    return None
