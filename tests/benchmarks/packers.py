"""The policies that `packing` compares Maar with, as "Beware of Fragmentation" (ATC 2023) has them.

A policy takes the nodes that a pod fits on, as they are and as they would be, and scores them.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tests.benchmarks.mixes import WHOLE

_POPULAR = 0.95
_LARGEST_CPU_MILLIS, _LARGEST_GPU_MILLIS = 128_000, 8_000


class Free(NamedTuple):
    cpu: np.ndarray
    cards: np.ndarray
    """A row for each node. A card that the node lacks has nothing free."""


def allocated_millis(draw, policy):
    """Places the pods in their order. One that does not fit is dropped."""
    cpu, memory, gpus = np.array(draw.machines).T
    cards = WHOLE * (np.arange(gpus.max()) < gpus[:, None])
    for pod in draw.requests:
        enough = cards >= pod.millis_of_each
        fits = (cpu >= pod.cpu_millis) & (memory >= pod.memory_mib) & (enough.sum(1) >= pod.gpus)
        if not fits.any():
            continue
        if 0 < pod.gpu_millis < WHOLE:
            # Each card is a choice of its own. Of equal scores, the first node's fullest wins.
            at, card = (enough & fits[:, None]).nonzero()
            order = np.lexsort((cards[at, card], at))
            at, taken = at[order], card[order, None] == np.arange(cards.shape[1])
        else:
            at = fits.nonzero()[0]
            taken = enough[at] & (enough[at].cumsum(1) <= pod.gpus)
        after = Free(cpu[at] - pod.cpu_millis, cards[at] - taken * pod.millis_of_each)
        best = policy(Free(cpu[at], cards[at]), after).argmax()
        cpu[at[best]], cards[at[best]] = after.cpu[best], after.cards[best]
        memory[at[best]] -= pod.memory_mib
    return int(WHOLE * gpus.sum() - cards.sum())


def random_fit(_mix):
    chance = np.random.default_rng(0)
    return lambda _, after: chance.random(len(after.cpu))


def best_fit(_mix):
    def score(_, after):
        left = after.cpu / _LARGEST_CPU_MILLIS + after.cards.sum(1) / _LARGEST_GPU_MILLIS
        return np.floor(100 * (1 - left / 2))

    return score


def fragmentation_gradient_descent(mix):
    """It is told the mix beforehand: the most popular sizes, which make 95% of the pods."""
    sizes = Counter((each.cpu_millis, each.gpus, each.millis_of_each) for each in mix.requests)
    typical, covered = [], 0
    for size, count in sizes.most_common():
        if covered < _POPULAR * len(mix.requests):
            typical.append((*size, count))
            covered += count
    cpu, gpus, millis, counts = np.array(typical).T
    known = {}

    def fragments(free_cpu, cards):
        """The idle GPUs that a typical pod cannot use. To a pod without GPUs, that is all."""
        enough = cards[:, None] >= millis
        fits = (gpus > 0) & (cpu <= free_cpu) & (enough.sum(0) >= gpus)
        return (cards.sum() - fits * (cards @ enough)) @ counts / covered / WHOLE

    def of_each(free):
        rows = np.column_stack([free.cpu, np.sort(free.cards)])
        keys = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
        for key in set(keys).difference(known):
            row = np.frombuffer(key, rows.dtype)
            known[key] = fragments(row[0], row[1:])
        return np.array([known[key] for key in keys])

    return lambda before, after: np.floor(100 / (1 + np.exp(of_each(after) - of_each(before))))
