"""Which pods the shuffle action may move, and which nodes it should relieve."""

from collections.abc import Iterator

import numpy as np

from maar.api import keys
from maar.api.quantity import CPU, MEMORY, PODS, Amounts
from maar.config.rescheduling import ReschedulingArguments, UtilizationParams
from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.plugins.usage.estimates import by_requests
from maar.scheduler.plugins.usage.gauge import Gauge


class Utilization(Gauge):
    """Errs on the side of leaving pods alone. A node without fresh readings takes no part."""

    def __init__(self, cache: Cache, period_seconds: float, params: UtilizationParams) -> None:
        self._departed: dict[Pod, tuple[Node, Amounts, float]] = {}
        self._idle, self._overloaded = params.idle.percents, params.overloaded.percents
        super().__init__(cache, period_seconds, by_requests)
        self.wanted.update((self.use(CPU), self.use(MEMORY)))

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        super().track(pod, node, sign)
        if pod.view.spec.node_name != node.name:
            return
        if sign < 0:
            self._departed[pod] = node, by_requests(pod.shape), self.cache.now
        else:
            self._departed.pop(pod, None)

    def reread(self) -> None:
        super().reread()
        self._departed = {
            pod: (node, amounts, at)
            for pod, (node, amounts, at) in self._departed.items()
            if (sample := self.meter.sample(self.use(CPU), node))
            and sample.at < at + self.period_seconds
        }

    def without_leaving(self) -> dict[str, Floats]:
        """Percentages, less the pods that have left or are leaving, which a mean still holds."""
        gone = Columns(self.nodes.size)
        for node, amounts, _ in self._departed.values():
            gone.add(node.index, amounts)
        for pod in self.cache.leaving.values():
            if pod.node:
                gone.add(pod.node.index, by_requests(pod.shape))
        return self._percents(gone, -1)

    def excess(self, percents: dict[str, Floats]) -> dict[str, Floats]:
        """How far each node is above each of targetThresholds."""
        return {name: percents[name] - most for name, most in self._overloaded.items()}

    def idle_nodes(self) -> Mask:
        percents = self._percents(self.unseen, 1)
        idle: Mask = np.all([percents[name] < most for name, most in self._idle.items()], axis=0)
        return idle

    def bears(self, more: Amounts) -> Mask:
        """The nodes that would not be overloaded with so much more."""
        excess = self.excess(self._percents(self.unseen, 1))
        after = [excess[name] + 100 * more.get(name, 0) * self.per_unit(name) for name in excess]
        bearing: Mask = np.all(np.array(after) <= 0, axis=0)
        return bearing

    def _percents(self, change: Columns, sign: int) -> dict[str, Floats]:
        percents = {
            name: 100 * (self.measured(name) + sign * change[name] * self.per_unit(name))
            for name in (CPU, MEMORY)
        }
        percents[PODS] = 100 * self.nodes.used[PODS] * self.per_unit(PODS)
        unknown = np.isnan(percents[CPU] + percents[MEMORY])
        return {name: np.where(unknown, np.nan, each.round(9)) for name, each in percents.items()}


class Rescheduling:
    def __init__(self, cache: Cache, arguments: ReschedulingArguments) -> None:
        self.arguments = arguments
        self.utilization: Utilization | None = None
        if params := arguments.utilization:
            self.utilization = Utilization(cache, arguments.period_seconds, params)

    def selects(self, pod: Pod) -> bool:
        """Whether the settings cover the pod, and a controller would bring it back."""
        arguments, metadata, gang = self.arguments, pod.view.metadata, pod.gang
        if not (gang and gang.group and (owner := metadata.controller)):
            return False
        api_group = owner.api_version.rpartition("/")[0]
        if f"{owner.kind}.{api_group}".rstrip(".") not in arguments.controllers:
            return False
        marked = (metadata, gang.group.metadata)
        is_offline = any(keys.PREEMPTABLE in each.labels | each.annotations for each in marked)
        return (
            (not arguments.queues or any(q.name in arguments.queues for q in gang.queue.path))
            and arguments.labels.items() <= metadata.labels.items()
            and (is_offline or not arguments.uses("offlineOnly"))
        )


def rescheduling(cache: Cache, arguments: ReschedulingArguments) -> Iterator[object]:
    yield (plugin := Rescheduling(cache, arguments))
    if plugin.utilization:
        yield plugin.utilization
