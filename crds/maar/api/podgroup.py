"""The PodGroup resource."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from maar.api import keys, kinds
from maar.api.model import (
    AGE,
    STORED_DEFAULT,
    Column,
    Count,
    Model,
    Opaque,
    Resource,
    ResourceList,
    StatusModel,
    Timestamp,
)

SCHEDULED = "Scheduled"
UNSCHEDULABLE = "Unschedulable"
STUCK = "Stuck"
"""The condition that names a gang's stuck pods."""
DEGRADED = "Degraded"
"""The condition of a broken gang. Its repair deadline counts from the last transition."""

MOST_SUB_GROUP_POLICIES = 100


class GroupPhase(StrEnum):
    PENDING = "Pending"
    INQUEUE = "Inqueue"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    COMPLETED = "Completed"


class NetworkTopology(Model):
    mode: Literal["hard", "soft"] = Field(
        "hard",
        description="Whether the tier is required (hard) or preferred (soft).",
        json_schema_extra=STORED_DEFAULT,
    )
    highest_tier_allowed: Count | None = Field(
        None, description="The highest network tier that the pods may span."
    )
    highest_tier_name: str = Field("", description="The same tier, by name.")


class SubGroupPolicy(Model):
    name: str = Field("", description="The policy's name.")
    sub_group_size: Count = Field(
        1, description="The pods in each subgroup.", json_schema_extra=STORED_DEFAULT
    )
    min_sub_groups: Count = Field(
        0, description="The subgroups that must start together.", json_schema_extra=STORED_DEFAULT
    )
    label_selector: Opaque | None = Field(None, description="The pods that the policy covers.")
    match_label_keys: list[str] = Field(
        default_factory=list, description="The labels whose values tell subgroups apart."
    )
    network_topology: NetworkTopology | None = Field(
        None, description="How close each subgroup's pods must be."
    )


class PodGroupAffinityTerm(Model):
    pod_group_selector: Opaque | None = Field(
        None, description="The other PodGroups, by their labels. An empty selector selects all."
    )
    namespace_selector: Opaque | None = Field(
        None, description="Their namespaces: the group's own if absent, and all if empty."
    )
    topology_tier_name: str = Field("", description="The tier whose domains are not shared.")
    topology_tier: Count | None = Field(None, description="The same tier, by number.")
    weight: Count | None = Field(None, description="From 1 to 100, for a preferred term only.")


class PodGroupAntiAffinity(Model):
    required: list[PodGroupAffinityTerm] = Field(
        default_factory=list, description="The group waits until all of these hold."
    )
    preferred: list[PodGroupAffinityTerm] = Field(
        default_factory=list, description="These hold where there is room."
    )


class TopologyAffinity(Model):
    pod_group_anti_affinity: PodGroupAntiAffinity | None = Field(
        None, description="The PodGroups whose network domains this one keeps out of."
    )


class PodGroupSpec(Model):
    min_member: Count = Field(0, description="The pods that must start together, or none does.")
    min_task_member: dict[str, Count] = Field(
        default_factory=dict,
        description="Each task's part of the minimum. It applies when minMember covers the sum.",
    )
    min_resources: ResourceList = Field(
        default_factory=dict,
        description="What the minimum needs. The queue must have this much to admit the group.",
    )
    queue: str = Field(
        keys.DEFAULT_QUEUE,
        description="The Queue whose quota the group uses.",
        json_schema_extra=STORED_DEFAULT,
    )
    priority_class_name: str = Field("", description="The PriorityClass that ranks the group.")
    network_topology: NetworkTopology | None = Field(
        None, description="How close the pods must be."
    )
    sub_group_policy: list[SubGroupPolicy] = Field(
        default_factory=list, description="Gangs within the gang."
    )
    topology_affinity: TopologyAffinity | None = Field(
        None, description="Where the pods may be, in relation to other PodGroups."
    )


class GroupCondition(StatusModel):
    type: str = Field("", description="Scheduled or Unschedulable.")
    status: str = Field("", description="True or False.")
    transition_id: str = Field("", alias="transitionID", description="Identifies the change.")
    last_transition_time: Timestamp | None = Field(None, description="When it last changed.")
    reason: str = Field("", description="The cause, in one word.")
    message: str = Field("", description="The cause, in full.")


class PodGroupStatus(Model):
    phase: GroupPhase | None = Field(
        None, description="Pending until the queue admits it, then Inqueue until its pods bind."
    )
    running: Count = Field(0, description="Running pods.")
    succeeded: Count = Field(0, description="Pods that succeeded.")
    failed: Count = Field(0, description="Pods that failed.")
    conditions: list[GroupCondition] = Field(
        default_factory=list, description="Whether the group is scheduled, and if not, why."
    )

    def true_condition(self, type: str) -> GroupCondition | None:
        return next((c for c in self.conditions if (c.type, c.status) == (type, "True")), None)


class PodGroup(Resource):
    """A PodGroup is a gang: pods that are scheduled together or not at all."""

    KIND = kinds.POD_GROUP
    SHORT_NAMES = ("pg", "podgroup-v1beta1")
    # Clients send status when they create a group, and replace whole objects.
    STATUS_SUBRESOURCE = False
    COLUMNS = (
        Column("STATUS", "string", ".status.phase"),
        Column("minMember", "integer", ".spec.minMember"),
        Column("RUNNINGS", "integer", ".status.running"),
        AGE,
        Column("QUEUE", "string", ".spec.queue", wide=True),
    )

    spec: PodGroupSpec = Field(default_factory=PodGroupSpec, description="What the gang needs.")
    status: PodGroupStatus = Field(
        default_factory=PodGroupStatus, description="Where it stands. The scheduler writes this."
    )
