"""Slim, read-only views of Pods and Nodes: only the fields that Maar reads."""

from hashlib import blake2b

from msgspec import Struct, field

from maar.api.kinds import Object, object_key
from maar.api.quantity import Quantity


class View(Struct, rename="camel", gc=False):
    """Views hold no reference cycles, so the garbage collector may skip them."""


def digest_of(value: object) -> str:
    """32 bits: enough to tell one namespace's programs apart, and too few to hold a secret."""
    return blake2b(ascii(value).encode(), digest_size=4).hexdigest()


class Owner(View):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(View):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Condition(View):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class Resources(View):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class Port(View):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(View):
    action: str = ""


class VolumeMount(View):
    bind_mount_options: tuple[str, ...] = ()


class Container(View):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    command: object = None
    args: object = None
    command_digest: str = ""
    """It replaces those two at once, since they can be long and can hold a secret."""

    def __post_init__(self) -> None:
        if self.command or self.args:
            self.command_digest = digest_of((self.command or [], self.args or []))
        self.command = self.args = None


class Toleration(Struct, frozen=True, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class SchedulingGroup(View):
    pod_group_name: str = ""


class WorkloadRef(View):
    """What Kubernetes 1.35 has in place of a SchedulingGroup."""

    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(View):
    node_name: str = ""
    scheduler_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = ""
    termination_grace_period_seconds: int = 30
    runtime_class_name: str = ""
    active_deadline_seconds: int | None = None
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] | None = None
    host_network: bool = False
    host_users: bool = True
    node_selector: dict[str, str] | None = None
    affinity: Object | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Object, ...] = ()
    scheduling_gates: tuple[Object, ...] = ()
    resource_claims: tuple[Object, ...] = ()
    volumes: tuple[Object, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadRef | None = None

    def __post_init__(self) -> None:
        # Nearly every pod has one for its token, which would be two fifths of the view.
        self.volumes = tuple([each for each in self.volumes if "projected" not in each])


class Termination(View):
    exit_code: int = 0
    reason: str = ""
    finished_at: str | None = None


class ContainerWaiting(View):
    reason: str = ""
    message: str = ""


class ContainerState(View):
    terminated: Termination | None = None
    waiting: ContainerWaiting | None = None


class ContainerStatus(View):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState | None = None
    last_state: ContainerState | None = None
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] | None = None


class ClaimStatus(View):
    name: str = ""
    resource_claim_name: str = ""


class PodStatus(View):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] | None = None
    resource_claim_statuses: tuple[ClaimStatus, ...] = ()
    extended_resource_claim_status: ClaimStatus | None = None

    def condition(self, type: str) -> Condition | None:
        return next((found for found in self.conditions if found.type == type), None)


class PodView(View):
    metadata: Meta
    spec: PodSpec
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")


class Taint(Struct, frozen=True, gc=False):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(View):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Struct, frozen=True, gc=False, rename="camel"):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class NodeStatus(View):
    allocatable: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class NodeView(View):
    metadata: Meta
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)
