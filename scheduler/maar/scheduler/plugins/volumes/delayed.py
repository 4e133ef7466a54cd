"""Where a pod's WaitForFirstConsumer claims can get their volumes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from maar.api.quantity import format_amount
from maar.api.selectors import equal_to
from maar.scheduler.cache import references
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.plugins.volumes.attachments import drivers_of
from maar.scheduler.plugins.volumes.available import NO_VOLUME
from maar.scheduler.plugins.volumes.objects import Claim, StorageClass
from maar.scheduler.plugins.volumes.storage import Binding, Storage

_HOSTNAME = "kubernetes.io/hostname"


class DelayedClaims:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._catalog = storage.catalog
        self._reach = storage.reach
        self._objects = storage.cache.objects

    def verdicts(self, keys: Iterable[str]) -> Iterator[Verdict]:
        claims = []
        for claim in self._storage.delayed(keys):
            if binding := self._storage.bindings.get(claim.key):
                yield self._beside(binding)
            else:
                claims.append(claim)
        matched = {
            match.claim.key: match.places != NO_VOLUME for match in self._storage.matches(claims)
        }
        size = self._reach.nodes.size
        taken: defaultdict[str, Ints] = defaultdict(lambda: np.zeros(size, np.int64))
        for claim in claims:
            existing = matched.get(claim.key, self._reach.nowhere())
            for allowed, reason in self._provisioning(claim, taken[claim.demand.class_name]):
                yield Verdict(allowed | existing, reason)
            if claim.selected_node is None:
                taken[claim.demand.class_name] += ~existing * claim.demand.size

    def settled_labels(self, claim: Claim) -> set[str]:
        """Those in which the first pod that uses the claim binds the others."""
        available = self._catalog.available(claim.demand.class_name)
        topologies = {volume.topology for volume in available.volumes} if available else ()
        labels = {each.key for topology in topologies for term in topology for each in term}
        storage_class = self._catalog.classes[claim.demand.class_name]
        if storage_class.provisioner and not claim.spans_nodes:
            labels.add(_HOSTNAME)
        elif storage_class.provisioner:
            for node in self._objects[references.CSI_NODE]:
                labels.update(self._topology_keys(storage_class, node))
        return labels

    def _provisioning(self, claim: Claim, taken: Ints) -> Iterator[tuple[Mask, str]]:
        storage_class = self._catalog.classes[claim.demand.class_name]
        of_class = f'of class "{storage_class.name}"'
        if (node := claim.selected_node) is not None:
            yield self._reach.named([node]), f"{claim} is being provisioned for node {node}"
        if not storage_class.provisioner:
            yield self._reach.nowhere(), f"no available volume {of_class} suits {claim}"
            return
        external = f"outside the allowedTopologies {of_class}, for {claim}"
        yield self._reach.mask(storage_class.topology), external
        driver = self._objects[references.CSI_DRIVER].get(storage_class.provisioner)
        if driver and driver["spec"].get("storageCapacity"):
            besides = taken if node is None else None
            size = format_amount("storage", claim.demand.size)
            short = f"less than {size} {of_class} free for {claim}"
            yield self._storage.capacities.room_for(claim.demand, besides=besides), short

    def _beside(self, binding: Binding) -> Verdict:
        """For a further pod of a claim whose volume is chosen, and not bound yet."""
        claim, first = binding.claim, self._reach.nodes.by_name.get(binding.node)
        if binding.volume:
            reason = f"out of reach of the volume for {claim}, which another pod shares"
            return Verdict(self._reach.mask(binding.volume.topology), reason)
        if not (claim.spans_nodes and first and first.view):
            reason = f"{claim} is for one node, and another pod that uses it is elsewhere"
            return Verdict(self._reach.named([binding.node]), reason)
        # The volume will reach this much at least. It is checked again once it exists.
        storage_class = self._catalog.classes[claim.demand.class_name]
        labels, keys = first.view.metadata.labels, self._topology_keys(storage_class, first.name)
        segment = equal_to({key: labels[key] for key in keys if key in labels})
        reason = f"outside the topology of {claim}, which another pod shares"
        return Verdict(self._reach.mask((segment,)), reason)

    def _topology_keys(self, storage_class: StorageClass, node: str) -> list[str]:
        drivers = drivers_of(self._objects[references.CSI_NODE].get(node))
        ours = (each for each in drivers if each["name"] == storage_class.driver)
        return next(ours, {}).get("topologyKeys") or []
