"""Learns from the gangs that end, and keeps what is expected of the others up to date."""

import math
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from heapq import nsmallest

from maar.api import keys
from maar.api.kinds import Object
from maar.api.run_time_history import RunTimeHistory
from maar.api.views import PodView
from maar.pods.outcomes import ended_at, ended_long_before
from maar.pods.programs import Program, command_digest, program_of
from maar.scheduler.cache.cluster_state import ClusterState
from maar.scheduler.cache.durations import past_runs_of, predicted_seconds
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.node_reservations import NodeReservations
from maar.scheduler.cache.past_runs import PastRuns
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.reservations import Purpose
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.cache.states import Expected

# A Job that is complete once one task is stops its other pods, which takes their grace period.
_WINDING_UP_SECONDS = 120


class _Attempt:
    """What has been seen of a gang's pods since it last had none on a node."""

    def __init__(self) -> None:
        self.ended: list[tuple[float, PodView | None]] = []
        """Since the last sync: when each was placed, and the pod, if it succeeded."""
        self.longest = 0.0
        self.longest_success = 0.0
        self.succeeded_at = -math.inf
        self.has_failed = False


class RunTimes(Feature):
    def __init__(self, cache: ClusterState, node_reservations: NodeReservations) -> None:
        self.is_enabled = True
        self.by_namespace: dict[str, PastRuns] = {}
        self.on_learned: Callable[[str], None] = lambda _: None
        self._cache = cache
        self._node_reservations = node_reservations
        self._attempts: dict[Gang, _Attempt] = {}
        self._unknown: dict[tuple[str, str], dict[Gang, None]] = {}
        """By namespace and `Program.images`, the running gangs that have had no prediction."""

    def put(self, namespace: str, body: Object | None) -> None:
        old = self.by_namespace.get(namespace)
        new = PastRuns.of(RunTimeHistory.model_validate(body).spec) if body else None
        # The watch lags behind what this scheduler has learned.
        if old and new and (new.runs < old.runs or new.spec == old.spec):
            return
        self.by_namespace.pop(namespace, None)
        if new:
            self.by_namespace[namespace] = new
        self._reconsider_node_reservations()
        for key in [each for each in self._unknown if each[0] == namespace]:
            self._reconsider(key)

    def left_node(self, pod: Pod, view: PodView | None, state: PodState) -> None:
        is_bound = pod.is_bound or (view and view.spec.node_name)
        if self.is_enabled and pod.gang and is_bound and pod.placed_at and not pod.is_long_running:
            attempt = self._attempts.setdefault(pod.gang, _Attempt())
            attempt.has_failed |= state is PodState.FAILED
            # One that never started, or whose node is down, tells nothing of the program.
            if not pod.stuck:
                attempt.ended.append((pod.placed_at, view if state is PodState.SUCCEEDED else None))

    def renew(self, gang: Gang) -> None:
        """It has a new PodGroup, which may run something else."""
        self._unindex(gang)
        self._attempts.pop(gang, None)
        gang.program = None

    def tidy(self) -> None:
        """The leader learns from these."""
        self._attempts.clear()

    def follow(self, gang: Gang) -> None:
        """After any change to the gang, and when it outlives what was expected."""
        self._unindex(gang)
        if attempt := self._attempts.get(gang):
            self._follow_attempt(gang, attempt)
        gang.runs_by_namespace = self.by_namespace if self.is_enabled else None
        if gang.group:
            told = Program.parse(gang.group.metadata.annotations.get(keys.PROGRAM, ""))
            gang.program = told or gang.program or _program_by_pods(gang)
        self.expect(gang)

    def expect(self, gang: Gang) -> None:
        """A running gang's prediction stands until it is outlived, whatever is learned later."""
        old, elapsed = gang.expected, self._cache.now - gang.started_at
        if gang not in self._cache.running:
            gang.expected = None
            return
        declared = gang.spec.estimate_seconds if gang.spec.estimate_seconds < math.inf else None
        stands = old and (old.started_at, old.declared) == (gang.started_at, declared)
        # Pods that are leaving outlive nothing.
        if old and stands and (elapsed < old.seconds or old.is_final or not gang.placed):
            return
        gang.expected = None
        seconds, is_outlived, is_final = predicted_seconds(gang), bool(stands), False
        if old and stands:
            seconds = old.seconds
        elif old and old.started_at == gang.started_at:
            # Raising an estimate delays a reservation as an overrun does.
            is_outlived = old.is_outlived or seconds > old.seconds
        if seconds == math.inf:
            if gang.program:
                self._unknown.setdefault((gang.namespace, gang.program.images), {})[gang] = None
            return
        if elapsed >= seconds:
            past = past_runs_of(gang)
            corrected = past.correct(gang.program, elapsed) if past else math.inf
            is_outlived, is_final = True, corrected == math.inf
            seconds = seconds if is_final else corrected
        gang.expected = Expected(gang.started_at, float(seconds), declared, is_outlived, is_final)
        if elapsed > 0:
            self._plan_again()

    def _plan_again(self) -> None:
        for each in self._cache.reservations.by_gang.values():
            if each.purpose is Purpose.BLOCKED_GANG:
                self._cache.mark_dirty(each.gang)

    def _follow_attempt(self, gang: Gang, attempt: _Attempt) -> None:
        now = self._cache.now
        for placed_at, success in attempt.ended:
            # The news may be late. A node's clock is believed only when it says so clearly.
            is_late = success and ended_long_before(success, now)
            end = ended_at(success) if success and is_late else now
            seconds = (end if end > placed_at else now) - placed_at
            attempt.longest = max(attempt.longest, seconds)
            if success:
                attempt.longest_success = max(attempt.longest_success, seconds)
                attempt.succeeded_at = now
        attempt.ended.clear()
        is_between_stages = gang.waiting and gang.group and attempt.longest_success
        if gang in self._cache.running or is_between_stages:
            return
        del self._attempts[gang]
        if now - attempt.succeeded_at <= _WINDING_UP_SECONDS and not attempt.has_failed:
            self._record(gang, attempt.longest_success)
        elif (expected := gang.expected) and (
            expected.is_outlived or attempt.longest > expected.seconds
        ):
            # A run that failed or was stopped shows only that the program takes at least so long.
            self._record(gang, attempt.longest)

    def _record(self, gang: Gang, seconds: float) -> None:
        # The estimate that it ran with counts, and not one that was taken away at the end.
        declared = (gang.expected and gang.expected.declared) or gang.spec.estimate_seconds
        past = self.by_namespace.setdefault(gang.namespace, PastRuns())
        factor = past.overrun_factor
        past.record(gang.program, seconds, declared)
        if past.overrun_factor != factor:
            self._reconsider_node_reservations()
        self.on_learned(gang.namespace)
        if gang.program and past.samples(gang.program):
            self._reconsider((gang.namespace, gang.program.images))
        # Gangs that wait may be short enough to backfill now.
        if any(each.needed_at < math.inf for each in self._cache.reservations.by_gang.values()):
            self._cache.notify(EventType.FREED)

    def _reconsider(self, key: tuple[str, str]) -> None:
        for gang in self._unknown.get(key, ()):
            if predicted_seconds(gang) < math.inf:
                self._cache.mark_dirty(gang)

    def _reconsider_node_reservations(self) -> None:
        """How far an estimate is believed decides whether its gang ends in time."""
        if self._node_reservations.current:
            self._node_reservations.reconsider()

    def _unindex(self, gang: Gang) -> None:
        if gang.program and (gangs := self._unknown.get((gang.namespace, gang.program.images))):
            gangs.pop(gang, None)
            if not gangs:
                del self._unknown[gang.namespace, gang.program.images]


def _program_by_pods(gang: Gang) -> Program | None:
    """Its first pods tell, so that those which come later change nothing after a restart."""
    if len(gang.pods) < gang.spec.minimum:
        return None
    pods = list(gang.pods.values())
    if len(pods) > gang.spec.minimum:
        pods = nsmallest(gang.spec.minimum, pods, key=lambda pod: (pod.created, pod.key))
    if any(pod.is_long_running for pod in pods):
        return None
    kinds = Counter(
        (pod.shape, command_digest(pod.view.spec, pod.view.metadata.annotations)) for pod in pods
    )
    return _program_of(frozenset(kinds.items()))


@lru_cache(256)
def _program_of(kinds: frozenset[tuple[tuple[Shape, str], int]]) -> Program:
    return program_of((shape.spec, command, count) for (shape, command), count in kinds)
