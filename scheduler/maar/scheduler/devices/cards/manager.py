"""Keeps the pods' requests, and the cards that they hold, in step with the cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from maar.api.views import PodView
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import DeviceManager
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.cards.allocation import CardAllocation, allocation_of, stored_shares
from maar.scheduler.devices.cards.asks import Asks, Rules, asks_of
from maar.scheduler.devices.cards.cards import Plugin
from maar.scheduler.devices.cards.registry import Registry
from maar.scheduler.devices.cards.request import CardsRequest


class Cards(DeviceManager, Tracker):
    def __init__(self, cache: Cache) -> None:
        self.registry = Registry(cache.nodes)
        self._cache = cache
        self._requests: WeakValueDictionary[Asks, CardsRequest] = WeakValueDictionary()
        self._changed_nodes: dict[str, None] = {}
        self._labels_generation = -1
        self._unknown: dict[Pod, tuple[Plugin, str]] = {}
        self._rules: Rules = []

    def set_exclusive_rules(self, rules: Rules) -> None:
        if rules != self._rules:
            self._rules = rules
            for pod in [each for each in self._cache.pods.values() if each.shape.devices]:
                self._cache.pod_updates.refresh(pod)

    def request(self, view: PodView, plain: Shape, *, is_placed: bool) -> CardsRequest | None:
        if (
            not plain.extended_resources
            or (asks := asks_of(view, plain.requests, self._rules)) is None
        ):
            return None
        if (request := self._requests.get(asks)) is None:
            request = self._requests[asks] = CardsRequest(self.registry, asks)
        return request

    def allocations(
        self, view: PodView, plain: Shape, node: Node, known: Sequence[Allocation]
    ) -> Iterator[Allocation]:
        """A pod keeps the cards that were planned for it, whatever it says later."""
        if (request := self.request(view, plain, is_placed=True)) is None:
            return
        asks, cards = request.asks, self.registry.cards[request.asks.plugin].get(node.name, [])
        had = next((each for each in known if isinstance(each, CardAllocation)), None)
        is_told = had and not had.is_unknown and asks.plugin is Plugin.VGPU
        is_planned = had and not view.spec.node_name
        shares = had.shares if had and (is_told or is_planned) else stored_shares(view, asks, cards)
        allocation = allocation_of(view.metadata.key, node.name, asks, shares or (), cards)
        yield allocation if shares else replace(allocation, charge=request.charge, is_unknown=True)

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        for each in pod.assignment.devices if pod.assignment else ():
            if not isinstance(each, CardAllocation):
                continue
            for key in each.spread:
                members = self.registry.members.setdefault(key, Counter())
                for counter, _ in each.holds[0].amounts:
                    members[counter.index] += sign
                members += Counter()
                if not members:
                    del self.registry.members[key]
            if each.is_unknown:
                if sign > 0:
                    self._unknown[pod] = each.plugin, node.name
                else:
                    del self._unknown[pod]

    def follow_node(self, name: str) -> None:
        self._changed_nodes[name] = None

    def settle(self) -> None:
        cache, registry = self._cache, self.registry
        if self._changed_nodes:
            changed = list(filter(registry.read, self._changed_nodes))
            self._changed_nodes = {}
            is_in_use = self._requests or not registry.is_empty
            if changed or self._labels_generation != cache.nodes.generations.labels:
                self._labels_generation = cache.nodes.generations.labels
                registry.forget_tables()
                if changed or is_in_use:
                    self._follow_cards(changed)
        if (self._unknown or registry.unknown) and (
            unknown := frozenset(self._unknown.values())
        ) != registry.unknown:
            registry.unknown = unknown
            cache.devices_changed()

    def _follow_cards(self, changed: list[str]) -> None:
        cache = self._cache
        repriced = {each for each in list(self._requests.values()) if each.reprice()}
        nodes = filter(None, map(cache.nodes.by_name.get, changed))
        pods = [pod for node in nodes for pod in node.pods.values() if pod.shape.devices]
        if repriced:
            pods += [pod for pod in cache.pods.values() if repriced.intersection(pod.shape.devices)]
        for pod in pods:
            cache.pod_updates.refresh(pod)
        if changed:
            cache.groups.reread_for_devices()
            cache.devices_changed()
