"""Closes the nodes whose load is too high."""

from collections.abc import Hashable, Iterator

import numpy as np

from maar.api.quantity import CPU, MEMORY, PODS
from maar.config.usage import UsageArguments
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.reservations import Purpose
from maar.scheduler.framework.interfaces import FilterPlugin
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.usage.gauge import WHOLE_POD, Gauge
from maar.scheduler.plugins.usage.meter import Query

_JUST_STARTED = ", counting pods that have just started"


class LoadLimits(FilterPlugin):
    """A gang's own pods close no node to it, or one that fills its nodes could never start."""

    hints = EventType.LOAD

    def __init__(self, cache: Cache, gauge: Gauge, arguments: UsageArguments) -> None:
        self._cache = cache
        self._gauge = gauge
        thresholds = {CPU: arguments.thresholds.cpu, MEMORY: arguments.thresholds.memory}
        self._thresholds = {name: most for name, most in thresholds.items() if most < 100}
        self._queries = {
            Query.of(each): each
            for each in arguments.queries
            if each.least is not None or each.most is not None
        }
        self._verdicts = Memo(lambda: list(self._judge()), lambda: gauge.generation)
        gauge.wanted.update(map(gauge.use, self._thresholds), self._queries)

    def filter_key(self, pod: Pod) -> Hashable | None:
        return True if self._verdicts() else None

    def filter(self, pod: Pod) -> list[Verdict]:
        """Room that was freed or kept for a gang stays open to it, whatever was measured since.

        A gang may also reserve nodes that will cool as their jobs end, or it would starve.
        """
        nodes = self._cache.nodes
        reservation = self._cache.reservations.by_gang.get(pod.gang) if pod.gang else None
        own = np.zeros(nodes.size, np.bool_)
        if reservation:
            own[[each.node.index for each in reservation.assignments]] = True
        later = own | (nodes.used[PODS] > nodes.long_running[PODS])
        own &= reservation is not None and reservation.purpose is not Purpose.BLOCKED_GANG
        return [
            each._replace(allowed=each.allowed | own, allowed_later=each.allowed | later)
            for each in self._verdicts()
        ]

    def _judge(self) -> Iterator[Verdict]:
        gauge = self._gauge
        unseen = gauge.unseen_before_cycle
        for name, most in self._thresholds.items():
            measured = 100 * gauge.measured(name)
            expected = measured + 100 * unseen[name] * gauge.per_unit(name)
            yield from _beyond(f"{name} load", measured, expected, most, 1, unit="%")
        for series, query in self._queries.items():
            measured = gauge.meter.column(series)
            expected = measured + unseen[PODS] * (query.per_pod / WHOLE_POD)
            for bound, sign in ((query.most, 1), (query.least, -1)):
                if bound is not None:
                    yield from _beyond(query.name, measured, expected, bound, sign)


def _beyond(
    what: str, measured: Floats, expected: Floats, bound: float, sign: int, *, unit: str = ""
) -> Iterator[Verdict]:
    """No comparison holds for NaN, so a node without a reading stays open."""
    reason = f"{what} {'above' if sign > 0 else 'below'} {bound:g}{unit}"
    # A reading that equals the bound must not be pushed over it by rounding.
    edge = sign * bound + abs(bound) * 1e-12
    already = sign * measured > edge
    soon = (sign * expected > edge) & ~already
    for closed, values, why in ((already, measured, ""), (soon, expected, _JUST_STARTED)):
        if closed.any():
            ends = (
                f"{_rounded(end):g}{unit}" for end in (values[closed].min(), values[closed].max())
            )
            yield Verdict(~closed, reason + why, amounts=" to ".join(dict.fromkeys(ends)))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
