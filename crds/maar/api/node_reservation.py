"""The NodeReservation resource."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from maar.api import kinds
from maar.api.field_errors import FieldError
from maar.api.model import AGE, Column, Count, Model, Resource, Timestamp
from maar.api.times import parse_duration, parse_time

Phase = Literal["Pending", "Draining", "Active", "Ended"]

_ENDS_TOO_SOON = "must be later than spec.start"
_NO_DURATION = "write a duration under 100000h, like 0s, 90m or 24h"
# Bounded, so that whatever the API server stores can be parsed.
_DURATION = "^(0|([0-9]{1,5}([.][0-9]{1,9})?h)?([0-9]{1,6}([.][0-9]{1,9})?m)?([0-9]{1,8}s)?)$"
# The API server evaluates these itself, so they need no webhook.
_WINDOW_RULES: dict[str, Any] = {
    "x-kubernetes-validations": [
        {"rule": "self.end > self.start", "fieldPath": ".end", "message": _ENDS_TOO_SOON}
    ]
}
_DURATION_RULES: dict[str, Any] = {
    "x-kubernetes-validations": [
        {"rule": f"self != '' && self.matches('{_DURATION}')", "message": _NO_DURATION}
    ]
}
_Name = Annotated[str, Field(max_length=253, pattern="^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]


class NodeReservationSpec(Model):
    model_config = ConfigDict(json_schema_extra=_WINDOW_RULES)

    node_selector: dict[str, str] = Field(
        max_length=64, description="The labels that its nodes have. {} selects every node."
    )
    start: Timestamp = Field(description="From when the nodes are reserved.")
    end: Timestamp = Field(description="Until when.")
    queues: list[_Name] = Field(
        default_factory=list,
        max_length=256,
        description="These, and those below them, may use the nodes. With none it is maintenance.",
    )
    lead_time: str = Field(
        "24h",
        max_length=64,
        json_schema_extra=_DURATION_RULES,
        description="Work with no known end stays off the nodes from this long before the start."
        " The default is 24h.",
    )
    evict: bool = Field(False, description="Whether other work is evicted at the start.")


class RunningGang(Model):
    kind: str = Field(description="Job or PodGroup.")
    namespace: str = Field(description="Its namespace.")
    name: str = Field(description="Its name.")
    queue: str = Field(description="Its queue.")
    pods: Count = Field(description="How many of its pods are on the nodes.")
    end: Timestamp | None = Field(None, description="By its time limit or its estimate, if known.")


class NodeReservationStatus(Model):
    observed_generation: int = Field(0, description="The generation that the status is about.")
    phase: Phase | None = Field(None, description="It is Draining from leadTime before the start.")
    node_count: Count = Field(0, description="The nodes that it selects.")
    still_running_count: Count = Field(
        0, description="The gangs of other queues that will be on the nodes at the start, or are."
    )
    still_running: list[RunningGang] = Field(
        default_factory=list, description="Up to 100 of them, those that end last first."
    )
    other_pods: Count = Field(
        0, description="Other schedulers' pods on the nodes, without DaemonSets' and static ones."
    )
    message: str = Field("", description="What looks wrong with the spec.")


class NodeReservation(Resource):
    """Keeps nodes free for a time: for maintenance, or for some queues."""

    KIND = kinds.NODE_RESERVATION
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("Start", "string", ".spec.start"),
        Column("End", "string", ".spec.end"),
        Column("Phase", "string", ".status.phase"),
        Column("Nodes", "integer", ".status.nodeCount"),
        Column("StillRunning", "integer", ".status.stillRunningCount"),
        Column("Queues", "string", ".spec.queues", wide=True),
        Column("Message", "string", ".status.message", wide=True),
        AGE,
    )

    spec: NodeReservationSpec = Field(description="Which nodes, when, and for whom.")
    status: NodeReservationStatus = Field(
        default_factory=NodeReservationStatus, description="How the nodes stand."
    )


def window_faults(spec: NodeReservationSpec) -> Iterator[FieldError]:
    """What the CRD's rules refuse, for a manifest whose times can be read."""
    if parse_time(spec.end) <= parse_time(spec.start):
        yield FieldError("spec.end", _ENDS_TOO_SOON)
    try:
        if parse_duration(spec.lead_time) < 0:
            yield FieldError("spec.leadTime", _NO_DURATION)
    except ValueError as error:
        yield FieldError("spec.leadTime", str(error))
