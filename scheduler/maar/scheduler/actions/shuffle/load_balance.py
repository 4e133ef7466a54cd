"""Moves pods from overloaded nodes to idle ones that can bear them."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from maar.api.quantity import CPU, MEMORY, PODS
from maar.scheduler.actions.preemption.victims import Bundle
from maar.scheduler.actions.shuffle.movable import Movable, Scope
from maar.scheduler.actions.shuffle.re_place import MovePlan, RePlacer
from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.placer import Search
from maar.scheduler.plugins.rescheduling import Utilization
from maar.scheduler.plugins.usage.estimates import by_requests
from maar.scheduler.plugins.usage.scores import LeastLoaded

# Bounds the pods that one look tries to find a place for.
_MOST_TRIES = 500


class LoadBalancer:
    def __init__(
        self,
        cache: Cache,
        framework: Framework,
        allocator: Allocator,
        utilization: Utilization,
        *,
        fled: Callable[[Gang], Collection[str]],
    ) -> None:
        """`fled` names the nodes that a gang was moved off before, to which it never returns."""
        self._cache = cache
        self._framework = framework
        self._utilization = utilization
        self._fled = fled
        self._re_placer = RePlacer(framework, allocator)
        self._coolest = LeastLoaded(utilization, {CPU: 1, MEMORY: 1}, 1)
        self._tries = 0

    def plans(self, scope: Scope, *, allowance: Callable[[], int]) -> Iterator[MovePlan]:
        """One for each node that can be relieved, the most overloaded first."""
        cache, utilization, self._tries = self._cache, self._utilization, 0
        percents = utilization.without_leaving()
        worst = np.max(list(utilization.excess(percents).values()), axis=0)
        hot = [cache.nodes.by_index[index] for index in np.flatnonzero(worst > 0).tolist()]
        idle = utilization.idle_nodes() & (worst <= 0)
        if not hot or not idle.any():
            return
        # A pod that the readings do not show yet is not what they measured.
        seen = Scope(
            scope.takes_gang,
            lambda pod: utilization.shows(pod) and scope.takes_pod(pod),
            scope.takes_bundle,
        )
        # No gang gains, so every queue is protected as it is from other queues.
        movable = Movable(cache, self._framework, Gang("", cache.queues.root), seen)
        candidates: dict[Node | None, list[Pod]] = {}
        for pod in movable.pods:
            candidates.setdefault(pod.node, []).append(pod)
        for node in sorted(hot, key=lambda each: (-worst[each.index], each.name)):
            pods = [p for p in candidates.get(node, ()) if p.gang and scope.takes_gang(p.gang)]
            if self._tries >= _MOST_TRIES:
                return
            over = self._overloads(node, percents) if pods else {}
            if over and (plan := self._relieve(node, over, pods, movable, idle, allowance())):
                yield plan

    def _relieve(
        self,
        node: Node,
        over: dict[str, str],
        pods: list[Pod],
        movable: Movable,
        idle: Mask,
        allowance: int,
    ) -> MovePlan | None:
        purpose = f"to relieve {node.name}: {', '.join(over.values())}"
        bundles: list[Bundle] = []
        cache = self._cache
        reservations = [*cache.reservations.by_gang.values(), *cache.nominations.reservations]
        with Statement(cache, reservations) as statement:
            for pod in pods:
                if not over or self._tries >= _MOST_TRIES:
                    break
                bundle = movable.bundle(pod, bundles) if pod.node is node else None
                if bundle and len(bundle.pods) <= allowance:
                    self._tries += 1
                    if self._re_place(bundle, idle, statement):
                        bundles.append(bundle)
                        allowance -= len(bundle.pods)
                        over = self._overloads(node, self._utilization.without_leaving())
            destinations = list({each.pod: each for each in statement.placements()}.values())
        return MovePlan(destinations, purpose, relieved=node) if destinations else None

    def _overloads(self, node: Node, percents: dict[str, Floats]) -> dict[str, str]:
        return {
            name: f"{name} at {percents[name][node.index]:.0f}%"
            for name, excess in self._utilization.excess(percents).items()
            if excess[node.index] > 0
        }

    def _re_place(self, bundle: Bundle, idle: Mask, statement: Statement) -> bool:
        """A member on a node that is not overloaded may return to it."""
        utilization, nodes, before = self._utilization, self._cache.nodes, statement.savepoint
        pods, bearing = list(bundle.pods), utilization.bears({})
        within = idle & np.any(
            [utilization.bears(by_requests(pod.shape) | {PODS: 1}) for pod in pods], axis=0
        )
        for home in (pod.node for pod in pods if pod.node):
            within[home.index] |= bearing[home.index]
        for name in self._fled(bundle.gang):
            if name in nodes.by_name:
                within[nodes.by_name[name].index] = False
        for pod in pods:
            statement.move(pod, PodState.WAITING, None)
        if self._re_placer.place(
            bundle.gang, statement, Search(within=within, scorer=self._coolest)
        ):
            bearing = utilization.bears({})
            if all(bearing[each.node.index] for each in statement.placements(since=before)):
                return True
        statement.discard(since=before)
        return False
