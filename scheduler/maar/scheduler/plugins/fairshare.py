"""Fair share over time: who has used less lately goes first, among queues and among namespaces."""

import math
from dataclasses import dataclass

from maar.api.quantity import PODS, Amounts, add_to, format_amount
from maar.api.queue_usage import HOUR, Figures, in_base_units
from maar.config.fairshare import FairShareArguments
from maar.scheduler.cache.accounts import Meter, dominant
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.interfaces import JobEnqueueable, JobOrder, Shares
from maar.scheduler.plugins.memo import Memo

# An hour, at the default half-life.
_INTERVALS_PER_HALF_LIFE = 168
_SHORTEST_INTERVAL_SECONDS = 5


@dataclass(frozen=True)
class AtFairShare(Cause):
    namespace: str
    queue: str
    resource: str
    share: int

    @property
    def substance(self) -> object:
        return "fairshare", self.namespace, self.queue, self.resource

    def __str__(self) -> str:
        return (
            f'namespace "{self.namespace}" holds its fair share of queue "{self.queue}",'
            f" {format_amount(self.resource, self.share)} {self.resource}"
        )


class FairShare(JobOrder, JobEnqueueable):
    """A score is recent use as it will be at the end of the next interval, if nothing ends.

    So a start counts at once, and a burst cannot slip in on an old score. And time alone changes
    no score within an interval, so that orders can be kept.
    """

    def __init__(self, cache: Cache, arguments: FairShareArguments) -> None:
        self.arguments = arguments
        self.half_life = arguments.half_life_minutes * 60.0
        self.interval = max(self.half_life / _INTERVALS_PER_HALF_LIFE, _SHORTEST_INTERVAL_SECONDS)
        self.orders_namespaces = True
        self._cache = cache
        self._targets = frozenset(arguments.target_queues.replace(",", " ").split())
        self._weights = Memo(self._add_up_weights, lambda: cache.usage_generation)
        # No change of a holding alters the past, and a second adds little to it.
        self._past_part = Memo(
            lambda queue, shares: dominant(
                queue.account.hours_at(cache.now, self.half_life), self._basis(queue, shares)
            ),
            lambda: (
                cache.now // 1,
                cache.accounting.generation,
                cache.nodes.generations.allocatable,
            ),
        )
        self._level = Memo(
            self._fair_level, lambda: (cache.usage_generation, cache.accounting.revision)
        )

    @property
    def generation(self) -> tuple[object, ...]:
        """While it stays the same, so does the score of a meter that does not change."""
        cache = self._cache
        epoch = cache.now // self.interval
        return epoch, cache.accounting.generation, cache.nodes.generations.allocatable

    @property
    def next_interval(self) -> float:
        start = (self._cache.now // self.interval + 1) * self.interval
        return start if start // self.interval > self._cache.now // self.interval else start + 1e-3

    def job_order(self, gang: Gang) -> float:
        """A rank lasts, and a score does not. `Framework.turn` puts the score in this place."""
        return 0

    def divides(self, queue: Queue) -> bool:
        """Whether the queue's namespaces take turns."""
        is_target = not self._targets or queue.name in self._targets
        return self.orders_namespaces and is_target and queue.spec.dequeue_strategy != "fifo"

    def namespace_score(self, queue: Queue, namespace: str) -> float:
        meter = queue.account.namespaces.get(namespace)
        if meter is None or not self.divides(queue):
            return 0
        total, name = self._cache.nodes.total, self.resource_of(queue)
        return self._score(meter, {name: total.get(name, 0)} if name else total)

    def queue_score(self, queue: Queue, shares: Shares) -> float:
        """Among its siblings."""
        score = self._score(queue.account, self._basis(queue, shares))
        return _rounded(score / shares.weight_of(queue)) if shares.by_weight else score

    def past_share(self, queue: Queue, shares: Shares) -> float:
        """For how many intervals it would have to hold its whole share to use what it has."""
        part = self._past_part(queue, shares)
        for each in queue.path[:-1] if part and shares.by_weight else ():
            part *= (self._weights(shares).get(each.parent) or 1) / shares.weight_of(each)
        return _rounded(part * HOUR / self.interval)

    def resource_of(self, queue: Queue) -> str:
        """The one by which its namespaces compare. Empty for each one's dominant resource."""
        return self.arguments.resource_by_queue.get(queue.name) or self.arguments.resource

    def job_enqueueable(self, gang: Gang, need: Amounts) -> Diagnosis | bool:
        queue = gang.queue
        meter = queue.account.namespaces.get(gang.namespace)
        if not (self.arguments.enqueue_gate and meter and self.divides(queue)):
            return False
        for name in sorted(need.keys() - {PODS}):
            if self.resource_of(queue) in ("", name):
                level = self._level(queue, name)
                if meter.held.get(name, 0) >= max(level, 1):
                    cause = AtFairShare(gang.namespace, queue.name, name, int(level))
                    return Diagnosis(Reason.ADMISSION, cause, CAPACITY_EVENTS | EventType.SHARES)
        return False

    def _basis(self, queue: Queue, shares: Shares) -> Amounts:
        """A share by weight follows demand, so it says nothing of the past."""
        deserved = {} if shares.by_weight else shares.deserved(queue)
        return deserved if any(deserved.values()) else self._cache.nodes.total

    def _score(self, meter: Meter, basis: Amounts) -> float:
        generation = self.generation
        if meter.score is None or meter.score[0] != generation:
            horizon = (self._cache.now // self.interval + 2) * self.interval
            hours: Figures = meter.hours_at(horizon, self.half_life)
            for name, amount in meter.claimed.items():
                claim = in_base_units(name, amount) * 1.5 * self.interval / HOUR
                hours[name] = hours.get(name, 0) + claim
            meter.score = generation, _rounded(dominant(hours, basis))
        return meter.score[1]

    def _add_up_weights(self, shares: Shares) -> dict[Queue, float]:
        """For each queue, those of its children that use or want anything."""
        queues = self._cache.queues.by_name.values()
        weights: dict[Queue, float] = {}
        for queue in {above for each in queues if each.demand for above in each.path[:-1]}:
            weights[queue.parent] = weights.get(queue.parent, 0) + shares.weight_of(queue)
        return weights

    def _fair_level(self, queue: Queue, resource: str) -> float:
        """The max-min share of a namespace that wants more than it can get."""
        wanted: dict[str, Amounts] = {}
        for gang, usage in queue.usages.items():
            for amounts in usage.demand.values():
                add_to(wanted.setdefault(gang.namespace, {}), amounts)
        demands = sorted(each.get(resource, 0) for each in wanted.values())
        left = queue.capability.get(resource) or self._cache.nodes.total.get(resource, 0)
        for index, demand in enumerate(demands):
            if demand > (level := left / (len(demands) - index)):
                return level
            left -= demand
        return math.inf


def _rounded(score: float) -> float:
    """So that equal use is a tie, in whatever steps it was added up."""
    return float(f"{score:.6g}") if score > 1e-9 else 0.0
