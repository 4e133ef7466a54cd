"""The Queue resource."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from maar.api import keys, kinds
from maar.api.model import AGE, STORED_DEFAULT, Column, Count, Model, Resource, ResourceList

ALL_NAMESPACES = "*"


class QueueState(StrEnum):
    OPEN = "Open"
    CLOSING = "Closing"
    CLOSED = "Closed"
    UNKNOWN = "Unknown"


class QueueAction(StrEnum):
    OPEN = "OpenQueue"
    CLOSE = "CloseQueue"


class Guarantee(Model):
    resource: ResourceList = Field(default_factory=dict, description="The amounts set aside.")


class ExtendCluster(Model):
    name: str = Field("", description="The cluster's name.")
    weight: int = Field(0, description="Its weight among the clusters.")
    capacity: ResourceList = Field(default_factory=dict, description="What it offers.")


class NodeGroupRule(Model):
    required_during_scheduling_ignored_during_execution: list[str] = Field(
        default_factory=list, description="Node groups for which the rule is required."
    )
    preferred_during_scheduling_ignored_during_execution: list[str] = Field(
        default_factory=list, description="Node groups for which the rule is preferred."
    )


class QueueAffinity(Model):
    node_group_affinity: NodeGroupRule | None = Field(None, description="Node groups to run on.")
    node_group_anti_affinity: NodeGroupRule | None = Field(
        None, description="Node groups to avoid."
    )


class QueueSpec(Model):
    weight: int = Field(
        1,
        ge=1,
        le=65535,
        description="The queue's share beside other queues, under the proportion plugin.",
        json_schema_extra=STORED_DEFAULT,
    )
    capability: ResourceList = Field(
        default_factory=dict, description="The most it may use. An unlisted resource is unlimited."
    )
    deserved: ResourceList = Field(
        default_factory=dict,
        description="What it may take back from borrowers, under the capacity plugin.",
    )
    guarantee: Guarantee = Field(
        default_factory=Guarantee, description="What no other queue may use, even when it is idle."
    )
    reclaimable: bool = Field(
        True, description="Whether other queues may evict what it uses beyond its share."
    )
    priority: Count = Field(0, description="Queues of higher priority are served first.")
    parent: str = Field("", description="The queue above it in the tree; root by default.")
    type: str = Field("", description="A free label. Maar does not read it.")
    dequeue_strategy: Literal["traverse", "fifo"] = Field(
        "traverse",
        description="Whether later jobs may pass a blocked one (traverse) or not (fifo).",
        json_schema_extra=STORED_DEFAULT,
    )
    extend_clusters: list[ExtendCluster] = Field(
        default_factory=list, description="Other clusters. Maar only marks the queue's pods."
    )
    affinity: QueueAffinity | None = Field(
        None, description="Node groups for the queue's pods, for Volcano's nodegroup plugin."
    )
    allowed_namespaces: list[str] = Field(
        default_factory=list,
        description='The namespaces whose NamespaceQueues may have it as parent, or "*" for all.',
    )


class QueueReservation(Model):
    nodes: list[str] = Field(default_factory=list, description="The nodes.")
    resource: ResourceList = Field(default_factory=dict, description="The amounts.")


class QueueStatus(Model):
    state: QueueState | None = Field(None, description="Only an Open queue takes new work.")
    allocated: ResourceList = Field(
        default_factory=dict, description="What the pods of this queue and those below it hold."
    )
    reservation: QueueReservation | None = Field(None, description="Maar does not write this.")
    pending: Count = Field(0, description="PodGroups that wait to be admitted.")
    inqueue: Count = Field(0, description="PodGroups that are admitted and wait for nodes.")
    running: Count = Field(0, description="PodGroups that run.")
    unknown: Count = Field(0, description="PodGroups that run below their minimum.")
    completed: Count = Field(0, description="PodGroups whose pods have all finished.")


class Queue(Resource):
    """A Queue is a tenant's share of the cluster. Every Job and PodGroup waits in one."""

    KIND = kinds.QUEUE
    SHORT_NAMES = ("q", "queue-v1beta1")
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("PARENT", "string", ".spec.parent"),
        Column("STATE", "string", ".status.state"),
        Column("WEIGHT", "integer", ".spec.weight"),
        Column("PENDING", "integer", ".status.pending"),
        Column("INQUEUE", "integer", ".status.inqueue"),
        Column("RUNNING", "integer", ".status.running"),
        Column("CPU", "string", ".status.allocated.cpu"),
        Column("MEMORY", "string", ".status.allocated.memory"),
        Column("GPU", "string", r".status.allocated.nvidia\.com/gpu"),
        AGE,
        Column("CAPABILITY", "string", ".spec.capability", wide=True),
    )

    spec: QueueSpec = Field(default_factory=QueueSpec, description="The queue's share and limits.")
    status: QueueStatus = Field(default_factory=QueueStatus, description="Its state and use.")

    @property
    def state(self) -> QueueState:
        """Users apply a Queue and its Job together, so one with no state yet is Open."""
        return self.status.state or QueueState.OPEN

    @property
    def parent(self) -> str | None:
        if self.metadata.name == keys.ROOT_QUEUE:
            return None
        return self.spec.parent or keys.ROOT_QUEUE

    @property
    def allowed_namespaces(self) -> frozenset[str] | None:
        """None when it leaves that to the queues above it."""
        return self.listed(keys.ALLOWED_NAMESPACES)

    def takes_namespace_queues_of(self, namespace: str) -> bool:
        return not {namespace, ALL_NAMESPACES}.isdisjoint(self.spec.allowed_namespaces)

    def listed(self, annotation: str) -> frozenset[str] | None:
        text = self.metadata.annotations.get(annotation)
        return None if text is None else frozenset(text.replace(",", " ").split())
