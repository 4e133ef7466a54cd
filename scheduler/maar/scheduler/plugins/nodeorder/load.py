"""Preferences for empty, full or evenly used nodes."""

import numpy as np

from maar.api.arguments import NodeOrderArguments
from maar.api.quantity import CPU, MEMORY, PODS
from maar.scheduler.cluster.shapes import Shape
from maar.scheduler.plugins.base import MAX_SCORE, Load, Score


class LoadPreferences:
    def __init__(self, arguments: NodeOrderArguments) -> None:
        self._weights = arguments

    def score_load(self, shape: Shape, load: Load) -> Score:
        weights = self._weights
        cpu, memory = load.of(CPU), load.of(MEMORY)
        fullness = (cpu + memory) / 2
        imbalance: Score = np.abs(cpu - memory) / 2
        if CPU not in shape.requests and MEMORY not in shape.requests:
            # Such pods would never make a node look fuller, and all pile onto one.
            fullness, imbalance = np.maximum(fullness, load.of(PODS)), 0.0
        slope = weights.most_requested - weights.least_requested
        return MAX_SCORE * (slope * fullness - weights.balanced * imbalance)
