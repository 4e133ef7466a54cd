"""The NamespaceQueues, each linked into the queue tree below its Queue.

Tenants write them, so they must not bear on other tenants. A gang's `queue` is therefore always
a Queue, and decides all that is between tenants. Its `namespace_queue` only adds limits, and
settles things among the gangs of one namespace.
"""

from contextlib import suppress

from pydantic import ValidationError

from maar.api import queue as api
from maar.api.kinds import Object, split_key
from maar.api.namespace_queue import NamespaceQueue, namespace_queue_key
from maar.api.quantity import amounts_of
from maar.api.queue_access import closed_to_namespace
from maar.api.queue_lineage import Lineage, lineage_of
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import NO_QUEUE, Queue, Queues
from maar.scheduler.cache.states import Admission


class NamespaceQueues:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._resources: dict[str, NamespaceQueue] = {}

    def named(self, key: str) -> Queue:
        if key not in self._queues.namespaced:
            queue = self._queues.namespaced[key] = Queue(key, fault=_absence(key))
            queue.path = (queue,)
        return self._queues.namespaced[key]

    def put(self, key: str, body: Object | None) -> bool:
        """Returns whether it changed in a way that matters. If so, `arrange` is due."""
        queue, old = self.named(key), self._resources.pop(key, None)
        queue.resource = None
        # One that cannot be read is as good as missing. The operator logs it.
        with suppress(ValidationError, ValueError):
            if body is not None:
                new = NamespaceQueue.model_validate(body)
                queue.capability = amounts_of(new.spec.capability)
                queue.guarantee = amounts_of(new.spec.guarantee.resource)
                queue.deserved = amounts_of(new.spec.deserved)
                self._resources[key], queue.resource = new, new.as_queue()
                queue.spec = queue.resource.spec
                return old is None or old.spec != new.spec
        return True

    def arrange(self) -> list[Gang]:
        """After the Queues have been arranged. Returns the gangs whose queues may be others now."""
        kept = {key: q for key, q in self._queues.namespaced.items() if q.resource or q.members}
        self._queues.namespaced = kept
        self._queues.guarding = {}
        moved = False
        for queue in kept.values():
            old, queue.guarded = queue.path, []
            self._link(queue)
            moved |= queue.path != old and bool(queue.members)
        for queue in kept.values():
            if queue.anchor and any(queue.guarantee.values()):
                self._guard(queue, queue.anchor)
        if moved:
            self._queues.recount()
        return [gang for queue in kept.values() for gang in queue.members]

    def to_charge(
        self, gang: Gang, admission: Admission | None, *, is_running: bool
    ) -> tuple[Queue, Queue | None]:
        """Its Queue, and its NamespaceQueue if it has one.

        A running gang leaves its Queue only once an administrator has closed or deleted that. So
        to move or delete a NamespaceQueue takes nothing off a Queue's account.
        """
        queues, key = self._queues, namespace_queue_key(gang.namespace, gang.spec.queue)
        own = self.named(key) if key else None
        asked = (own.anchor or queues.named(NO_QUEUE)) if own else queues.named(gang.spec.queue)
        if not is_running:
            return asked, own
        is_allowed = closed_to_namespace(asked.resources, gang.namespace) is None
        if admission is None:
            return asked if is_allowed else queues.named(NO_QUEUE), own
        old = queues.named(admission.queue)
        old_own = self.named(admission.namespace_queue) if admission.namespace_queue else None
        may_leave = not old.is_open or (asked is old and old_own and old_own.fault)
        may_enter = gang.group and is_allowed and asked.is_open and not (own and own.fault)
        return (asked, own) if may_leave and may_enter else (old, old_own)

    def lineage_of(self, key: str) -> Lineage | None:
        resource = self._resources.get(key)
        return lineage_of(resource, self._resources.get, self._find_queue) if resource else None

    def _link(self, queue: Queue) -> None:
        queue.anchor, queue.path, queue.fault = None, (queue,), _absence(queue.name)
        if lineage := self.lineage_of(queue.name):
            queue.fault = lineage.fault or lineage.closure
            if lineage.queues:
                queue.anchor = self._queues.by_name[lineage.queues[0].key]
                queue.path = (
                    *(self._queues.namespaced[each.key] for each in lineage.own),
                    *queue.anchor.path,
                )

    def _guard(self, queue: Queue, anchor: Queue) -> None:
        """The Queue's own `guarded` would set the guarantee aside from other tenants too."""
        place = anchor, split_key(queue.name)[0]
        for child in queue.own_path:
            parent = child.path[1]
            siblings = (
                parent.guarded if parent.anchor else self._queues.guarding.setdefault(place, [])
            )
            if child not in siblings:
                siblings.append(child)

    def _find_queue(self, name: str) -> api.Queue | None:
        queue = self._queues.by_name.get(name)
        return queue.resource if queue else None


def _absence(key: str) -> str:
    return f'NamespaceQueue "{key}" does not exist; create it'
