"""What it costs to free one more place on each node."""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from maar.api.quantity import Amounts, add_to
from maar.scheduler.actions.preemption.victims import Bundle, Victims
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.placer import Placer


class Offers:
    """For the pods of one pod set. An offer is checked again when it is taken."""

    def __init__(self, placer: Placer, victims: Victims, pod: Pod, within: Mask | None) -> None:
        self._cache = victims.cache
        self._placer = placer
        self._victims = victims
        self._pod = pod
        self._is_constrained = bool(placer.constraints(pod))
        allowed = self._allowed = placer.suitable(pod.shape, within)
        self._candidates: dict[Node, list[Pod]] = {}
        for victim in victims.pods:
            if (node := victim.node) and allowed[node.index]:
                self._candidates.setdefault(node, []).append(victim)
        self._heap: list[tuple[tuple[Any, ...], str]] = []
        self.renew(self._candidates, pod)

    def renew(self, nodes: Iterable[Node], pod: Pod) -> None:
        """`pod` is the pod set's next."""
        self._pod = pod
        for node in nodes:
            if bundles := self._offer(node):
                heapq.heappush(self._heap, (self._victims.cost(bundles), node.name))

    def take_cheapest(self) -> list[Bundle]:
        while self._heap:
            known, name = heapq.heappop(self._heap)
            if bundles := self._offer(self._cache.nodes.by_name[name]):
                if (cost := self._victims.cost(bundles)) <= known:
                    return bundles
                heapq.heappush(self._heap, (cost, name))
        return []

    def take_from_afar(self) -> list[Bundle]:
        """The next victim with a device that other nodes reach. No one node's offer has it.

        Nor has it those who use up the queue's cap on other nodes of the group.
        """
        caps, pod = self._victims.framework.group_caps, self._pod
        running = self._victims.pods if caps.filter_key(pod) else ()
        capping = (each for each in running if caps.counts_against(each, pod, self._allowed))
        for victim in chain(self._far_victims, capping):
            if bundle := self._victims.bundle(victim):
                return [bundle]
        return []

    @cached_property
    def _far_victims(self) -> Iterator[Pod]:
        if not self._pod.shape.devices:
            return iter(())
        far = [p for p in self._victims.pods if p.assignment and not p.assignment.is_local]
        nodes = map(self._cache.nodes.by_index.__getitem__, self._allowed.nonzero()[0].tolist())
        wanted = self._counters(nodes) if far else set()
        return (pod for pod in far if _holds_any(pod, wanted))

    def _counters(self, nodes: Iterable[Node]) -> set[int]:
        requests = self._pod.shape.devices
        return {at for node in nodes for each in requests for at in each.counters(node).tolist()}

    def _offer(self, node: Node) -> list[Bundle]:
        if not (candidates := self._candidates.get(node)):
            return []
        short = self._cache.nodes.inventory.shortage(node, self._pod.shape.requests)
        counters = self._counters([node])
        helpful = [
            victim
            for victim in candidates
            if self._is_constrained
            or not short.keys().isdisjoint(victim.resources)
            or (counters and _holds_any(victim, counters))
        ]
        gathered = self._gather(node, helpful, short)
        if len(gathered) == 1 and _are_one_size(helpful):
            return gathered
        # One large victim may cost less than several small ones, and a small one less than a large.
        # Or the first victims, which are too few, may have used up all that can be taken.
        enough = (v for v in helpful if all(v.resources.get(n, 0) >= short[n] for n in short))
        options = [gathered, *(self._gather(node, [each], short) for each in enough)]
        if counters and gathered:
            options.append(self._pruned(node, gathered, short))
        return min(filter(None, options), key=self._victims.cost, default=[])

    def _pruned(self, node: Node, bundles: list[Bundle], short: Amounts) -> list[Bundle]:
        """Without the victims on devices that the pod does not get after all."""
        firsts = [next(pod for pod in each.pods if pod.node is node) for each in bundles]
        for victim in firsts[-2::-1]:
            others = [each for each in firsts if each is not victim]
            if fewer := self._gather(node, others, short):
                firsts, bundles = others, fewer
        return bundles

    def _gather(self, node: Node, victims: list[Pod], short: Amounts) -> list[Bundle]:
        """The first victims that make a place, or none if all of them do not."""
        bundles: list[Bundle] = []
        going: dict[Pod, None] = {}
        short = dict(short)
        for victim in victims:
            if victim in going or not (bundle := self._victims.bundle(victim, bundles)):
                continue
            bundles.append(bundle)
            for pod in node.pods.values() if bundle.is_whole else bundle.pods:
                if pod.node is node and pod.key in bundle.gang.placed and pod not in going:
                    going[pod] = None
                    add_to(short, {n: a for n, a in pod.resources.items() if n in short}, -1)
            if max(short.values(), default=0) <= 0 and self._allows(node, going):
                return bundles
        return []

    def _allows(self, node: Node, going: Iterable[Pod]) -> bool:
        if not (self._is_constrained or self._pod.shape.devices):
            return True
        with Statement(self._cache) as statement:
            for pod in going:
                statement.remove(pod)
            return self._placer.fits(self._pod, node)


def _are_one_size(pods: list[Pod]) -> bool:
    return all(each.resources == pods[0].resources for each in pods)


def _holds_any(pod: Pod, counters: set[int]) -> bool:
    holds = pod.assignment.holds if pod.assignment else ()
    return any(counter.index in counters for hold in holds for counter, _ in hold.amounts)
