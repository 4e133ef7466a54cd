"""Learns the mix of sizes from the pods that run or wait, for each kind of GPU."""

from collections import Counter, defaultdict
from heapq import nlargest
from weakref import WeakKeyDictionary

from maar.api.quantity import CPU, MEMORY
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.plugins.gpupack.supply import Supply, is_device
from maar.scheduler.plugins.gpupack.waste import Ask, Mix, Size

_MOST_SIZES = 48
# Sizes are rounded so that similar pods count together. Counts are rounded so that the mix seldom
# changes, as every node is then scored again.
_SIZE_BITS, _COUNT_BITS = 4, 2


class SizeCounts(Tracker):
    """A mix follows from the present pods alone, so a restart finds the same one."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._generation = -1
        self._shapes: Counter[Shape] = Counter()
        cache.pod_updates.count_shapes(self._count_shape)
        self._start_over()

    def follow_nodes(self) -> None:
        """What a pod asks for depends on the devices that there are."""
        if self._generation != self._cache.nodes.generations.predicates:
            self._start_over()

    def asks(self, shape: Shape) -> dict[str, Ask]:
        if (asks := self._asks.get(shape)) is None:
            asks = self._asks[shape] = self.supply.asks(shape)
        return asks

    def mix(self, kind: str) -> Mix:
        if kind not in self._mixes:
            self._mixes[kind] = Mix(self._commonest(kind))
        return self._mixes[kind]

    def _start_over(self) -> None:
        self.supply = Supply(self._cache)
        self._generation = self._cache.nodes.generations.predicates
        self._asks: WeakKeyDictionary[Shape, dict[str, Ask]] = WeakKeyDictionary()
        self._counts: defaultdict[str, Counter[Size]] = defaultdict(Counter)
        self._mixes: dict[str, Mix] = {}
        """Those that scores have been worked out from, while they hold."""
        for shape, count in self._shapes.items():
            self._count_sizes(shape, count)

    def _count_shape(self, shape: Shape, sign: int) -> None:
        self._shapes[shape] += sign
        if not self._shapes[shape]:
            del self._shapes[shape]
        if self._generation == self._cache.nodes.generations.predicates:
            self._count_sizes(shape, sign)

    def _count_sizes(self, shape: Shape, pods: int) -> None:
        for kind, ask in self.asks(shape).items():
            cpu, memory = (_rounded(shape.requests.get(r, 0), _SIZE_BITS) for r in (CPU, MEMORY))
            size, counts = Size(ask, cpu, memory), self._counts[kind]
            counts[size] += pods
            was, now = (_rounded(n, _COUNT_BITS) for n in (counts[size] - pods, counts[size]))
            if not now:
                del counts[size]
            if was != now and kind in self._mixes and _alters(self._mixes[kind], size, now):
                del self._mixes[kind]
                self._cache.nodes.rescore()

    def _commonest(self, kind: str) -> dict[Size, int]:
        rounded = ((size, _rounded(n, _COUNT_BITS)) for size, n in self._counts[kind].items())
        return dict(nlargest(_MOST_SIZES, rounded, key=_rank))


def size_counts_of(cache: Cache) -> SizeCounts | None:
    """Up to date with the nodes. A cluster that never had devices keeps none."""
    if not any(map(is_device, cache.nodes.total)):
        return None
    sizes = cache.tracker(SizeCounts)
    sizes.follow_nodes()
    return sizes


def _alters(mix: Mix, size: Size, count: int) -> bool:
    if size in mix.pods or len(mix.pods) < _MOST_SIZES:
        return True
    return _rank((size, count)) > _rank(next(reversed(mix.pods.items())))


def _rank(entry: tuple[Size, int]) -> tuple[int, int, Size]:
    """Of equally rare sizes, the hash picks a fair sample. That of numbers is never salted."""
    size, count = entry
    return count, hash(size), size


def _rounded(number: int, bits: int) -> int:
    """Down, so that a size fits wherever its pods do."""
    dropped = max(number.bit_length() - bits, 0)
    return number >> dropped << dropped
