"""The changes to queues and quotas that an administrator can make."""

import json
import math
import shlex
from collections.abc import Iterator
from functools import partial

from maar.api import keys, kinds
from maar.api import queue as api
from maar.api.kinds import object_key
from maar.api.namespace_queue import kind_of_queue
from maar.api.quantity import Amounts, format_amount, format_amounts, raise_to
from maar.api.queue import QueueState
from maar.api.queue_access import closed_to_namespace
from maar.api.queue_lineage import Break
from maar.explain.changes import Change, Patch, Remedy, by_patch, fixed
from maar.explain.findings import Findings
from maar.explain.report import Advice
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.plugins.resourcequota.shortfalls import OverResourceQuota

_MOST_GUARANTEES = 4
_MOST_SIZES = 4096


def queue_remedies(findings: Findings) -> Iterator[Remedy]:
    yield from map(fixed, (*_access(findings), *_resource_quotas(findings)))
    yield from map(fixed, _namespace_queue_access(findings))
    yield from _caps(findings)
    yield from _group_caps(findings)
    yield from _guarantees(findings)


def _access(findings: Findings) -> Iterator[Change]:
    gang, queue = findings.gang, findings.gang.queue
    patch = partial(Patch, kinds.QUEUE, queue.name)
    if gang.namespace_queue and queue.resource is None:
        return
    if queue.resource is None:
        advice = Advice("queue", f'create queue "{queue.name}"')
        yield Change(advice, [patch({"metadata": {"name": queue.name}})])
        return
    if queue.resource.state is not QueueState.OPEN:
        yield _opening(queue)
    yield from _listings(gang)
    if queue.spec.dequeue_strategy == "fifo":
        summary = f'let gangs pass one another in queue "{queue.name}"'
        yield by_patch("strategy", summary, patch({"spec": {"dequeueStrategy": "traverse"}}))


def _namespace_queue_access(findings: Findings) -> Iterator[Change]:
    if (own := findings.gang.namespace_queue) is None:
        return
    patch, namespace = partial(Patch, kinds.NAMESPACE_QUEUE), findings.gang.namespace
    if (lineage := findings.cache.namespace_queues.lineage_of(own.name)) is None:
        metadata = {"namespace": namespace, "name": own.name.partition("/")[2]}
        advice = Advice("queue", f'create NamespaceQueue "{own.name}"')
        yield Change(advice, [patch(own.name, {"metadata": metadata})])
        return
    if lineage.reason is Break.NOT_ALLOWED:
        parent = findings.cache.queues.by_name[lineage.own[-1].parent]
        listing = (each for each in parent.resources if closed_to_namespace([each], namespace))
        patches = [_adding(each, keys.ALLOWED_NAMESPACES, namespace) for each in listing]
        if not parent.resources[0].takes_namespace_queues_of(namespace):
            spec = {"allowedNamespaces": [*parent.spec.allowed_namespaces, namespace]}
            patches.append(Patch(kinds.QUEUE, parent.name, {"spec": spec}))
        summary = f'let namespace "{namespace}" have NamespaceQueues in queue "{parent.name}"'
        yield by_patch("namespace", summary, *patches)
    if own.spec.dequeue_strategy == "fifo":
        summary = f'let gangs pass one another in queue "{own.name}"'
        yield by_patch(
            "strategy", summary, patch(own.name, {"spec": {"dequeueStrategy": "traverse"}})
        )


def _listings(gang: Gang) -> Iterator[Change]:
    path, namespace = gang.queue.resources, gang.namespace
    listing = [each for each in path if closed_to_namespace([each], namespace)]
    if listing:
        summary = f'let namespace "{namespace}" use queue "{gang.queue.name}"'
        patches = (_adding(each, keys.ALLOWED_NAMESPACES, namespace) for each in listing)
        yield by_patch("namespace", summary, *patches)
    name, key = gang.spec.priority_class, keys.ALLOWED_PRIORITY_CLASSES
    # To start a list would shut out every other class.
    if listing := [each for each in path if name and _leaves_out(each.listed(key), name)]:
        summary = f'let queue "{gang.queue.name}" use PriorityClass "{name}"'
        yield by_patch("queue", summary, *(_adding(each, key, name) for each in listing))


def _leaves_out(listed: frozenset[str] | None, name: str) -> bool:
    return listed is not None and name not in listed


def _adding(queue: api.Queue, annotation: str, name: str) -> Patch:
    listed = ",".join(sorted({*(queue.listed(annotation) or ()), name}))
    return Patch(kinds.QUEUE, queue.key, {"metadata": {"annotations": {annotation: listed}}})


def _opening(queue: Queue) -> Change:
    """A queue that its parent closed opens with it."""
    path = [each.resource for each in reversed(queue.path) if each.resource]
    closed = [each.metadata for each in path if each.state is not QueueState.OPEN]
    names = [each.name for each in closed if each.annotations.get(keys.CLOSED_BY_PARENT) != "true"]
    names = names or [queue.name]
    summary = "open " + " and ".join(f'queue "{name}"' for name in names)
    commands = tuple(shlex.join(["maar", "queue", "open", name]) for name in names)
    opened = {"status": {"state": QueueState.OPEN.value}}
    patches = [Patch(kinds.QUEUE, each.name, opened) for each in closed]
    return Change(Advice("open", summary, commands), patches)


def _caps(findings: Findings) -> Iterator[Remedy]:
    """From what this gang lacks, up to what would let in every gang that waits there."""
    for queue in findings.gang.charged.path:
        wanted = _wanted_below(findings, queue) if queue.capability else []
        for name, cap in queue.capability.items():
            if need := findings.need.get(name):
                used = queue.allocated.get(name, 0)
                amounts = [each.get(name, 0) for each in wanted]
                top = used + queue.inqueue.get(name, 0) + sum(amounts)
                step = math.gcd(need, *amounts)
                step *= (top - used) // step // _MOST_SIZES + 1
                first = used + need + max((cap - used - need) // step + 1, 0) * step
                if top > cap:
                    sizes = range(first, max(top, first) + step, step)
                    taken = partial(_taken, findings, queue, name)
                    yield Remedy(sizes, partial(_cap, queue, name), taken)


def _taken(findings: Findings, queue: Queue, name: str) -> int:
    return queue.allocated.get(name, 0) + findings.promised(queue, name)


def _wanted_below(findings: Findings, queue: Queue) -> list[Amounts]:
    wanted = []
    for gang in findings.cache.gangs.values():
        if queue in gang.charged.path and (gang.waiting or gang in gang.queue.pending):
            wanted.append(dict(gang.to_come))
            raise_to(wanted[-1], gang.asked)
    return wanted


def _cap(queue: Queue, name: str, amount: int) -> Change:
    """No queue may have a higher cap than one above it."""
    lower = [each for each in queue.path[::-1] if each.capability.get(name, amount) < amount]
    new, old = format_amount(name, amount), format_amount(name, queue.capability[name])
    summary = f'raise the cap of queue "{queue.name}" from {old} to {new} {name}'
    summary += "".join(f', and of "{each.name}" above it' for each in lower[-2::-1])
    body = {"spec": {"capability": {name: new}}}
    return by_patch(
        "cap", summary, *(Patch(kind_of_queue(each.name), each.name, body) for each in lower)
    )


def _group_caps(findings: Findings) -> Iterator[Remedy]:
    """From one more of its smallest pods, up to all of the gang beside those that wait there."""
    queue = findings.gang.queue
    wanted = _wanted_below(findings, queue) if queue.group_caps else []
    for group, caps in sorted(queue.group_caps.items()):
        used = findings.framework.group_caps.account(queue).used.get(group, {})
        for name, cap in caps.items():
            if need := findings.need.get(name):
                top = used.get(name, 0) + max(need, sum(each.get(name, 0) for each in wanted))
                sizes = (each[0].shape.requests.get(name, 0) for each in findings.pod_sets)
                step = math.gcd(need, cap, used.get(name, 0), *sizes)
                step *= max(top - cap, 0) // step // _MOST_SIZES + 1
                if top > cap:
                    amounts = range(cap + step, top + step, step)
                    yield Remedy(amounts, partial(_group_cap, queue, group, name))


def _group_cap(queue: Queue, group: str, name: str, amount: int) -> Change:
    caps = queue.group_caps | {group: queue.group_caps[group] | {name: amount}}
    new, old = format_amount(name, amount), format_amount(name, queue.group_caps[group][name])
    where = f'queue "{queue.name}" in node group "{group}"'
    text = json.dumps({k: format_amounts(each) for k, each in caps.items()}, separators=(",", ":"))
    patch = Patch(
        kinds.QUEUE, queue.name, {"metadata": {"annotations": {keys.NODE_GROUP_LIMITS: text}}}
    )
    return by_patch("cap", f"raise the cap of {where} from {old} to {new} {name}", patch)


def _guarantees(findings: Findings) -> Iterator[Remedy]:
    gang, queues = findings.gang, findings.cache.queues
    others = [each for each in queues.by_name.values() if each not in gang.queue.path]
    for key, each in queues.namespaced.items() if gang.charged.anchor else ():
        is_peer = each.anchor is gang.queue and key.startswith(f"{gang.namespace}/")
        others += [each] if is_peer and each not in gang.charged.path else []
    for name, need in sorted(findings.need.items()):
        # A parent's guarantee may not fall below those of its children.
        idle = [each for each in others if each.unused_guarantee(name) and not each.guarded]
        idle.sort(key=lambda each: (-each.unused_guarantee(name), each.name))
        for queue in idle[:_MOST_GUARANTEES]:
            amount = queue.guarantee[name]
            step = math.gcd(
                amount, need, *(b[0].shape.requests.get(name, 0) for b in findings.pod_sets)
            )
            step = max(step, amount // _MOST_SIZES)
            who = f'queue "{queue.name}"' if findings.may_name_queue(queue) else "another queue"
            lower = partial(_guarantee, queue, who, name, amount)
            yield Remedy(range(amount - step, -1, -step), lower)


def _guarantee(queue: Queue, who: str, name: str, before: int, amount: int) -> Change:
    new, old = format_amount(name, amount), format_amount(name, before)
    summary = f"lower the guarantee of {who} from {old} to {new} {name}"
    body = {"spec": {"guarantee": {"resource": {name: new}}}}
    return by_patch("guarantee", summary, Patch(kind_of_queue(queue.name), queue.name, body))


def _resource_quotas(findings: Findings) -> Iterator[Change]:
    cause = findings.diagnosis.cause
    raised: dict[str, Amounts] = {}
    for each in cause.shortfalls if isinstance(cause, OverResourceQuota) else ():
        raised.setdefault(each.quota, {})[each.resource] = each.hard + each.need - each.left
    for name, limits in raised.items():
        hard = format_amounts(limits)
        amounts = ", ".join(f"{amount} {resource}" for resource, amount in hard.items())
        summary = f'raise ResourceQuota "{name}" to {amounts}'
        key = object_key(findings.gang.namespace, name)
        patch = Patch(kinds.RESOURCE_QUOTA, key, {"spec": {"hard": hard}})
        followed = patch._replace(body={"status": {"hard": hard}})
        yield Change(Advice("resourceQuota", summary, (patch.command,)), [patch, followed])
