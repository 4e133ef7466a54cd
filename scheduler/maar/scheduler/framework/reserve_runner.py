"""Tells plugins which pods are on which nodes, in pairs of calls, once a Statement commits."""

import math
from collections.abc import Sequence

from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import Postponed, ReservePlugin


class ReserveRunner(Tracker):
    """It notes which pods moved, and looks at where they ended up between cycles."""

    def __init__(self, cache: Cache) -> None:
        self.reserve_plugins: Sequence[ReservePlugin] = ()
        """Those that the settings name. The next `settle` opens and closes their accounts."""
        self._cache = cache
        self._accounts: dict[ReservePlugin, _Account] = {}

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        for account in self._accounts.values():
            account.moved[pod] = None

    def settle(self) -> None:
        for plugin in self.reserve_plugins:
            if plugin not in self._accounts:
                self._accounts[plugin] = _Account(self._cache, plugin)
        for plugin, account in list(self._accounts.items()):
            account.settle(is_open=plugin in self.reserve_plugins)
            if not (account.is_open or account.places):
                del self._accounts[plugin]

    def reserve(self, gang: Gang, placements: list[Assignment]) -> Diagnosis | None:
        """With every plugin for all of the pods, or, after a refusal or an error, for none."""
        is_done, accounts = False, [each for each in self._accounts.values() if each.is_open]
        try:
            for pod, node, *_ in placements:
                for account in accounts:
                    if refusal := account.reserve(pod, gang, node):
                        return refusal
            is_done = True
            return None
        finally:
            for pod, *_ in reversed(placements) if not is_done else ():
                for account in reversed(accounts):
                    account.release(pod)


class _Account:
    """What one plugin has been told. A call for which there is no time is made later."""

    def __init__(self, cache: Cache, plugin: ReservePlugin) -> None:
        self.is_open = False
        self.moved: dict[Pod, None] = {}
        self.places: dict[Pod, tuple[Gang, Node]] = {}
        """Also where the plugin refused a pod that was there already."""
        self._cache = cache
        self._plugin = plugin
        self._accepted: set[Pod] = set()
        self._postponed: dict[Pod, None] = {}
        self._retry_at = math.inf

    def settle(self, *, is_open: bool) -> None:
        self._plugin.begin_step()
        moved, self.moved = self.moved, {}
        if is_open != self.is_open:
            self.is_open, moved = is_open, dict.fromkeys((*self.places, *self._cache.pods.values()))
        if self._cache.now >= self._retry_at:
            moved, self._postponed, self._retry_at = self._postponed | moved, {}, math.inf
        changed = [pod for pod in moved if self.places.get(pod) != self._place_of(pod)]
        for pod in [each for each in changed if not self.release(each)]:
            if place := self._place_of(pod):
                try:
                    if self._plugin.adopt(pod, *place):
                        self._accepted.add(pod)
                    self.places[pod] = place
                except Postponed as postponed:
                    self._postpone(pod, postponed)

    def reserve(self, pod: Pod, gang: Gang, node: Node) -> Diagnosis | None:
        if postponed := self.release(pod):
            raise postponed
        if not (refusal := self._plugin.reserve(pod, gang, node)):
            self.places[pod] = gang, node
            self._accepted.add(pod)
        return refusal

    def release(self, pod: Pod) -> Postponed | None:
        if pod in self._accepted:
            try:
                self._plugin.unreserve(pod, *self.places[pod])
            except Postponed as postponed:
                self._postpone(pod, postponed)
                return postponed
            self._accepted.remove(pod)
        self.places.pop(pod, None)
        return None

    def _postpone(self, pod: Pod, postponed: Postponed) -> None:
        self._postponed[pod] = None
        self._retry_at = min(self._retry_at, self._cache.now + postponed.seconds)

    def _place_of(self, pod: Pod) -> tuple[Gang, Node] | None:
        return (pod.gang, pod.node) if self.is_open and pod.gang and pod.node else None
