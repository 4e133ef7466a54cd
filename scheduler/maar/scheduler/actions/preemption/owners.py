"""Pods that other pods own. The garbage collector deletes them with their owner."""

from maar.api import kinds
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod, PodState


class Owners(Tracker):
    def __init__(self, cache: Cache) -> None:
        self._owned: dict[tuple[str, str], dict[Pod, None]] = {}
        """By the owner's namespace and uid."""

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        metadata = pod.view.metadata
        for uid in {each.uid for each in metadata.owner_references if each.kind == kinds.POD.name}:
            owned = self._owned.setdefault((metadata.namespace, uid), {})
            if sign > 0:
                owned[pod] = None
                continue
            owned.pop(pod, None)
            if not owned:
                del self._owned[metadata.namespace, uid]

    def dependents(self, pod: Pod) -> list[Pod]:
        """The placed pods that end with it, also through other owners."""
        if not self._owned:
            return []
        found, seen = [pod], {pod}
        for owner in found:
            owned = self._owned.get((owner.view.metadata.namespace, owner.view.metadata.uid), {})
            found += sorted(owned.keys() - seen, key=lambda each: each.key)
            seen.update(owned)
        return [each for each in found[1:] if each.state is PodState.PLACED]
