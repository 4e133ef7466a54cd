"""A snapshot as manifests. Only the fields that are listed here leave the cluster."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from maar.api import cards, keys, kinds
from maar.api.cronjob import CronJobSpec
from maar.api.job import JobSpec, JobStatus, Task
from maar.api.jobflow import FlowPhase
from maar.api.kinds import Kind, Object
from maar.api.model import Model
from maar.api.namespace_queue import NamespaceQueueSpec
from maar.api.podgroup import PodGroupSpec
from maar.api.queue import QueueSpec
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.times import format_time
from maar.pods.outcomes import gist_of
from maar.pods.programs import command_digest
from maar.pods.requests import template_spec
from maar.scheduler.cache import references
from maar.scheduler.devices.claims import TAINT_RULES
from maar.scheduler.devices.claims.objects import EXTENDED_RESOURCE_CLAIM
from maar.scheduler.plugins import hwameistor
from maar.simulate.jobs import OVER
from maar.snapshot.bodies import merged
from maar.snapshot.offline import own_arguments, without_credentials, without_own_arguments
from maar.snapshot.omissions import of_cluster
from maar.snapshot.snapshot import Snapshot

_ANNOTATION_DOMAINS = (
    ".volcano.sh", ".maar.dev", ".scheduling.k8s.io", ".pv.kubernetes.io", ".volume.kubernetes.io",
    ".volume.beta.kubernetes.io", ".hwameistor.io", ".sla-waiting-time",
)  # fmt: skip
_ANNOTATIONS = (cards.USE_TYPE, cards.NO_USE_TYPE, EXTENDED_RESOURCE_CLAIM)


def _keep(names: str = "", **inner: Any) -> Object:
    """The named fields whole, and of the `inner` ones only parts."""
    return dict.fromkeys(names.split()) | inner


def _fields(model: type[Model], *, less: str = "", **inner: Any) -> Object:
    names = (each.alias or name for name, each in model.model_fields.items())
    return {name: None for name in names if name not in less.split()} | inner


def _annotations(given: dict[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in given.items()
        if (key in _ANNOTATIONS or f".{key.partition('/')[0]}".endswith(_ANNOTATION_DOMAINS))
        and key not in keys.SCHEDULERS_OWN
    }


def _volumes(given: list[Object]) -> list[Object]:
    return [kept for each in given if len(kept := _pruned(each, _VOLUME)) > 1]


def _mounts(given: list[Object]) -> list[Object]:
    return [kept for each in given if (kept := _pruned(each, _keep("bindMountOptions")))]


def _template(given: Object) -> Any:
    return _pruned(_with_command_digest(given), _keep(metadata=_METADATA, spec=_POD_SPEC))


def _with_command_digest(pod: Object) -> Object:
    """Its commands stay behind, and what was learned of them must still apply."""
    with suppress(ValueError):
        if digest := command_digest(template_spec(pod), {}):
            return dict(merged(pod, {"metadata": {"annotations": {keys.COMMAND_DIGEST: digest}}}))
    return pod


_METADATA = _keep(
    "name namespace uid generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds"
    " labels ownerReferences",
    annotations=_annotations,
)
_DISKS = _keep(
    awsElasticBlockStore=_keep("volumeID"),
    azureDisk=_keep("diskURI"),
    cinder=_keep("volumeID"),
    gcePersistentDisk=_keep("pdName readOnly"),
    iscsi=_keep("iqn readOnly"),
    portworxVolume=_keep("volumeID"),
    rbd=_keep("image pool monitors readOnly"),
)
_CLAIM = _keep(
    "accessModes resources selector storageClassName volumeMode volumeName dataSource"
    " volumeAttributesClassName"
)
_VOLUME = _DISKS | _keep(
    "name persistentVolumeClaim", ephemeral=_keep(volumeClaimTemplate=_keep(spec=_CLAIM))
)
_CONTAINER = _keep(
    "name image resources restartPolicy ports",
    restartPolicyRules=_keep("action"),
    volumeMounts=_mounts,
)
_POD_SPEC = _keep(
    "nodeName schedulerName priority priorityClassName preemptionPolicy resources overhead"
    " nodeSelector affinity tolerations topologySpreadConstraints schedulingGates resourceClaims"
    " hostNetwork hostUsers runtimeClassName terminationGracePeriodSeconds activeDeadlineSeconds"
    " schedulingGroup workloadRef",
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    volumes=_volumes,
)
# A job plugin's flags can hold a private key, and no plugin changes what a pod needs.
_JOB_SPEC = _fields(JobSpec, less="plugins", tasks=_fields(Task, template=_template))
_STATE = _keep(terminated=_keep("exitCode reason finishedAt"), waiting=_keep("reason"))
_CONTAINER_STATUS = _keep(
    "name ready restartCount resources allocatedResources", state=_STATE, lastState=_STATE
)
_CONDITION = _keep("type status reason lastTransitionTime")
_LOCAL_STORAGE = _keep(
    spec=_keep("accessibility config poolName requiredCapacityBytes sourceVolume"),
    status=_keep("state pools publishedNode"),
)
# A `config` is a driver's own parameters, which may be secret, as may what it reports of a device.
_DEVICE_CLAIM = _keep(devices=_keep("requests constraints"))
_FIELDS: dict[Kind, Object] = {
    kinds.PRIORITY_CLASS: _keep("value globalDefault preemptionPolicy"),
    kinds.NAMESPACE: {},
    kinds.LIMIT_RANGE: _keep("spec"),
    kinds.RUNTIME_CLASS: _keep("overhead scheduling"),
    kinds.RESOURCE_QUOTA: _keep("spec status"),
    kinds.DISRUPTION_BUDGET: _keep(
        "spec", status=_keep("desiredHealthy disruptionsAllowed expectedPods observedGeneration")
    ),
    kinds.CONFIG_MAP: _keep(data=_keep("status")),
    kinds.CRD: {},
    references.STORAGE_CLASS: _keep(
        "provisioner volumeBindingMode allowedTopologies",
        parameters=_keep("diskType poolClass replicaNumber thin"),
    ),
    references.CSI_DRIVER: _keep(spec=_keep("storageCapacity preventPodSchedulingIfMissing")),
    references.CSI_NODE: _keep(spec=_keep(drivers=_keep("name allocatable topologyKeys"))),
    references.STORAGE_CAPACITY: _keep("storageClassName nodeTopology capacity maximumVolumeSize"),
    references.VOLUME_ATTACHMENT: _keep(
        spec=_keep("attacher nodeName", source=_keep("persistentVolumeName"))
    ),
    **dict.fromkeys(hwameistor.HWAMEISTOR_KINDS, _LOCAL_STORAGE),
    hwameistor.VOLUME_SNAPSHOT: _keep(status=_keep("readyToUse boundVolumeSnapshotContentName")),
    kinds.VOLUME: _keep(
        spec=_DISKS
        | _keep(
            "accessModes capacity claimRef nodeAffinity storageClassName volumeMode"
            " volumeAttributesClassName",
            csi=_keep("driver volumeHandle"),
        ),
        status=_keep("phase"),
    ),
    kinds.VOLUME_CLAIM: _keep(spec=_CLAIM, status=_keep("phase")),
    kinds.DEVICE_CLASS: _keep(spec=_keep("selectors extendedResourceName")),
    kinds.RESOURCE_SLICE: _keep("spec"),
    **dict.fromkeys(TAINT_RULES, _keep("spec")),
    kinds.RESOURCE_CLAIM_TEMPLATE: _keep(spec=_keep(spec=_DEVICE_CLAIM)),
    kinds.RESOURCE_CLAIM: _keep(
        spec=_DEVICE_CLAIM,
        status=_keep("reservedFor", allocation=_keep("nodeSelector", devices=_keep("results"))),
    ),
    kinds.NODE_FAILURE_HISTORY: _keep("spec"),
    kinds.NUMA_TOPOLOGY: _keep("spec"),
    kinds.HYPER_NODE: _keep("spec"),
    kinds.RUN_TIME_HISTORY: _keep("spec"),
    kinds.NODE_RESERVATION: _keep("spec"),
    kinds.NODE: _keep(
        spec=_keep("unschedulable taints"),
        status=_keep("allocatable images declaredFeatures", conditions=_CONDITION),
    ),
    kinds.QUEUE: _keep(spec=_fields(QueueSpec), status=_keep("state")),
    kinds.NAMESPACE_QUEUE: _keep(spec=_fields(NamespaceQueueSpec)),
    kinds.CRON_JOB: _keep(
        spec=_fields(CronJobSpec, jobTemplate=_keep(metadata=_METADATA, spec=_JOB_SPEC)),
        status=_keep("lastScheduleTime"),
    ),
    kinds.JOB_TEMPLATE: _keep(spec=_JOB_SPEC),
    kinds.JOB_FLOW: _keep(
        spec=_keep(
            flows=_keep(
                "name",
                dependsOn=_keep("targets", probe=_keep("taskStatusList")),
                patch=_keep(jobSpec=_JOB_SPEC),
            )
        ),
        status=_keep(state=_keep("phase"), jobStatusList=_keep("name state")),
    ),
    kinds.JOB: _keep(
        spec=_JOB_SPEC,
        status=_fields(JobStatus, state=_keep("phase reason lastTransitionTime")),
    ),
    kinds.POD_GROUP: _keep(
        spec=_fields(PodGroupSpec), status=_keep("phase", conditions=_CONDITION)
    ),
    kinds.POD: _keep(
        spec=_POD_SPEC,
        status=_keep(
            "phase reason startTime nominatedNodeName resources allocatedResources"
            " resourceClaimStatuses extendedResourceClaimStatus",
            message=gist_of,
            conditions=_CONDITION,
            containerStatuses=_CONTAINER_STATUS,
            initContainerStatuses=_CONTAINER_STATUS,
        ),
    ),
}


def manifests_of(snapshot: Snapshot, *, now: float) -> Iterator[Object]:
    """The settings in effect come first. Work that is over is left out, as are empty Nodes."""
    annotations = {keys.SNAPSHOT_TIME: format_time(now)}
    if left_out := [*of_cluster(snapshot), *own_arguments(snapshot.settings)]:
        annotations[keys.SNAPSHOT_LEFT_OUT] = msgspec.json.encode(left_out).decode()
    yield _typed(
        kinds.SCHEDULER_CONFIG,
        {
            "metadata": {"name": CONFIG_NAME, "annotations": annotations},
            "spec": without_own_arguments(without_credentials(snapshot.settings)),
        },
    )
    for kind in _FIELDS:
        for body in snapshot.of(kind).values():
            if not _plays_no_part(kind, body, snapshot):
                yield manifest_of(kind, body)


def manifest_of(kind: Kind, body: Object) -> Object:
    kept = _with_command_digest(body) if kind is kinds.POD else body
    return _typed(kind, _pruned(kept, {"metadata": _METADATA} | _FIELDS[kind]))


def _plays_no_part(kind: Kind, body: Object, snapshot: Snapshot) -> bool:
    status, metadata = body.get("status", {}), body["metadata"]
    if kind is kinds.NODE:
        return not status.get("allocatable")
    if kind is kinds.POD and status.get("phase") in ("Succeeded", "Failed"):
        group = metadata.get("annotations", {}).get(keys.GROUP_NAME)
        return f"{metadata['namespace']}/{group}" not in snapshot.of(kinds.POD_GROUP)
    if kind is kinds.JOB_FLOW:
        return bool(status.get("state", {}).get("phase") == FlowPhase.SUCCEED)
    return kind is kinds.JOB and status.get("state", {}).get("phase") in OVER


def _typed(kind: Kind, body: Object) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.name, **body}


def _pruned(value: Any, fields: Any) -> Any:
    if fields is None or value is None:
        return value
    if callable(fields):
        return fields(value)
    if isinstance(value, list):
        return [_pruned(each, fields) for each in value]
    if not isinstance(value, dict):
        return None
    return {name: _pruned(value[name], inner) for name, inner in fields.items() if name in value}
