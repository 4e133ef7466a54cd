"""The hooks for PodGroups."""

from http import HTTPStatus

from maar.api import keys, kinds
from maar.api.field_errors import FieldError
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.queue import QueueState
from maar.kube.client import Client
from maar.webhooks.defaults import group_defaults
from maar.webhooks.entry import Entry, queue_of
from maar.webhooks.group_status import status_restored
from maar.webhooks.network import NetworkStore
from maar.webhooks.queues import QueueStore
from maar.webhooks.review import AdmissionResult, Request, added_warnings, first_faults
from maar.webhooks.rules.ignored import ignored_in_group
from maar.webhooks.rules.podgroup import group_faults, reported_faults
from maar.webhooks.rules.submission import PRIORITY_CLASS, QUEUE
from maar.webhooks.rules.time_limits import KEEPS_DEADLINE, changes_limit
from maar.webhooks.rules.topology import topologies_of


class GroupHooks:
    def __init__(
        self, client: Client, queues: QueueStore, network: NetworkStore, entry: Entry
    ) -> None:
        self._client = client
        self._queues = queues
        self._network = network
        self._entry = entry

    async def mutate(self, request: Request) -> AdmissionResult:
        """The chart calls it only for senders who may not schedule."""
        return AdmissionResult(patch=status_restored(request.body, request.old_object))

    async def default_queue(self, request: Request) -> AdmissionResult:
        old = PodGroup.model_validate(request.old_object) if request.old_object else None
        queue = await self._namespaces_queue(request.namespace)
        return AdmissionResult(patch=group_defaults(request.body, old, queue))

    async def validate(self, request: Request) -> AdmissionResult:
        group = PodGroup.model_validate(request.body)
        old = PodGroup.model_validate(request.old_object) if request.old_object else None
        spec, queue = group.spec, queue_of(group)
        faults, warnings = await self._check_topology(group, old)
        faults += first_faults(group_faults(spec))
        warnings += added_warnings(ignored_in_group(group), ignored_in_group(old) if old else ())
        # A group that is in its queue already can still be resized while the queue closes.
        if old is None or queue != queue_of(old):
            classes = {PRIORITY_CLASS: spec.priority_class_name}
            faults += await self._entry.faults(request, queue, classes)
            if old and not faults:
                warnings += await self._move_warnings(old)
        elif spec.priority_class_name != old.spec.priority_class_name:
            faults += await self._entry.class_faults(request, queue, spec.priority_class_name)
        if old is None or queue != queue_of(old) or changes_limit(group, old):
            too_long = await self._entry.limit_faults(group, queue)
            # As with topology, a controller's group is stored, and shows the reason.
            if group.metadata.owner_references:
                warnings += map(str, too_long)
            else:
                faults += too_long
        if old and changes_limit(group, old) and old.status.phase is GroupPhase.RUNNING:
            warnings.append(KEEPS_DEADLINE)
        return AdmissionResult(faults, warnings=warnings)

    async def _check_topology(
        self, group: PodGroup, old: PodGroup | None
    ) -> tuple[list[FieldError], list[str]]:
        """An update is held only to what it brings."""
        known = set(reported_faults(old)) if old else set()
        before = topologies_of(old.spec) if old else {}
        changed = {at: t for at, t in topologies_of(group.spec).items() if t != before.get(at)}
        faults, warnings = await self._network.check_tier_names(changed)
        faults += first_faults(each for each in reported_faults(group) if each not in known)
        # A controller would bury a refusal in its log. A group that is stored shows the reason.
        if group.metadata.owner_references:
            return [], warnings + list(map(str, faults))
        return faults, warnings

    async def check_namespace(self, request: Request) -> AdmissionResult:
        group = PodGroup.model_validate(request.body)
        old = PodGroup.model_validate(request.old_object) if request.old_object else None
        # The hook that fills in the namespace's queue fails open.
        if old is None and queue_of(group) == keys.DEFAULT_QUEUE:
            named = await self._namespaces_queue(request.namespace)
            if named not in ("", keys.DEFAULT_QUEUE):
                message = "Maar could not give this PodGroup its namespace's queue: try again"
                return AdmissionResult([FieldError(QUEUE, message)], HTTPStatus.SERVICE_UNAVAILABLE)
        if faults := await self._entry.namespace_faults(request, group, old):
            return AdmissionResult(faults)
        too_long = await self._entry.limit_faults_above(request, group, old)
        if group.metadata.owner_references:
            return AdmissionResult(warnings=list(map(str, too_long)))
        return AdmissionResult(too_long)

    async def _move_warnings(self, old: PodGroup) -> list[str]:
        if old.status.phase not in (GroupPhase.RUNNING, GroupPhase.UNKNOWN):
            return []
        return [
            f'{QUEUE}: the gang stays in queue "{queue.key}" until its last pod has left its node'
            for queue in (await self._queues.path(queue_of(old)))[:1]
            if queue.state == QueueState.OPEN
        ]

    async def _namespaces_queue(self, namespace: str) -> str:
        body = await self._client.get(kinds.NAMESPACE, namespace) or {}
        return str(body.get("metadata", {}).get("annotations", {}).get(keys.QUEUE_NAME, ""))
