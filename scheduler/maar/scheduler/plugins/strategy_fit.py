"""resource-strategy-fit: packs some resources, spreads others, and spares the scarce ones."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np

from maar.api.quantity import CPU, MEMORY, PODS
from maar.config.arguments import ProportionalArguments, ScarceArguments, StrategyFitArguments
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import (
    MAX_SCORE,
    FilterPlugin,
    Load,
    LoadScorer,
    Score,
    ScorePlugin,
)

POD_STRATEGY = "volcano.sh/resource-strategy-scoring-type"
POD_WEIGHTS = "volcano.sh/resource-strategy-weight"

_SIGNS = {"MostAllocated": 1, "LeastAllocated": -1}
# Volcano's units for a proportion: cores, and decimal gigabytes.
_UNITS = {CPU: 1000, MEMORY: 10**9}
_ONE_POD = np.ones(1, np.int64)
_decode_weights = msgspec.json.Decoder(
    dict[str, Annotated[int, msgspec.Meta(ge=0, le=1_000_000)]]
).decode


def strategy_fit(cache: Cache, arguments: StrategyFitArguments) -> Iterator[object]:
    if arguments.weight:
        yield StrategyFit(cache.nodes, arguments)
    if arguments.sra.enable:
        yield ScarceAvoidance(arguments.sra)
    if arguments.proportional.enable:
        yield Proportional(cache.nodes, arguments.proportional)


class StrategyFit(LoadScorer, ScorePlugin):
    """Its weights have a sign: positive packs a resource, and negative spreads it."""

    def __init__(self, nodes: Nodes, arguments: StrategyFitArguments) -> None:
        self._nodes = nodes
        self._scale = MAX_SCORE * arguments.weight
        given = arguments.strategies.items()
        self._weights = {name: _SIGNS[each.type] * (each.weight or 1) for name, each in given}
        patterns = (name for name in self._weights if name.endswith("*"))
        self._patterns = sorted(patterns, key=len, reverse=True)

    def score_load(self, shape: Shape, load: Load) -> Score:
        return self._score({name: self._weight_of(name) for name in shape.requests}, load)

    def score_key(self, pod: Pod) -> tuple[tuple[str, int], ...] | None:
        """The weights in the pod's own annotations."""
        annotations = pod.view.metadata.annotations
        if (sign := _SIGNS.get(annotations.get(POD_STRATEGY, ""))) is None:
            return None
        return _pod_weights(sign, annotations.get(POD_WEIGHTS, ""))

    def score(self, pod: Pod, feasible: Mask) -> Score:
        """What turns the configured score into the pod's own."""
        load = Load(self._nodes.inventory, pod.shape, np.flatnonzero(feasible), _ONE_POD)
        own = {name: n for name, n in self.score_key(pod) or () if name in pod.shape.requests}
        score = np.zeros((len(feasible), 1))
        score[load.at] = self._score(own, load) - self.score_load(pod.shape, load)
        return score[:, 0]

    def _score(self, weights: Mapping[str, int], load: Load) -> Score:
        weights = {name: n for name, n in weights.items() if n and name != PODS}
        total = sum(map(abs, weights.values()))
        return sum((load.of(name) * (self._scale * n / total) for name, n in weights.items()), 0.0)

    def _weight_of(self, resource: str) -> int:
        patterns = (each for each in self._patterns if resource.startswith(each[:-1]))
        return self._weights.get(resource) or self._weights.get(next(patterns, ""), 0)


class ScarceAvoidance(LoadScorer):
    """Prefers the nodes that lack the scarce resources."""

    def __init__(self, arguments: ScarceArguments) -> None:
        weights = {name: n for name, n in arguments.weights.items() if n}
        scale = MAX_SCORE * arguments.weight
        self._penalties = {name: scale * n / sum(weights.values()) for name, n in weights.items()}

    def score_load(self, shape: Shape, load: Load) -> Score:
        penalties = self._penalties.items()
        return sum((np.where(load.has(name), -points, 0.0) for name, points in penalties), 0.0)


class Proportional(FilterPlugin):
    """Keeps CPU and memory free for each idle unit of a scarce resource."""

    hints = EventType.FREED | EventType.PODS

    def __init__(self, nodes: Nodes, arguments: ProportionalArguments) -> None:
        self._nodes = nodes
        self._ratios = arguments.ratios

    def filter_key(self, pod: Pod) -> bool | None:
        return self._ratios.keys().isdisjoint(pod.shape.requests) or None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        nodes = self._nodes
        for scarce, ratios in self._ratios.items():
            idle = nodes.allocatable[scarce] - nodes.used[scarce]
            for name, ratio in ratios.items():
                left = nodes.allocatable[name] - nodes.used[name] - pod.shape.requests.get(name, 0)
                allowed = (idle <= 0) | (left >= idle * float(round(ratio * _UNITS[name])))
                yield Verdict(allowed, f"the free {name} is kept for the idle {scarce}")


@lru_cache(256)
def _pod_weights(sign: int, text: str) -> tuple[tuple[str, int], ...] | None:
    try:
        return tuple((name, sign * weight) for name, weight in _decode_weights(text).items())
    except msgspec.DecodeError:
        return None
