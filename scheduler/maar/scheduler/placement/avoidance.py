"""Keeps a gang off the nodes where it has failed, and off suspect ones, while others will do."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.placement.placer import Search


def searches(cache: Cache, gang: Gang, search: Search) -> list[Search]:
    """Those to try before the search itself, the strictest first. Usually there are none."""
    failed = cache.node_failures.failed_nodes(gang)
    doubtful = cache.node_failures.doubtful_nodes(gang.namespace)
    if not (failed or doubtful):
        return []
    own, others = _mask(cache, failed), _mask(cache, doubtful)
    every = own | others
    if not every.any():
        return []
    search = replace(search, stands_for_usual=search.is_usual)
    fewer = [each for each in (own, others) if each.any() and (each != every).any()]
    narrowed = [search.restricted(~each) for each in (every, *fewer)]
    # If it needs some of them, it takes no more places there than it must.
    ranks = 2 * own.astype(np.int64) + others
    return narrowed if search.ranks is not None else [*narrowed, replace(search, ranks=ranks)]


def strictest(cache: Cache, gang: Gang, search: Search) -> Search:
    """For pods that run well where they are, and need not move."""
    return next(iter(searches(cache, gang, search)), search)


def _mask(cache: Cache, names: Iterable[str]) -> Mask:
    mask, known = np.zeros(cache.nodes.size, np.bool_), cache.nodes.by_name
    mask[[known[name].index for name in names if name in known]] = True
    return mask
