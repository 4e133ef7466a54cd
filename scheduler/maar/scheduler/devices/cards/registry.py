"""The cards of all nodes, and what keeps a node's from being used."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from maar.api import cards as api
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.devices.cards.asks import Filter
from maar.scheduler.devices.cards.cards import Card, Plugin, Registration, Table, registrations

_ANY = Filter()
_CACHED_FILTERS = 128
_TELLING = {Plugin.VGPU: api.IDS, Plugin.GPU_SHARE: api.GPU_INDEX}


class Registry:
    def __init__(self, nodes: Nodes) -> None:
        self.cards: dict[Plugin, dict[str, list[Card]]] = {each: {} for each in Plugin}
        """By node."""
        self.members: dict[str, Counter[int]] = {}
        """By a group that spreads, the memory counters of the cards that it has."""
        self.unknown: frozenset[tuple[Plugin, str]] = frozenset()
        """The nodes on which some pod has cards, and nobody knows which."""
        self._nodes = nodes
        self._registered: dict[str, dict[Plugin, Registration]] = {}
        self._tables: dict[Plugin, Table] = {}
        self._accepted: dict[tuple[Plugin, Filter], Mask] = {}

    @property
    def is_empty(self) -> bool:
        return not self._registered

    def read(self, name: str) -> bool:
        """Returns whether the node's cards have changed."""
        node = self._nodes.by_name.get(name)
        new = registrations(node.view if node else None)
        if new == self._registered.get(name, {}):
            return False
        self._registered.pop(name, None)
        for cards in self.cards.values():
            cards.pop(name, None)
        for plugin, each in new.items():
            self._registered[name] = new
            self.cards[plugin][name] = [Card.of(self._nodes.counters, name, c) for c in each.cards]
        return True

    def forget_tables(self) -> None:
        self._tables, self._accepted = {}, {}

    def table(self, plugin: Plugin) -> Table:
        if plugin not in self._tables:
            self._tables[plugin] = Table(self._nodes, self.cards[plugin])
        return self._tables[plugin]

    def accepted(self, plugin: Plugin, cards: Filter = _ANY) -> Mask:
        """Only healthy ones, and in the one mode that is supported."""

        def accepts(card: Card) -> bool:
            spec = card.spec
            return spec.is_healthy and spec.mode == api.HAMI_CORE and cards.accepts(spec)

        if (plugin, cards) not in self._accepted:
            if len(self._accepted) >= _CACHED_FILTERS:
                self._accepted.clear()
            self._accepted[plugin, cards] = self.table(plugin).array(accepts) > 0
        return self._accepted[plugin, cards]

    def faults(self, plugin: Plugin) -> Iterator[Verdict]:
        by_fault: dict[str, list[str]] = {}
        for name, registered in self._registered.items():
            if plugin in registered and (fault := registered[plugin].fault):
                by_fault.setdefault(fault, []).append(name)
            elif (plugin, name) in self.unknown:
                fault = (
                    f"a pod there has cards, and no valid annotation {_TELLING[plugin]} says which"
                )
                by_fault.setdefault(fault, []).append(name)
        for fault, names in sorted(by_fault.items()):
            allowed = np.ones(self._nodes.size, np.bool_)
            allowed[[self._nodes.by_name[each].index for each in names]] = False
            yield Verdict(allowed, fault, amounts=min(names) + (" and others" if names[1:] else ""))
