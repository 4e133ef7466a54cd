"""What Maar accepts from Volcano's API and does not act on. Admission and `maar doctor` warn of it.

Each function gives one line for each use: the field, then what happens in its place.
"""

from collections.abc import Iterable, Iterator, Mapping

from maar.api import keys
from maar.api.job import Job
from maar.api.kinds import Object
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.api.unchecked import objects_in
from maar.jobs.plugins import plugin_warnings
from maar.webhooks.rules.devices import device_warnings, numa_warnings


def _each(names: str, advice: str, *, prefix: str = "") -> dict[str, str]:
    return {prefix + name: advice for name in names.split()}


ANNOTATIONS = {
    keys.REVOCABLE_ZONE: "has no effect unless the scheduler has the plugin tdm",
    **dict.fromkeys(
        (keys.JDB_MIN_AVAILABLE, keys.JDB_MAX_UNAVAILABLE),
        "has no effect but on the evictions of the plugin tdm: for others, use a "
        "PodDisruptionBudget with a whole number as minAvailable",
    ),
    **dict.fromkeys(
        (keys.DEFAULT_TIME_LIMIT, keys.MAX_TIME_LIMIT),
        f"has no effect but on a Queue: use {keys.TIME_LIMIT}",
    ),
    "volcano.sh/resource-group": "has no effect, as no hook sees pods: use a nodeSelector",
}
"""On a Job, a PodGroup, a pod or a pod's template."""

QUEUE_ANNOTATIONS = dict.fromkeys(
    (keys.HIERARCHY, keys.HIERARCHY_WEIGHTS),
    "has no effect unless the scheduler's plugin drf has enableHierarchy",
) | {keys.TIME_LIMIT: f"has no effect: use {keys.DEFAULT_TIME_LIMIT} or {keys.MAX_TIME_LIMIT}"}

SWITCHES = _each(
    "enableBestNode enableJobStarving enablePreemptive enableReservedNodes enableTargetJob "
    "enabledClusterOrder enabledOverused enabledHyperNodeOrder enabledHyperNodeGradient "
    "enabledSubJobReady enabledSubJobPipelined enabledSubJobOrder",
    "has no effect: remove it",
)
_SWITCHES_IN_USE = {
    ("gang", "enableJobStarving"),
    ("priority", "enableJobStarving"),
    ("group-topology-affinity", "enabledHyperNodeOrder"),
}

_ALWAYS_ON = _each(
    "predicate.DynamicResourceAllocationEnable capacity.DynamicResourceAllocationEnable "
    "capacity.DRAConsumableCapacityEnable",
    "has no effect, as claims are always allocated, and count in quotas: remove it",
)

ARGUMENTS = {
    **_each(
        "predicateErrorCacheEnable predicate.CacheEnable",
        "has no effect, as pods of one shape always share their answers: remove it",
    ),
    **_each(
        "enableTopologyAwarePreemption topologyAwarePreemptWorkerNum minCandidateNodesPercentage "
        "minCandidateNodesAbsolute maxCandidateNodesAbsolute",
        "has no effect, as every node is considered, under every placement rule: remove it",
    ),
    **_ALWAYS_ON,
    "deviceshare.NodeLockEnable": "has no effect, as no node is ever locked: remove it",
    **_each(
        "KnownGeometriesCMName KnownGeometriesCMNamespace",
        "has no effect, as the vGPU mode mig is not supported: remove it",
        prefix="deviceshare.",
    ),
}
"""Of plugins and of actions."""

STRATEGY_PARAMETERS = {
    "nodeFit": "has no effect, as a pod is moved only to a node that it fits: remove it"
}
"""Of the rescheduling plugin's strategies."""

_MISPLACED_IN_TEMPLATE = {keys.TIME_LIMIT: "has no effect on a task: put it on the Job itself"}

_EXTEND_CLUSTERS = (
    f"only marks the pods of the queue's Jobs with {keys.JOB_FORWARDING}: they run in this cluster"
)


def ignored_in_job(job: Job) -> Iterator[str]:
    yield from _annotations("metadata", job.metadata.annotations)
    yield from map(str, plugin_warnings(job))
    for position, task in enumerate(job.spec.tasks):
        path = f"spec.tasks[{position}]"
        yield from numa_warnings(task.template, f"{path}.topologyPolicy", task.topology_policy)
        yield from ignored_in_pod(task.template, under=f"{path}.template.")
        match task.template:
            case {"metadata": {"annotations": dict(annotations)}}:
                here = path + ".template.metadata.annotations[{}]"
                yield from _found(here, annotations, _MISPLACED_IN_TEMPLATE)


def ignored_in_group(group: PodGroup) -> Iterator[str]:
    yield from _annotations("metadata", group.metadata.annotations)


def ignored_in_pod(pod: Object, *, under: str = "") -> Iterator[str]:
    """`pod` may be a template that nothing has checked."""
    match pod:
        case {"metadata": {"annotations": dict(annotations)}}:
            yield from _annotations(f"{under}metadata", annotations)
    yield from device_warnings(pod, under)


def ignored_in_queue(queue: Queue) -> Iterator[str]:
    yield from _found("metadata.annotations[{}]", queue.metadata.annotations, QUEUE_ANNOTATIONS)
    if queue.spec.extend_clusters:
        yield f"spec.extendClusters: {_EXTEND_CLUSTERS}"


def ignored_in_config_map(config_map: Object) -> Iterator[str]:
    if "sharding.yaml" in (config_map.get("data") or {}):
        yield "data[sharding.yaml]: node shards are not supported: Maar schedules on every node"


def ignored_in_settings(spec: Object, *, under: str = "") -> Iterator[str]:
    """`spec` is a SchedulerConfig's, or a volcano-scheduler.conf."""
    for tier_position, tier in enumerate(objects_in(spec, "tiers")):
        for position, plugin in enumerate(objects_in(tier, "plugins")):
            path = f"{under}tiers[{tier_position}].plugins[{position}]"
            switches = [key for key in plugin if (_name(plugin), key) not in _SWITCHES_IN_USE]
            yield from _found(path + ".{}", switches, SWITCHES)
            yield from _arguments(path, plugin)
            if _name(plugin) == "tdm" and "shuffle" not in str(spec.get("actions")):
                yield f"{path}: evicts nothing when a window closes: add shuffle to the actions"
    for position, action in enumerate(objects_in(spec, "configurations")):
        yield from _arguments(f"{under}configurations[{position}]", action)


def _name(option: Object) -> str:
    return str(option.get("name"))


def _arguments(path: str, option: Object) -> Iterator[str]:
    arguments = option.get("arguments")
    # A plugin of the user's own gives its arguments their meaning.
    if isinstance(arguments, dict) and "/" not in _name(option):
        idle = (
            key for key, value in arguments.items() if key not in _ALWAYS_ON or value is not True
        )
        yield from _found(path + ".arguments.{}", idle, ARGUMENTS)
        for position, strategy in enumerate(objects_in(arguments, "strategies")):
            if isinstance(params := strategy.get("params"), dict):
                here = f"{path}.arguments.strategies[{position}].params"
                yield from _found(here + ".{}", params, STRATEGY_PARAMETERS)


def _annotations(path: str, annotations: Mapping[str, object]) -> Iterator[str]:
    yield from _found(path + ".annotations[{}]", annotations, ANNOTATIONS)


def _found(path: str, names: Iterable[str], table: Mapping[str, str]) -> Iterator[str]:
    return (f"{path.format(name)}: {table[name]}" for name in names if name in table)
