"""Where the further replicas of a highly available volume may go."""

import json

import msgspec

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.plugins.hwameistor.pools import LVM
from maar.scheduler.plugins.predicates.node_affinity import required_nodes
from maar.scheduler.plugins.predicates.taints import Taints
from maar.scheduler.plugins.volumes.objects import Claim, StorageClass
from maar.scheduler.plugins.volumes.storage import Storage

SKIP_AFFINITY = "hwameistor.io/skip-affinity-annotations"
_AFFINITY = "hwameistor.io/affinity-annotations"
_TOLERATIONS = "hwameistor.io/tolerations-annotations"


def replica_count(storage_class: StorageClass) -> int:
    text = storage_class.parameters.get("replicaNumber", "")
    return int(text) if text.isdecimal() and len(text) < 10 else 1


def replica_nodes(nodes: Nodes, shape: Shape) -> Mask:
    """The nodes that the pod could fail over to, by its tolerations and its node affinity."""
    required = required_nodes(nodes, shape)
    mask = nodes.present.copy() if required is None else required
    for verdict in Taints(nodes).filter_nodes(shape):
        mask &= verdict.allowed
    return mask


def replica_annotations(storage: Storage, claim: Claim, pod: Pod) -> dict[str, str]:
    """HwameiStor places replicas by what the scheduler tells it of the pod, on the claim."""
    storage_class, spec = storage.catalog.class_of(claim), pod.view.spec
    if storage_class is None or storage_class.provisioner != LVM:
        return {}
    told = {_AFFINITY: spec.affinity, _TOLERATIONS: msgspec.to_builtins(spec.tolerations)}
    return {key: json.dumps(value) for key, value in told.items() if value}
