"""Brings the cache in line with what the watch tells of a pod."""

from collections.abc import Callable

from maar.api import keys
from maar.api.kinds import object_key
from maar.api.times import parse_time
from maar.api.views import PodView
from maar.scheduler.cache import subjobs
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.cluster_state import ClusterState
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.events import POD_ADDED, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.node_failures import NodeFailures
from maar.scheduler.cache.node_reservations import NodeReservations
from maar.scheduler.cache.nodes import Assignment, Node
from maar.scheduler.cache.nominations import Nominations
from maar.scheduler.cache.pods import Pod, PodState, reported_state
from maar.scheduler.cache.run_times import RunTimes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.cache.stuck import StuckPods
from maar.scheduler.cache.time_limits import TimeLimits

_AHEAD_OF_THE_WATCH = {(PodState.WAITING, PodState.PLACED), (PodState.PLACED, PodState.LEAVING)}
"""Pairs of the reported state and the scheduler's own, of which the second stands."""


class PodUpdates:
    def __init__(
        self,
        cache: ClusterState,
        scheduler_names: frozenset[str],
        *,
        nominations: Nominations,
        node_failures: NodeFailures,
        node_reservations: NodeReservations,
        run_times: RunTimes,
        stuck: StuckPods,
        time_limits: TimeLimits,
    ) -> None:
        self._cache = cache
        self._scheduler_names = scheduler_names
        self._nominations = nominations
        self._node_failures = node_failures
        self._node_reservations = node_reservations
        self._run_times = run_times
        self._stuck = stuck
        self._time_limits = time_limits
        self._shape_counters: list[Callable[[Shape, int], None]] = []

    def put(self, key: str, view: PodView | None) -> None:
        if self._nominations.put(key, view):
            self._cache.notify(EventType.FREED)
        pod = self._cache.pods.get(key)
        if pod and (view is None or view.metadata.uid != pod.view.metadata.uid):
            self._node_failures.observe(pod, None, self._cache.now)
            self._remove(pod)
            pod = None
        if view is None:
            return
        if pod and (view.finished or view.metadata.deletion_timestamp):
            self._node_failures.observe(pod, view, self._cache.now)
        gang = pod.gang if pod and pod.gang and pod.node else self._gang_of(view)
        task = view.metadata.annotations.get(keys.TASK_NAME, "")
        task = task or view.metadata.labels.get(keys.TASK_NAME, "")
        if gang is None and (view.finished or not view.spec.node_name):
            if pod:
                self._remove(pod)
            return
        if pod is None:
            sibling = next(reversed(gang.pods.values()), None) if gang else None
            shape = self._cache.shapes.plain(view, sibling)
            pod = self._cache.pods[key] = Pod(key, view, shape, None, task)
        if self._node_reservations.current and view.spec.node_name and not pod.is_bound:
            self._cache.arrivals.append(pod)
        self._update(pod, view, gang, task)
        self._stuck.judge(pod, self._cache.now)
        self._time_limits.follow_pod(pod)

    def refresh(self, pod: Pod) -> None:
        """Its subgroup, or what it asks of devices or holds, may have changed."""
        self._update(pod, pod.view, pod.gang, pod.task)

    def forget_decision(self, pod: Pod) -> None:
        """Takes back a placement or an eviction that did not happen."""
        if self._cache.pods.get(pod.key) is pod:
            self._update(pod, pod.view, pod.gang, pod.task, trust_decisions=False)

    def count_shapes(self, count: Callable[[Shape, int], None]) -> None:
        """Reports each pod that has room or waits for some (1), and later its end (-1)."""
        self._shape_counters.append(count)
        for pod in self._cache.pods.values():
            if shape := pod.counted_shape:
                count(shape, 1)

    def gang_key(self, view: PodView) -> str | None:
        record = record_of(view)
        name = record.pod_group if record else view.metadata.annotations.get(keys.GROUP_NAME)
        if name and view.spec.scheduler_name in self._scheduler_names:
            return object_key(view.metadata.namespace, name)
        return None

    def _update(
        self, pod: Pod, view: PodView, gang: Gang | None, task: str, *, trust_decisions: bool = True
    ) -> None:
        for manager in self._cache.shapes.device_managers:
            manager.follow_pod(pod, view)
        state, node = self._state_of(pod, view, trust_decisions=trust_decisions)
        shape = self._cache.shapes.of(view, is_placed=node is not None, like=pod)
        known = pod.assignment.devices if pod.assignment and pod.node is node else ()
        devices = self._allocations(view, shape, node, known)
        is_same = (state, node, shape, devices) == (pod.state, pod.node, pod.shape, known)
        subjob = subjobs.key_of(gang.spec.policies, view.metadata.labels) if gang else None
        if is_same and (gang, task, subjob) == (pod.gang, pod.task, pod.subjob and pod.subjob.key):
            old, new = pod.view.metadata, view.metadata
            if (old.labels, old.owner_references) == (new.labels, new.owner_references):
                if node and old.annotations != new.annotations:
                    self._cache.notify(EventType.VICTIMS)
                pod.view = view
                return
        same_size = shape.requests == pod.shape.requests and devices == known
        self._note_change(pod, state, node, same_size=same_size)
        if pod.node and not node:
            self._run_times.left_node(pod, view, state)
        old_node, counted = pod.node, pod.counted_shape
        if pod.gang:
            pod.gang.count_shape(pod, -1)
        self._cache.move(pod, PodState.GONE, None)
        if pod.gang:
            pod.gang.remove(pod)
        pod.view, pod.shape, pod.gang, pod.task = view, shape, gang, task
        if gang:
            gang.add(pod, subjob)
            self._join(gang, pod, placed=node is not None)
        self._cache.move(pod, state, Assignment.of(pod, node, devices) if node else None)
        if gang:
            gang.count_shape(pod, 1)
        self._recount(counted, pod.counted_shape)
        if old_node and old_node is not node:
            self._cache.nodes.drop_if_unused(old_node)

    def _state_of(
        self, pod: Pod, view: PodView, *, trust_decisions: bool
    ) -> tuple[PodState, Node | None]:
        state, gate = reported_state(view), ""
        # The watch lags behind the scheduler's own binds and evictions.
        if trust_decisions and (state, pod.state) in _AHEAD_OF_THE_WATCH:
            return pod.state, pod.node
        for manager in self._cache.shapes.device_managers if state is PodState.WAITING else ():
            gate = gate or manager.gate(view)
        if gate != pod.gate and pod.gang:
            self._cache.dirty[pod.gang] = None
        pod.gate = gate
        if state is PodState.PLACED or state is PodState.LEAVING:
            return state, self._cache.nodes.named(view.spec.node_name)
        return PodState.GATED if gate else state, None

    def _allocations(
        self, view: PodView, shape: Shape, node: Node | None, known: tuple[Allocation, ...]
    ) -> tuple[Allocation, ...]:
        if not (node and (shape.devices or known)):
            return ()
        plain, managers = shape.plain or shape, self._cache.shapes.device_managers
        return tuple(a for each in managers for a in each.allocations(view, plain, node, known))

    def _join(self, gang: Gang, pod: Pod, *, placed: bool) -> None:
        self._cache.dirty[gang] = None
        if gang not in self._cache.running and not (placed and pod.placed_at):
            gang.admission = None
        if placed and gang.admission is None and (record := record_of(pod.view)):
            gang.admission = record.admission
        if (placed or pod.is_bound) and not pod.placed_at:
            scheduled = pod.view.status.condition("PodScheduled")
            moment = scheduled and scheduled.last_transition_time
            pod.placed_at = parse_time(moment) if moment else self._cache.now * placed
            gang.started_at = max(gang.started_at, pod.placed_at)

    def _remove(self, pod: Pod) -> None:
        for manager in self._cache.shapes.device_managers:
            manager.follow_pod(pod, None)
        self._time_limits.forget(pod)
        self._stuck.forget(pod)
        self._note_change(pod, PodState.GONE, None, same_size=True)
        if node := pod.node:
            self._run_times.left_node(pod, None, PodState.GONE)
        self._recount(pod.counted_shape, None)
        if pod.gang:
            pod.gang.count_shape(pod, -1)
        self._cache.move(pod, PodState.GONE, None)
        del self._cache.pods[pod.key]
        if pod.gang:
            pod.gang.remove(pod)
        if node:
            self._cache.nodes.drop_if_unused(node)

    def _recount(self, old: Shape | None, new: Shape | None) -> None:
        for count in self._shape_counters if old is not new else ():
            if old:
                count(old, -1)
            if new:
                count(new, 1)

    def _note_change(
        self, pod: Pod, state: PodState, node: Node | None, *, same_size: bool
    ) -> None:
        if node:
            self._cache.notify(POD_ADDED)
        if pod.node and (node is not pod.node or not same_size):
            if pod.gang:
                self._cache.notify(EventType.FREED, pod.node, pod.gang.queue)
            else:
                self._cache.notify(EventType.FREED | EventType.NODES, pod.node)
        if pod.gang:
            self._cache.dirty[pod.gang] = None
            if pod.assignment and pod.is_bound and node is None and state is not PodState.SUCCEEDED:
                self._cache.losses.setdefault(pod.gang, []).append(pod.assignment)

    def _gang_of(self, view: PodView) -> Gang | None:
        annotations = view.metadata.annotations
        if not (key := self.gang_key(view)):
            return None
        queue = annotations.get(keys.JOB_QUEUE) or annotations.get(keys.QUEUE_NAME)
        return self._cache.gang_named(key, queue or keys.DEFAULT_QUEUE)
