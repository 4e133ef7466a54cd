"""Preferences for empty, full or evenly used nodes."""

from weakref import WeakKeyDictionary

import numpy as np

from maar.api.quantity import CPU, MEMORY, Amounts, amounts_of
from maar.pods.requests import container_requests, pod_total
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, Load, LoadScorer, Score

# What kube-scheduler scores a container at when it has no request, so that such pods spread too.
_NOMINAL = amounts_of({CPU: "100m", MEMORY: "200Mi"})


class Unrequested(Tracker):
    """By node, what the nominal requests add to the real ones."""

    def __init__(self, cache: Cache) -> None:
        self._nodes = cache.nodes
        self._size = cache.nodes.size
        self._columns = Columns(self._size)
        self._by_shape: WeakKeyDictionary[Shape, Amounts] = WeakKeyDictionary()

    @property
    def columns(self) -> Columns:
        if self._size != self._nodes.size:
            self._size = self._nodes.size
            self._columns = self._columns.grown(self._size)
        return self._columns

    def of(self, shape: Shape) -> Amounts:
        if (extra := self._by_shape.get(shape)) is None:
            spec = shape.spec
            real = pod_total(spec, container_requests)
            nominal = pod_total(spec, lambda container: _NOMINAL | container_requests(container))
            pod_level = spec.resources.requests if spec.resources else {}
            extras = ((name, nominal.get(name, 0) - real.get(name, 0)) for name in _NOMINAL)
            extra = self._by_shape[shape] = {r: n for r, n in extras if n and r not in pod_level}
        return extra

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if extra := self.of(pod.shape):
            self.columns.add(node.index, extra, sign)


class Fullness(LoadScorer):
    """mostrequested. With a negative weight it is leastrequested, less a constant."""

    def __init__(self, cache: Cache, weight: int) -> None:
        self._unrequested = cache.tracker(Unrequested)
        self._scale = MAX_SCORE * weight / len(_NOMINAL)

    def score_load(self, shape: Shape, load: Load) -> Score:
        others, own = self._unrequested.columns, self._unrequested.of(shape)
        total: Score = 0.0
        for name in _NOMINAL:
            part = load.of(name)
            if name in others or name in own:
                extra = others[name][load.at, None] + load.counts * own.get(name, 0)
                part = part + extra * load.per_unit(name)
            total = total + np.minimum(part, 1)
        return total * self._scale


class Balance(LoadScorer):
    def __init__(self, weight: int) -> None:
        self._scale = -MAX_SCORE * weight / 2

    def score_load(self, shape: Shape, load: Load) -> Score:
        if CPU not in shape.requests and MEMORY not in shape.requests:
            return 0.0  # Such pods would all pile onto the best balanced node.
        gap: Score = np.abs(np.minimum(load.of(CPU), 1) - np.minimum(load.of(MEMORY), 1))
        return gap * self._scale
