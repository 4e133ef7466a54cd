"""Each gang's time limit, and the deadline of its running attempt.

An attempt lasts while the gang has a pod on a node that is not leaving. Its deadline is in each
pod's record, which no tenant can edit, so it outlives the PodGroup's annotations and the leader.
"""

import math
from weakref import WeakKeyDictionary

from maar.api import keys
from maar.api.field_errors import FieldError
from maar.api.time_limits import QUEUE_LIMITS, granted
from maar.pods.outcomes import ended_at
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.cluster_state import ClusterState
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.states import TimeLimit
from maar.scheduler.cache.timers import Timers

LONGEST_GRACE_SECONDS = 600
"""For a pod whose tenant must not be able to keep its node by a long grace period."""


class TimeLimits(Feature):
    def __init__(self, cache: ClusterState) -> None:
        self.deadlines: Timers[Pod] = Timers()
        """Of the pods on nodes, also of those that are leaving."""
        self._cache = cache
        self._of_queues: object = {}
        self._unbound_since: WeakKeyDictionary[Gang, float] = WeakKeyDictionary()

    @property
    def next_timer(self) -> float:
        return self.deadlines.next

    def tidy(self) -> None:
        self.deadlines.prune()

    def follow_queues(self) -> None:
        """After they were arranged."""
        limits = {
            name: [list(map(each.metadata.annotations.get, QUEUE_LIMITS)) for each in q.resources]
            for name, q in self._cache.queues.by_name.items()
        }
        limits = {name: path for name, path in limits.items() if any(map(any, path))}
        if limits != self._of_queues:
            self._of_queues = limits
            self._cache.dirty.update(dict.fromkeys(self._cache.gangs.values()))

    def follow_gang(self, gang: Gang) -> None:
        """After any change to it."""
        annotations = gang.group.metadata.annotations if gang.group else {}
        limit: float | FieldError = math.inf
        if self._of_queues or keys.TIME_LIMIT in annotations:
            limit = granted(annotations, gang.queue.resources)
        gang.granted_seconds = math.inf if isinstance(limit, FieldError) else limit
        gang.limit_fault = str(limit) if isinstance(limit, FieldError) else ""
        if not gang.placed:
            gang.time_limit = None
        elif gang.time_limit is None:
            # An eviction of all its pods may have been refused.
            gang.time_limit = next(iter(gang.placed.values())).time_limit

    def follow_pod(self, pod: Pod) -> None:
        text = pod.view.metadata.annotations.get(keys.ADMISSION, "")
        if pod.time_limit is None and "timeLimit" in text and (record := record_of(pod.view)):
            pod.time_limit = record.time_limit
            if pod.node and pod.time_limit:
                self.deadlines.set(pod, pod.time_limit.deadline)
        gang, limit = pod.gang, pod.time_limit
        if not (gang and limit):
            return
        if pod.node is None:
            self.forget(pod)
        elif pod.state is PodState.PLACED and not (
            gang.time_limit and gang.time_limit.deadline == limit.deadline
        ):
            gang.time_limit = limit
            self._cache.notify(EventType.FREED)
            self._cache.mark_dirty(gang)

    def forget(self, pod: Pod) -> None:
        self.deadlines.set(pod, math.inf)

    def begin(self, gang: Gang, count: int) -> None:
        """So many pods were just placed. They join the running attempt, if that has a limit."""
        if gang.time_limit and len(gang.placed) > count:
            return
        gang.time_limit = None
        if (seconds := gang.granted_seconds) < math.inf:
            now = self._unbound_since[gang] = self._cache.now
            left = max(seconds - _spent_on_earlier_stages(gang, now), 1)
            gang.time_limit = TimeLimit(seconds, math.ceil(now + left))

    def on_bind(self, gang: Gang, now: float) -> None:
        """The time that volumes, devices or plugins held its first bind back is not the gang's."""
        since, limit = self._unbound_since.pop(gang, None), gang.time_limit
        if since is not None and limit and now >= since + 1:
            gang.time_limit = TimeLimit(limit.seconds, math.ceil(limit.deadline + now - since))
            self._cache.mark_dirty(gang)


def _spent_on_earlier_stages(gang: Gang, now: float) -> float:
    """A Job's clock stands still while it has no pod on a node, and lost work does not count."""
    version = gang.group and gang.group.metadata.annotations.get(keys.JOB_VERSION)
    spent = (
        min(ended_at(pod.view), now) - (limit.deadline - limit.seconds)
        for pod in gang.pods.values()
        if pod.state is PodState.SUCCEEDED
        and (limit := pod.time_limit)
        and version
        and pod.view.metadata.annotations.get(keys.JOB_VERSION) == version
    )
    return max([0, *spent])
