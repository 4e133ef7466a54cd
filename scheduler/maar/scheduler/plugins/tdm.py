"""Time division: the nodes of a revocable zone take revocable pods, during the zone's window."""

import math
from collections.abc import Hashable, Iterator

import numpy as np

from maar.api import keys
from maar.api.quantity import Amounts
from maar.api.revocable import TRUE
from maar.config.tdm import Span, TdmArguments
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.durations import predicted_seconds
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import (
    MAX_SCORE,
    JobOrder,
    NodeFilter,
    NodeScorer,
    Preemptable,
    Score,
    ScorePlugin,
)

# Above what packing and the zone's own score can add up to.
_LASTING_SCORE = 20 * MAX_SCORE


class TimeDivision(NodeFilter, NodeScorer, ScorePlugin, JobOrder, Preemptable):
    # Like a taint, a window keeps new pods off a node, and says nothing of those that run there.
    reads = "taints"
    preempts_equals = True

    def __init__(self, cache: Cache, arguments: TdmArguments) -> None:
        self.arguments = arguments
        self._cache = cache
        self.spans = self._spans_now()
        """By zone, as of the latest step."""

    @property
    def next_timer(self) -> float:
        return min((each.until for each in self.spans.values()), default=math.inf)

    def begin_step(self) -> None:
        cache = self._cache
        if not all(each.since <= cache.now < each.until for each in self.spans.values()):
            self.spans = self._spans_now()
            cache.nodes.generations.taints += 1
            cache.usage_generation += 1
            cache.notify(EventType.NODES)

    def nodes_of(self, zone: str) -> Mask:
        codes, zones = self._cache.nodes.label_values(keys.REVOCABLE_ZONE)
        mask: Mask = codes == (zones.index(zone) if zone in zones else len(zones))
        return mask

    def hours_of(self, zone: str) -> str:
        return f"{self.arguments.windows[zone]} {self.arguments.time_zone_name}"

    def filter_nodes(self, shape: Shape) -> Iterator[Verdict]:
        for zone in self._zones():
            if not shape.is_revocable:
                fault = "and the pod is not revocable"
            elif zone not in self.spans:
                fault = "which has no window in the scheduler's settings"
            elif not self.spans[zone].is_open:
                fault = f"which is open only {self.hours_of(zone)}"
            else:
                continue
            yield Verdict(~self.nodes_of(zone), f'in revocable zone "{zone}", {fault}')

    def score_nodes(self, shape: Shape, allowed: Mask) -> Score:
        scores = np.zeros(len(allowed))
        for zone in self._zones() if shape.is_revocable else ():
            scores[self.nodes_of(zone)] = MAX_SCORE
        return scores

    def score_key(self, pod: Pod) -> Hashable | None:
        return self._closing_too_soon(pod) or None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        scores = np.full(len(feasible), float(_LASTING_SCORE))
        for zone in self._closing_too_soon(pod):
            scores[self.nodes_of(zone)] = 0
        return scores

    def _closing_too_soon(self, pod: Pod) -> tuple[str, ...]:
        """The open zones that its gang would outlast. It may checkpoint, so they stay open."""
        if not (pod.shape.is_revocable and (gang := pod.gang)):
            return ()
        now, limit = self._cache.now, gang.time_limit
        deadline = limit.deadline if limit else now + gang.granted_seconds
        end = min(now + predicted_seconds(gang), deadline)
        spans = self.spans.items()
        return tuple(zone for zone, span in spans if span.is_open and span.until < end < math.inf)

    def job_order(self, gang: Gang) -> float:
        return offers_itself(gang)

    def preemptable(self, gang: Gang, need: Amounts, victim: Gang, loss: Amounts) -> bool:
        if offers_itself(gang):
            return False
        return victim.priority < gang.priority + offers_itself(victim)

    def _zones(self) -> list[str]:
        return sorted(filter(None, self._cache.nodes.label_values(keys.REVOCABLE_ZONE).values))

    def _spans_now(self) -> dict[str, Span]:
        now, zone = self._cache.now, self.arguments.time_zone
        return {name: each.span_at(now, zone) for name, each in self.arguments.windows.items()}


def offers_itself(gang: Gang) -> bool:
    """Whether it is revocable, or says that it is preemptable and does not just leave that open."""
    metadata = gang.group and gang.group.metadata
    marks = metadata.labels | metadata.annotations if metadata else {}
    return gang.is_revocable or marks.get(keys.PREEMPTABLE) in TRUE
