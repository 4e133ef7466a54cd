"""Holds a queue's pods to its cap for each node group."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from maar.api.autoscaling import GROUP_LABEL
from maar.api.quantity import Amounts, add_to, format_amount
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.diagnosis import Diagnosis, Reason, Verdict
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, Node, quota_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import FilterPlugin, PreFilterPlugin, Worded
from maar.scheduler.plugins.pools import Pools


class GroupLimit(NamedTuple):
    """A queue's caps on one resource, added up over all groups where a gang could take it."""

    resource: str
    ceiling: int
    room: int
    rule: str


@dataclass(slots=True)
class Account:
    """What one queue's pods take in each group."""

    basis: object
    used: dict[str, Amounts] = field(default_factory=dict)
    pods: dict[Pod, Assignment] = field(default_factory=dict)
    _sharers: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, assignment: Assignment) -> None:
        if group_of(assignment.node):
            self.pods[assignment.pod] = assignment
            self._count(assignment, 1)

    def discard(self, pod: Pod) -> None:
        if assignment := self.pods.pop(pod, None):
            self._count(assignment, -1)

    def charge_of(self, assignment: Assignment) -> Amounts:
        """A claim that pods share counts once in each group where one of them runs."""
        charge, group = dict(assignment.resources), group_of(assignment.node)
        for each in assignment.devices:
            if each.is_shared and (group, each.holder) not in self._sharers:
                add_to(charge, each.charge)
        return charge

    def least_charge(self, shape: Shape, group: str) -> Amounts:
        charge = dict(shape.requests)
        for holder, amounts in shape.shared.items():
            if (group, holder) in self._sharers:
                add_to(charge, amounts, -1)
        return charge

    def _count(self, assignment: Assignment, sign: int) -> None:
        group = group_of(assignment.node)
        add_to(used := self.used.setdefault(group, {}), assignment.resources, sign)
        for each in assignment.devices:
            if each.is_shared:
                key = group, each.holder
                self._sharers[key] += sign
                if self._sharers[key] == (sign > 0):
                    add_to(used, each.charge, sign)
                if not self._sharers[key]:
                    del self._sharers[key]


class _Accounts(Tracker):
    """One is opened when a queue's caps are first asked about, so other queues cost nothing."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._by_queue: dict[Queue, Account] = {}

    def of(self, queue: Queue) -> Account:
        account = self._by_queue.get(queue)
        if account is None or account.basis != self._basis(queue):
            self._by_queue = {q: each for q, each in self._by_queue.items() if q.group_caps}
            account = self._by_queue[queue] = Account(self._basis(queue))
            for gang in queue.usages:
                for pod in gang.pods.values():
                    if pod.assignment:
                        account.add(pod.assignment)
        return account

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if pod.gang and (account := self._by_queue.get(queue := pod.gang.queue)):
            if account.basis != self._basis(queue):
                del self._by_queue[queue]
            elif sign < 0:
                account.discard(pod)
            elif pod.assignment:
                account.add(pod.assignment)

    def _basis(self, queue: Queue) -> object:
        """It changes when pods that stay on their nodes come to count elsewhere."""
        return self._cache.nodes.generations.labels, queue.transfers


class GroupCaps(PreFilterPlugin, FilterPlugin):
    hints = CAPACITY_EVENTS

    def __init__(self, cache: Cache, pools: Pools) -> None:
        self._cache = cache
        self._pools = pools

    def account(self, queue: Queue) -> Account:
        return self._cache.tracker(_Accounts).of(queue)

    def room(self, queue: Queue, group: str) -> Amounts:
        """Beside the reservations in force. A resource that is not listed is unlimited."""
        if not (caps := queue.group_caps.get(group)):
            return {}
        held = (r for r in self._cache.reservations.in_force if r.gang.queue is queue)
        taken = quota_of(a for each in held for a in each.assignments if group_of(a.node) == group)
        add_to(taken, self.account(queue).used.get(group, {}))
        return {name: max(cap - taken.get(name, 0), 0) for name, cap in caps.items()}

    def quota_on(self, node: Node, pod: Pod, quota: Amounts) -> Amounts:
        """`quota`, or less in the node's group. What devices cost is known only on the node."""
        room = self.room(pod.gang.queue, group_of(node)) if pod.gang else {}
        return quota | {name: min(n, quota.get(name, n)) for name, n in room.items()}

    def allow(self, assignment: Assignment) -> bool:
        """The filter goes by the least that a pod's devices can cost, and this by what they do."""
        gang = assignment.pod.gang
        if not (gang and (room := self.room(gang.queue, group_of(assignment.node)))):
            return True
        charge = self.account(gang.queue).charge_of(assignment)
        return all(charge.get(name, 0) <= left for name, left in room.items())

    def are_exceeded_by(self, queue: Queue, assignments: list[Assignment]) -> bool:
        for group in queue.group_caps:
            wanted = quota_of(each for each in assignments if group_of(each.node) == group)
            if any(wanted.get(name, 0) > n for name, n in self.room(queue, group).items()):
                return True
        return False

    def counts_against(self, victim: Pod, pod: Pod, allowed: Mask) -> bool:
        """Whether the victim uses a cap that keeps the pod off some of the allowed nodes."""
        if not (pod.gang and victim.gang and victim.node and victim.gang.queue is pod.gang.queue):
            return False
        group = group_of(victim.node)
        lacking = self._lacking(pod, pod.gang.queue, group)
        return any(name in victim.charges for name in lacking) and bool(
            (allowed & self._nodes_in(group)).any()
        )

    def limits(self, gang: Gang) -> list[GroupLimit]:
        """There is none for a resource that the gang could take on a node without a cap."""
        queue, limits = gang.queue, []
        for name in sorted({name for caps in queue.group_caps.values() for name in caps}):
            askers = (each for each in gang.shapes if each.requests.get(name))
            groups = sorted({group for each in askers for group in self._groups_for(queue, each)})
            if groups and all(name in queue.group_caps.get(each, ()) for each in groups):
                ceiling = sum(queue.group_caps[each][name] for each in groups)
                room = sum(self.room(queue, each)[name] for each in groups)
                limits.append(GroupLimit(name, ceiling, room, _rule(queue, name, groups)))
        return limits

    def refusal(self, gang: Gang, need: Amounts) -> Diagnosis | None:
        """If the caps leave less than `need`, so that no further node would help."""
        found = None
        for name, ceiling, room, rule in self.limits(gang):
            text = f"{rule}; the gang needs {format_amount(name, need.get(name, 0))} {name}"
            if need.get(name, 0) > ceiling:
                hints = EventType.QUEUES | EventType.NODES
                return Diagnosis(Reason.QUOTA, text, hints, unresolvable=True)
            if need.get(name, 0) > room:
                cause = Worded(rule, f"{text}, and {format_amount(name, room)} is left")
                found = found or Diagnosis(Reason.QUOTA, cause, self.hints)
        return found

    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        """To run without caps that cannot be read would overspend unseen."""
        if not gang.queue.fault:
            return None
        message = f'queue "{gang.queue.name}" has a fault in {gang.queue.fault}'
        return Diagnosis(Reason.QUEUE, message, EventType.QUEUES, unresolvable=True)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def filter_key(self, pod: Pod) -> Hashable | None:
        return pod.gang.queue if pod.gang and pod.gang.queue.group_caps else None

    def filter(self, pod: Pod) -> Iterable[Verdict]:
        return self._verdicts(pod, pod.gang.queue) if pod.gang else ()

    def _verdicts(self, pod: Pod, queue: Queue) -> Iterator[Verdict]:
        for group in queue.group_caps:
            for name, left in self._lacking(pod, queue, group).items():
                cause, amounts = _rule(queue, name, [group]), f"{format_amount(name, left)} is left"
                yield Verdict(~self._nodes_in(group), cause, Reason.QUOTA, amounts)

    def _lacking(self, pod: Pod, queue: Queue, group: str) -> Amounts:
        """The room, of each resource that the pod asks more of."""
        room, asked = self.room(queue, group), self.account(queue).least_charge(pod.shape, group)
        return {name: left for name, left in room.items() if asked.get(name, 0) > left}

    def _groups_for(self, queue: Queue, shape: Shape) -> list[str]:
        """An empty name stands for the nodes in none. A group that it names may have no nodes."""
        if named := (shape.spec.node_selector or {}).get(GROUP_LABEL):
            return [named]
        codes, values = self._cache.nodes.label_values(GROUP_LABEL)
        found = np.unique(codes[self._pools.open_to(queue, shape)]).tolist()
        return [values[code] if code >= 0 else "" for code in found]

    def _nodes_in(self, group: str) -> Mask:
        codes, values = self._cache.nodes.label_values(GROUP_LABEL)
        # The code -1 picks the last answer, which is the one for an absent label.
        inside: Mask = np.array([name == group for name in (*values, None)])[codes]
        return inside


def group_of(node: Node) -> str:
    return node.view.metadata.labels.get(GROUP_LABEL, "") if node.view else ""


def _rule(queue: Queue, resource: str, groups: list[str]) -> str:
    caps = ((format_amount(resource, queue.group_caps[each][resource]), each) for each in groups)
    parts = (f'{cap} {resource} in node group "{group}"' for cap, group in caps)
    return f'queue "{queue.name}" is capped at {" and ".join(parts)}'
