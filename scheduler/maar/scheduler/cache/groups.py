"""Reads each gang's spec, queue and priority from its PodGroup and the objects that it names."""

from dataclasses import replace

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.api.pod_sets import PodSet
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.quantity import add_to
from maar.api.times import parse_time
from maar.api.views import Meta, PodView
from maar.pods.defaults import SpecDefaults
from maar.scheduler.cache.admission import admission_of
from maar.scheduler.cache.cluster_state import ClusterState
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gang_spec import GangSpec, spec_of, with_defaults
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pod_updates import PodUpdates
from maar.scheduler.cache.queues import NO_USAGE
from maar.scheduler.cache.run_times import RunTimes


class PodGroups:
    def __init__(self, cache: ClusterState, run_times: RunTimes, pod_updates: PodUpdates) -> None:
        self.defaults = SpecDefaults()
        self.generation = 0
        """Rises when a PodGroup comes, goes or is relabelled."""
        self._cache = cache
        self._run_times = run_times
        self._pod_updates = pod_updates
        self._minimums_apply = True
        self._default_priority = 0

    def put(self, gang: Gang, group: PodGroup | None) -> None:
        old = gang.group
        is_same = old and group and old.metadata.uid == group.metadata.uid
        if old and group and is_same and group.metadata.generation < old.metadata.generation:
            return  # The watch is behind a live read.
        gang.group = group
        if (old and old.metadata.labels) != (group and group.metadata.labels):
            self.generation += 1
            if old and (gang in self._cache.running or gang in self._cache.reservations.by_gang):
                self._cache.notify(EventType.PODS)
        if group is None:
            self._cache.dirty[gang] = None
            return
        if not is_same:
            gang.is_recovered = False
            self._run_times.renew(gang)
            gang.created = parse_time(group.metadata.creation_timestamp or "1970-01-01T00:00:00Z")
        if not gang.admitted and group.status.phase not in (None, GroupPhase.PENDING):
            self._cache.dirty[gang] = None
        if not is_same or (old and _essence(old) != _essence(group)):
            self._read(gang, group)

    def observe(self, kind: Kind, key: str, old: Object | None, body: Object | None) -> None:
        self.defaults.observe(kind, old, body)
        if kind is kinds.LIMIT_RANGE or kind is kinds.RUNTIME_CLASS:
            namespace = kinds.split_key(key)[0] if kind.namespaced else ""
            for gang in self._cache.gangs.values():
                if gang.group and gang.spec.pod_sets and namespace in ("", gang.namespace):
                    self._read(gang, gang.group)
        if kind is kinds.PRIORITY_CLASS:
            defaults = (
                each for each in self._cache.objects[kind].values() if each.get("globalDefault")
            )
            self._default_priority = min((each["value"] for each in defaults), default=0)
            self._reread_all()

    def reread_for_devices(self) -> None:
        """What devices cost may have changed."""
        for gang in self._cache.gangs.values():
            if gang.group and any(map(_may_have_devices, gang.spec.pod_sets)):
                self._read(gang, gang.group)

    def follow_admission(self, gang: Gang) -> None:
        """Call it only once all kinds are listed: it settles what a running gang keeps."""
        self.assign_queue(gang)
        if gang in self._cache.running and gang.group and gang.queue.resource:
            gang.admission = admission_of(gang)

    def apply_minimums(self, apply: bool) -> None:
        if apply != self._minimums_apply:
            self._minimums_apply = apply
            self._reread_all()

    def _read(self, gang: Gang, group: PodGroup) -> None:
        self._cache.dirty[gang] = None
        self._cache.notify(EventType.VICTIMS)
        old, gang.spec = (
            gang.spec,
            self._relaxed(
                self._with_devices(gang, with_defaults(spec_of(group), group, self.defaults))
            ),
        )
        if gang.spec.policies != old.policies:
            for pod in list(gang.pods.values()):
                self._pod_updates.refresh(pod)
        if gang.placed and gang.spec.estimate_seconds != old.estimate_seconds:
            self._cache.notify(EventType.FREED)
        gang.complaints += [each for each in gang.spec.ignored if each not in old.ignored]
        self.assign_queue(gang)

    def assign_queue(self, gang: Gang) -> None:
        """And its priority."""
        admission = gang.admission if gang in self._cache.running else None
        queue, own = self._cache.namespace_queues.to_charge(
            gang, admission, is_running=gang in self._cache.running
        )
        named = self._cache.objects[kinds.PRIORITY_CLASS].get(gang.spec.priority_class)
        priority = named["value"] if named else self._default_priority
        # A class can be deleted, or be made again with another value.
        if admission and (not gang.group or admission.priority_class == gang.spec.priority_class):
            priority = admission.priority
        if (queue, own, priority) == (gang.queue, gang.namespace_queue, gang.priority):
            return
        self._cache.dirty[gang] = None
        self._cache.notify(EventType.VICTIMS)
        if priority < gang.priority and gang in self._cache.reservations.by_gang:
            self._cache.notify(EventType.FREED)
        gang.priority = priority
        if (queue, own) != (gang.queue, gang.namespace_queue):
            if gang.admitted or gang.placed:
                self._cache.notify(EventType.FREED)
            _charge(gang, -1)
            gang.queue.leave(gang)
            gang.queue, gang.namespace_queue = queue, own
            if own:
                own.members[gang] = None
            _charge(gang, 1)
            queue.set_usage(gang, NO_USAGE)
        if gang in self._cache.running:
            self._cache.running.add(gang)

    def _with_devices(self, gang: Gang, spec: GangSpec) -> GangSpec:
        """A controller adds up the pods' resources, and knows nothing of claims and cards."""
        if not (pod_sets := list(filter(_may_have_devices, spec.pod_sets))):
            return spec
        resources = dict(spec.resources)
        for each in pod_sets:
            shape = self._cache.shapes.of(PodView(Meta(namespace=gang.namespace), each.spec))
            add_to(resources, shape.requests, each.count)
            add_to(resources, (shape.plain or shape).requests, -each.count)
        return replace(spec, resources={name: n for name, n in resources.items() if n > 0})

    def _relaxed(self, spec: GangSpec) -> GangSpec:
        return spec if self._minimums_apply else spec.without_minimums()

    def _reread_all(self) -> None:
        for gang in self._cache.gangs.values():
            if gang.group:
                self._read(gang, gang.group)


def _charge(gang: Gang, sign: int) -> None:
    gang.charged.charge(gang.allocated, sign)
    add_to(gang.charged.finite, gang.finite, sign)
    gang.queue.transfers += any(gang.allocated.values())


def _may_have_devices(pod_set: PodSet) -> bool:
    limits = (each.resources.limits for each in pod_set.spec.containers if each.resources)
    return bool(pod_set.spec.resource_claims) or any("/" in n for each in limits for n in each)


def _essence(group: PodGroup) -> object:
    annotations = group.metadata.annotations.items()
    return group.spec, {key: text for key, text in annotations if key not in keys.SCHEDULERS_OWN}
