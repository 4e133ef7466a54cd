"""Says why a gang's pods do not fit on the nodes."""

from collections.abc import Iterator

import numpy as np

from maar.api.quantity import PODS, format_amount
from maar.scheduler.actions.members import Batch
from maar.scheduler.actions.placer import Placer, Search
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.nodes import Nodes
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.cluster.waits import Blocker, Change, Wait
from maar.scheduler.plugins.base import Verdict

_MOST_REASONS = 8


def explain_shortfall(
    cluster: Cluster,
    placer: Placer,
    gang: Gang,
    pod: Pod,
    *,
    summary: str,
    search: Search,
) -> Wait:
    """Call it while the pods that did fit are still placed. Each node gets one reason."""
    nodes = cluster.nodes
    left = nodes.present.copy()
    counts: dict[str, int] = {}
    blocker = Blocker.NODES
    for verdict in _verdicts(cluster, placer, gang, pod, search):
        if count := int(np.count_nonzero(left & ~verdict.allowed)):
            counts[verdict.reason] = counts.get(verdict.reason, 0) + count
            left &= verdict.allowed
            blocker = verdict.blocker if blocker is Blocker.NODES else blocker
    reasons = sorted(counts, key=lambda reason: -counts[reason])[:_MOST_REASONS]
    details = "; ".join(f"{_count(counts[reason], 'node')}: {reason}" for reason in reasons)
    if not nodes.present.any():
        details = "the cluster has no nodes"
    elif too_large := _too_large(nodes, pod):
        details = f"no node is large enough for {too_large}"
        reasons = [details]
    task = f' of task "{pod.task}"' if pod.task else ""
    message = f"{summary}. For the next pod{task}: {details}"
    return Wait(blocker, message, Change.ROOM | Change.NODES, (pod.task, *sorted(reasons)))


def is_hopeless(nodes: Nodes, placer: Placer, gang: Gang, batches: list[Batch]) -> bool:
    """Whether the minimum would be too much even if every other gang ended."""
    possible: dict[str, int] = {}
    for batch in batches:
        shape = batch[0].shape
        at = np.flatnonzero(placer.suitability(shape).allowed)
        slots = np.minimum.reduce(
            [
                (nodes.allocatable[name][at] - nodes.foreign[name][at]) // amount
                for name, amount in shape.requests.items()
            ]
        )
        count = min(int(slots.clip(0, len(batch)).sum()), len(batch))
        possible[batch[0].task] = possible.get(batch[0].task, 0) + count
    return sum(possible.values()) < (gang.missing or 1) or any(
        possible.get(task, 0) < count for task, count in gang.missing_by_task.items()
    )


def _verdicts(
    cluster: Cluster, placer: Placer, gang: Gang, pod: Pod, search: Search
) -> Iterator[Verdict]:
    nodes = cluster.nodes
    requests = sorted(pod.shape.requests.items(), key=lambda each: ("/" not in each[0], each))
    yield from placer.suitability(pod.shape).verdicts
    yield from placer.verdicts(pod)
    if search.within is not None:
        yield Verdict(search.within, "outside the gang's topology domain")
    for name, amount in requests:
        roomy = nodes.allocatable[name] - nodes.used[name] >= amount
        short = f"less than {format_amount(name, amount)} {name} free"
        yield Verdict(roomy, "too many pods" if name == PODS else short)
    unheld = np.logical_and.reduce([nodes.free(name) >= amount for name, amount in requests])
    for hold in cluster.holds.in_force:
        elsewhere = np.ones(nodes.size, np.bool_)
        elsewhere[[node.index for _, node, _ in hold.spots]] = False
        # Tenants read each other's names nowhere.
        who = hold.gang.key if hold.gang.namespace == gang.namespace else "another gang"
        yield Verdict(unheld | elsewhere, f"the room is held for {who}, {hold.purpose.value}")


def _too_large(nodes: Nodes, pod: Pod) -> str:
    for name, amount in pod.shape.requests.items():
        if (largest := int(nodes.allocatable[name].max())) < amount:
            has = f"the largest has {format_amount(name, largest)}" if largest else "none has any"
            return f"{format_amount(name, amount)} {name} ({has})"
    return ""


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
