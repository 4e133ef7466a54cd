"""Keeps a PodGroup for each gang of another API that has pods, and reports back to that API.

The group passes admission like a tenant's own, so its queue and priority are checked as usual.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from maar.api import kinds
from maar.api.kinds import object_key
from maar.api.namespace_queue import NamespaceQueue
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.views import PodView
from maar.kube.client import Client
from maar.kube.errors import ApiError, ConflictError, NotFoundError, RefusedError
from maar.kube.events import EventRecorder
from maar.kube.logs import Logger
from maar.kube.store import Store
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Caches
from maar.operator.fanout import try_each
from maar.operator.podgroup import adapted
from maar.operator.podgroup.adapted import Found, Wanted
from maar.operator.podgroup.adapters.base import Adapter, Members, is_live
from maar.operator.podgroup.adapters.jobset import JOB_SET
from maar.operator.podgroup.adapters.registry import BY_KIND, Membership
from maar.operator.podgroup.controller import admission_rules
from maar.operator.podgroup.sources import Sources
from maar.operator.podgroup.workloads import Workload

log = Logger(__name__)

_WORKERS = 8
_PATCHES_IN_FLIGHT = 16
# A change to a Queue retries at once. This is for other causes, such as a ResourceQuota.
_RETRY_SECONDS = 10.0


class AdaptedGroupController:
    def __init__(
        self,
        client: Client,
        caches: Caches,
        events: EventRecorder,
        batch_jobs: Store[Workload],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._client = client
        self._caches = caches
        self._events = events
        self._batch_jobs = batch_jobs
        self._work = WorkQueue("adapted podgroups")
        self._sources = Sources(client, tasks, on_change=self._on_source, on_version=self._on_api)
        self._gangs: dict[str, tuple[Membership, dict[str, PodView]]] = {}
        """By the group's key, with its pods. It outlives the last of them by one pass."""
        self._by_source: dict[tuple[Adapter[Any], str], set[str]] = {}
        self._patched: dict[str, str] = {}
        """By UID, the version of a pod whose new annotations the cache has yet to show."""
        self._refused: set[str] = set()
        caches.pods.subscribe(self._on_pod)
        caches.groups.subscribe(self._on_group)
        caches.queues.subscribe(self._on_queue)
        caches.namespace_queues.subscribe(self._on_namespace_queue)
        batch_jobs.subscribe(self._on_batch_job)

    async def run(self) -> None:
        await self._batch_jobs.synced.wait()
        await self._work.run(self._reconcile, workers=_WORKERS)

    def _on_pod(self, old: PodView | None, new: PodView | None) -> None:
        left, joined = (adapted.gang_of(pod) if pod else None for pod in (old, new))
        if old and left:
            self._patched.pop(old.metadata.uid, None)
            del self._gangs[left.group_key][1][old.metadata.key]
        if new and joined:
            key = joined.group_key
            self._gangs.setdefault(key, (joined, {}))[1][new.metadata.key] = new
            self._by_source.setdefault((joined.adapter, joined.source_key), set()).add(key)
        for gang in filter(None, (left, joined)):
            if not (old and new and _bearing(old) == _bearing(new)):
                self._work.add(gang.group_key)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if (group := new or old) and (group.key in self._gangs or adapted.is_adapted(group)):
            self._work.add(group.key)

    def _on_source(self, adapter: Adapter[Any], source_key: str) -> None:
        for key in self._by_source.get((adapter, source_key), ()):
            self._work.add(key)

    def _on_api(self, adapter: Adapter[Any]) -> None:
        for key, (gang, _) in self._gangs.items():
            if gang.adapter is adapter:
                self._work.add(key)

    def _on_batch_job(self, old: Workload | None, new: Workload | None) -> None:
        if old and new and old.status != new.status and (owner := new.metadata.controller):
            self._on_source(BY_KIND[JOB_SET], object_key(new.metadata.namespace, owner.name))

    def _on_queue(self, old: Queue | None, new: Queue | None) -> None:
        if not (old and new and admission_rules(old) == admission_rules(new)):
            for key in self._refused:
                self._work.add(key)

    def _on_namespace_queue(self, old: NamespaceQueue | None, new: NamespaceQueue | None) -> None:
        if new and not (old and old.spec == new.spec):
            for key in self._refused:
                if key.startswith(f"{new.metadata.namespace}/"):
                    self._work.add(key)

    async def _reconcile(self, key: str) -> None:
        await self._caches.synced()
        self._refused.discard(key)
        if key not in self._gangs:
            await self._delete(key)
            return
        gang, pods = self._gangs[key]
        try:
            await self._follow(gang, pods)
        except ApiError as error:
            if not isinstance(error, ConflictError):
                self._warn(list(pods.values()), f"The pod waits for its PodGroup: {error}")
            raise
        if not pods:
            del self._gangs[key]
            siblings = self._by_source[gang.adapter, gang.source_key]
            siblings.remove(key)
            if not siblings:
                del self._by_source[gang.adapter, gang.source_key]

    async def _follow(self, gang: Membership, pods: dict[str, PodView]) -> None:
        key, found = gang.group_key, await self._sources.find(gang)
        members, group = self._members(gang, list(pods.values())), self._caches.groups.get(key)
        own = [pod for pod in members.pods if not adapted.has_automatic_group(pod)]
        live = list(filter(is_live, own))
        wanted = adapted.wanted_group(gang, found, members) if own else None
        if wanted is None or (wanted.is_stopped and all(pod.finished for pod in own)):
            await self._report(gang, found, members, group)
            await self._delete(key)
            return
        # The group went with its source. A new one would know nothing of the pods that still run.
        if wanted.missing_source and not group and all(pod.spec.node_name for pod in live):
            return
        try:
            # The minimum is written first, or the pods of a new stage would start one by one.
            is_provided = bool(live) and await self._provide(key, group, wanted)
        except RefusedError as error:
            why = "; also, ".join(filter(None, (wanted.missing_source, str(error))))
            self._warn(live, f"The pod waits for its PodGroup: {why}")
            self._work.add_after(key, _RETRY_SECONDS)
            is_provided, group = False, group or adapted.refused_group(wanted.group, why)
        if is_provided:
            lacks = ((pod, adapted.missing_annotations(gang, found, pod)) for pod in live)
            joining = [each for each in lacks if each[1]]
            await try_each(joining, lambda each: self._annotate(*each), lanes=_PATCHES_IN_FLIGHT)
        await self._report(gang, found, members, group)

    def _members(self, gang: Membership, pods: list[PodView]) -> Members:
        names = {owner.name for pod in pods if (owner := pod.metadata.controller)}
        jobs = (self._batch_jobs.get(object_key(gang.namespace, name)) for name in names)
        ended = {job.metadata.uid: job.status.ended for job in jobs if job}
        return Members(gang.reference, pods, ended)

    async def _provide(self, key: str, group: PodGroup | None, wanted: Wanted) -> bool:
        """Whether the group is there for its pods to join. Raises RefusedError."""
        # Listed before the write, so that a Queue that changes during it is not missed.
        self._refused.add(key)
        try:
            if group is None:
                await self._client.create(kinds.POD_GROUP, wanted.group)
                log.detail(3, "Created a PodGroup for another API's gang", group=key)
            elif adapted.is_adapted(group) and (patch := adapted.changes(group, wanted.group)):
                await self._client.patch(kinds.POD_GROUP, key, patch)
        except (ConflictError, NotFoundError):
            # The cache trails, and the change that it has yet to show brings us back here.
            self._refused.discard(key)
            return False
        self._refused.discard(key)
        return True

    async def _annotate(self, pod: PodView, annotations: dict[str, str]) -> None:
        uid, version = pod.metadata.uid, pod.metadata.resource_version
        if self._patched.get(uid) == version:
            return
        patch = {"metadata": {"uid": uid, "annotations": annotations}}
        with suppress(NotFoundError):
            await self._client.patch(kinds.POD, pod.metadata.key, patch)
        if self._caches.pods.get(pod.metadata.key) is pod:
            self._patched[uid] = version

    async def _report(
        self, gang: Membership, found: Found, members: Members, group: PodGroup | None
    ) -> None:
        if not (found.kind and found.source and group):
            return
        if status := gang.adapter.status(found.kind, found.source, members, group, time.time()):
            # The version keeps a list of conditions from undoing another writer's.
            version = {"resourceVersion": found.source.metadata.resource_version}
            patch = {"metadata": version, "status": status}
            with suppress(ConflictError, NotFoundError):
                await self._client.patch(found.kind, gang.source_key, patch, subresource="status")

    async def _delete(self, key: str) -> None:
        if (group := self._caches.groups.get(key)) and adapted.is_adapted(group):
            await self._client.delete(kinds.POD_GROUP, key, uid=group.metadata.uid)
            log.detail(3, "Deleted the PodGroup of another API's gang", group=key)

    def _warn(self, pods: Sequence[PodView], message: str) -> None:
        for pod in pods:
            if not pod.spec.node_name:
                key, uid = pod.metadata.key, pod.metadata.uid
                self._events.record(
                    kinds.POD, key, uid, reason="PodGroupError", message=message, warning=True
                )


def _bearing(pod: PodView) -> object:
    """What of a pod can change, and matters to its gang."""
    metadata, ready = pod.metadata, pod.status.condition("Ready")
    state = pod.spec.node_name, pod.status.phase, ready and ready.status
    return metadata.labels, metadata.annotations, metadata.deletion_timestamp, state
