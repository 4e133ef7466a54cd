"""A simulated node that goes down or returns: what its kubelet and the node controller write."""

from typing import NamedTuple

import msgspec

from maar.api.keys import SIMULATED_FAILURE
from maar.api.kinds import Object
from maar.api.times import format_time
from maar.api.views import NodeView, Taint
from maar.pods.simulated import SHUTDOWN, UNREACHABLE

_MARK = "simulated"
"""In the message of a Ready condition that the simulator wrote, and so may take back."""


class _Outage(NamedTuple):
    ready: str
    reason: str
    taint: Taint | None


_OUTAGES = {
    SHUTDOWN: _Outage(
        "False", "KubeletNotReady", Taint("node.kubernetes.io/not-ready", effect="NoSchedule")
    ),
    UNREACHABLE: _Outage(
        "Unknown", "NodeStatusUnknown", Taint("node.kubernetes.io/unreachable", effect="NoSchedule")
    ),
}
_OVER = _Outage("True", "KubeletReady", None)


class NodePatch(NamedTuple):
    patch: Object
    subresource: str = ""


def outage_of(node: NodeView) -> str:
    """SHUTDOWN, UNREACHABLE or nothing. Any other value is ignored."""
    asked = node.metadata.annotations.get(SIMULATED_FAILURE, "")
    return asked if asked in _OUTAGES else ""


def next_patch(node: NodeView, now: float) -> NodePatch | None:
    """None once the node looks as its annotation asks."""
    outage = _OUTAGES.get(outage_of(node), _OVER)
    ready = next((each for each in node.status.conditions if each.type == "Ready"), None)
    is_marked = ready is not None and ready.message == _MARK
    if outage is _OVER and not is_marked:
        return None
    own = [each.taint for each in _OUTAGES.values()]
    taints = [each for each in node.spec.taints if each not in own or each == outage.taint]
    if outage.taint and outage.taint not in taints:
        taints.append(outage.taint)
    # The mark comes before the taint and goes after it, so that no taint is left behind.
    if is_marked and tuple(taints) != node.spec.taints:
        version = {"resourceVersion": node.metadata.resource_version}
        return NodePatch({"metadata": version, "spec": {"taints": msgspec.to_builtins(taints)}})
    if ready and is_marked and ready.status == outage.ready:
        return None
    condition = {"type": "Ready", "status": outage.ready, "reason": outage.reason}
    condition |= {"message": _MARK if outage.taint else "", "lastTransitionTime": format_time(now)}
    return NodePatch({"status": {"conditions": [condition]}}, "status")
