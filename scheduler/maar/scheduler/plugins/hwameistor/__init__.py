"""HwameiStor's local volumes."""

from maar.api.kinds import CRD, Kind
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.references import Watch

_HWAMEISTOR = "hwameistor.io/v1alpha1"
LVM_NODE = Kind(_HWAMEISTOR, "LocalStorageNode", "localstoragenodes", namespaced=False)
LVM_VOLUME = Kind(_HWAMEISTOR, "LocalVolume", "localvolumes", namespaced=False)
LVM_SNAPSHOT = Kind(_HWAMEISTOR, "LocalVolumeSnapshot", "localvolumesnapshots", namespaced=False)
DISK_NODE = Kind(_HWAMEISTOR, "LocalDiskNode", "localdisknodes", namespaced=False)
DISK_VOLUME = Kind(_HWAMEISTOR, "LocalDiskVolume", "localdiskvolumes", namespaced=False)
VOLUME_SNAPSHOT = Kind("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "volumesnapshots")

HWAMEISTOR_CRD = LVM_VOLUME.group_resource
HWAMEISTOR_KINDS = (LVM_NODE, LVM_VOLUME, LVM_SNAPSHOT, DISK_NODE, DISK_VOLUME, VOLUME_SNAPSHOT)
WATCHES = {
    CRD: Watch(EventType.STORAGE),
    **dict.fromkeys(HWAMEISTOR_KINDS, Watch(EventType.STORAGE, HWAMEISTOR_CRD)),
}
