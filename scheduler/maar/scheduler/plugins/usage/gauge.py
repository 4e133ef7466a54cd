"""A node's load: what was measured, and an estimate for the pods that came too late to show."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from maar.api.quantity import CPU, MEMORY, PODS, Amounts
from maar.api.times import parse_time
from maar.config.usage import Estimator
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import Load
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.usage.estimates import Estimate
from maar.scheduler.plugins.usage.meter import Meter, Series, Use

WHOLE_POD = 1000
"""Unseen pods are counted in thousandths, as a mean shows more of a pod with each reading."""


class Gauge:
    """Loads are parts of a node, from 0 to 1, and NaN where there is no fresh reading."""

    def __init__(
        self,
        cache: Cache,
        period_seconds: float,
        estimate: Estimate,
        *,
        caution: tuple[Estimator, Mapping[str, int]] | None = None,
    ) -> None:
        """With `caution`, estimates grow on busy nodes. Its weights say which load counts."""
        self.meter = cache.tracker(Meter)
        self.period_seconds = period_seconds
        self.wanted: set[Series] = set()
        """What the runtime should fetch. Those who read the gauge add to it."""
        self.generation = 0
        """Rises as a cycle begins, unless nothing has changed since the last."""
        self.unseen_before_cycle = Columns(cache.nodes.size)
        """As `unseen`, without the pods of the gang that is being placed."""
        self.cache = cache
        self.nodes = cache.nodes
        self._estimate = estimate
        self._caution = caution
        self._estimates: WeakKeyDictionary[Shape, Amounts] = WeakKeyDictionary()
        self._unseen: dict[Pod, tuple[Node, Amounts]] = {}
        self._pending_at: WeakKeyDictionary[Pod, float] = WeakKeyDictionary()
        self._size = cache.nodes.size
        self._columns = Columns(self._size)
        self._tick = -1
        self.measured = Memo(self._measured, lambda: cache.nodes.generations.allocatable)
        self.per_unit = Memo(self._per_unit, lambda: cache.nodes.generations.allocatable)
        """The load that one estimated unit of a resource adds."""
        for node in self.nodes.by_name.values():
            for pod in node.pods.values():
                self.track(pod, node, 1)
        self.meter.listeners.add(self)

    def use(self, resource: str, *, deviation: bool = False) -> Use:
        return Use(resource, self.period_seconds, deviation)

    def begin_cycle(self) -> None:
        self.meter.drop_stale()
        if self._tick != (tick := self.nodes.tick + self.nodes.generations.allocatable):
            self._tick = tick
            self.generation += 1
            self.unseen_before_cycle = self.unseen.grown(self._size)

    @property
    def unseen(self) -> Columns:
        """The estimated use that the readings do not show yet."""
        if self._size != self.nodes.size:
            self._size = self.nodes.size
            self._columns = self._columns.grown(self._size)
        return self._columns

    def shows(self, pod: Pod) -> bool:
        """Whether the readings hold all of the pod's load."""
        return pod not in self._unseen

    def estimate(self, shape: Shape) -> Amounts:
        if (amounts := self._estimates.get(shape)) is None:
            amounts = self._estimates[shape] = self._estimate(shape) | {PODS: WHOLE_POD}
        return amounts

    def predicted(self, resource: str, shape: Shape, load: Load) -> Floats:
        """With each count of new pods. Where nothing was measured, requests stand in."""
        at, each = load.at, float(self.estimate(shape)[resource])
        added = self.unseen[resource][at, None] + load.counts * each
        part = self.measured(resource)[at, None] + added * self.per_unit(resource)[at, None]
        return np.minimum(np.where(np.isnan(part), load.of(resource), part), 1)

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if sign < 0:
            if entry := self._unseen.pop(pod, None):
                self.unseen.add(node.index, entry[1], -1)
        elif (part := self._unseen_part(pod, node)) > 0:
            amounts = {name: round(n * part) for name, n in self.estimate(pod.shape).items()}
            self._unseen[pod] = node, amounts
            self.unseen.add(node.index, amounts)

    def reread(self) -> None:
        self.measured.results.clear()
        self.per_unit.results.clear()
        unseen, self._unseen, self._columns = self._unseen, {}, Columns(self._size)
        for pod, (node, _) in unseen.items():
            self.track(pod, node, 1)

    def _measured(self, resource: str) -> Floats:
        return np.clip(self.meter.column(self.use(resource)) / 100, 0, 1)

    def _per_unit(self, resource: str) -> Floats:
        part: Floats = 1 / np.maximum(self.nodes.allocatable[resource], 1)
        if self._caution is None:
            return part
        estimator, weights = self._caution
        busy = sum(np.nan_to_num(self.measured(name)) * weights[name] for name in weights)
        is_risky = busy / max(sum(weights.values()), 1) >= estimator.risk_threshold
        return np.where(is_risky, part * estimator.risk_factor, part)

    def _unseen_part(self, pod: Pod, node: Node) -> float:
        """A mean over the period shows a pod in proportion to how much of that it has run."""
        now = self.cache.now
        if pod.view.spec.node_name != node.name:
            return 1
        if pod.view.status.phase == "Pending":
            self._pending_at[pod] = now
            return 1
        sample = self.meter.sample(self.use(CPU), node) or self.meter.sample(self.use(MEMORY), node)
        started = self._pending_at.get(pod) or pod.placed_at or _scheduled_at(pod)
        return min(1 - ((sample.at if sample else now) - started) / self.period_seconds, 1)


def _scheduled_at(pod: Pod) -> float:
    """For another scheduler's pod."""
    scheduled = pod.view.status.condition("PodScheduled")
    moment = (scheduled and scheduled.last_transition_time) or pod.view.metadata.creation_timestamp
    return parse_time(moment) if moment else 0
