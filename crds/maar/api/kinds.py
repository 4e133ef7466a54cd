"""The kinds of object that Maar reads and writes, and where the API server keeps them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

Object: TypeAlias = dict[str, Any]
"""A Kubernetes object, or a part of one, as decoded JSON."""


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    @property
    def group_resource(self) -> str:
        """As kubectl takes it, and as a CRD is named: `jobs.batch.volcano.sh`, or `pods`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


JOB = Kind("batch.volcano.sh/v1alpha1", "Job", "jobs")
CRON_JOB = Kind("batch.volcano.sh/v1alpha1", "CronJob", "cronjobs")
JOB_FLOW = Kind("flow.volcano.sh/v1alpha1", "JobFlow", "jobflows")
JOB_TEMPLATE = Kind("flow.volcano.sh/v1alpha1", "JobTemplate", "jobtemplates")
WORKFLOWS = (CRON_JOB, JOB_FLOW, JOB_TEMPLATE)
POD_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue", "queues", namespaced=False)
NAMESPACE_QUEUE = Kind("scheduling.volcano.sh/v1beta1", "NamespaceQueue", "namespacequeues")
COMMAND = Kind("bus.volcano.sh/v1alpha1", "Command", "commands")
HYPER_NODE = Kind("topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", namespaced=False)
NODE_FAILURE_HISTORY = Kind(
    "maar.dev/v1alpha1", "NodeFailureHistory", "nodefailurehistories", namespaced=False
)
NODE_RESERVATION = Kind(
    "maar.dev/v1alpha1", "NodeReservation", "nodereservations", namespaced=False
)
SCHEDULER_CONFIG = Kind(
    "maar.dev/v1alpha1", "SchedulerConfig", "schedulerconfigs", namespaced=False
)
HISTORY_QUERY = Kind("maar.dev/v1alpha1", "HistoryQuery", "historyqueries")
CLUSTER_HISTORY_QUERY = Kind(
    "maar.dev/v1alpha1", "ClusterHistoryQuery", "clusterhistoryqueries", namespaced=False
)
RUN_TIME_HISTORY = Kind("maar.dev/v1alpha1", "RunTimeHistory", "runtimehistories", namespaced=False)

EXPLAIN_QUERY = Kind("maar.dev/v1alpha1", "ExplainQuery", "explainqueries")
QUEUE_QUERY = Kind("maar.dev/v1alpha1", "QueueQuery", "queuequeries")

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
NODE = Kind("v1", "Node", "nodes", namespaced=False)
POD = Kind("v1", "Pod", "pods")
POD_TEMPLATE = Kind("v1", "PodTemplate", "podtemplates")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", namespaced=False)
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")

BATCH_JOB = Kind("batch/v1", "Job", "jobs")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")

CRD = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
SELF_REVIEW = Kind(
    "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False
)
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)

_RESOURCE = "resource.k8s.io/v1"
DEVICE_CLASS = Kind(_RESOURCE, "DeviceClass", "deviceclasses", namespaced=False)
DEVICE_TAINT_RULE = Kind(_RESOURCE, "DeviceTaintRule", "devicetaintrules", namespaced=False)
RESOURCE_CLAIM = Kind(_RESOURCE, "ResourceClaim", "resourceclaims")
RESOURCE_CLAIM_TEMPLATE = Kind(_RESOURCE, "ResourceClaimTemplate", "resourceclaimtemplates")
RESOURCE_SLICE = Kind(_RESOURCE, "ResourceSlice", "resourceslices", namespaced=False)
NUMA_TOPOLOGY = Kind(
    "nodeinfo.volcano.sh/v1alpha1", "Numatopology", "numatopologies", namespaced=False
)


ANNOTATIONS_PATH = "/metadata/annotations"


def object_key(namespace: str | None, name: str) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    return f"{namespace}/{name}" if namespace else name


def key_of(body: Object) -> str:
    return object_key(body["metadata"].get("namespace"), body["metadata"]["name"])


def annotation_path(annotation: str) -> str:
    """For a JSON patch."""
    return f"{ANNOTATIONS_PATH}/{annotation.replace('/', '~1')}"


def split_key(key: str) -> tuple[str, str]:
    """The namespace, empty for a cluster-scoped object, and the name."""
    namespace, _, name = key.rpartition("/")
    return namespace, name
