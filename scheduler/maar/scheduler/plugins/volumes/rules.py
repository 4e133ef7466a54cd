"""Kubernetes' rules about volumes: restrictions, binding, zones and attach limits."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from maar.config.arguments import PredicatesArguments
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import MAX_SCORE, FilterPlugin, Score, ScorePlugin
from maar.scheduler.plugins.volumes.delayed import DelayedClaims
from maar.scheduler.plugins.volumes.mounts import Mounts, mounts_of
from maar.scheduler.plugins.volumes.objects import Claim, claim_phrase
from maar.scheduler.plugins.volumes.storage import Storage

# Outweighs the other preferences at their usual weights.
_FAILURE_PENALTY = 100 * MAX_SCORE


class VolumeRules(FilterPlugin, ScorePlugin):
    hints = EventType.STORAGE | EventType.FREED | EventType.NODES
    rules_out_new_nodes = True

    def __init__(self, cache: Cache, arguments: PredicatesArguments) -> None:
        self.binds_claims = arguments.volume_binding
        self._arguments = arguments
        self._storage = cache.tracker(Storage)
        self._catalog = self._storage.catalog
        self._reach = self._storage.reach
        self._delayed = DelayedClaims(self._storage)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return any(mounts_of(pod.view) is not None for pod in pods)

    def filter_key(self, pod: Pod) -> Hashable | None:
        if (mounts := mounts_of(pod.view)) is None:
            return None
        claims = tuple(self._claim_key(pod, key, own) for key, own in mounts.claims.items())
        return claims, mounts.disks, mounts.handles

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        if (mounts := mounts_of(pod.view)) is None:
            return
        if fault := self._fault(pod, mounts) or self._exclusive_use(mounts):
            yield Verdict(self._reach.nowhere(), fault, Reason.VOLUMES)
            return
        yield from self._disk_conflicts(mounts)
        yield from self._reach_of_volumes(mounts)
        if self.binds_claims:
            yield from self._delayed.verdicts(mounts.claims)
        if self._arguments.volume_limits:
            handles = filter(None, map(self._catalog.handle_of, mounts.claims))
            yield from self._storage.attachments.verdicts([*handles, *mounts.handles])

    def can_mount(self, pod: Pod, node: Node) -> bool:
        """For a placed pod whose claims are bound."""
        mounts = mounts_of(pod.view)
        return mounts is None or (
            not self._fault(pod, mounts)
            and all(verdict.allowed[node.index] for verdict in self._reach_of_volumes(mounts))
        )

    def shared_labels(self, pods: Sequence[Pod]) -> list[str]:
        unbound = self._storage.delayed(_claim_keys(pods)) if self.binds_claims else []
        if not unbound or (gang := pods[0].gang) is None:
            return []
        uses = Counter(_claim_keys(gang.waiting.values()))
        shared = (claim for claim in unbound if uses[claim.key] > 1)
        alike = {claim.demand: claim for claim in shared}.values()
        return sorted({label for claim in alike for label in self._delayed.settled_labels(claim)})

    def score_key(self, pod: Pod) -> Hashable | None:
        if not self._storage.failures or (mounts := mounts_of(pod.view)) is None:
            return None
        return tuple(key for key in mounts.claims if key in self._storage.failures) or None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        """A claim that could not be provisioned tries the other nodes before that one again."""
        score, mounts = np.zeros(len(feasible)), mounts_of(pod.view)
        for key in mounts.claims if mounts else ():
            for node, count in self._storage.failures.get(key, {}).items():
                score -= self._reach.named([node]) * count * _FAILURE_PENALTY
        return score

    def _claims(self, keys: Iterable[str]) -> Iterator[Claim]:
        return filter(None, map(self._catalog.claims.get, keys))

    def _claim_key(self, pod: Pod, key: str, is_ephemeral: bool) -> Hashable:
        """New ephemeral volumes of one template differ in nothing but their names."""
        claim = self._catalog.claims.get(key)
        if not (is_ephemeral and claim) or self._claim_fault(pod, key, is_ephemeral):
            return key
        is_tied = claim.volume_name or claim.selected_node or self._catalog.reserved_for(claim)
        return key if is_tied else (claim.demand, claim.source)

    def _fault(self, pod: Pod, mounts: Mounts) -> str:
        """What keeps the pod from every node, until somebody sees to one of its claims."""
        faults = (self._claim_fault(pod, *each) for each in mounts.claims.items())
        return next(filter(None, faults), "")

    def _claim_fault(self, pod: Pod, key: str, is_ephemeral: bool) -> str:
        claim = self._catalog.claims.get(key)
        if claim is None and is_ephemeral:
            return f"{claim_phrase(key)} of an ephemeral volume has not been created yet"
        if claim is None:
            return f"{claim_phrase(key)} does not exist"
        if is_ephemeral and claim.controller_uid != pod.view.metadata.uid:
            return f"{claim} has the name of the pod's ephemeral volume, but is not the pod's own"
        return self._binding_fault(claim) if self.binds_claims else ""

    def _binding_fault(self, claim: Claim) -> str:
        class_name = claim.demand.class_name
        if claim.is_deleting:
            return f"{claim} is being deleted"
        if claim.is_lost:
            return f'{claim} has lost its volume "{claim.volume_name}"'
        if claim.is_bound and claim.volume_name not in self._catalog.volumes:
            return f'{claim} is bound to the volume "{claim.volume_name}", which does not exist'
        if claim.is_bound or self._catalog.is_delayed(claim):
            return ""
        if claim.volume_name:
            return f'{claim} is not bound to its volume "{claim.volume_name}" yet'
        if class_name and class_name not in self._catalog.classes:
            return f'{claim} is not bound, and its class "{class_name}" does not exist'
        why = f'its class "{class_name}" binds immediately' if class_name else "it has no class"
        return f"{claim} is not bound yet ({why})"

    def _reach_of_volumes(self, mounts: Mounts) -> Iterator[Verdict]:
        for claim in self._claims(mounts.claims):
            if volume := self._catalog.volumes.get(claim.volume_name):
                if self.binds_claims:
                    reason = f"outside the node affinity of the volume of {claim}"
                    yield Verdict(self._reach.mask(volume.topology), reason)
                if self._arguments.volume_zone and volume.zones:
                    reason = f"outside the zone of the volume of {claim}"
                    yield Verdict(self._reach.in_zones(volume.zones), reason)

    def _exclusive_use(self, mounts: Mounts) -> str:
        for claim in self._claims(mounts.claims):
            is_exclusive = "ReadWriteOncePod" in claim.demand.access_modes
            if is_exclusive and any(node.view for _, node in self._storage.users[claim.key]):
                return f"{claim} is ReadWriteOncePod, and another pod uses it"
        return ""

    def _disk_conflicts(self, mounts: Mounts) -> Iterator[Verdict]:
        users = self._storage.disk_users
        for disk in sorted(mounts.disks):
            conflicts = [*users[disk._replace(is_shared=False)]]
            if not disk.is_shared:
                conflicts += users[disk._replace(is_shared=True)]
            kind, name, *_ = disk.identity
            busy = self._reach.named(node.name for _, node in conflicts)
            yield Verdict(~busy, f'another pod there has the {kind} "{name}"')


def _claim_keys(pods: Iterable[Pod]) -> Iterator[str]:
    mounts = filter(None, (mounts_of(pod.view) for pod in pods))
    return (key for each in mounts for key in each.claims)
