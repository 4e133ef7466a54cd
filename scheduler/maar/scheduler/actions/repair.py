"""Keeps a gang that lost a member from losing that member's room too."""

from maar.api.quantity import add_to
from maar.scheduler.cluster.holds import Hold, Purpose
from maar.scheduler.cluster.nodes import Node
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.state import Cluster

# Long enough for a controller to make the replacement.
_REPLACEMENT_SECONDS = 10


def hold_for_replacement(cluster: Cluster, lost: Pod, node: Node) -> None:
    gang = lost.gang
    if not (gang and gang.group and gang.placed and gang.missing and node.view):
        return
    old = cluster.holds.by_gang.get(gang)
    if old and old.purpose is not Purpose.REPLACEMENT:
        return
    spots, quota = (old.spots, dict(old.quota)) if old else ([], {})
    # A gang with minResources has a claim on the quota already.
    if not gang.terms.resources:
        add_to(quota, lost.shape.requests)
    spots = [*spots, (lost, node, lost.shape.requests)]
    expires_at = cluster.now + _REPLACEMENT_SECONDS
    cluster.holds.put(Hold(gang, Purpose.REPLACEMENT, spots, quota, expires_at))
