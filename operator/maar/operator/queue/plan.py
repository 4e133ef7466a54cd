"""Decides a Queue's state, counters and defaults."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from maar.api import keys
from maar.api.kinds import Object
from maar.api.podgroup import GroupPhase
from maar.api.queue import Queue, QueueAction, QueueState


@dataclass(frozen=True, slots=True)
class Write:
    patch: Object
    subresource: str = ""

    @property
    def state(self) -> QueueState | None:
        """The state that it moves the queue to, if it changes it."""
        state: QueueState | None = self.patch.get("status", {}).get("state")
        return state


def plan(
    queue: Queue,
    ancestors: Sequence[Queue],
    groups: Counter[GroupPhase],
    action: QueueAction | None = None,
) -> list[Write]:
    """The writes, in an order that is safe to stop anywhere. `groups` covers the whole subtree.

    A closed queue without the closed-by-parent mark was closed for its own sake, and stays closed
    when its parent opens. So the mark is put on before closing, and taken off after opening.
    """
    by_itself = is_closed_by_itself(queue) if action is None else action is QueueAction.CLOSE
    by_parent = not by_itself and any(map(is_closed_by_itself, ancestors))
    if by_itself or by_parent:
        state = QueueState.CLOSING if groups.total() else QueueState.CLOSED
    else:
        state = QueueState.OPEN

    writes = []
    if by_parent and not _is_marked(queue):
        writes.append(_mark("true"))
    if status := _status_change(queue, state, groups):
        writes.append(Write({"status": status}, "status"))
    if _is_marked(queue) and not by_parent:
        writes.append(_mark(None))
    if queue.parent and not queue.spec.parent and action is None:
        writes.append(Write({"spec": {"parent": queue.parent}}))
    return writes


def objection(queue: Queue, ancestors: Sequence[Queue], action: QueueAction) -> str | None:
    """Why the action cannot be taken."""
    if action is QueueAction.CLOSE and queue.parent is None:
        return "the root queue cannot be closed: close the queues under it"
    if action is QueueAction.OPEN:
        for above in filter(is_closed_by_itself, ancestors):
            return f'queue "{above.key}" above it is closed: open that first'
    return None


def is_closed_by_itself(queue: Queue) -> bool:
    is_closed = queue.state in (QueueState.CLOSING, QueueState.CLOSED)
    return is_closed and queue.parent is not None and not _is_marked(queue)


def ancestors_of(queue: Queue, find: Callable[[str], Queue | None]) -> list[Queue]:
    """Nearest first. A missing parent ends the list, and so does a cycle."""
    line = {queue.key: queue}
    while queue.parent and queue.parent not in line and (parent := find(queue.parent)):
        queue = line[parent.key] = parent
    return list(line.values())[1:]


def subtree_of(name: str, children: Callable[[str], Iterable[str]]) -> set[str]:
    found, unvisited = {name}, [name]
    while unvisited:
        below = set(children(unvisited.pop())) - found
        found |= below
        unvisited += below
    return found


def _status_change(queue: Queue, state: QueueState, groups: Counter[GroupPhase]) -> Object:
    """Zeros are written too, so that `kubectl get` has no blank cells."""
    counters: Object = {phase.lower(): groups[phase] for phase in GroupPhase}
    if state is not queue.status.state:
        return counters | {"state": state}
    is_current = all(getattr(queue.status, name) == count for name, count in counters.items())
    return {} if is_current else counters


def _is_marked(queue: Queue) -> bool:
    return queue.metadata.annotations.get(keys.CLOSED_BY_PARENT) == "true"


def _mark(value: str | None) -> Write:
    return Write({"metadata": {"annotations": {keys.CLOSED_BY_PARENT: value}}})
