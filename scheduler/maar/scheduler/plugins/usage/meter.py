"""The readings that the runtime has fed in. They outlive changes of the settings."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol, TypeAlias
from weakref import WeakSet

import numpy as np

from maar.config.usage import NodeQuery
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.plugins.memo import Memo


class Use(NamedTuple):
    """The percentage of a resource that was in use over a period: its mean, or its deviation."""

    resource: str
    period_seconds: float
    deviation: bool = False

    @property
    def name(self) -> str:
        return f"{self.resource} deviation" if self.deviation else self.resource


class Query(NamedTuple):
    name: str
    promql: str
    node_label: str | None

    @classmethod
    def of(cls, given: NodeQuery) -> "Query":
        return cls(given.name, given.query, given.node_label)


Series: TypeAlias = Use | Query


class Sample(NamedTuple):
    value: float
    at: float
    stale_at: float


class Listener(Protocol):
    def track(self, pod: Pod, node: Node, sign: int) -> None: ...

    def reread(self) -> None:
        """There are new samples, or fewer."""


class Meter(Tracker):
    def __init__(self, cache: Cache) -> None:
        self.listeners: WeakSet[Listener] = WeakSet()
        """Weak, so that those of earlier settings drop out."""
        self.next_timer = math.inf
        """When the next sample goes stale."""
        self._cache = cache
        self._readings: dict[Series, dict[str, Sample]] = {}
        self.column = Memo(self._column, lambda: cache.nodes.generations.labels)
        """A series by node. NaN where there is no fresh sample."""

    def put(self, readings: Mapping[Series, Mapping[str, Sample]], now: float) -> None:
        """Replaces all readings. Each has samples by the name of the node."""
        self._cache.now = now
        self._readings = {
            series: {
                name: sample
                for name, sample in samples.items()
                if math.isfinite(sample.value) and now < sample.stale_at
            }
            for series, samples in readings.items()
        }
        ends = (each.stale_at for samples in self._readings.values() for each in samples.values())
        soonest = min(ends, default=math.inf)
        # In whole seconds, or each node of a dead source would cost a pass over all the others.
        self.next_timer = soonest if soonest == math.inf else math.ceil(soonest)
        self.column.results.clear()
        for listener in self.listeners:
            listener.reread()
        self._cache.nodes.rescore()
        self._cache.notify(EventType.LOAD)

    def drop_stale(self) -> None:
        if self._cache.now >= self.next_timer:
            self.put(self._readings, self._cache.now)

    def sample(self, series: Series, node: Node) -> Sample | None:
        return self._readings.get(series, {}).get(node.name)

    def _column(self, series: Series) -> Floats:
        nodes = self._cache.nodes
        column = np.full(nodes.size, np.nan)
        for name, sample in self._readings.get(series, {}).items():
            if (node := nodes.by_name.get(name)) and node.view:
                column[node.index] = sample.value
        return column

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if self.listeners:  # Even an empty WeakSet is slow to iterate over.
            for listener in self.listeners:
                listener.track(pod, node, sign)
