"""Everything that the scheduler knows, kept current one change at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from maar.api import keys, kinds
from maar.api import queue as api
from maar.api.autoscaler_status import AutoscaledGroup
from maar.api.kinds import Kind, Object
from maar.api.podgroup import PodGroup
from maar.api.quantity import Amounts
from maar.api.views import NodeView, PodView
from maar.scheduler.cache.accounting import Accounting
from maar.scheduler.cache.admission import admission_of
from maar.scheduler.cache.cluster_state import ClusterState, Tracker
from maar.scheduler.cache.events import POD_ADDED, EventType
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.groups import PodGroups
from maar.scheduler.cache.node_failures import NodeFailures
from maar.scheduler.cache.node_reservations import NodeReservations
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.nominations import Nominations
from maar.scheduler.cache.pod_updates import PodUpdates
from maar.scheduler.cache.queues import Usage
from maar.scheduler.cache.references import Watch
from maar.scheduler.cache.run_times import RunTimes
from maar.scheduler.cache.stuck import StuckPods
from maar.scheduler.cache.time_limits import TimeLimits

T = TypeVar("T", bound=Tracker)


class Cache(ClusterState):
    """Each `put_` method takes an object's new state, or None when it was deleted."""

    def __init__(self, scheduler_names: frozenset[str], watches: Mapping[Kind, Watch]) -> None:
        super().__init__(watches)
        self.accounting = Accounting(self)
        self.node_failures = NodeFailures(self.gangs)
        self.node_reservations = NodeReservations(self)
        self.nominations = Nominations(self.nodes, self.shapes, scheduler_names)
        self.run_times = RunTimes(self, self.node_reservations)
        self.stuck = StuckPods()
        self.time_limits = TimeLimits(self)
        self.pod_updates = PodUpdates(
            self,
            scheduler_names,
            nominations=self.nominations,
            node_failures=self.node_failures,
            node_reservations=self.node_reservations,
            run_times=self.run_times,
            stuck=self.stuck,
            time_limits=self.time_limits,
        )
        self.groups = PodGroups(self, self.run_times, self.pod_updates)
        self.autoscaler_groups: tuple[AutoscaledGroup, ...] = ()
        self.reaches_extenders = False
        """Whether anybody answers an ExtenderRequest. If not, extenders have no say."""
        self._features: tuple[Feature, ...] = (
            self.accounting,
            self.node_failures,
            self.node_reservations,
            self.run_times,
            self.stuck,
            self.time_limits,
        )
        self._watches = watches
        self._warned: set[tuple[str, str]] = set()

    @property
    def next_timer(self) -> float:
        return min([each.next_timer for each in self._features])

    def tidy(self) -> None:
        """On a standby: lets go of what no later step will need."""
        self.settle_devices()
        self.losses.clear()
        for feature in self._features:
            feature.tidy()
        self.events = {each._replace(node=None, queue=None) for each in self.events}
        for gang in [each for each in self.dirty if each.group is None and not each.pods]:
            del self.dirty[gang]
            self.forget_gang(gang)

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

    def settle_devices(self) -> None:
        for manager in self.shapes.device_managers:
            manager.settle()

    def devices_changed(self) -> None:
        """The nodes have other devices than before."""
        self.nodes.generations.allocatable += 1
        self.notify(EventType.NODES)
        self.usage_generation += 1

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
        self.groups.put(self.gang_named(key, keys.DEFAULT_QUEUE), group)

    def put_pod(self, key: str, view: PodView | None) -> None:
        self.pod_updates.put(key, view)

    def assume(self, gang: Gang, placements: list[Assignment]) -> None:
        """These pods, which a Statement has moved, are to be bound."""
        gang.admission = admission_of(gang)
        self.time_limits.begin(gang, len(placements))
        for each in placements:
            each.pod.placed_at = self.now
        self.notify(POD_ADDED)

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


def _shrank(old: Amounts, new: Amounts) -> bool:
    return any(new.get(name, 0) < amount for name, amount in old.items())
