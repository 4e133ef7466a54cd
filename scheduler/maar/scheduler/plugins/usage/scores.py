"""Preferences by measured load: Volcano's, Trimaran's two, and by any query."""

from collections.abc import Mapping

import numpy as np

from maar.api.quantity import CPU, MEMORY, PODS
from maar.config.usage import NodeQuery, UsageArguments
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, Load, LoadScorer, Score
from maar.scheduler.plugins.usage.gauge import WHOLE_POD, Gauge
from maar.scheduler.plugins.usage.meter import Query

# In spans between the best node and the worst. It keeps a score within its integer.
_FARTHEST = 1000


class LeastLoaded(LoadScorer):
    def __init__(self, gauge: Gauge, weights: Mapping[str, int], weight: int) -> None:
        self._gauge = gauge
        total = sum(weights.values())
        self._points = {name: MAX_SCORE * weight * n / total for name, n in weights.items() if n}
        gauge.wanted.update(map(gauge.use, self._points))

    def score_load(self, shape: Shape, load: Load) -> Score:
        score: Score = 0.0
        for name, points in self._points.items():
            score = score + points * (1 - self._gauge.predicted(name, shape, load))
        return score


class TargetLoad(LoadScorer):
    """Fills nodes up to the target CPU load, and spreads pods once all are above it."""

    def __init__(self, gauge: Gauge, arguments: UsageArguments) -> None:
        self._gauge = gauge
        self._target = arguments.target_percent / 100
        self._points = MAX_SCORE * arguments.weight
        gauge.wanted.add(gauge.use(CPU))

    def score_load(self, shape: Shape, load: Load) -> Score:
        part, target = self._gauge.predicted(CPU, shape, load).round(9), self._target
        rising = target + (1 - target) * part / target
        falling = target * (1 - part) / (1 - target)
        return self._points * np.where(part <= target, rising, falling)


class RiskBalance(LoadScorer):
    """Avoids nodes whose load is high or swings. The riskier of CPU and memory counts."""

    def __init__(self, gauge: Gauge, arguments: UsageArguments) -> None:
        self._gauge = gauge
        self._arguments = arguments
        gauge.wanted.update(
            gauge.use(name, deviation=each) for name in (CPU, MEMORY) for each in (False, True)
        )

    def score_load(self, shape: Shape, load: Load) -> Score:
        risk: Floats = np.maximum(self._risk(CPU, shape, load), self._risk(MEMORY, shape, load))
        return MAX_SCORE * self._arguments.weight * (1 - risk)

    def _risk(self, resource: str, shape: Shape, load: Load) -> Floats:
        gauge, arguments = self._gauge, self._arguments
        percent = gauge.meter.column(gauge.use(resource, deviation=True))[load.at, None]
        deviation = np.clip(np.nan_to_num(percent) / 100, 0, 1)
        swing: Floats = np.minimum(arguments.margin * deviation ** (1 / arguments.sensitivity), 1)
        return (gauge.predicted(resource, shape, load) + swing) / 2


class QueryScore(LoadScorer):
    """The best node gets all the points, the worst none, and one without a value half."""

    def __init__(self, gauge: Gauge, query: NodeQuery) -> None:
        self._gauge = gauge
        self._query = query
        self._series = Query.of(query)
        self._column: Floats | None = None
        self._least, self._span = 0.0, 1.0
        gauge.wanted.add(self._series)

    def score_load(self, shape: Shape, load: Load) -> Score:
        query, column = self._query, self._gauge.meter.column(self._series)
        if column is not self._column:
            self._column = column
            if len(known := column[~np.isnan(column)]):
                self._least = float(known.min())
                self._span = max(float(known.max()) - self._least, abs(query.per_pod)) or 1
        pods = self._gauge.unseen[PODS][load.at, None] / WHOLE_POD + load.counts - 1
        place = np.nan_to_num((column[load.at, None] - self._least) / self._span, nan=0.5)
        place = np.clip(place + pods * query.per_pod / self._span, -_FARTHEST, _FARTHEST)
        score: Score = MAX_SCORE * query.weight * (place if query.prefer == "high" else 1 - place)
        return score
