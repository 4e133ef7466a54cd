"""The network's tiers, from the settings' node labels or else from HyperNodes."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from maar.api.hypernode import HyperNode
from maar.api.kinds import Object
from maar.api.views import NodeView
from maar.scheduler.cache.arrays import LabelValues
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.scopes import Scope, Topology, scope_of
from maar.topology import labels as label_tiers
from maar.topology.labels import MOST_TIERS
from maar.topology.tree import Tree

_CACHED_SCOPES = 64


class _Position(NamedTuple):
    labels: Mapping[str, str]
    domains: list[tuple[int, str]]
    """Each with its tier, the narrowest first."""


class Network:
    """It is worked out when it is first needed after a change."""

    def __init__(self, nodes: Nodes) -> None:
        self.generation = 0
        """Rises when the HyperNodes or the settings change."""
        self._nodes = nodes
        self._labels: Sequence[str] = ()
        self._hypernodes: dict[str, HyperNode] = {}
        self._positions: dict[str, _Position] = {}
        self._seen = (-1, -1)
        self._tiers: dict[int, Tier] = {}
        self._scopes = lru_cache(_CACHED_SCOPES)(self._scope)

    @property
    def is_defined(self) -> bool:
        return bool(self._labels or self._hypernodes)

    @property
    def labels(self) -> Sequence[str]:
        """The widest first. Empty if HyperNodes define the tiers."""
        return self._labels

    @property
    def tiers(self) -> dict[int, Tier]:
        """By number, the narrowest first. A domain without a parent is in the wider tiers too."""
        self._follow()
        return self._tiers

    @property
    def tier_numbers(self) -> Mapping[str, int]:
        """By name."""
        return label_tiers.tier_numbers(self._labels) or self._tree.tier_numbers

    def scope(self, topology: Topology) -> Scope:
        self._follow()
        return self._scopes(topology)

    def set_labels(self, labels: Sequence[str]) -> bool:
        """Returns whether that changes anything, as does `put`."""
        was, self._labels = self._labels, tuple(labels)
        return was != self._labels and self._forget()

    def put(self, name: str, body: Object | None) -> bool:
        old = self._hypernodes.pop(name, None)
        try:
            if body:
                self._hypernodes[name] = HyperNode.model_validate(body | {"status": {}})
        except ValidationError:
            pass
        new = self._hypernodes.get(name)
        return (old and old.spec) != (new and new.spec) and self._forget()

    def _forget(self) -> bool:
        self.generation += 1
        self._positions = {}
        self.__dict__.pop("_tree", None)
        return True

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._hypernodes.values())

    def _scope(self, topology: Topology) -> Scope:
        return scope_of(self._nodes, self._tiers, self.tier_numbers, topology)

    def _follow(self) -> None:
        if self._seen == (now := (self.generation, self._nodes.generations.labels)):
            return
        self._seen = now
        self._scopes.cache_clear()
        views = self._nodes.views() if self.is_defined else []
        self._positions = {view.metadata.name: self._position(view) for _, view in views}
        domains = {index: self._positions[view.metadata.name].domains for index, view in views}
        numbers = sorted({number for each in domains.values() for number, _ in each})
        if numbers:
            # The top always stays, since a limit above it allows any node. Others round down.
            top = max((self.tier_numbers if self._labels else self._tree.tiers).values())
            numbers = [*(each for each in numbers[: MOST_TIERS - 1] if each < top), top]
        self._tiers = {number: self._tier(number, domains) for number in numbers}

    def _position(self, view: NodeView) -> _Position:
        name, labels = view.metadata.name, view.metadata.labels
        if (known := self._positions.get(name)) and known.labels == labels:
            return known
        if self._labels:
            return _Position(labels, label_tiers.domains_of(self._labels, labels))
        path = self._tree.position(name, labels).path
        return _Position(labels, [(self._tree.tiers[each], each) for each in path])

    def _tier(self, number: int, domains: Mapping[int, list[tuple[int, str]]]) -> Tier:
        codes, known = np.full(self._nodes.size, -1, np.int64), dict[tuple[int, str], int]()
        for index, path in domains.items():
            if within := [each for each in path if each[0] <= number]:
                codes[index] = known.setdefault(within[-1], len(known))
        name = min((each for each, n in self.tier_numbers.items() if n == number), default="")
        is_label = bool(name and self._nodes.label_values(name).values)
        values = LabelValues(codes, [domain for _, domain in known])
        return Tier.of(values, name or f"tier-{number} domain", name if is_label else "")
