"""The built-in controllers of pods, as far as they bear on an automatic group."""

import re

import msgspec

from maar.api import keys, kinds
from maar.api.kinds import Kind
from maar.api.views import Meta, Owner, View
from maar.operator.podgroup.annotations import is_inherited

WORKLOAD_KINDS = (kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.BATCH_JOB)

DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
"""On a ReplicaSet: the replicas of its Deployment."""

_KEPT_ANNOTATIONS = (keys.GROUP_MIN_MEMBER, keys.QUEUE_NAME, DESIRED_REPLICAS)


class WorkloadSpec(View):
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    pod_management_policy: str = ""


class WorkloadStatus(View):
    succeeded: int = 0
    failed_indexes: str = ""

    @property
    def ended(self) -> int:
        """How many of a batch Job's completions get no further pod."""
        ranges = re.findall(r"([0-9]+)(?:-([0-9]+))?", self.failed_indexes)
        return self.succeeded + sum(int(last or first) - int(first) + 1 for first, last in ranges)


class Workload(View):
    metadata: Meta
    spec: WorkloadSpec
    status: WorkloadStatus = msgspec.field(default_factory=WorkloadStatus)

    @property
    def size(self) -> tuple[int, str] | None:
        """The most pods that it runs at once, and the field that says so. A DaemonSet has none."""
        fields = ("replicas", "parallelism", "completions")
        limits = ((getattr(self.spec, name), name) for name in fields)
        return min((limit for limit in limits if limit[0] is not None), default=None)


_decode = msgspec.json.Decoder(Workload).decode


def decode_workload(raw: bytes) -> Workload:
    """Every workload in the cluster is kept, so keep little of each."""
    workload = _decode(raw)
    workload.metadata.labels = {}
    workload.metadata.resource_version = ""
    workload.metadata.annotations = {
        key: value
        for key, value in workload.metadata.annotations.items()
        if is_inherited(key) or key in _KEPT_ANNOTATIONS
    }
    return workload


def workload_kind(owner: Owner) -> Kind | None:
    named = (owner.api_version, owner.kind)
    return next((kind for kind in WORKLOAD_KINDS if (kind.api_version, kind.name) == named), None)
