"""Turns the waste that a pod adds into a score."""

from collections.abc import Sequence

import numpy as np

from maar.api.quantity import CPU, MEMORY
from maar.config.arguments import GpuPackArguments
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.devices import DeviceCosts, DeviceRequest
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, DeviceOrder, Load, LoadScorer, Score
from maar.scheduler.plugins.gpupack.size_counts import SizeCounts, size_counts_of
from maar.scheduler.plugins.gpupack.supply import Gpus
from maar.scheduler.plugins.gpupack.waste import LEAST_PART, SLACK, Ask, Mix, Room

# Scores span less than two plugins' worth, which is what a preference that a pod states is given.
# Most of it is one step, which outweighs an image that a node has already.
_SPAN, _HAS_IDLE, _STRANDS = 0.95, 1.1, 0.8
_STEP, _STEP_GPUS, _SLOPE_GPUS = 0.65, 0.0005, 0.5
# Pods of many sizes fill each other's gaps, so what one size leaves counts for less.
_ALONE = 0.5
# Whatever the mix is, a pod or a gang that needs whole nodes or cards may come.
_BEGUN = 0.005


class GpuPack(LoadScorer, DeviceOrder):
    def __init__(self, cache: Cache, arguments: GpuPackArguments) -> None:
        self.overrides: Sequence[LoadScorer] = ()
        """Scores that are taken back where this one weighs the same resources."""
        self._cache = cache
        self._scale = MAX_SCORE * arguments.weight

    def score_load(self, shape: Shape, load: Load) -> Score:
        if not (self._scale and (sizes := size_counts_of(self._cache))):
            return 0.0
        if not (asks := sizes.asks(shape)):
            return self._without_gpus(sizes, shape, load)
        harm: Score = 0.0
        for name, ask in asks.items():
            gpus = sizes.supply.kinds[name].on(load.inventory, load.at)
            harm += _SPAN * _squashed(_added_waste(gpus, sizes.mix(name), ask, shape, load))
        return -self._scale * harm / len(asks) - self._overridden(shape, load)

    def device_costs(self, shape: Shape, request: DeviceRequest, node: Node) -> DeviceCosts | None:
        """The fullest card comes first. Among devices that cannot be shared it has no choice."""
        if not (self._scale and (sizes := size_counts_of(self._cache))):
            return None
        left: dict[int, float] = {}
        for kind in map(sizes.supply.kinds.__getitem__, sizes.asks(shape)):
            if kind.counters is not None:
                gpus = kind.on(self._cache.nodes.inventory, np.array([node.index]))
                left.update(zip(kind.counters[node.index].tolist(), gpus.left[0], strict=True))
        if not left:
            return None
        return lambda counters: np.array([left.get(each, 1.0) for each in counters.tolist()])

    def _without_gpus(self, sizes: SizeCounts, shape: Shape, load: Load) -> Score:
        harm: Score = 0.0
        has_idle = np.zeros((len(load.at), 1), np.bool_)
        for name, kind in sizes.supply.kinds.items():
            gpus = kind.on(load.inventory, load.at)
            if shape.is_service:
                # Among the nodes that have GPUs, its replicas must stay free to spread.
                harm = np.maximum(harm, _HAS_IDLE * (gpus.total[:, None] > 0))
            elif gpus.whole.any() or gpus.left.any():
                has_idle |= (is_idle := gpus.whole[:, None] > 0)
                added = _added_waste(gpus, sizes.mix(name), Ask(0), shape, load)
                harm = np.maximum(harm, _HAS_IDLE * is_idle + _STRANDS * _squashed(added))
        overridden = has_idle * self._overridden(shape, load) if has_idle.any() else 0.0
        return -self._scale * harm - overridden

    def _overridden(self, shape: Shape, load: Load) -> Score:
        return sum((each.score_load(shape, load) for each in self.overrides), 0.0)


def _added_waste(gpus: Gpus, mix: Mix, ask: Ask, shape: Shape, load: Load) -> Floats:
    """By the pod that makes each count, in GPUs for each GPU that it takes."""
    counts = np.arange(load.counts.max() + 1)
    whole, parts, taken = _left(gpus, ask, counts)
    free, used = [], np.zeros_like(whole)
    for name in (CPU, MEMORY):
        asked = counts * float(shape.requests.get(name, 0))
        free.append(np.maximum(load.inventory.free(name, load.at)[:, None] - asked, 0))
        used = np.maximum(used, load.has(name) - free[-1] * load.per_unit(name))
    room = Room(
        free[0].ravel(),
        free[1].ravel(),
        whole.ravel(),
        gpus.memory.repeat(len(counts)),
        parts.reshape(whole.size, parts.shape[2]),
    )
    alone, together = mix.waste(room)
    waste = (_ALONE * alone + together).reshape(whole.shape)
    # A root makes the first step the dearest and the last the best, for nodes and for cards.
    total, idle = gpus.total[:, None], room.idle.reshape(whole.shape)
    begun = np.sqrt(total * np.where(whole < total, idle, total * used))
    waste += _BEGUN * (begun + np.sqrt(parts).sum(axis=2))
    added: Floats = (waste[:, load.counts] - waste[:, load.counts - 1]) / taken
    return added


def _left(gpus: Gpus, ask: Ask, counts: Ints) -> tuple[Floats, Floats, Floats | float]:
    """By node and count of pods: the whole cards left, the parts of others, and a pod's GPUs.

    Each takes the fullest card that it fits on, so one card after another fills up.
    """
    wanted = counts * float(ask.cards)
    if ask.part >= 1:
        parts = (gpus.left * (gpus.left < 1))[:, None].repeat(len(counts), axis=1)
        return np.maximum(gpus.whole[:, None] - wanted, 0), parts, max(ask.cards, 1)
    part = np.maximum(ask.part, ask.memory / np.maximum(gpus.memory, 1)).clip(LEAST_PART, 1)
    part, left = part[:, None, None], np.sort(gpus.left, axis=1)[:, None]
    slots = np.floor(left / part + SLACK)
    taken = (wanted[:, None] - (slots.cumsum(axis=2) - slots)).clip(0, slots)
    left = (left - taken * part).round(9)
    return (left == 1).sum(axis=2) * 1.0, left * (left < 1), ask.cards * part[:, 0]


def _squashed(waste: Floats) -> Floats:
    """Into the range from -1 to 1, keeping the order."""
    size = np.abs(waste)
    part: Floats = waste * (_STEP / (size + _STEP_GPUS) + (1 - _STEP) / (size + _SLOPE_GPUS))
    return part
