"""Where the pods are that rules ask about, kept current one pod at a time."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import chain
from typing import TypeAlias, TypeVar

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.reservations import Reservation
from maar.scheduler.plugins.podindex.selectors import (
    Namespaces,
    PodSelector,
    SelectorIndex,
    Trait,
    traits_of,
)
from maar.scheduler.plugins.podindex.tally import Tally
from maar.scheduler.plugins.podindex.terms import Term, terms_of

_FOLLOWED_SETS = 256

K = TypeVar("K")
ListPlacements: TypeAlias = Callable[[], Iterable[tuple[Pod, Node]]]


class Members:
    """Where the pods of a set are. It follows the sets that were last asked about."""

    def __init__(self, namespaces: Namespaces, list_placements: ListPlacements) -> None:
        self.tallies: OrderedDict[PodSelector, Tally] = OrderedDict()
        self._namespaces = namespaces
        self._list_placements = list_placements
        self._index = SelectorIndex(namespaces)
        self._holders: dict[Trait, dict[Pod, int]] | None = None
        """Pods and their nodes, by trait. A cluster that never asks does not pay for it."""

    def of(self, pods: PodSelector) -> Tally:
        """Valid until the next pod moves."""
        if pods in self.tallies:
            self.tallies.move_to_end(pods)
            return self.tallies[pods]
        if len(self.tallies) >= _FOLLOWED_SETS:
            self._forget(next(iter(self.tallies)))
        holders = self._all_holders()
        self._index.add(pods, lambda trait: len(holders.get(trait, ())))
        tally = self.tallies[pods] = Tally()
        for trait in self._index.handles[pods]:
            for pod, index in holders.get(trait, {}).items():
                if pods.has(pod, self._namespaces):
                    tally.add(index, 1)
        return tally

    def track(self, pod: Pod, index: int, sign: int) -> None:
        if self._holders is None:
            return
        _file(self._holders, pod, index, sign)
        for pods in self._index.having(pod):
            tally = self.tallies[pods]
            tally.add(index, sign)
            if not tally.by_node:
                self._forget(pods)

    def follow_namespaces(self) -> None:
        for pods in [each for each in self.tallies if each.reads_namespaces]:
            self._forget(pods)

    def _all_holders(self) -> dict[Trait, dict[Pod, int]]:
        if self._holders is None:
            self._holders = {}
            for pod, node in self._list_placements():
                _file(self._holders, pod, node.index, 1)
        return self._holders

    def _forget(self, pods: PodSelector) -> None:
        del self.tallies[pods]
        self._index.remove(pods)


class Bearers:
    """Where the pods are that bear each term. A term goes with its last bearer."""

    def __init__(self, namespaces: Namespaces) -> None:
        self.tallies: dict[PodSelector, dict[Term, Tally]] = {}
        self.index = SelectorIndex(namespaces)

    def track(self, terms: Iterable[Term], index: int, sign: int) -> None:
        for term in terms:
            if (tallies := self.tallies.get(term.pods)) is None:
                tallies = self.tallies[term.pods] = {}
                self.index.add(term.pods)
            _count(tallies, term, index, sign)
            if not tallies:
                del self.tallies[term.pods]
                self.index.remove(term.pods)

    def aimed_at(self, pod: Pod) -> Iterator[tuple[Term, Tally]]:
        for pods in self.index.having(pod):
            yield from self.tallies[pods].items()


class PodIndex:
    def __init__(self, namespaces: Namespaces, list_placements: ListPlacements) -> None:
        self.members = Members(namespaces, list_placements)
        self.anti_affinity = Bearers(namespaces)
        self.pulls = Bearers(namespaces)
        self.ports: dict[tuple[int, str], dict[str, Tally]] = {}
        """By number and protocol, then by address."""

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        self.members.track(pod, node.index, sign)
        if pod.shape.peer_terms:
            terms = terms_of(pod)
            self.anti_affinity.track(terms.anti_affinity, node.index, sign)
            self.pulls.track(terms.pulls, node.index, sign)
        for number, protocol, address in pod.shape.host_ports:
            tallies = self.ports.setdefault((number, protocol), {})
            _count(tallies, address, node.index, sign)
            if not tallies:
                del self.ports[number, protocol]


class PodIndexer:
    """The tracker: one index of the pods on nodes, and one of those that have a reservation."""

    def __init__(self, cache: Cache) -> None:
        self.namespaces: Namespaces = cache.objects[kinds.NAMESPACE]
        self.placed = PodIndex(self.namespaces, self._placements)
        self._reserved = PodIndex(self.namespaces, self._reserved_places)
        self._cache = cache
        self._in_force: list[Reservation] = []
        self._assignments: dict[Reservation, list[tuple[Pod, Node]]] = {}

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        self.placed.track(pod, node, sign)

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is kinds.NAMESPACE and _labels(old) != _labels(new):
            self.placed.members.follow_namespaces()
            self._reserved.members.follow_namespaces()

    def obstacles(self) -> list[tuple[PodIndex, str]]:
        """Whom a pod must keep clear of, each with the end of the reason for not doing so."""
        if self._in_force is not self._cache.reservations.in_force:
            self._follow_reservations()
        if not self._assignments:
            return [(self.placed, "")]
        return [(self.placed, ""), (self._reserved, ", counting places held for other pods")]

    def _follow_reservations(self) -> None:
        self._in_force = self._cache.reservations.in_force
        for reservation in self._assignments.keys() - self._in_force:
            for pod, node in self._assignments.pop(reservation):
                self._reserved.track(pod, node, -1)
        for reservation in self._in_force:
            if reservation not in self._assignments:
                # Copies, so that each is taken out with the labels that it was put in with.
                self._assignments[reservation] = [
                    (copy(pod), node) for pod, node, *_ in reservation.assignments
                ]
                for pod, node in self._assignments[reservation]:
                    self._reserved.track(pod, node, 1)

    def _placements(self) -> Iterator[tuple[Pod, Node]]:
        nodes = self._cache.nodes.by_name.values()
        return ((pod, node) for node in nodes for pod in node.pods.values())

    def _reserved_places(self) -> Iterator[tuple[Pod, Node]]:
        return chain.from_iterable(self._assignments.values())


def _count(tallies: dict[K, Tally], key: K, index: int, sign: int) -> None:
    if (tally := tallies.get(key)) is None:
        tally = tallies[key] = Tally()
    tally.add(index, sign)
    if not tally.by_node:
        del tallies[key]


def _file(holders: dict[Trait, dict[Pod, int]], pod: Pod, index: int, sign: int) -> None:
    for trait in traits_of(pod):
        if sign > 0:
            holders.setdefault(trait, {})[pod] = index
        elif len(holders[trait]) > 1:
            del holders[trait][pod]
        else:
            del holders[trait]


def _labels(namespace: Object | None) -> Object | None:
    return namespace and namespace["metadata"].get("labels")
