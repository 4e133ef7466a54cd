"""The claims, volumes and classes of the cluster, and which volumes are still to be had."""

from typing import TypeVar

from maar.scheduler.plugins.memo import Memo
from maar.scheduler.plugins.volumes.available import AvailableVolumes
from maar.scheduler.plugins.volumes.objects import Claim, Handle, StorageClass, Volume
from maar.scheduler.plugins.volumes.reach import Reach

K = TypeVar("K")
V = TypeVar("V")


class Groups(dict[K, dict[V, None]]):
    """Ordered sets by key, none of them empty."""

    def __missing__(self, _: K) -> dict[V, None]:
        return {}

    def include(self, key: K, member: V, sign: int) -> None:
        if sign > 0:
            self.setdefault(key, {})[member] = None
        else:
            del self[key][member]
            if not self[key]:
                del self[key]


class Catalog:
    def __init__(self, reach: Reach) -> None:
        self.claims: dict[str, Claim] = {}
        self.volumes: dict[str, Volume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.claims_naming: Groups[str, str] = Groups()
        """By a volume's name."""
        self._reach = reach
        self._volumes_naming: Groups[str, str] = Groups()
        self._available: Groups[str, str] = Groups()
        self._chosen: set[str] = set()
        self._index = Memo(self._index_available, lambda: reach.nodes.generations.labels)
        self._indexed = self._index.results

    def put_claim(self, key: str, new: Claim | None) -> None:
        old = self.claims.pop(key, None)
        if new:
            self.claims[key] = new
        for claim, sign in ((old, -1), (new, 1)):
            if claim and claim.volume_name:
                self.claims_naming.include(claim.volume_name, key, sign)
                self._mark(claim.volume_name)

    def put_volume(self, name: str, new: Volume | None) -> None:
        old = self.volumes.pop(name, None)
        if new:
            self.volumes[name] = new
        for volume, sign in ((old, -1), (new, 1)):
            if volume and volume.claim_key:
                self._volumes_naming.include(volume.claim_key, name, sign)
            if volume and volume.is_available:
                self._available.include(volume.class_name, name, sign)
        if old and (available := self._indexed.get(old.class_name)):
            available.mark(name, free=False)
        if new and new.is_available:
            self._indexed.pop(new.class_name, None)

    def choose(self, name: str, sign: int) -> None:
        """Keeps the volume from other claims, or gives it back."""
        if sign > 0:
            self._chosen.add(name)
        else:
            self._chosen.discard(name)
        self._mark(name)

    def available(self, class_name: str) -> AvailableVolumes | None:
        if class_name not in self._available:
            self._indexed.pop(class_name, None)
            return None
        return self._index(class_name)

    def reserved_for(self, claim: Claim) -> Volume | None:
        """A volume that names the claim is the only one that the claim can match."""
        volumes = (self.volumes[name] for name in sorted(self._volumes_naming[claim.key]))
        suitable = (each for each in volumes if each.can_hold(claim.demand))
        return next((each for each in suitable if each.is_meant_for(claim)), None)

    def class_of(self, claim: Claim) -> StorageClass | None:
        return self.classes.get(claim.demand.class_name)

    def is_delayed(self, claim: Claim) -> bool:
        """Whether it is for the scheduler to find the claim a volume."""
        storage_class = self.class_of(claim)
        return bool(storage_class and storage_class.waits_for_consumer and not claim.volume_name)

    def handle_of(self, key: str) -> Handle | None:
        """A claim that has no volume yet stands for one of its class's driver."""
        claim = self.claims.get(key)
        if claim and (volume := self.volumes.get(claim.volume_name)):
            return volume.handle
        storage_class = claim and self.class_of(claim)
        return Handle(storage_class.driver, f"for claim {key}") if storage_class else None

    def _index_available(self, class_name: str) -> AvailableVolumes:
        volumes = [self.volumes[name] for name in self._available[class_name]]
        return AvailableVolumes(self._reach, volumes, self._is_free)

    def _is_free(self, name: str) -> bool:
        """The watch of claims may be ahead of that of volumes."""
        is_bound = any(self.claims[key].is_bound for key in self.claims_naming[name])
        return name not in self._chosen and not is_bound

    def _mark(self, name: str) -> None:
        volume = self.volumes.get(name)
        if volume and volume.is_available and (available := self._indexed.get(volume.class_name)):
            available.mark(name, free=self._is_free(name))
