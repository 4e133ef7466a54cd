"""The nodes that pods would get if they were placed one by one, worked out all at once."""

import heapq

import numpy as np

from maar.scheduler.cache.arrays import Ints
from maar.scheduler.placement.ranking import NO_FIT, Ranking


def best_slots(
    ranking: Ranking,
    scores: Ints,
    counts: list[int],
    ranks: Ints | None = None,
    domains: Ints | None = None,
    extra: Ints | int = 0,
) -> list[int]:
    """A node for each pod that fits. `extra` is added to each node's scores.

    With `domains`, which has each node's index into `counts`, each gets so many pods in turn.
    With that or with `ranks`, consecutive pods get the same node or neighbouring ones.
    """
    if ranks is None and domains is None:
        if not isinstance(extra, int):
            scores = scores + extra * (scores > NO_FIT)
        if counts[0] == 1:
            first = int(scores.argmax())
            return [first] if scores[first] > NO_FIT else []
        best = np.flatnonzero(scores > NO_FIT)
        if len(best) > counts[0]:
            # No two nodes have the same score.
            best = np.flatnonzero(scores >= np.partition(scores[best], -counts[0])[-counts[0]])
        extra = extra if isinstance(extra, int) else extra[best, None]
        return _take(ranking, best, counts, [0] * len(best), [0] * len(best), extra)
    nothing = np.zeros(len(scores), np.int64)
    ranks, domains = (nothing if each is None else each for each in (ranks, domains))
    best, extra = np.flatnonzero(scores > NO_FIT), nothing + extra
    best = best[np.lexsort((-scores[best] - extra[best], ranks[best], domains[best]))]
    # A domain needs no more nodes than it gets pods.
    places = np.arange(len(best)) - np.searchsorted(domains[best], domains[best])
    best = best[places < np.array(counts)[domains[best]]]
    own = domains[best].tolist(), ranks[best].tolist(), extra[best, None]
    chosen = np.array(_take(ranking, best, counts, *own), np.int64)
    ordered: list[int] = chosen[
        np.lexsort((ranking.name_ranks[chosen], ranks[chosen], domains[chosen]))
    ].tolist()
    return ordered


def _take(
    ranking: Ranking,
    nodes: Ints,
    counts: list[int],
    domains: list[int],
    ranks: list[int],
    extra: Ints | int,
) -> list[int]:
    if not len(nodes):
        return []
    slots = np.minimum(ranking.slots(nodes), max(counts))
    projected = (-ranking.projected(nodes, np.arange(1, slots.max() + 1)) - extra).tolist()
    indexes, limits, left = nodes.tolist(), slots.tolist(), counts.copy()
    heap = [(ranks[place], row[0], place, 1) for place, row in enumerate(projected)]
    heapq.heapify(heap)
    chosen: list[int] = []
    total = sum(counts)
    while heap and len(chosen) < total:
        rank, _, place, taken = heap[0]
        if left[domains[place]]:
            left[domains[place]] -= 1
            chosen.append(indexes[place])
            if taken < limits[place]:
                heapq.heapreplace(heap, (rank, projected[place][taken], place, taken + 1))
                continue
        heapq.heappop(heap)
    return chosen
