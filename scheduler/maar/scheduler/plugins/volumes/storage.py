"""The account of the cluster's storage: who uses what, and what was chosen for unbound claims."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.scheduler.cache import references
from maar.scheduler.cache.arrays import Ints
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.plugins.volumes.attachments import Attachments
from maar.scheduler.plugins.volumes.available import NO_VOLUME
from maar.scheduler.plugins.volumes.capacity import Capacities
from maar.scheduler.plugins.volumes.catalog import Catalog, Groups
from maar.scheduler.plugins.volumes.mounts import Disk, mounts_of
from maar.scheduler.plugins.volumes.objects import (
    Claim,
    Handle,
    Volume,
    read_claim,
    read_class,
    read_volume,
)
from maar.scheduler.plugins.volumes.promises import Promises
from maar.scheduler.plugins.volumes.reach import Reach


@dataclass(slots=True, eq=False)
class Binding:
    """What an unbound claim is to get. It stands while a placed pod uses it, or it is pinned."""

    claim: Claim
    node: str
    """Where the first of its pods was placed."""
    volume: Volume | None
    """None when one is to be provisioned."""
    pins: int = 0
    written_over: str | None = None
    """Once it is written: the version of the claim or volume that came before."""


@dataclass(frozen=True, slots=True)
class Match:
    """The existing volume that a claim would get on each node."""

    claim: Claim
    volumes: list[Volume]
    places: Ints
    """By node, a place in `volumes`, or NO_VOLUME."""


class Storage:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.reach = Reach(cache.nodes)
        self.catalog = Catalog(self.reach)
        self.promises = Promises(cache.nodes)
        self.capacities = Capacities(self.reach, self.promises)
        self.attachments = Attachments(self.reach)
        self.users: Groups[str, tuple[Pod, Node]] = Groups()
        """By claim."""
        self.disk_users: Groups[Disk, tuple[Pod, Node]] = Groups()
        self.bindings: dict[str, Binding] = {}
        self.failures: dict[str, Counter[str]] = {}
        """By unbound claim, how often it could not be provisioned for each node."""
        self._attachments_of: Groups[str, tuple[str, str, str]] = Groups()

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if (mounts := mounts_of(pod.view)) is None:
            return
        for disk in mounts.disks:
            self.disk_users.include(disk, (pod, node), sign)
        for handle in mounts.handles:
            held = handle if sign > 0 else None
            self.attachments.hold((pod, handle), held, node.name, by_pod=True)
        for key in mounts.claims:
            self.users.include(key, (pod, node), sign)
            held = self.catalog.handle_of(key) if sign > 0 else None
            self.attachments.hold((pod, key), held, node.name, by_pod=True)
            self._drop_if_unused(key)
        if sign > 0 and not pod.is_bound:
            self._choose(mounts.claims, node)

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if (either := new or old) is None:
            return
        key = key_of(either)
        match kind:
            case kinds.VOLUME_CLAIM:
                self._put_claim(key, read_claim(new) if new else None)
            case kinds.VOLUME:
                self.catalog.put_volume(key, read_volume(new) if new else None)
                self._recount(self.catalog.claims_naming[key])
                for attachment in self._attachments_of[key]:
                    self._attach(key, *attachment)
            case references.STORAGE_CLASS:
                self.catalog.classes.pop(key, None)
                if new:
                    self.catalog.classes[key] = read_class(new)
                self._recount(self.users)
            case references.CSI_NODE:
                self.attachments.observe_node(key, old, new)
            case references.CSI_DRIVER:
                self.attachments.observe_driver(key, new)
            case references.STORAGE_CAPACITY:
                self.capacities.observe(old, new)
            case references.VOLUME_ATTACHMENT:
                self._put_attachment(key, old, new)

    def delayed(self, keys: Iterable[str]) -> list[Claim]:
        """Those of the claims that wait for a consumer, in the order of matching: small first."""
        claims = filter(self.catalog.is_delayed, filter(None, map(self.catalog.claims.get, keys)))
        return sorted(claims, key=lambda claim: claim.demand.size)

    def matches(self, claims: Iterable[Claim]) -> Iterator[Match]:
        """For one pod's delayed claims. Those that no existing volume could suit are left out."""
        by_class: dict[str, list[Claim]] = {}
        for claim in claims:
            if claim.selected_node is not None:
                continue
            if volume := self.catalog.reserved_for(claim):
                # True is the place 0, and False is NO_VOLUME.
                yield Match(claim, [volume], self.reach.mask(volume.topology).astype(int) - 1)
            else:
                by_class.setdefault(claim.demand.class_name, []).append(claim)
        for class_name, alike in by_class.items():
            if available := self.catalog.available(class_name):
                matched = available.match([claim.demand for claim in alike])
                for claim, places in zip(alike, matched, strict=True):
                    yield Match(claim, available.volumes, places)

    def pin(self, pod: Pod) -> list[Binding]:
        """The placed pod's bindings, which no Statement changes until they are unpinned."""
        mounts = mounts_of(pod.view)
        bindings = list(filter(None, map(self.bindings.get, mounts.claims))) if mounts else []
        for binding in bindings:
            binding.pins += 1
        return bindings

    def unpin(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            binding.pins -= 1
            self._drop_if_unused(binding.claim.key)
            self.cache.notify(EventType.STORAGE)

    def blame_node(self, binding: Binding) -> None:
        """Other nodes are preferred for the claim from now on."""
        if binding.volume is None and self.bindings.get(binding.claim.key) is binding:
            self.failures.setdefault(binding.claim.key, Counter())[binding.node] += 1

    def expire(self, now: float) -> bool:
        """To be called every few seconds. Returns whether it freed any room."""
        if expired := self.promises.expire(now):
            self.cache.notify(EventType.STORAGE)
        return expired

    def _choose(self, keys: Iterable[str], node: Node) -> None:
        claims = self.delayed(key for key in keys if key not in self.bindings)
        volumes = {
            match.claim.key: match.volumes[place]
            for match in self.matches(claims)
            if (place := match.places[node.index]) != NO_VOLUME
        }
        for claim in claims:
            volume = volumes.get(claim.key)
            self.bindings[claim.key] = Binding(claim, node.name, volume)
            if volume:
                self.catalog.choose(volume.name, 1)
            self._promise(claim)

    def _drop_if_unused(self, key: str) -> None:
        binding = self.bindings.get(key)
        if binding and not binding.pins and key not in self.users:
            self._drop_binding(key)
            self._promise(self.catalog.claims[key])

    def _drop_binding(self, key: str) -> None:
        binding = self.bindings.pop(key, None)
        if binding and binding.volume:
            self.catalog.choose(binding.volume.name, -1)

    def _put_claim(self, key: str, new: Claim | None) -> None:
        old = self.catalog.claims.get(key)
        self.catalog.put_claim(key, new)
        self._recount([key])
        is_gone = new is None or (old is not None and old.uid != new.uid)
        if is_gone:
            self.promises.drop(key)
        if is_gone or (new and new.is_bound):
            self._drop_binding(key)
            self.failures.pop(key, None)
        if new:
            self._promise(new)

    def _promise(self, claim: Claim) -> None:
        binding = self.bindings.get(claim.key)
        node = binding.node if binding and binding.volume is None else claim.selected_node
        if claim.is_bound:
            self.promises.fulfil(claim.key)
        elif node:
            self.promises.make(claim, node)
        else:
            self.promises.drop(claim.key)

    def _recount(self, keys: Iterable[str]) -> None:
        for key in keys:
            for pod, node in self.users[key]:
                handle = self.catalog.handle_of(key)
                self.attachments.hold((pod, key), handle, node.name, by_pod=True)

    def _put_attachment(self, name: str, old: Object | None, new: Object | None) -> None:
        self.attachments.hold(name, None, "", by_pod=False)
        for body, sign in ((old, -1), (new, 1)):
            if body and (volume := body["spec"]["source"].get("persistentVolumeName")):
                attachment = (name, body["spec"]["attacher"], body["spec"]["nodeName"])
                self._attachments_of.include(volume, attachment, sign)
                if sign > 0:
                    self._attach(volume, *attachment)

    def _attach(self, volume_name: str, name: str, driver: str, node: str) -> None:
        """As in Kubernetes, the VolumeAttachment of an in-tree volume does not count."""
        volume = self.cache.objects[kinds.VOLUME].get(volume_name)
        csi = volume["spec"].get("csi") if volume else None
        handle = Handle(driver, csi["volumeHandle"]) if csi else None
        self.attachments.hold(name, handle, node, by_pod=False)
