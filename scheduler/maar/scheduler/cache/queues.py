"""The queue tree, and what each queue's gangs use and want."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from maar.api import keys
from maar.api import queue as api
from maar.api.quantity import Amounts, add_to, amounts_of, format_amount
from maar.api.queue_group_caps import group_caps_of
from maar.api.times import parse_time
from maar.scheduler.cache.accounts import Account
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.shapes import Shape

# Admission allows far fewer, but a deeper tree can have been stored without it.
_MOST_LEVELS = 32

NO_QUEUE = ""
"""Is charged for pods that came with their nodes, and name a queue that they may not use."""

Demands: TypeAlias = dict[Shape | None, Amounts]
"""By the `pool` of the pods' shapes. Under None is what has no pods yet."""


class Usage(NamedTuple):
    """A gang's part in its queue's usage, besides what its pods take."""

    inqueue: Amounts
    """Kept for pods that are still to come. Nobody else may use it."""
    unschedulable: Amounts
    """The minimum of an admitted gang that does not fit. It only slows further admissions."""
    demand: Demands
    """All that it uses or could use."""
    is_pending: bool
    """It has not started, and wants to."""


NO_USAGE = Usage({}, {}, {}, is_pending=False)


@dataclass(slots=True, eq=False)
class Queue:
    name: str
    resource: api.Queue | None = None
    """None when gangs name a queue that does not exist."""
    spec: api.QueueSpec = field(default_factory=api.QueueSpec)
    created: float = 0.0
    capability: Amounts = field(default_factory=dict)
    guarantee: Amounts = field(default_factory=dict)
    """As much of the spec's as can be honoured."""
    path: tuple["Queue", ...] = ()
    """Itself, then its ancestors up to the root."""
    guarded: list["Queue"] = field(default_factory=list)
    """The children that have a guarantee, or a descendant with one."""
    usages: dict[Gang, Usage] = field(default_factory=dict)
    pending: dict[Gang, None] = field(default_factory=dict)
    inqueue_gangs: dict[Gang, None] = field(default_factory=dict)
    demand: Demands = field(default_factory=dict)
    finite: Amounts = field(default_factory=dict)
    """What its own gangs' pods take, of those that are expected to end."""
    # These three include the queues below.
    allocated: Amounts = field(default_factory=dict)
    inqueue: Amounts = field(default_factory=dict)
    unschedulable: Amounts = field(default_factory=dict)
    revision: int = 0
    """Rises whenever one of those three changes."""
    account: Account = field(default_factory=Account)
    standings: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """By namespace, how its waiting gangs stand by recent use. `ReservationOrder` sets them."""
    transfers: int = 0
    """Rises when a gang comes from another queue, or goes to one."""
    group_caps: dict[str, Amounts] = field(default_factory=dict)
    """By node group. They hold for its own gangs."""
    fault: str = ""
    """What keeps its gangs waiting: a Queue's unreadable caps, or a NamespaceQueue's place."""
    # Only a NamespaceQueue has these. Its gangs' usages and demand are kept by their Queue.
    anchor: "Queue | None" = None
    """The Queue that it is under, unless it cannot be linked to one."""
    deserved: Amounts = field(default_factory=dict)
    members: dict[Gang, None] = field(default_factory=dict)

    @property
    def own_path(self) -> tuple["Queue", ...]:
        """The NamespaceQueues in its path."""
        return self.path[: -len(self.anchor.path)] if self.anchor else ()

    @property
    def top_level(self) -> "Queue":
        """Its ancestor just below the root, or itself."""
        return self.path[max(len(self.path) - 2, 0)]

    @property
    def parent(self) -> "Queue":
        """The root for one in a cycle of parents, and for the root."""
        if len(self.path) == 2:
            return self.path[1]
        above = self.path[1:]
        return above[0] if above and above[0].path == above else self.path[-1]

    @property
    def is_open(self) -> bool:
        return self.resource is not None and self.resource.state is api.QueueState.OPEN

    @property
    def resources(self) -> list[api.Queue]:
        """Along its path."""
        return [each.resource for each in self.path if each.resource]

    def charge(self, amounts: Amounts, sign: int) -> None:
        for queue in self.path:
            queue.revision += 1
            add_to(queue.allocated, amounts, sign)

    def set_usage(self, gang: Gang, usage: Usage) -> None:
        self._add_usage(gang, self.usages.get(gang, NO_USAGE), -1)
        self._add_usage(gang, usage, 1)
        self.usages[gang] = usage
        for gangs, belongs in (
            (self.pending, usage.is_pending),
            (self.inqueue_gangs, usage.inqueue),
        ):
            if belongs:
                gangs[gang] = None
            else:
                gangs.pop(gang, None)

    def leave(self, gang: Gang) -> None:
        self.set_usage(gang, NO_USAGE)
        del self.usages[gang]
        if gang.namespace_queue:
            del gang.namespace_queue.members[gang]

    def unused_guarantee(self, resource: str, *, less_inqueue: bool = False) -> int:
        own = self.guarantee.get(resource, 0) - self.allocated.get(resource, 0)
        if less_inqueue:
            own -= self.inqueue.get(resource, 0)
        below = (
            child.unused_guarantee(resource, less_inqueue=less_inqueue) for child in self.guarded
        )
        return max(own, sum(below))

    def recount(self) -> None:
        self.demand = {}
        for gang, usage in self.usages.items():
            gang.charged.charge(gang.allocated, 1)
            add_to(gang.charged.finite, gang.finite)
            self._add_usage(gang, usage, 1)

    def _add_usage(self, gang: Gang, usage: Usage, sign: int) -> None:
        for pool, amounts in usage.demand.items():
            add_to(total := self.demand.setdefault(pool, {}), amounts, sign)
            if not any(total.values()):
                del self.demand[pool]
        for queue in gang.charged.path if usage.inqueue or usage.unschedulable else ():
            queue.revision += 1
            add_to(queue.inqueue, usage.inqueue, sign)
            add_to(queue.unschedulable, usage.unschedulable, sign)


class Queues:
    def __init__(self) -> None:
        self.root = Queue(keys.ROOT_QUEUE)
        self.root.path = (self.root,)
        self.by_name = {self.root.name: self.root}
        self.guaranteed: set[str] = set()
        """The resources of which any queue has a guarantee."""
        self.namespaced: dict[str, Queue] = {}
        """The NamespaceQueues by key, apart, so that nothing between tenants goes by them."""
        self.guarding: dict[tuple[Queue, str], list[Queue]] = {}
        """By Queue and namespace, what `guarded` is for the NamespaceQueues just below it."""

    def __iter__(self) -> Iterator[Queue]:
        """Of both kinds."""
        return chain(self.by_name.values(), self.namespaced.values())

    def get(self, key: str) -> Queue | None:
        """Of either kind."""
        return self.namespaced.get(key) or self.by_name.get(key)

    def named(self, name: str) -> Queue:
        if name not in self.by_name:
            queue = self.by_name[name] = Queue(name)
            queue.path = (queue, self.root)
        return self.by_name[name]

    def put(self, name: str, resource: api.Queue | None) -> bool:
        """Returns whether it changed in a way that matters. If so, `arrange` is due."""
        queue = self.named(name)
        old, queue.resource = queue.resource, resource
        if old and resource and _essence(old) == _essence(resource):
            return False
        queue.spec = resource.spec if resource else api.QueueSpec()
        queue.capability = amounts_of(queue.spec.capability)
        queue.group_caps, faults = group_caps_of(resource or api.Queue())
        queue.fault = str(faults[0]) if faults else ""
        if resource and resource.metadata.creation_timestamp:
            queue.created = parse_time(resource.metadata.creation_timestamp)
        return True

    def arrange(self, capacity: Amounts) -> list[tuple[Queue, str]]:
        """Links the tree and grants guarantees. Returns what is wrong with which queue."""
        self.by_name = {
            name: queue
            for name, queue in self.by_name.items()
            if queue.resource or queue.usages or queue is self.root
        }
        oldest_first = sorted(self.by_name.values(), key=lambda each: (each.created, each.name))
        return [*self._link(oldest_first), *self._grant(oldest_first, capacity)]

    def _link(self, queues: list[Queue]) -> Iterator[tuple[Queue, str]]:
        moved = False
        for queue in queues:
            path = [queue]
            while path[-1] is not self.root:
                name = path[-1].spec.parent or self.root.name
                parent = self.by_name.get(name) or Queue(name)
                if parent is not self.root and (fault := _parent_fault(parent, path)):
                    yield path[-1], f'spec.parent: "{name}" {fault}; name another parent'
                    parent = self.root
                path.append(parent)
            moved |= queue.path != tuple(path)
            queue.path = tuple(path)
        if moved:
            # Or the sums would be made along paths that are gone.
            for queue in self.namespaced.values():
                if queue.anchor:
                    queue.path = (*filter(attrgetter("anchor"), queue.path), *queue.anchor.path)
            self.recount()

    def recount(self) -> None:
        for queue in self:
            queue.allocated, queue.inqueue, queue.unschedulable, queue.finite = {}, {}, {}, {}
        for queue in self.by_name.values():
            queue.recount()

    def _grant(self, queues: list[Queue], capacity: Amounts) -> Iterator[tuple[Queue, str]]:
        """A guarantee that does not fit beside the older ones would stop other queues."""
        self.guaranteed = set()
        for queue in queues:
            queue.guarantee, queue.guarded = {}, []
        for queue in queues:
            for name, amount in amounts_of(queue.spec.guarantee.resource).items():
                if amount <= 0 or queue is self.root or not _guard(queue):
                    continue
                queue.guarantee[name] = amount
                if limit := self._exceeded(queue, name, capacity.get(name, 0)):
                    del queue.guarantee[name]
                    yield (
                        queue,
                        f"spec.guarantee: {format_amount(name, amount)} {name} does not fit in"
                        f" {limit} beside the older guarantees, so it is not set aside; lower it",
                    )
                else:
                    self.guaranteed.add(name)

    def _exceeded(self, queue: Queue, resource: str, capacity: int) -> str:
        for above in queue.path:
            if promised(above, resource) > above.capability.get(resource, capacity):
                capped = resource in above.capability
                return f'the capability of "{above.name}"' if capped else "the cluster"
        return "the cluster" if promised(self.root, resource) > capacity else ""


def _parent_fault(parent: Queue, path: list[Queue]) -> str:
    if parent.resource is None:
        return "does not exist"
    if parent in path:
        return "is below it"
    return f"makes a tree of over {_MOST_LEVELS} levels" if len(path) >= _MOST_LEVELS else ""


def _guard(queue: Queue) -> bool:
    """Lists it with its ancestors, unless it is in or under a cycle of parents."""
    links = list(pairwise(queue.path))
    if any(child.path[1:] != parent.path for child, parent in links):
        return False
    for child, parent in links:
        if child not in parent.guarded:
            parent.guarded.append(child)
    return True


def promised(queue: Queue, resource: str) -> int:
    below = sum(promised(child, resource) for child in queue.guarded)
    return max(queue.guarantee.get(resource, 0), below)


def _essence(resource: api.Queue) -> object:
    annotations = resource.metadata.annotations.items()
    return resource.spec, resource.state, {k: text for k, text in annotations if k != keys.USAGE}
