"""Turns the waste that a pod adds into a score."""

from collections.abc import Sequence

import numpy as np

from maar.api.quantity import CPU, MEMORY
from maar.config.arguments import GpuPackArguments
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.nodes import Floats, Ints
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, Load, LoadScorer, Score
from maar.scheduler.plugins.gpupack.census import Census
from maar.scheduler.plugins.gpupack.supply import Cards, Supply
from maar.scheduler.plugins.gpupack.waste import LEAST_PART, SLACK, Ask, Room

# Scores span less than two plugins' worth, which is what a preference that a pod states is given.
# Most of it is one step, which outweighs an image that a node has already.
_SPAN, _HAS_IDLE, _STRANDS = 0.95, 1.1, 0.8
_STEP, _STEP_GPUS, _SLOPE_GPUS = 0.65, 0.0005, 0.5
# Pods of many sizes fill each other's gaps, so what one size leaves counts for less.
_ALONE = 0.5
# Whatever the mix is, a pod or a gang that needs whole nodes may come.
_WHOLE_NODES = 0.005
# From so many rows on, it pays to work out equal ones once.
_MANY_ROWS = 64


class GpuPack(LoadScorer):
    def __init__(self, cache: Cache, arguments: GpuPackArguments) -> None:
        self.overrides: Sequence[LoadScorer] = ()
        """Scores that are taken back where this one weighs the same resources."""
        self._cache = cache
        self._supply = cache.tracker(Supply)
        self._scale = MAX_SCORE * arguments.weight

    def score_load(self, shape: Shape, load: Load) -> Score:
        if not (self._scale and (kinds := self._supply.kinds())):
            return 0.0
        if asks := self._cache.tracker(Census).asks(shape):
            added = (self._added_waste(kind, ask, shape, load) for kind, ask in asks.items())
            points = sum(map(_squashed, added)) * (_SPAN * self._scale / len(asks))
            return -points - self._overridden(shape, load)
        harm: Score = 0.0
        has_idle = np.zeros((len(load.at), 1), np.bool_)
        for kind in kinds:
            cards = self._supply.cards(kind, self._cache.nodes.inventory, load.at)
            if shape.is_service:
                # Among the nodes that have GPUs, its replicas must stay free to spread.
                harm = np.maximum(harm, _HAS_IDLE * (cards.total[:, None] > 0))
            elif cards.total.any():
                has_idle |= (is_idle := cards.whole[:, None] > 0)
                added_waste = _squashed(self._added_waste(kind, None, shape, load))
                harm = np.maximum(harm, _HAS_IDLE * is_idle + _STRANDS * added_waste)
        overridden = has_idle * self._overridden(shape, load) if has_idle.any() else 0.0
        return -self._scale * harm - overridden

    def _overridden(self, shape: Shape, load: Load) -> Score:
        return sum((each.score_load(shape, load) for each in self.overrides), 0.0)

    def _added_waste(self, kind: str, ask: Ask | None, shape: Shape, load: Load) -> Floats:
        """By the pod that makes each count, in GPUs for each GPU that it takes."""
        nodes, at = self._cache.nodes, load.at
        cards = self._supply.cards(kind, nodes.inventory, at)
        counts = np.arange(load.counts.max() + 1)
        whole, parts, gpus = _left(cards, ask or Ask(0), counts)
        free, used = [], np.zeros_like(whole)
        for name in (CPU, MEMORY):
            left = nodes.free(name, at)[:, None] - counts * float(shape.requests.get(name, 0))
            free.append(np.maximum(left, 0))
            used = np.maximum(used, load.has(name) - free[-1] * load.per_unit(name))
        room = Room(
            free[0].ravel(),
            free[1].ravel(),
            whole.ravel(),
            cards.memory.repeat(len(counts)),
            parts.reshape(whole.size, parts.shape[2]),
        )
        distinct, rows = room.distinct() if whole.size > _MANY_ROWS else (room, slice(None))
        alone, together = self._cache.tracker(Census).mix(kind).waste(distinct)
        waste = (_ALONE * alone + together)[rows].reshape(whole.shape)
        # A root makes the first step the dearest and the last the best, so few nodes are begun.
        total, idle = cards.total[:, None], room.idle.reshape(whole.shape)
        waste += _WHOLE_NODES * np.sqrt(total * np.where(whole < total, idle, total * used))
        added: Floats = (waste[:, load.counts] - waste[:, load.counts - 1]) / gpus
        return added


def _left(cards: Cards, ask: Ask, counts: Ints) -> tuple[Floats, Floats, Floats | float]:
    """By node and count of pods: the whole cards left, the parts of others, and a pod's GPUs.

    Each takes the fullest card that it fits on, so one card after another fills up.
    """
    wanted = counts * float(ask.cards)
    if ask.part >= 1:
        parts = (cards.left * (cards.left < 1))[:, None].repeat(len(counts), axis=1)
        return np.maximum(cards.whole[:, None] - wanted, 0), parts, max(ask.cards, 1)
    part = np.maximum(ask.part, ask.memory / np.maximum(cards.memory, 1)).clip(LEAST_PART, 1)
    part, left = part[:, None, None], np.sort(cards.left, axis=1)[:, None]
    slots = np.floor(left / part + SLACK)
    taken = (wanted[:, None] - (slots.cumsum(axis=2) - slots)).clip(0, slots)
    left = (left - taken * part).round(9)
    return (left == 1).sum(axis=2) * 1.0, left * (left < 1), ask.cards * part[:, 0]


def _squashed(waste: Floats) -> Floats:
    """Into the range from -1 to 1, keeping the order."""
    size = np.abs(waste)
    part: Floats = waste * (_STEP / (size + _STEP_GPUS) + (1 - _STEP) / (size + _SLOPE_GPUS))
    return part
