"""The volumes of a pod that bear on where it runs."""

from collections.abc import Iterator
from typing import NamedTuple

from maar.api.kinds import Object, object_key
from maar.api.views import PodView
from maar.scheduler.plugins.volumes.objects import MIGRATED_SOURCES, Handle, migrated_handle

_SOURCES = MIGRATED_SOURCES | {"persistentVolumeClaim", "ephemeral", "iscsi", "rbd"}


class Disk(NamedTuple):
    """One that a pod names directly. Two pods on a node can have it only if both share it."""

    identity: tuple[str, ...]
    is_shared: bool


class Mounts(NamedTuple):
    claims: dict[str, bool]
    """By key, whether it is an ephemeral volume's."""
    disks: frozenset[Disk]
    handles: frozenset[Handle]


def mounts_of(pod: PodView) -> Mounts | None:
    """It is asked about every pod, and most have only a token."""
    for volume in pod.spec.volumes:
        if not _SOURCES.isdisjoint(volume):
            return _read(pod)
    return None


def _read(pod: PodView) -> Mounts:
    metadata, volumes = pod.metadata, pod.spec.volumes
    claims: dict[str, bool] = {}
    for volume in volumes:
        if named := volume.get("persistentVolumeClaim"):
            claims.setdefault(object_key(metadata.namespace, named["claimName"]), False)
        elif "ephemeral" in volume:
            claims[f"{metadata.key}-{volume['name']}"] = True
    disks = frozenset(disk for volume in volumes for disk in _disks(volume))
    return Mounts(claims, disks, frozenset(filter(None, map(migrated_handle, volumes))))


def _disks(volume: Object) -> Iterator[Disk]:
    if disk := volume.get("gcePersistentDisk"):
        yield Disk(("GCE disk", disk["pdName"]), disk.get("readOnly", False))
    elif disk := volume.get("awsElasticBlockStore"):
        yield Disk(("EBS volume", disk["volumeID"]), is_shared=False)
    elif disk := volume.get("iscsi"):
        yield Disk(("iSCSI target", disk["iqn"]), disk.get("readOnly", False))
    elif disk := volume.get("rbd"):
        for monitor in disk["monitors"]:
            identity = ("RBD image", disk["image"], disk.get("pool", "rbd"), monitor)
            yield Disk(identity, disk.get("readOnly", False))
