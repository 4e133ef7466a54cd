"""Stops pods because of the time: at their limit, or when their nodes' reservation starts.

The cache learns of their end from the watch, since the runtime first makes sure of the time.
"""

from collections import defaultdict
from collections.abc import Iterator
from weakref import WeakSet

from maar.api import keys
from maar.api.times import format_duration, format_time
from maar.pods.outcomes import deleted_at
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.node_reservations import Window, grace_seconds
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.time_limits import LONGEST_GRACE_SECONDS
from maar.scheduler.decisions import Displaced, Expired, Stopped


class Stopper:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._basis: object = None
        self._displaced: WeakSet[Pod] = WeakSet()

    def run(self) -> Iterator[Stopped]:
        yield from self._expire()
        reservations = self._cache.node_reservations
        windows = [each for each in reservations.active() if each.evicts]
        basis = reservations.revision, self._cache.nodes.generations.labels
        if basis != self._basis:
            self._displaced.clear()
            self._cache.arrivals.clear()
            self._basis = basis
            for window in windows:
                yield from self._displace(window, list(reservations.pods_on(window)))
        # A bind that was under way at the start.
        arrivals, self._cache.arrivals = self._cache.arrivals, []
        for window in windows if arrivals else ():
            nodes = reservations.nodes_of(window)
            yield from self._displace(
                window, [p for p in arrivals if p.node and nodes[p.node.index]]
            )

    def _expire(self) -> Iterator[Expired]:
        due: defaultdict[Gang, dict[Pod, None]] = defaultdict(dict)
        for pod in self._cache.time_limits.deadlines.ring(self._cache.now):
            if pod.gang and pod.node:
                due[pod.gang][pod] = None
        for gang in sorted(due, key=lambda each: each.key):
            pods = due[gang]
            limits = [pod.time_limit for pod in pods if pod.time_limit]
            limit = max(limits, key=lambda each: each.deadline)
            if any(pod.state is PodState.PLACED for pod in pods):
                # Those that were bound before the gang had a limit end with the others.
                bound = (pod for pod in gang.placed.values() if pod.is_bound)
                pods |= dict.fromkeys(pod for pod in bound if pod.time_limit is None)
            why = (
                f"Reached its time limit of {format_duration(limit.seconds)}"
                f" at {format_time(limit.deadline)}"
            )
            if graces := self._graces({pod: grace_seconds(pod) for pod in pods}):
                yield Expired(gang, list(graces), why, graces)

    def _displace(self, window: Window, pods: list[Pod]) -> Iterator[Displaced]:
        by_gang: defaultdict[Gang, list[Pod]] = defaultdict(list)
        for pod in pods:
            is_intruder = pod.gang and not window.admits(pod.gang.queue)
            if pod.gang and is_intruder and pod.is_bound and pod not in self._displaced:
                by_gang[pod.gang].append(pod)
        for gang in sorted(by_gang, key=lambda each: each.key):
            going = dict.fromkeys(by_gang[gang])
            if is_whole := _cannot_spare(gang, by_gang[gang]):
                going |= dict.fromkeys(pod for pod in gang.placed.values() if pod.is_bound)
            self._displaced.update(going)
            part = "The whole gang leaves" if is_whole else "The pod was above its gang's minimum"
            capped = {pod: min(grace_seconds(pod), LONGEST_GRACE_SECONDS) for pod in going}
            if graces := self._graces(capped):
                why = f"Evicted from nodes that are {window}. {part}."
                yield Displaced(gang, list(graces), why, graces, window)

    def _graces(self, graces: dict[Pod, float]) -> dict[Pod, float]:
        """Without the pods that are leaving, and will have gone by then anyway."""
        return {
            pod: graces[pod]
            for pod in sorted(graces, key=lambda each: each.key)
            if pod.state is PodState.PLACED
            or deleted_at(pod.view) > self._cache.now + max(graces[pod], LONGEST_GRACE_SECONDS)
        }


def _cannot_spare(gang: Gang, pods: list[Pod]) -> bool:
    going = [pod for pod in pods if pod.state is PodState.PLACED]
    owners = {o.uid for pod in gang.placed.values() for o in pod.view.metadata.owner_references}
    if any(
        pod.view.metadata.uid in owners
        or keys.RESTARTS_GANG in pod.view.metadata.annotations
        or (pod.subjob and pod.subjob.policy.size > 1)
        for pod in going
    ):
        return True
    tasks = [pod.task for pod in going if not pod.stuck]
    short = (tasks.count(t) > gang.task_surplus(t) for t in gang.spec.root.children if t in tasks)
    return bool(tasks) and (len(tasks) > gang.surplus or any(short))
