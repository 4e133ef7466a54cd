"""Replays the kubelet's choice of cells, which a scheduler can foresee and cannot influence."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from maar.api.numatopology import RESTRICTED, SINGLE_NUMA_NODE
from maar.api.views import PodSpec
from maar.pods.cpus import whole_cpus

Counts = tuple[int, ...]
"""CPUs, by cell."""


class Ask(NamedTuple):
    """Of one container."""

    cpus: int
    is_init: bool = False
    """It ends before the next one starts, which may then have its CPUs."""


class Layout(NamedTuple):
    policy: str
    sizes: Counts
    """With the CPUs that are reserved for the system."""


def asks_of(spec: PodSpec) -> tuple[Ask, ...]:
    asks = [Ask(whole_cpus(c), c.restart_policy != "Always") for c in spec.init_containers]
    asks += [Ask(whole_cpus(each)) for each in spec.containers]
    return tuple(each for each in asks if each.cpus > 0)


@lru_cache(maxsize=4096)
def admit(layout: Layout, asks: tuple[Ask, ...], free: Counts) -> Counts | None:
    """What the pod holds until it ends, or None if the kubelet would reject it."""
    left, reusable = [max(each, 0) for each in free], [0] * len(free)
    held = [0] * len(free)
    for ask in asks:
        available = [sum(each) for each in zip(left, reusable, strict=True)]
        # The kubelet considers only sets of cells that have all the CPUs of ended init containers.
        cells = _narrowest(available, ask.cpus, [at for at, n in enumerate(reusable) if n])
        if cells is None or len(cells) > _widest(layout, ask.cpus):
            return None
        for at, cpus in _take(layout.sizes, available, cells, ask.cpus).items():
            new = max(cpus - reusable[at], 0)
            left[at] -= new
            held[at] += new
            reusable[at] += new if ask.is_init else new - cpus
    return tuple(held)


def admit_within(
    layout: Layout, asks: tuple[Ask, ...], free: Counts, spare: Counts
) -> Counts | None:
    """The kubelet knows of no reservation: its choice among the `free` must be `spare` too."""
    held = admit(layout, asks, free)
    return held if held and covers(spare, held) else None


@lru_cache(maxsize=4096)
def copies(layout: Layout, asks: tuple[Ask, ...], free: Counts, spare: Counts) -> int:
    count = 0
    while held := admit_within(layout, asks, free, spare):
        free, spare, count = less(free, held), less(spare, held), count + 1
    return count


def covers(counts: Counts, part: Counts) -> bool:
    return all(cpus <= most for most, cpus in zip(counts, part, strict=True) if cpus)


def less(counts: Counts, part: Counts) -> Counts:
    return tuple(a - b for a, b in zip(counts, part, strict=True))


def _widest(layout: Layout, cpus: int) -> int:
    if layout.policy == SINGLE_NUMA_NODE:
        return 1
    if layout.policy == RESTRICTED:
        return len(_narrowest(layout.sizes, cpus, []) or ())
    return len(layout.sizes)


def _narrowest(available: Sequence[int], cpus: int, required: list[int]) -> list[int] | None:
    """The fewest cells that have so many. Of those, the set whose bit mask is the lowest."""
    others = [at for at in range(len(available)) if at not in required]
    missing = cpus - sum(available[at] for at in required)

    def most(cells: list[int], count: int) -> int:
        return sum(sorted((available[at] for at in cells), reverse=True)[:count])

    count = next((n for n in range(len(others) + 1) if most(others, n) >= missing), None)
    if count is None:
        return None
    chosen = list(required)
    while count:
        highest = others.pop()
        if most(others, count) < missing:
            chosen.append(highest)
            missing, count = missing - available[highest], count - 1
    return sorted(chosen)


def _take(sizes: Counts, available: list[int], cells: list[int], cpus: int) -> dict[int, int]:
    """Whole cells first, and then from the fullest."""
    taken, cells = {}, sorted(cells, key=available.__getitem__)
    for at in cells:
        if available[at] == sizes[at] <= cpus:
            taken[at] = sizes[at]
            cpus -= sizes[at]
    for at in cells:
        if at not in taken:
            taken[at] = min(available[at], cpus)
            cpus -= taken[at]
    return taken
