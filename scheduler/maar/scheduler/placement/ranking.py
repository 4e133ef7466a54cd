"""How well each node suits one shape, kept current as loads change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import Load, LoadScorer, Score

NO_FIT = np.iinfo(np.int64).min

# Scores closer than this are equal, so that names break the tie and rounding errors do not.
_STEPS_PER_POINT = 1024
_ONE_POD = np.ones(1, np.int64)


@dataclass(frozen=True, slots=True, eq=False)
class Suitability:
    """What the nodes are to a shape, whatever their load."""

    verdicts: list[Verdict]
    allowed: Mask
    score: Floats


class Ranking:
    """Its scores are integers that include the order of the nodes' names. Higher is better."""

    def __init__(
        self,
        nodes: Nodes,
        shape: Shape,
        suitability: Suitability,
        scorers: Sequence[LoadScorer],
        releasing: Columns | None = None,
    ) -> None:
        self._nodes = nodes
        self._shape = shape
        self._suitability = suitability
        self._scorers = scorers
        self._inventory = nodes.inventory.after(releasing)
        self._scores = np.full(nodes.size, NO_FIT)
        self._scored_at = np.full(nodes.size, -1)

    def scores(self, within: Mask | None = None) -> Ints:
        """For the next pod, by node. Only nodes whose load changed are scored again."""
        nodes = self._nodes
        wanted = (nodes.changed_at > self._scored_at) & self._suitability.allowed
        stale = (wanted if within is None else wanted & within).nonzero()[0]
        if len(stale):
            self._scored_at[stale] = nodes.tick
            self._scores[stale] = NO_FIT
            # Whole columns are quicker to read than most of their entries.
            is_most = 2 * len(stale) > nodes.size and not self._shape.devices
            slots = self._inventory.slots(self._shape)[stale] if is_most else self.slots(stale)
            roomy = stale[slots.nonzero()]
            if len(roomy):
                self._scores[roomy] = self.projected(roomy, _ONE_POD)[:, 0]
        return self._scores if within is None else np.where(within, self._scores, NO_FIT)

    @property
    def name_ranks(self) -> Ints:
        return self._nodes.name_ranks

    def slots(self, at: Ints) -> Ints:
        return self._inventory.slots(self._shape, at)

    def projected(self, at: Ints, counts: Ints) -> Ints:
        """For each of these nodes, a row with its score for the pod that makes each count."""
        load = Load(self._inventory, self._shape, at, counts)
        score = self._suitability.score[at, None] + np.zeros(len(counts))
        for scorer in self._scorers:
            score += scorer.score_load(self._shape, load)
        return self.as_integer(score) - self._nodes.name_ranks[at, None]

    def as_integer(self, score: Score) -> Ints:
        scaled: Ints = np.rint(score * _STEPS_PER_POINT).astype(np.int64) * self._nodes.size
        return scaled
