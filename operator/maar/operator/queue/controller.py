"""Follows Queues, their PodGroups and their Commands, and makes the writes that are planned."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError

from maar.api import kinds
from maar.api.command import Command
from maar.api.field_errors import suggestion
from maar.api.model import Resource
from maar.api.namespace_queue import NamespaceQueue, queue_key
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.queue import Queue, QueueAction, QueueState
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError, InvalidError, NotFoundError
from maar.kube.events import EventRecorder
from maar.kube.logs import Logger
from maar.kube.ratelimit import RateLimit
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Caches
from maar.operator.commands import in_order_given, is_for_a_queue
from maar.operator.queue.namespace_controller import NamespaceQueueController
from maar.operator.queue.plan import (
    Write,
    ancestors_of,
    is_closed_by_itself,
    objection,
    plan,
    subtree_of,
)

log = Logger(__name__)

_WORKERS = 4
# However many groups change, a queue's counters are written once in this time.
_COUNTER_DELAY_SECONDS = 0.5
# And however many queues are busy, their counters together take no more writes than this.
_COUNTER_WRITES_A_SECOND = 10
_COUNTER_BURST = 100
# Commands share one key, to act in the order given: a parent may open, and then its child.
ALL_COMMANDS = "all"


class QueueController:
    def __init__(self, client: Client, caches: Caches, events: EventRecorder) -> None:
        self._client = client
        self._caches = caches
        self._queues = caches.queues
        self._events = events
        self.work = WorkQueue("queues")
        self._recounts = WorkQueue("queue counters")
        self._counter_rate = RateLimit(per_second=_COUNTER_WRITES_A_SECOND, burst=_COUNTER_BURST)
        self.command_work = WorkQueue("queue commands")
        self._obeyed: set[str] = set()
        """The UIDs of Commands that have acted, and that the cache still shows."""
        self._groups: dict[str, Counter[GroupPhase]] = {}
        """By the queue's key, whether or not it exists: it may be deleted and made again."""
        self._children = Index(
            caches.queues, key=lambda queue: queue.key, groups=lambda queue: [queue.parent or ""]
        )
        self._namespaced = NamespaceQueueController(client, caches, self._groups_under)
        self._namespaced_children = Index(
            caches.namespace_queues, key=lambda queue: queue.key, groups=lambda q: [q.parent]
        )
        caches.namespace_queues.subscribe(self._on_namespace_queue)
        caches.groups.subscribe(self._on_group)
        caches.queues.subscribe(self._on_queue)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.work.run(self._reconcile, workers=_WORKERS))
            tasks.create_task(self._recounts.run(self._pace_recount, workers=1))
            tasks.create_task(self._namespaced.run())
            tasks.create_task(self.command_work.run(self._obey_commands, workers=1))

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and new and (old.spec.queue, old.status.phase) == (new.spec.queue, new.status.phase):
            return
        for group, change in ((old, -1), (new, 1)):
            if group:
                name = queue_key(group.metadata.namespace, group.spec.queue)
                counts = self._groups.setdefault(name, Counter())
                counts[group.status.phase or GroupPhase.PENDING] += change
                if not counts.total():
                    del self._groups[name]
                self._recount(name)

    def _on_queue(self, old: Queue | None, new: Queue | None) -> None:
        either = new or old
        if either and not (old and new and _bearing_below(old) == _bearing_below(new)):
            self._follow_below(either.key)
            self._recount(either.key)
        if new and not has_moved(old, new):
            self._recount_soon(new)
            return
        for queue in filter(None, (old, new)):
            for name in subtree_of(queue.key, self._children.__getitem__):
                self.work.add(name)
            if queue.parent:
                self._recount(queue.parent)

    def _on_namespace_queue(self, old: NamespaceQueue | None, new: NamespaceQueue | None) -> None:
        if old and new and old.spec == new.spec:
            self._namespaced.changed(new.key)
            return
        for queue in filter(None, (old, new)):
            self._follow_below(queue.key)
            self._recount(queue.parent)

    def _follow_below(self, key: str) -> None:
        """The NamespaceQueues there may be allowed, or open, or not any more."""
        for each in subtree_of(key, lambda k: (*self._children[k], *self._namespaced_children[k])):
            if self._caches.namespace_queues.get(each):
                self._namespaced.changed(each)

    def _recount(self, name: str) -> None:
        if own := self._caches.namespace_queues.get(name):
            line = self._namespaced.lineage_of(own).own
            for above in line:
                self._namespaced.changed(above.key)
            name = line[-1].parent
        if queue := self._queues.get(name):
            for each in (queue, *ancestors_of(queue, self._queues.get)):
                self._recount_soon(each)

    def _recount_soon(self, queue: Queue) -> None:
        # Whether a queue is Closing or Closed follows from its count, and must not wait its turn.
        work = self._recounts if queue.status.state is QueueState.OPEN else self.work
        work.add_after(queue.key, _COUNTER_DELAY_SECONDS)

    async def _pace_recount(self, name: str) -> None:
        if (queue := self._queues.get(name)) and self._plan(queue):
            await self._counter_rate.wait()
            self.work.add(name)

    def _counted_children(self, key: str) -> list[str]:
        """A NamespaceQueue that the Queue does not allow cannot keep it from closing."""
        own, is_queue = self._namespaced_children[key].items(), self._queues.get(key) is not None
        allowed = (k for k, q in own if not is_queue or self._namespaced.lineage_of(q).queues)
        return [*self._children[key], *allowed]

    def _groups_under(self, name: str) -> Counter[GroupPhase]:
        total: Counter[GroupPhase] = Counter()
        for each in subtree_of(name, self._counted_children):
            total.update(self._groups.get(each))
        return total

    async def _reconcile(self, name: str) -> None:
        await self._caches.synced()
        if queue := self._queues.get(name):
            await self._apply(queue, self._plan(queue))

    def _plan(self, queue: Queue) -> list[Write]:
        return plan(queue, ancestors_of(queue, self._queues.get), self._groups_under(queue.key))

    async def _apply(self, queue: Queue, writes: Sequence[Write]) -> None:
        version = queue.metadata.resource_version
        for write in writes:
            patch = write.patch
            # Counters are right whatever else changed, and must not lose to the scheduler's writes.
            if write.state or len(writes) > 1 or not write.subresource:
                metadata = patch.get("metadata", {}) | {"resourceVersion": version}
                patch = patch | {"metadata": metadata}
            try:
                written = await self._client.patch(
                    kinds.QUEUE, queue.key, patch, subresource=write.subresource
                )
            except NotFoundError:
                return
            version = written["metadata"]["resourceVersion"]
            if write.state:
                log.detail(2, "Queue changed state", queue=queue.key, state=write.state)

    async def _obey_commands(self, _: str) -> None:
        """A Command is deleted after it acts. Acting again after a crash changes nothing."""
        await self._caches.synced()
        given = [each for each in self._caches.commands.objects.values() if is_for_a_queue(each)]
        self._obeyed &= {each.metadata.uid for each in given}
        for command in in_order_given(given):
            if command.metadata.uid not in self._obeyed and not command.metadata.deletion_timestamp:
                await self._obey(command)
                await self._discard(command)
                self._obeyed.add(command.metadata.uid)

    async def _discard(self, command: Command) -> None:
        try:
            await self._client.delete(kinds.COMMAND, command.key, uid=command.metadata.uid)
        except (ForbiddenError, InvalidError) as error:
            # Retrying would hold up every later Command.
            message = f"Delete this Command, or it acts again when the operator restarts: {error}"
            self._report(command, reason="CommandNotDeleted", message=message, warning=True)

    async def _obey(self, command: Command) -> None:
        assert command.target
        line = await self._read_with_ancestors(command.target.name)
        if not line:
            message = f'{command.action} was dropped: there is no queue "{command.target.name}"'
            self._report(command, reason="CommandRefused", message=message, warning=True)
        elif command.target.uid not in ("", line[0].metadata.uid):
            message = (
                f'{command.action} was dropped: target.uid is not that of queue "{line[0].key}"'
            )
            self._report(command, reason="CommandIgnored", message=message, warning=True)
        elif problem := await self._act(line[0], line[1:], command.action):
            message = f"{command.action} from Command {command.key} was dropped: {problem}"
            self._report(line[0], reason="CommandRefused", message=message, warning=True)
        else:
            parts = (
                f"{command.action} from Command {command.key}",
                command.reason,
                command.message,
            )
            self._report(line[0], reason="CommandIssued", message=": ".join(filter(None, parts)))

    async def _act(self, queue: Queue, ancestors: Sequence[Queue], asked: str) -> str | None:
        """Returns the reason, if the action can never be taken as things stand."""
        if asked not in list(QueueAction):
            return f"it is not an action for a Queue: {suggestion(asked, QueueAction)}"
        action = QueueAction(asked)
        if problem := objection(queue, ancestors, action):
            return problem
        try:
            await self._apply(queue, plan(queue, ancestors, self._groups_under(queue.key), action))
        except (ForbiddenError, InvalidError) as error:
            # Retrying would hold up every later Command.
            return str(error)
        return None

    async def _read_with_ancestors(self, name: str | None) -> list[Queue]:
        """Live, since the cache may not show yet what the last Command did."""
        line: dict[str, Queue] = {}
        while name and name not in line and (body := await self._client.get(kinds.QUEUE, name)):
            try:
                line[name] = Queue.model_validate(body)
            except ValidationError:
                break
            name = line[name].parent
        return list(line.values())

    def _report(self, about: Resource, *, reason: str, message: str, warning: bool = False) -> None:
        log.detail(2, "Handled a Command", key=about.key, outcome=message)
        uid = about.metadata.uid
        self._events.record(
            about.KIND, about.key, uid, reason=reason, message=message, warning=warning
        )


def has_moved(old: Queue | None, new: Queue) -> bool:
    return old is None or _place_in_tree(old) != _place_in_tree(new)


def _bearing_below(queue: Queue) -> object:
    """What the NamespaceQueues under it depend on."""
    return queue.parent, queue.state, queue.spec.allowed_namespaces, queue.allowed_namespaces


def _place_in_tree(queue: Queue) -> object:
    """What the state of the queue, and of those under it, depends on."""
    return queue.spec.parent, queue.status.state, is_closed_by_itself(queue)
