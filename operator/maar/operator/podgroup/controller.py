"""Gives each pod that names no PodGroup an automatic one, for as long as it has pods.

A group's existence follows from its pods alone, so one that is deleted late, or by hand, is simply
made again.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec

from maar.api import keys, kinds
from maar.api.kinds import Object, object_key, split_key
from maar.api.namespace_queue import NamespaceQueue
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import PodView
from maar.kube.client import Client
from maar.kube.errors import ApiError, ConflictError, NotFoundError, RefusedError
from maar.kube.events import EventRecorder
from maar.kube.informer import Informer
from maar.kube.logs import Logger
from maar.kube.store import Index, Store
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Caches
from maar.operator.fanout import try_each
from maar.operator.podgroup import plan
from maar.operator.podgroup.adapters.base import is_live
from maar.operator.podgroup.workloads import (
    WORKLOAD_KINDS,
    Workload,
    decode_workload,
    workload_kind,
)

log = Logger(__name__)

_WORKERS = 8
_PATCHES_IN_FLIGHT = 16
# A change to a Queue retries at once. This is for other causes, such as a ResourceQuota.
_REFUSED_RETRY_SECONDS = 15.0


class PodGroupController:
    def __init__(self, client: Client, caches: Caches, events: EventRecorder) -> None:
        self._client = client
        self._caches = caches
        self._events = events
        self.work = WorkQueue("podgroups")
        self._workloads = {kind: Informer(client, kind, decode_workload) for kind in WORKLOAD_KINDS}
        self._members = Index(
            caches.pods,
            key=lambda pod: pod.metadata.key,
            groups=lambda pod: filter(None, [plan.joined_group_key(pod)]),
        )
        self._adopted = Index(
            caches.pods,
            key=lambda pod: pod.metadata.key,
            groups=lambda pod: [plan.own_group_key(pod)] if plan.is_adopted(pod) else [],
        )
        self._revisions = Index(
            self._workloads[kinds.REPLICA_SET].store,
            key=lambda replica_set: replica_set.metadata.uid,
            groups=lambda each: [owner.uid] if (owner := each.metadata.controller) else [],
        )
        self._annotated: set[str] = set()
        """The UIDs of pods whose new annotation the cache has yet to show."""
        self._refused: set[str] = set()
        caches.pods.subscribe(self._on_pod)
        caches.groups.subscribe(self._on_group)
        caches.queues.subscribe(self._on_queue)
        caches.namespace_queues.subscribe(self._on_namespace_queue)
        for informer in self._workloads.values():
            informer.store.subscribe(self._on_workload)

    @property
    def batch_jobs(self) -> Store[Workload]:
        return self._workloads[kinds.BATCH_JOB].store

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self._workloads.values():
                tasks.create_task(informer.run())
            for informer in self._workloads.values():
                await informer.store.synced.wait()
            await self.work.run(self._reconcile, workers=_WORKERS)

    def manages(self, group: PodGroup) -> bool:
        return _is_ours(group) or bool(self._members[group.key])

    def _on_pod(self, old: PodView | None, new: PodView | None) -> None:
        if old and (not new or _is_annotated(new)):
            self._annotated.discard(old.metadata.uid)
        for pod in filter(None, (old, new)):
            key = plan.joined_group_key(pod)
            if key and not (old and new and _bearing(old) == _bearing(new)):
                self.work.add(key)
                self.work.add(plan.own_group_key(pod))
                for other in self._other_revisions(self._cached_workload(pod)):
                    self.work.add(other)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and not new and self.manages(old):
            self.work.add(old.key)
        elif new and not old and not all(map(_is_annotated, self._members[new.key].values())):
            self.work.add(new.key)

    def _on_queue(self, old: Queue | None, new: Queue | None) -> None:
        if not (old and new and admission_rules(old) == admission_rules(new)):
            for key in self._refused:
                self.work.add(key)

    def _on_namespace_queue(self, old: NamespaceQueue | None, new: NamespaceQueue | None) -> None:
        if new and not (old and old.spec == new.spec):
            for key in self._refused:
                if key.startswith(f"{new.metadata.namespace}/"):
                    self.work.add(key)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        if new and new != old:
            key = plan.group_key(new.metadata.namespace, new.metadata.uid)
            if self._members[key]:
                self.work.add(key)

    async def _reconcile(self, key: str) -> None:
        await self._caches.synced()
        self._refused.discard(key)
        members = self._members[key].values()
        group = self._caches.groups.get(key)
        # A pod that was orphaned or adopted keeps its group, but no longer defines it.
        live = [pod for pod in members if is_live(pod) and plan.own_group_key(pod) == key]
        if live:
            unmarked = [pod for pod in live if not _is_annotated(pod)]
            if plan.has_unknown_controller(live[0]) and (group is None or _is_ours(group)):
                await self._place_steps(key, group, live, unmarked)
            elif await self._provide(key, group, live):
                annotate = partial(self._annotate, split_key(key)[1])
                await try_each(unmarked, annotate, lanes=_PATCHES_IN_FLIGHT)
        elif not members and group and _is_ours(group):
            await self._client.delete(kinds.POD_GROUP, key, uid=group.metadata.uid)
            log.detail(3, "Deleted an automatic PodGroup", group=key)

    async def _place_steps(
        self, key: str, group: PodGroup | None, live: Sequence[PodView], unmarked: list[PodView]
    ) -> None:
        """None of them speaks for the rest. One that gets its own name gets that group next."""
        speakers = [pod for pod in live if _is_annotated(pod)] or live
        shared = group or PodGroup.model_validate(plan.group_for(plan.newest(speakers), None, 1))
        has_finished = group is not None and any(
            each.finished for each in self._members[key].values()
        )

        is_lone = partial(plan.needs_lone_group, shared=shared, has_finished_pods=has_finished)
        staying = [pod for pod in live if _is_annotated(pod) or not is_lone(pod)]
        if group and (names := plan.overstated(group, staying)):
            with suppress(NotFoundError):
                patch = {"spec": {"minResources": dict.fromkeys(names)}}
                await self._client.patch(kinds.POD_GROUP, key, patch)

        async def join(pod: PodView) -> None:
            if is_lone(pod):
                await self._annotate(plan.lone_group_name(pod), pod)
            elif group:
                await self._annotate(group.metadata.name, pod)

        await try_each(unmarked, join, lanes=_PATCHES_IN_FLIGHT)
        if group is None:
            await self._provide(key, None, speakers)

    async def _provide(self, key: str, group: PodGroup | None, live: Sequence[PodView]) -> bool:
        """Whether the group is there for its pods to join."""
        if group and not _is_ours(group):
            return True
        pod = plan.newest(live)
        workload = self._cached_workload(pod) or await self._read_workload(pod)
        if group and pod.metadata.controller and not workload:
            return True
        others = (self._members[other].values() for other in self._other_revisions(workload))
        placed = plan.Placed(
            here=plan.count_placed(live),
            in_other_revisions=sum(map(plan.count_placed, others)),
            adopted=plan.count_placed(self._adopted[key].values()),
        )
        minimum = plan.minimum_of(workload, placed)
        for problem in filter(None, (minimum.problem, *plan.misplaced_annotations(pod, workload))):
            self._warn(live, problem.reason, problem.message)
        # Listed before the write, so that a Queue that changes during it is not missed.
        self._refused.add(key)
        try:
            await self._write(key, group, plan.group_for(pod, workload, minimum.members))
        except ApiError as error:
            self._warn(live, "PodGroupError", f"The pod waits for its PodGroup: {error}")
            if not isinstance(error, RefusedError):
                raise
            self.work.add_after(key, _REFUSED_RETRY_SECONDS)
            return False
        self._refused.discard(key)
        return True

    async def _write(self, key: str, group: PodGroup | None, wanted: Object) -> None:
        # Where the cache trails, the change that it has yet to show brings us back here.
        if group is None:
            with suppress(ConflictError):
                await self._client.create(kinds.POD_GROUP, wanted)
                log.detail(3, "Created an automatic PodGroup", group=key)
        elif patch := plan.changes(group, wanted):
            with suppress(NotFoundError):
                await self._client.patch(kinds.POD_GROUP, key, patch)

    async def _annotate(self, group_name: str, pod: PodView) -> None:
        uid = pod.metadata.uid
        if uid in self._annotated:
            return
        self._annotated.add(uid)
        patch = {"metadata": {"uid": uid, "annotations": {keys.GROUP_NAME: group_name}}}
        try:
            await self._client.patch(kinds.POD, pod.metadata.key, patch)
        except ApiError as error:
            self._annotated.discard(uid)
            if not isinstance(error, NotFoundError):
                self._warn([pod], "PodGroupError", f"Cannot join its PodGroup: {error}")
                raise

    def _cached_workload(self, pod: PodView) -> Workload | None:
        if (owner := pod.metadata.controller) and (kind := workload_kind(owner)):
            found = self._workloads[kind].store.get(object_key(pod.metadata.namespace, owner.name))
            if found and found.metadata.uid == owner.uid:
                return found
        return None

    async def _read_workload(self, pod: PodView) -> Workload | None:
        """A pod can be seen before its workload, and must not get a minimum of 1 for that."""
        if (owner := pod.metadata.controller) and (kind := workload_kind(owner)):
            body = await self._client.get(kind, object_key(pod.metadata.namespace, owner.name))
            if body and body["metadata"]["uid"] == owner.uid:
                return decode_workload(msgspec.json.encode(body))
        return None

    def _other_revisions(self, workload: Workload | None) -> list[str]:
        """The group keys of the other ReplicaSets of a Deployment that is a gang."""
        if not workload or not (deployment := workload.metadata.controller):
            return []
        return [
            plan.group_key(workload.metadata.namespace, uid)
            for uid in self._revisions[deployment.uid]
            if uid != workload.metadata.uid
            and keys.GROUP_MIN_MEMBER in workload.metadata.annotations
        ]

    def _warn(self, pods: Sequence[PodView], reason: str, message: str) -> None:
        for pod in pods:
            if not pod.spec.node_name:
                key, uid = pod.metadata.key, pod.metadata.uid
                self._events.record(
                    kinds.POD, key, uid, reason=reason, message=message, warning=True
                )


def _is_ours(group: PodGroup) -> bool:
    """A Job's group has whatever labels the Job has."""
    if any(each.api_version == kinds.JOB.api_version for each in group.metadata.owner_references):
        return plan.is_volcanos(group)
    return group.metadata.labels.get(plan.AUTOMATIC) == "true" or plan.is_volcanos(group)


def _is_annotated(pod: PodView) -> bool:
    return bool(pod.metadata.annotations.get(keys.GROUP_NAME))


def _bearing(pod: PodView) -> object:
    """What of a pod can change, and matters to its group."""
    return plan.own_group_key(pod), is_live(pod), pod.spec.node_name, pod.metadata.annotations


def admission_rules(queue: Queue) -> object:
    return queue.state, queue.metadata.annotations, queue.parent, queue.spec.allowed_namespaces
