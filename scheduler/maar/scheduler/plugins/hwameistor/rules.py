"""A pod goes where its HwameiStor volumes are, and where its new ones have room."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from maar.api import kinds
from maar.api.kinds import Kind, Object
from maar.api.quantity import format_amount
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import MAX_SCORE, FilterPlugin, Score, ScorePlugin
from maar.scheduler.plugins import hwameistor
from maar.scheduler.plugins.hwameistor.pools import (
    DISK,
    LVM,
    POOL_CLASSES,
    Measure,
    Pools,
    Stock,
    disk_type_of,
    stock_of,
)
from maar.scheduler.plugins.hwameistor.replicas import SKIP_AFFINITY, replica_count, replica_nodes
from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.volumes.mounts import mounts_of
from maar.scheduler.plugins.volumes.objects import Claim, StorageClass, claim_phrase
from maar.scheduler.plugins.volumes.storage import Storage

_MIGRATION = "hwameistor.io/volume-migrate-state"
_CACHED_SHAPES = 32

_Claims = list[tuple[Claim, StorageClass]]


class HwameiStor(FilterPlugin, ScorePlugin):
    hints = EventType.STORAGE | EventType.FREED | EventType.NODES
    rules_out_new_nodes = True

    def __init__(self, cache: Cache) -> None:
        self._nodes = cache.nodes
        self._objects = cache.objects
        self._crds = cache.objects[kinds.CRD]
        self._storage = cache.tracker(Storage)
        self._pools = cache.tracker(Pools)
        self._reach = self._storage.reach
        generations = cache.nodes.generations
        self._replica_nodes = Memo(replica_nodes, lambda: generations.predicates, _CACHED_SHAPES)

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return hwameistor.HWAMEISTOR_CRD in self._crds

    def filter_key(self, pod: Pod) -> Hashable | None:
        keys = (claim.volume_name or (claim.demand, claim.source) for claim, _ in self._claims(pod))
        return tuple(keys) or None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        claims = self._claims(pod)
        for claim, storage_class in claims:
            if claim.is_bound and storage_class.provisioner == LVM:
                yield from self._existing_lvm(claim)
            elif claim.is_bound:
                yield from self._existing_disk(claim)
        if new := self._new(claims, LVM):
            yield from self._new_lvm(pod, new)
        if new := self._new(claims, DISK):
            yield from self._new_disks(new)

    def score_key(self, pod: Pod) -> Hashable | None:
        return self.filter_key(pod)

    def score(self, pod: Pod, feasible: Mask) -> Score:
        """The less of a pool's free room the new LVM volumes take, the better."""
        parts = [
            1 - claim.demand.size / np.maximum(self._pools.free(stock_of(each)), claim.demand.size)
            for claim, each in self._new(self._claims(pod), LVM)
        ]
        return MAX_SCORE * sum(parts, 0.0) / max(len(parts), 1)

    def _claims(self, pod: Pod) -> _Claims:
        if hwameistor.HWAMEISTOR_CRD not in self._crds or not (mounts := mounts_of(pod.view)):
            return []
        catalog = self._storage.catalog
        claims = filter(None, map(catalog.claims.get, mounts.claims))
        classed = ((claim, catalog.class_of(claim)) for claim in claims)
        return [
            (claim, each) for claim, each in classed if each and each.provisioner in (LVM, DISK)
        ]

    def _new(self, claims: _Claims, driver: str) -> _Claims:
        """A claim that has its node is counted there already."""
        return [
            (claim, each)
            for claim, each in claims
            if each.provisioner == driver
            and not (
                claim.volume_name or claim.selected_node or claim.key in self._storage.bindings
            )
        ]

    def _existing_lvm(self, claim: Claim) -> Iterator[Verdict]:
        volume = self._volume_of(claim, hwameistor.LVM_VOLUME)
        config = volume.get("spec", {}).get("config")
        if not config:
            yield self._refusal(f"{claim} has no LocalVolume with replicas")
        elif volume["metadata"].get("annotations", {}).get(_MIGRATION) == "migrateStarted":
            yield self._refusal(f"the volume of {claim} is being migrated")
        else:
            hosts = self._reach.named(each["hostname"] for each in config["replicas"] or ())
            yield Verdict(hosts, f"no replica of the volume of {claim}")
            yield Verdict(self._pools.known[LVM].column > 0, "no LocalStorageNode")
            in_use = {node.name for _, node in self._storage.users[claim.key]}
            published = volume.get("status", {}).get("publishedNode")
            if nodes := {published} if published else in_use:
                yield Verdict(self._reach.named(nodes), f"{claim} is in use on another node")

    def _existing_disk(self, claim: Claim) -> Iterator[Verdict]:
        volume = self._volume_of(claim, hwameistor.DISK_VOLUME)
        if nodes := _accessible_from(volume):
            yield Verdict(self._reach.named(nodes[:1]), f"the disk of {claim} is on another node")
            yield Verdict(self._pools.ready[DISK].column > 0, "no ready LocalDiskNode")
        else:
            yield self._refusal(f"{claim} has no LocalDiskVolume on a node")

    def _new_lvm(self, pod: Pod, claims: _Claims) -> Iterator[Verdict]:
        need: Counter[Stock] = Counter()
        for claim, storage_class in claims:
            stock = stock_of(storage_class)
            if stock.pool_class not in POOL_CLASSES:
                yield self._refusal(
                    f'the class "{storage_class.name}" of {claim} needs a poolClass:'
                    f" one of {', '.join(POOL_CLASSES)}"
                )
                return
            need[stock] += claim.demand.size
            need[Stock(stock.pool_class, Measure.VOLUMES)] += 1
            yield from self._beside_source(claim)
        verdicts = [Verdict(self._pools.ready[LVM].column > 0, "no ready LocalStorageNode")]
        for stock, amount in need.items():
            verdicts.append(Verdict(self._pools.free(stock) >= amount, _shortage(stock, amount)))
        yield from verdicts
        roomy = np.logical_and.reduce([verdict.allowed for verdict in verdicts])
        for claim, storage_class in claims:
            if (count := replica_count(storage_class)) > 1:
                yield from self._room_for_replicas(pod, claim, count, roomy)

    def _room_for_replicas(
        self, pod: Pod, claim: Claim, count: int, roomy: Mask
    ) -> Iterator[Verdict]:
        metadata = self._objects[kinds.VOLUME_CLAIM][claim.key]["metadata"]
        if metadata.get("annotations", {}).get(SKIP_AFFINITY) != "true":
            roomy = roomy & self._replica_nodes(self._nodes, pod.shape)
        if np.count_nonzero(roomy) < count:
            reason = f"too few other nodes have room for the {count} replicas of {claim}"
            yield Verdict(self._reach.nowhere(), reason)

    def _beside_source(self, claim: Claim) -> Iterator[Verdict]:
        """HwameiStor makes a copy only where the original is."""
        kind, key = claim.source
        if kind == kinds.VOLUME_CLAIM.name:
            source, original = claim_phrase(key), self._storage.catalog.claims.get(key)
            found = self._volume_of(original, hwameistor.LVM_VOLUME) if original else {}
            is_ready = found.get("status", {}).get("state") == "Ready"
        elif kind == hwameistor.VOLUME_SNAPSHOT.name:
            source = f'snapshot "{kinds.split_key(key)[1]}"'
            status = self._objects[hwameistor.VOLUME_SNAPSHOT].get(key, {}).get("status", {})
            content = status.get("boundVolumeSnapshotContentName", "")
            found = self._objects[hwameistor.LVM_SNAPSHOT].get(content, {})
            is_ready = bool(found and status.get("readyToUse"))
        else:
            return
        if is_ready:
            nodes = self._reach.named(_accessible_from(found))
            yield Verdict(nodes, f"{source}, the source of {claim}, is on another node")
        else:
            yield self._refusal(f"{source}, the source of {claim}, is not ready")

    def _new_disks(self, claims: _Claims) -> Iterator[Verdict]:
        yield Verdict(self._pools.ready[DISK].column > 0, "no ready LocalDiskNode")
        sizes: dict[str, list[int]] = {}
        for claim, storage_class in claims:
            if not (disk_type := disk_type_of(storage_class)):
                yield self._refusal(f'the class "{storage_class.name}" of {claim} needs a diskType')
                return
            sizes.setdefault(disk_type, []).append(claim.demand.size)
        for disk_type, each in sizes.items():
            wanted = ", ".join(format_amount("storage", size) for size in sorted(each))
            reason = f"too few available {disk_type} disks for volumes of {wanted}"
            yield Verdict(self._pools.has_disks(disk_type, each), reason)

    def _volume_of(self, claim: Claim, kind: Kind) -> Object:
        volume = self._storage.catalog.volumes.get(claim.volume_name)
        return self._objects[kind].get(volume.handle.name, {}) if volume and volume.handle else {}

    def _refusal(self, reason: str) -> Verdict:
        return Verdict(self._reach.nowhere(), reason, Reason.VOLUMES)


def _accessible_from(body: Object) -> list[str]:
    return body.get("spec", {}).get("accessibility", {}).get("nodes") or []


def _shortage(stock: Stock, amount: int) -> str:
    if stock.measure is Measure.VOLUMES:
        return f"too many volumes in HwameiStor's {stock.pool_class} pool"
    pool = "thin pool" if stock.measure is Measure.THIN_BYTES else "pool"
    size = format_amount("storage", amount)
    return f"less than {size} free in HwameiStor's {stock.pool_class} {pool}"
