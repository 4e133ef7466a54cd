"""Everything that the scheduler knows, kept current one change at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from maar.api import keys, kinds
from maar.api import queue as api
from maar.api.autoscaler_status import AutoscaledGroup
from maar.api.kinds import Kind, Object, object_key
from maar.api.podgroup import PodGroup
from maar.api.quantity import PODS, Amounts, add_to
from maar.api.times import parse_time
from maar.api.views import NodeView, PodView
from maar.scheduler.cache import subjobs
from maar.scheduler.cache.accounting import Accounting
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.events import ClusterEvent, EventType
from maar.scheduler.cache.gang_spec import GangSpec
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.groups import PodGroups
from maar.scheduler.cache.namespace_queues import NamespaceQueues
from maar.scheduler.cache.network import Network
from maar.scheduler.cache.node_failures import NodeFailures
from maar.scheduler.cache.node_reservations import NodeReservations
from maar.scheduler.cache.nodes import Assignment, Node, Nodes
from maar.scheduler.cache.nominations import Nominations
from maar.scheduler.cache.pods import Pod, PodState, reported_state
from maar.scheduler.cache.queues import NO_USAGE, Queue, Queues, Usage
from maar.scheduler.cache.references import Watch
from maar.scheduler.cache.reservations import Reservation, Reservations
from maar.scheduler.cache.run_times import RunTimes
from maar.scheduler.cache.running import Running
from maar.scheduler.cache.shapes import Shape, Shapes
from maar.scheduler.cache.shared_claims import SharedClaims
from maar.scheduler.cache.stuck import StuckPods
from maar.scheduler.cache.time_limits import TimeLimits


class Tracker(Protocol):
    """Keeps its own account of the pods on nodes. It outlives changes of the settings."""

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        """The pod comes onto the node (1) or leaves it (-1), perhaps only in a Statement."""
        return

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        """An object of one of the watched kinds changed."""
        return


_POD_ADDED = EventType.PODS | EventType.VICTIMS
T = TypeVar("T", bound=Tracker)


class Cache:
    """Each `put_` method takes an object's new state, or None when it was deleted."""

    def __init__(self, scheduler_names: frozenset[str], watches: Mapping[Kind, Watch]) -> None:
        self.now = 0.0
        self.nodes = Nodes()
        self.network = Network(self.nodes)
        self.queues = Queues()
        self.namespace_queues = NamespaceQueues(self.queues)
        self.reservations = Reservations(self.nodes)
        self.pods: dict[str, Pod] = {}
        self.gangs: dict[str, Gang] = {}
        self.objects: dict[Kind, dict[str, Object]] = {kind: {} for kind in watches}
        self.running = Running()
        self.leaving: dict[str, Pod] = {}
        self.deallocating: dict[str, tuple[Allocation, float]] = {}
        """Claims whose pods have gone, and since when. The claim controller frees them soon."""
        self.shared = SharedClaims()
        self.stuck = StuckPods()
        self.node_failures = NodeFailures(self.gangs)
        self.time_limits = TimeLimits(self)
        self.node_reservations = NodeReservations(self)
        self.foreign: Amounts = {}
        """What other schedulers' pods take."""
        self.autoscaler_groups: tuple[AutoscaledGroup, ...] = ()
        self.usage_generation = 0
        """Rises when capacity, a queue or a queue's demand changes."""
        self.reaches_extenders = False
        """Whether anybody answers an ExtenderRequest. If not, extenders have no say."""
        self.shapes = Shapes()
        self.groups = PodGroups(self)
        self.accounting = Accounting(self)
        self.run_times = RunTimes(self)
        # What happened since the scheduler last looked.
        self.events: set[ClusterEvent] = set()
        self.dirty: dict[Gang, None] = {}
        self.losses: dict[Gang, list[Assignment]] = {}
        """Members that were taken off a node before their work was done."""
        self.arrivals: list[Pod] = []
        """Pods that were bound while some NodeReservation was to come or in force."""
        self._scheduler_names = scheduler_names
        self._watches = watches
        self._warned: set[tuple[str, str]] = set()
        self.nominations = Nominations(self.nodes, self.shapes, scheduler_names)
        self._trackers: dict[object, Tracker] = {}
        self._shape_counters: list[Callable[[Shape, int], None]] = []

    @property
    def capacity(self) -> Amounts:
        """What the nodes offer to queues."""
        totals = self.nodes.total.items()
        return {name: max(amount - self.foreign.get(name, 0), 0) for name, amount in totals}

    def tracker(self, make: Callable[["Cache"], T]) -> T:
        """The cluster's one tracker of that type. A new one is told of all that is here."""
        if make not in self._trackers:
            tracker = make(self)
            for kind, objects in self.objects.items():
                for body in objects.values():
                    tracker.observe(kind, None, body)
            for node in self.nodes.by_name.values():
                for pod in node.pods.values():
                    tracker.track(pod, node, 1)
            self._trackers[make] = tracker
        return self._trackers[make]  # type: ignore[return-value]

    def count_shapes(self, count: Callable[[Shape, int], None]) -> None:
        """Reports each pod that has room or waits for some (1), and later its end (-1)."""
        self._shape_counters.append(count)
        for pod in self.pods.values():
            if shape := pod.counted_shape:
                count(shape, 1)

    def gang_key(self, view: PodView) -> str | None:
        record = record_of(view)
        name = record.pod_group if record else view.metadata.annotations.get(keys.GROUP_NAME)
        if name and view.spec.scheduler_name in self._scheduler_names:
            return object_key(view.metadata.namespace, name)
        return None

    def notify(self, type: EventType, node: Node | None = None, queue: Queue | None = None) -> None:
        self.events.add(ClusterEvent(type, node, queue))

    def mark_dirty(self, gang: Gang) -> None:
        if self.gangs.get(gang.key) is gang:
            self.dirty[gang] = None

    def settle_devices(self) -> None:
        for manager in self.shapes.device_managers:
            manager.settle()

    def devices_changed(self) -> None:
        """The nodes have other devices than before."""
        self.nodes.generations.allocatable += 1
        self.notify(EventType.NODES)
        self.usage_generation += 1

    def refresh(self, pod: Pod) -> None:
        """Its subgroup, or what it asks of devices or holds, may have changed."""
        self._update(pod, pod.view, pod.gang, pod.task)

    def put_node(self, name: str, view: NodeView | None) -> None:
        for manager in self.shapes.device_managers:
            manager.follow_node(name)
        if self.nodes.put(name, view):
            self.notify(EventType.NODES)
            self.usage_generation += 1
            node = self.nodes.by_name.get(name)
            for pod in node.pods.values() if node else ():
                self.stuck.judge(pod, self.now)
        if view is None:
            self.node_failures.forget(name)
        # Another node may get the index of one that is gone.
        for each in list(self.reservations.by_gang.values()) if view is None else ():
            if len(kept := [a for a in each.assignments if a.node.view]) < len(each.assignments):
                self.reserve(replace(each, assignments=kept))

    def put_autoscaler_groups(self, groups: tuple[AutoscaledGroup, ...]) -> None:
        if groups != self.autoscaler_groups:
            self.autoscaler_groups = groups
            self.notify(EventType.NODES)

    def put_queue(self, name: str, resource: api.Queue | None) -> None:
        if self.queues.put(name, resource):
            self.notify(EventType.QUEUES)
            self.usage_generation += 1

    def put_object(self, kind: Kind, key: str, body: Object | None) -> None:
        old = self.objects[kind].pop(key, None)
        if body is not None:
            self.objects[kind][key] = body
        if kind is kinds.NODE_RESERVATION:
            self.node_reservations.put(key, body)
        self.notify(self._watches[kind].event)
        if kind is kinds.HYPER_NODE and self.network.put(key, body):
            self.notify(EventType.NODES)
        if kind is kinds.RUN_TIME_HISTORY or (kind is kinds.NAMESPACE and body is None):
            self.run_times.put(key, body)
        if kind is kinds.NAMESPACE_QUEUE and self.namespace_queues.put(key, body):
            self.notify(EventType.QUEUES)
        for tracker in self._trackers.values():
            tracker.observe(kind, old, body)
        self.groups.observe(kind, key, old, body)
        if kind is kinds.NODE_FAILURE_HISTORY:
            self.node_failures.put(key, old, body)

    def put_group(self, key: str, group: PodGroup | None) -> None:
        """A deleted group's pods count in its queue's usage until they are gone."""
        self.groups.put(self._gang(key, keys.DEFAULT_QUEUE), group)

    def put_pod(self, key: str, view: PodView | None) -> None:
        if self.nominations.put(key, view):
            self.notify(EventType.FREED)
        pod = self.pods.get(key)
        if pod and (view is None or view.metadata.uid != pod.view.metadata.uid):
            self.node_failures.observe(pod, None, self.now)
            self._remove(pod)
            pod = None
        if view is None:
            return
        if pod and (view.finished or view.metadata.deletion_timestamp):
            self.node_failures.observe(pod, view, self.now)
        gang = pod.gang if pod and pod.gang and pod.node else self._gang_of(view)
        task = view.metadata.annotations.get(keys.TASK_NAME, "")
        task = task or view.metadata.labels.get(keys.TASK_NAME, "")
        if gang is None and (view.finished or not view.spec.node_name):
            if pod:
                self._remove(pod)
            return
        if pod is None:
            pod = self.pods[key] = Pod(key, view, self.shapes.of(view), None, task)
        if self.node_reservations.current and view.spec.node_name and not pod.is_bound:
            self.arrivals.append(pod)
        self._update(pod, view, gang, task)
        self.stuck.judge(pod, self.now)
        self.time_limits.follow_pod(pod)

    def move(self, pod: Pod, state: PodState, assignment: Assignment | None) -> None:
        """Changes every tally, and raises no event: a Statement may undo it."""
        self._count(pod, -1)
        pod.state, pod.assignment = state, assignment
        pod.node = assignment.node if assignment else None
        self._count(pod, 1)

    def forget_decision(self, pod: Pod) -> None:
        """Takes back a placement or an eviction that did not happen."""
        if self.pods.get(pod.key) is pod:
            self._update(pod, pod.view, pod.gang, pod.task, trust_decisions=False)

    def assume(self, gang: Gang, placements: list[Assignment]) -> None:
        """These pods, which a Statement has moved, are to be bound."""
        gang.admission = gang.admission_now()
        self.time_limits.begin(gang, len(placements))
        for each in placements:
            each.pod.placed_at = self.now
        self.notify(_POD_ADDED)

    def reserve(self, reservation: Reservation) -> None:
        old = self.reservations.replace(reservation.gang, reservation)
        if old is None:
            self.notify(EventType.RESERVED)
        elif old.effect != reservation.effect:
            self.notify(EventType.FREED, queue=old.gang.queue)

    def unreserve(self, gang: Gang) -> None:
        if self.reservations.replace(gang, None):
            self.notify(EventType.FREED, queue=gang.queue)

    def set_usage(self, gang: Gang, new: Usage) -> None:
        self.running.note_end(gang)
        self.accounting.note(gang, new)
        queue, old = gang.queue, gang.queue.usages[gang]
        if new == old:
            return
        queue.set_usage(gang, new)
        self.notify(EventType.RESERVED)
        if new.demand != old.demand:
            self.usage_generation += 1
            self.notify(EventType.VICTIMS)
            if any(_shrank(was, new.demand.get(pool, {})) for pool, was in old.demand.items()):
                self.notify(EventType.SHARES)
        keeps_less = _shrank(old.inqueue, new.inqueue) or _shrank(
            old.unschedulable, new.unschedulable
        )
        if keeps_less or (old.is_pending and not new.is_pending):
            self.notify(EventType.QUOTA, queue=queue)

    def arrange_queues(self) -> list[tuple[api.Queue, str]]:
        """After a change to the queues or the capacity. Returns what is newly wrong with which."""
        faults = dict.fromkeys((*self.queues.arrange(self.capacity), *self.accounting.rearrange()))
        self.usage_generation += 1
        if any(each.type & EventType.QUEUES for each in self.events):
            for gang in [*self.namespace_queues.arrange(), *self.running]:
                self.groups.assign_queue(gang)
            self.time_limits.follow_queues()
            self.node_reservations.reconsider()
        known, self._warned = self._warned, {(queue.name, message) for queue, message in faults}
        return [(q.resource, why) for q, why in faults if q.resource and (q.name, why) not in known]

    def follow_stuck_pods(self) -> list[Gang]:
        """Returns the gangs whose stuck pods are others than before."""
        self.stuck.advance(self.now)
        gangs, self.stuck.changed = list(reversed(self.stuck.changed)), {}
        for gang in gangs:
            self.mark_dirty(gang)
            self.notify(EventType.VICTIMS)
        return gangs

    def set_unlimited(self, resources: frozenset[str]) -> None:
        if resources != self.nodes.unlimited:
            self.nodes.set_unlimited(resources)
            self.notify(EventType.NODES)
            self.usage_generation += 1

    def set_topology_labels(self, labels: Sequence[str]) -> None:
        if self.network.set_labels(labels):
            self.notify(EventType.NODES)

    def forget_gang(self, gang: Gang) -> None:
        self.unreserve(gang)
        del self.gangs[gang.key]
        gang.queue.leave(gang)
        self.running.note_end(gang)

    def _update(
        self, pod: Pod, view: PodView, gang: Gang | None, task: str, *, trust_decisions: bool = True
    ) -> None:
        for manager in self.shapes.device_managers:
            manager.follow_pod(pod, view)
        state, node = self._state_of(pod, view, trust_decisions=trust_decisions)
        shape, old = self.shapes.of(view, is_placed=node is not None), pod.view.metadata
        known = pod.assignment.devices if pod.assignment and pod.node is node else ()
        devices = self._allocations(view, shape, node, known)
        is_same = (state, node, shape, devices) == (pod.state, pod.node, pod.shape, known)
        subjob = subjobs.key_of(gang.spec.policies, view.metadata.labels) if gang else None
        if is_same and (gang, task, subjob) == (pod.gang, pod.task, pod.subjob and pod.subjob.key):
            new = view.metadata
            if (old.labels, old.owner_references) == (new.labels, new.owner_references):
                if node and old.annotations != new.annotations:
                    self.notify(EventType.VICTIMS)
                pod.view = view
                return
        same_size = shape.requests == pod.shape.requests and devices == known
        self._note_change(pod, state, node, same_size=same_size)
        if pod.node and not node:
            self.run_times.left_node(pod, view, state)
        old_node, counted = pod.node, pod.counted_shape
        if pod.gang:
            pod.gang.count_shape(pod, -1)
        self.move(pod, PodState.GONE, None)
        if pod.gang:
            pod.gang.remove(pod)
        pod.view, pod.shape, pod.gang, pod.task = view, shape, gang, task
        if gang:
            gang.add(pod, subjob)
            self._join(gang, pod, placed=node is not None)
        self.move(pod, state, Assignment.of(pod, node, devices) if node else None)
        if gang:
            gang.count_shape(pod, 1)
        self._recount(counted, pod.counted_shape)
        if old_node and old_node is not node:
            self.nodes.drop_if_unused(old_node)

    def _state_of(
        self, pod: Pod, view: PodView, *, trust_decisions: bool
    ) -> tuple[PodState, Node | None]:
        state, gate = reported_state(view), ""
        # The watch lags behind the scheduler's own binds and evictions.
        if trust_decisions and (state, pod.state) in _AHEAD_OF_THE_WATCH:
            return pod.state, pod.node
        for manager in self.shapes.device_managers if state is PodState.WAITING else ():
            gate = gate or manager.gate(view)
        if gate != pod.gate and pod.gang:
            self.dirty[pod.gang] = None
        pod.gate = gate
        if state is PodState.PLACED or state is PodState.LEAVING:
            return state, self.nodes.named(view.spec.node_name)
        return PodState.GATED if gate else state, None

    def _allocations(
        self, view: PodView, shape: Shape, node: Node | None, known: tuple[Allocation, ...]
    ) -> tuple[Allocation, ...]:
        if not (node and (shape.devices or known)):
            return ()
        plain, managers = shape.plain or shape, self.shapes.device_managers
        return tuple(a for each in managers for a in each.allocations(view, plain, node, known))

    def _join(self, gang: Gang, pod: Pod, *, placed: bool) -> None:
        self.dirty[gang] = None
        if gang not in self.running and not (placed and pod.placed_at):
            gang.admission = None
        if placed and gang.admission is None and (record := record_of(pod.view)):
            gang.admission = record.admission
        if (placed or pod.is_bound) and not pod.placed_at:
            scheduled = pod.view.status.condition("PodScheduled")
            moment = scheduled and scheduled.last_transition_time
            pod.placed_at = parse_time(moment) if moment else self.now * placed
            gang.started_at = max(gang.started_at, pod.placed_at)

    def _remove(self, pod: Pod) -> None:
        for manager in self.shapes.device_managers:
            manager.follow_pod(pod, None)
        self.time_limits.forget(pod)
        self.stuck.forget(pod)
        self._note_change(pod, PodState.GONE, None, same_size=True)
        if node := pod.node:
            self.run_times.left_node(pod, None, PodState.GONE)
        self._recount(pod.counted_shape, None)
        if pod.gang:
            pod.gang.count_shape(pod, -1)
        self.move(pod, PodState.GONE, None)
        del self.pods[pod.key]
        if pod.gang:
            pod.gang.remove(pod)
        if node:
            self.nodes.drop_if_unused(node)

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
            self.notify(_POD_ADDED)
        if pod.node and (node is not pod.node or not same_size):
            if pod.gang:
                self.notify(EventType.FREED, pod.node, pod.gang.queue)
            else:
                self.notify(EventType.FREED | EventType.NODES, pod.node)
        if pod.gang:
            self.dirty[pod.gang] = None
            if pod.assignment and pod.is_bound and node is None and state is not PodState.SUCCEEDED:
                self.losses.setdefault(pod.gang, []).append(pod.assignment)

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.gang:
            pod.gang.count(pod, sign)
        if pod.assignment is None:
            return
        self.nodes.load(pod.assignment, sign)
        self._charge(pod, pod.assignment.resources, sign)
        for allocation in pod.assignment.devices:
            for charge in self.shared.count(pod, allocation, sign) if allocation.is_shared else ():
                self._charge(*charge)
        if gang := pod.gang:
            if not gang.allocated[PODS]:
                self.running.discard(gang)
            elif gang not in self.running:
                self.running.add(gang)
        if pod.state is PodState.LEAVING:
            if sign > 0:
                self.leaving[pod.key] = pod
            else:
                del self.leaving[pod.key]
        for tracker in self._trackers.values():
            tracker.track(pod, pod.assignment.node, sign)

    def _charge(self, pod: Pod, amounts: Amounts, sign: int) -> None:
        if gang := pod.gang:
            add_to(gang.allocated, amounts, sign)
            gang.charged.charge(amounts, sign)
            if not pod.is_long_running:
                add_to(gang.finite, amounts, sign)
                add_to(gang.charged.finite, amounts, sign)
        else:
            add_to(self.foreign, amounts, sign)
            self.usage_generation += 1

    def _gang_of(self, view: PodView) -> Gang | None:
        annotations = view.metadata.annotations
        if not (key := self.gang_key(view)):
            return None
        queue = annotations.get(keys.JOB_QUEUE) or annotations.get(keys.QUEUE_NAME)
        return self._gang(key, queue or keys.DEFAULT_QUEUE)

    def _gang(self, key: str, queue_name: str) -> Gang:
        if key not in self.gangs:
            gang = self.gangs[key] = Gang(key, self.queues.named(queue_name))
            gang.spec = GangSpec(queue=queue_name)
            gang.queue.set_usage(gang, NO_USAGE)
        return self.gangs[key]


_AHEAD_OF_THE_WATCH = {(PodState.WAITING, PodState.PLACED), (PodState.PLACED, PodState.LEAVING)}
"""Pairs of the reported state and the scheduler's own, of which the second stands."""


def _shrank(old: Amounts, new: Amounts) -> bool:
    return any(new.get(name, 0) < amount for name, amount in old.items())
