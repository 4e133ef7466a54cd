"""The NamespaceQueue resource, and how work and other NamespaceQueues name one."""

from typing import Literal

from pydantic import Field

from maar.api import keys, kinds
from maar.api.kinds import object_key
from maar.api.model import (
    AGE,
    STORED_DEFAULT,
    Column,
    Count,
    Model,
    Resource,
    ResourceList,
    StatusModel,
    Timestamp,
)
from maar.api.queue import Guarantee, Queue, QueueSpec, QueueStatus

IN_NAMESPACE = "namespace/"
"""Work puts this before the name of a NamespaceQueue."""
IN_CLUSTER = "cluster/"
"""A NamespaceQueue puts this before the name of a parent that is a Queue."""
_DEFAULT_PARENT = IN_CLUSTER + keys.DEFAULT_QUEUE


class NamespaceQueueSpec(Model):
    parent: str = Field(
        _DEFAULT_PARENT,
        description="cluster/<Queue>, or the name of a NamespaceQueue in this namespace.",
        json_schema_extra=STORED_DEFAULT,
    )
    capability: ResourceList = Field(
        default_factory=dict, description="The most it may use. An unlisted resource is unlimited."
    )
    deserved: ResourceList = Field(
        default_factory=dict,
        description="What it may take back from the namespace's other NamespaceQueues.",
    )
    guarantee: Guarantee = Field(
        default_factory=Guarantee, description="What those may not use, even when it is idle."
    )
    reclaimable: bool = Field(
        True, description="Whether those may evict what it uses beyond what it deserves."
    )
    priority: Count = Field(0, description="It is served before its siblings of lower priority.")
    dequeue_strategy: Literal["traverse", "fifo"] = Field(
        "traverse",
        description="Whether later jobs may pass a blocked one (traverse) or not (fifo).",
        json_schema_extra=STORED_DEFAULT,
    )


class NamespaceQueueCondition(StatusModel):
    type: str = Field(description="Authorized or Ready.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it is so.")
    reason: str = Field(description="The cause, in one word.")
    message: str = Field(description="The cause, in full.")
    observed_generation: int = Field(0, description="The generation that the condition is about.")
    last_transition_time: Timestamp = Field(description="When status last changed.")


class NamespaceQueueStatus(QueueStatus):
    conditions: list[NamespaceQueueCondition] = Field(
        default_factory=list, description="Whether it takes work, and if not, why."
    )


class NamespaceQueue(Resource):
    """A NamespaceQueue divides what its namespace gets of a Queue."""

    KIND = kinds.NAMESPACE_QUEUE
    SHORT_NAMES = ("nq",)
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("PARENT", "string", ".spec.parent"),
        Column("STATE", "string", ".status.state"),
        Column("READY", "string", '.status.conditions[?(@.type=="Ready")].status'),
        *(each for each in Queue.COLUMNS if each.json_path.startswith(".status.allocated")),
        AGE,
    )

    spec: NamespaceQueueSpec = Field(
        default_factory=NamespaceQueueSpec, description="Its parent, share and limits."
    )
    status: NamespaceQueueStatus = Field(
        default_factory=NamespaceQueueStatus, description="Its state and use."
    )

    @property
    def parent(self) -> str:
        return parent_key(self.metadata.namespace, self.spec.parent)

    def as_queue(self) -> Queue:
        """Its name is this one's key, which no Queue can have."""
        shared = {name: value for name, value in self.spec if name in QueueSpec.model_fields}
        return Queue(
            metadata=self.metadata.model_copy(
                update={"name": self.key, "namespace": "", "annotations": {}}
            ),
            spec=QueueSpec(**shared | {"parent": self.parent}),
            status=self.status,
        )


def parent_key(namespace: str, parent: str) -> str:
    """The key of what a `spec.parent` names. It is never in another namespace."""
    parent = parent or _DEFAULT_PARENT
    if parent.startswith(IN_CLUSTER) and parent.count("/") == 1:
        return parent.removeprefix(IN_CLUSTER)
    return object_key(namespace, parent)


def namespace_queue_key(namespace: str, reference: str) -> str | None:
    """The key of the NamespaceQueue, if work that gives this as its queue names one."""
    if reference.startswith(IN_NAMESPACE):
        return object_key(namespace, reference.removeprefix(IN_NAMESPACE))
    return None


def queue_key(namespace: str, reference: str) -> str:
    """The key of the work's Queue or NamespaceQueue. Empty if neither can be named so."""
    own = namespace_queue_key(namespace, reference)
    return own or ("" if "/" in reference else reference or keys.DEFAULT_QUEUE)


def kind_of_queue(key: str) -> kinds.Kind:
    return kinds.NAMESPACE_QUEUE if "/" in key else kinds.QUEUE


def as_label(reference: str) -> str:
    """A label's value cannot have a slash, and a Queue's name cannot have an underscore."""
    return reference.replace("/", "_")
