"""Prefers nodes where a pod with a NUMA policy spans few NUMA nodes. Its rules need no plugin."""

import numpy as np

from maar.config.arguments import NumaAwareArguments
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.numa.request import NumaRequest
from maar.scheduler.framework.interfaces import MAX_SCORE, Load, LoadScorer, Score


class NumaAware(LoadScorer):
    def __init__(self, arguments: NumaAwareArguments) -> None:
        self._scale = MAX_SCORE * arguments.weight

    def score_load(self, shape: Shape, load: Load) -> Score:
        for request in shape.devices:
            if isinstance(request, NumaRequest) and request.policy:
                widths = request.widths(load.inventory, load.at)[:, None]
                score: Score = self._scale * (widths > 0) / np.maximum(widths, 1)
                return score
        return 0.0
