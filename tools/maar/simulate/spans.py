"""How many domains of each tier a gang spans, and how few would do on the empty cluster."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.domains import Tier
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import requests_of
from maar.scheduler.placement import topology
from maar.scheduler.placement.bounds import ROUNDING
from maar.scheduler.placement.placer import Placer
from maar.simulate.recording import Span


def spans_of(placer: Placer, gang: Gang) -> dict[str, Span]:
    """By the tier's name, the widest first.

    The fewest is a lower bound. It is exact for pods of one shape with no rules between them.
    """
    homes, needs = topology.homes_of(gang.placed.values()), list(_needs(placer, gang))
    spans = {}
    for tier in reversed(placer.cache.network.tiers.values()):
        codes = _codes(tier)
        spanned = len(np.unique(codes[homes]))
        fewest = max(_fewest(np.bincount(codes, room), need) for room, need in needs)
        spans[tier.name] = Span(spanned, min(fewest, spanned))
    return spans


def _needs(placer: Placer, gang: Gang) -> Iterator[tuple[Floats, int]]:
    """What each node offers of something, and how much of that the gang takes."""
    empty, pods = placer.nodes.inventory.when_empty(), gang.placed.values()
    shapes, usable = Counter(pod.shape for pod in pods), np.zeros(placer.nodes.size, np.bool_)
    for shape, count in shapes.items():
        slots = (empty.slots(shape) * placer.suitable(shape, None)).astype(np.float64)
        usable |= slots > 0
        yield (slots if len(shapes) > 1 else _in_whole_subgroups(placer, gang, slots)), count
    for name, amount in requests_of(pods).items() if len(shapes) > 1 else ():
        yield (np.maximum(empty.free(name), 0) * usable).astype(np.float64), amount


def _in_whole_subgroups(placer: Placer, gang: Gang, slots: Floats) -> Floats:
    """A rack of six has room for only four pods, if they come in fours that must share one."""
    subjobs = {pod.subjob for pod in gang.placed.values()}
    sorts = {each and (each.policy.topology, len(each.placed)) for each in subjobs}
    if len(sorts) > 1 or not (subjob := subjobs.pop()):
        return slots
    tier, size = topology.scope_of(placer.cache, gang, subjob).hard, len(subjob.placed)
    sums = np.bincount(tier.codes + 1, slots)
    usable = sums // size * size / np.maximum(sums, 1)
    usable[0] = 0
    return slots * usable[tier.codes + 1]


def _codes(tier: Tier) -> Ints:
    """A node that is in no domain counts as one by itself."""
    return np.where(tier.codes >= 0, tier.codes, len(tier.paths) + np.arange(len(tier.codes)))


def _fewest(rooms: Floats | Ints, need: int) -> int:
    return int(np.searchsorted(np.cumsum(np.sort(rooms)[::-1]) * ROUNDING, need)) + 1
