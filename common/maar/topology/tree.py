"""Makes a tree of HyperNodes. Of two that conflict, the older stands."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from maar.api.hypernode import HyperNode
from maar.topology.members import NodeMembers, member_fault


class Fault(NamedTuple):
    reason: str
    message: str


class Position(NamedTuple):
    """Of a node."""

    path: tuple[str, ...] = ()
    """Its HyperNode, and then that one's ancestors."""
    overruled: tuple[str, ...] = ()
    """Others that select it. They do without it."""


class Tree:
    """A HyperNode with a fault is left out, and so its children have no parent."""

    def __init__(self, hypernodes: Iterable[HyperNode]) -> None:
        ordered = sorted(hypernodes, key=lambda h: (h.metadata.creation_timestamp or "", h.key))
        self.faults: dict[str, Fault] = {}
        self.tiers: dict[str, int] = {}
        """By HyperNode."""
        self.tier_numbers: dict[str, int] = {}
        """By tier name."""
        self.parents: dict[str, str] = {}
        self._all = {each.key: each for each in ordered}
        self._ages = {name: place for place, name in enumerate(self._all)}
        for each in ordered:
            if fault := self._fault(each):
                self.faults[each.key] = fault
                continue
            self.tiers[each.key] = each.spec.tier
            self.parents.update(dict.fromkeys(children_of(each), each.key))
            if each.spec.tier_name:
                self.tier_numbers[each.spec.tier_name] = each.spec.tier
        self._members = NodeMembers(each for each in ordered if each.key in self.tiers)

    def position(self, name: str, labels: Mapping[str, str]) -> Position:
        paths = [self._path(each) for each in set(self._members.selecting(name, labels))]
        # An ancestor may select its descendants' nodes too.
        above = {each for path in paths for each in path[1:]}
        lowest = sorted((p for p in paths if p[0] not in above), key=lambda p: self._ages[p[0]])
        return Position(lowest[0], tuple(path[0] for path in lowest[1:])) if lowest else Position()

    def _path(self, name: str) -> tuple[str, ...]:
        path = [name]
        while parent := self.parents.get(path[-1]):
            path.append(parent)
        return tuple(path)

    def _fault(self, hypernode: HyperNode) -> Fault | None:
        spec = hypernode.spec
        for place, member in enumerate(spec.members):
            if fault := member_fault(member):
                return Fault("InvalidMember", f"spec.members[{place}].{fault}")
        if self.tier_numbers.get(spec.tier_name, spec.tier) != spec.tier:
            number = self.tier_numbers[spec.tier_name]
            why = f'"{spec.tier_name}" is the name of tier {number}; use that tier or another name'
            return Fault("TierNameConflict", f"spec.tierName: {why}")
        for name in sorted(children_of(hypernode)):
            # So no cycle is left: at least one of its links does not lead down.
            if (child := self._all.get(name)) and child.spec.tier >= spec.tier:
                why = f'"{name}" has tier {child.spec.tier}, and a child must be below {spec.tier}'
                if self._leads_to(name, hypernode.key):
                    return Fault("Cycle", f'spec.members: "{name}" makes a cycle; remove it')
                return Fault("TierOrder", f"spec.members: {why}; raise spec.tier or remove it")
            if parent := self.parents.get(name):
                why = f'"{name}" has the parent "{parent}" already; remove it from one of them'
                return Fault("TwoParents", f"spec.members: {why}")
        return None

    def _leads_to(self, start: str, goal: str) -> bool:
        seen, open = {start}, [start]
        while open and goal not in seen:
            if known := self._all.get(open.pop()):
                open += (new := children_of(known) - seen)
                seen |= new
        return goal in seen


def children_of(hypernode: HyperNode) -> set[str]:
    members = (each for each in hypernode.spec.members if each.type == "HyperNode")
    return {each.selector.exact_match.name for each in members if each.selector.exact_match}
