"""The kinds that are kept as plain objects, and whom a change to one may help."""

from typing import NamedTuple

from maar.api import kinds
from maar.api.kinds import Kind
from maar.scheduler.cache.events import EventType

_STORAGE = "storage.k8s.io/v1"
STORAGE_CLASS = Kind(_STORAGE, "StorageClass", "storageclasses", namespaced=False)
CSI_DRIVER = Kind(_STORAGE, "CSIDriver", "csidrivers", namespaced=False)
CSI_NODE = Kind(_STORAGE, "CSINode", "csinodes", namespaced=False)
STORAGE_CAPACITY = Kind(_STORAGE, "CSIStorageCapacity", "csistoragecapacities")
VOLUME_ATTACHMENT = Kind(_STORAGE, "VolumeAttachment", "volumeattachments", namespaced=False)


class Watch(NamedTuple):
    event: EventType
    """What a change to an object raises."""
    crd: str = ""
    """If set, the kind is not asked for until the CRD of this name exists."""


WATCHES = {
    kinds.NODE_FAILURE_HISTORY: Watch(EventType.NONE),
    kinds.PRIORITY_CLASS: Watch(EventType.NONE),
    kinds.DISRUPTION_BUDGET: Watch(EventType.VICTIMS),
    kinds.NODE_RESERVATION: Watch(EventType.NONE),
    kinds.RESOURCE_QUOTA: Watch(EventType.QUOTA),
    kinds.LIMIT_RANGE: Watch(EventType.QUOTA),
    kinds.RUNTIME_CLASS: Watch(EventType.QUOTA),
    kinds.HYPER_NODE: Watch(EventType.NONE),
    kinds.RUN_TIME_HISTORY: Watch(EventType.NONE),
    kinds.NAMESPACE_QUEUE: Watch(EventType.NONE),
    kinds.NAMESPACE: Watch(EventType.PODS),
}
"""The scheduler's own. Plugins declare theirs, and the registry joins them."""
