"""Keeps each gang's stuck pods current, as pods and nodes change and as time passes."""

import math

from maar.pods.stuck import Stuck, StuckReason, stuck_of
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.timers import Timers


class StuckPods(Feature):
    def __init__(self) -> None:
        self.changed: dict[Gang, None] = {}
        """Since the core last looked."""
        self.deadlines: Timers[Pod] = Timers()
        """When each pod that is being deleted should be gone."""
        self._gangs: dict[Pod, Gang] = {}

    @property
    def next_timer(self) -> float:
        return self.deadlines.next

    def tidy(self) -> None:
        self.changed.clear()
        self.deadlines.prune()

    def judge(self, pod: Pod, now: float) -> None:
        node = pod.node.view if pod.node else None
        stuck = stuck_of(pod.view, node) if pod.gang else None
        if stuck and stuck.reason is StuckReason.TERMINATING and now < stuck.since:
            self._set(pod, None, deadline=stuck.since)
        else:
            self._set(pod, stuck)

    def forget(self, pod: Pod) -> None:
        self._set(pod, None)

    def advance(self, now: float) -> None:
        for pod in self.deadlines.ring(now):
            self.judge(pod, now)

    def _set(self, pod: Pod, stuck: Stuck | None, *, deadline: float = math.inf) -> None:
        self.deadlines.set(pod, deadline)
        if stuck == pod.stuck and (stuck is None or self._gangs[pod] is pod.gang):
            return
        if old := self._gangs.pop(pod, None):
            del old.stuck[pod.key]
            self.changed[old] = None
        if gang := pod.gang:
            gang.count(pod, -1)
        pod.stuck = stuck
        if gang:
            gang.count(pod, 1)
        if gang and stuck:
            self._gangs[pod], gang.stuck[pod.key] = gang, stuck
            self.changed[gang] = None
