"""Says why a gang's pods do not fit on the nodes."""

from collections.abc import Iterator

import numpy as np

from maar.api.quantity import PODS, format_amount
from maar.scheduler.actions.placer import Placer
from maar.scheduler.actions.topology import Confinement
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
    confinement: Confinement | None,
) -> Wait:
    """Call it while the pods that did fit are still placed. Each node gets one reason."""
    nodes = cluster.nodes
    left = nodes.present.copy()
    counts: dict[str, int] = {}
    blocker = Blocker.NODES
    for verdict in _verdicts(cluster, placer, gang, pod, confinement):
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
    if confinement:
        summary = f"{confinement.preface} {summary}"
    task = f' of task "{pod.task}"' if pod.task else ""
    message = f"{summary}. For the next pod{task}: {details}"
    return Wait(blocker, message, Change.ROOM | Change.NODES, (pod.task, *sorted(reasons)))


def _verdicts(
    cluster: Cluster, placer: Placer, gang: Gang, pod: Pod, confinement: Confinement | None
) -> Iterator[Verdict]:
    nodes = cluster.nodes
    requests = sorted(pod.shape.requests.items(), key=lambda each: ("/" not in each[0], each))
    if confinement:
        yield Verdict(confinement.nodes, confinement.elsewhere)
    yield from placer.suitability(pod.shape).verdicts
    yield from placer.verdicts(pod)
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
