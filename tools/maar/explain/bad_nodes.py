"""The nodes that a gang uses last, and why."""

from collections.abc import Iterator

from maar.api import keys, kinds
from maar.explain.report import AvoidedNode
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.snapshot.snapshot import Snapshot

_MOST_NODES = 20


def avoided_nodes(snapshot: Snapshot, gang_key: str, now: float) -> tuple[AvoidedNode, ...]:
    """From the stored histories alone, so that a gang that runs needs no replay."""
    group = snapshot.of(kinds.POD_GROUP).get(gang_key)
    histories = snapshot.of(kinds.NODE_FAILURE_HISTORY)
    if not group or not (
        histories or keys.FAILED_NODES in (group["metadata"].get("annotations") or ())
    ):
        return ()
    few = {kinds.NODE_FAILURE_HISTORY: histories, kinds.POD_GROUP: {gang_key: group}}
    cache = Snapshot(few, snapshot.settings).scheduler(now=now).cache
    cache.node_failures.advance(now)
    found = (e for e in _avoided(cache, cache.gangs[gang_key]) if e.name in snapshot.of(kinds.NODE))
    return tuple(found)[:_MOST_NODES]


def _avoided(cache: Cache, gang: Gang) -> Iterator[AvoidedNode]:
    failures = cache.node_failures
    own = failures.failed_nodes(gang)
    yield from (AvoidedNode(node, "a pod of this job failed there first") for node in sorted(own))
    for node in sorted(failures.doubtful_nodes(gang.namespace) - own):
        found = (
            s for s in failures.by_node[node].suspicions if s.namespace in ("", gang.namespace)
        )
        if suspicion := next(found, None):
            yield AvoidedNode(node, f"it is suspect: {suspicion.message}", suspicion.until)
        else:
            yield AvoidedNode(node, "several jobs of this namespace have just failed there")
