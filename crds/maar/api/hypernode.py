"""The HyperNode resource."""

from typing import Literal

from pydantic import Field

from maar.api import kinds
from maar.api.model import AGE, Column, Count, Model, Opaque, Resource, StatusModel, Timestamp

VALID = "Valid"


class ExactMatch(Model):
    name: str = Field(min_length=1, max_length=253, description="The member's name.")


class RegexMatch(Model):
    pattern: str = Field(min_length=1, description="An RE2 pattern, found anywhere in the name.")


class MemberSelector(Model):
    exact_match: ExactMatch | None = Field(None, description="One node or HyperNode, by name.")
    regex_match: RegexMatch | None = Field(None, description="Nodes, by a pattern of their names.")
    label_match: Opaque | None = Field(
        None, description="Nodes, by a label selector. An empty one selects none."
    )


class Member(Model):
    type: Literal["Node", "HyperNode"] = Field(description="What the selector selects.")
    selector: MemberSelector = Field(
        default_factory=MemberSelector, description="It has exactly one of its three fields."
    )


class HyperNodeSpec(Model):
    tier: Count = Field(description="The lower it is, the closer its nodes are. Leaves have 1.")
    tier_name: str = Field("", max_length=253, description="Names the tier for the whole cluster.")
    members: list[Member] = Field(default_factory=list, description="Its nodes and children.")


class HyperNodeCondition(StatusModel):
    type: str = Field(description="Valid.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it is so.")
    reason: str = Field(description="The cause, in one word.")
    message: str = Field(description="The cause, in full.")
    observed_generation: int = Field(0, description="The generation that the condition is about.")
    last_transition_time: Timestamp = Field(description="When status last changed.")


class HyperNodeStatus(Model):
    node_count: Count = Field(0, description="Its nodes that exist, with its descendants'.")
    conditions: list[HyperNodeCondition] = Field(
        default_factory=list, description="Whether the scheduler uses it, and if not, why."
    )


class HyperNode(Resource):
    """A set of nodes that are close on the network."""

    KIND = kinds.HYPER_NODE
    SHORT_NAMES = ("hn",)
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("Tier", "string", ".spec.tier"),
        Column("TierName", "string", ".spec.tierName"),
        Column("NodeCount", "integer", ".status.nodeCount"),
        Column("Valid", "string", '.status.conditions[?(@.type=="Valid")].status'),
        AGE,
    )

    spec: HyperNodeSpec = Field(description="Its tier and members.")
    status: HyperNodeStatus = Field(
        default_factory=HyperNodeStatus, description="What Maar makes of it."
    )
