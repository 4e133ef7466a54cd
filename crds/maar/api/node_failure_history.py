"""The NodeFailureHistory resource, in which the scheduler keeps the recent failures on a node."""

from typing import Annotated

from pydantic import AfterValidator, Field

from maar.api import kinds
from maar.api.model import AGE, Column, Model, Resource
from maar.api.times import parse_time

MOST_FAILURES = 64


def _checked(text: str) -> str:
    parse_time(text)
    return text


_Time = Annotated[str, AfterValidator(_checked), Field(json_schema_extra={"format": "date-time"})]


class NodeFailure(Model):
    namespace: str = Field(max_length=63, description="Of the gang.")
    pod_group: str = Field(max_length=253, description="The gang whose first pod failed here.")
    images: str = Field("", max_length=16, description="A hash of that pod's images.")
    time: _Time = Field(description="When the scheduler saw the failure.")
    seconds: int = Field(0, ge=0, le=2**31 - 1, description="How long the pod had its node.")
    rejected: bool = Field(False, description="Whether the kubelet refused to admit the pod.")
    succeeded_elsewhere: bool = Field(
        False, description="Whether the same work has since gone well on another node."
    )


class Suspicion(Model):
    namespace: str = Field(
        "", max_length=63, description="Whose gangs use the node last. Empty for everybody's."
    )
    until: _Time = Field(description="When it ends, unless more gangs fail.")
    message: str = Field("", max_length=512, description="The evidence, in words.")


class NodeFailureHistorySpec(Model):
    revision: int = Field(0, ge=0, le=2**53, description="Rises with each change.")
    failures: list[NodeFailure] = Field(
        default_factory=list, max_length=MOST_FAILURES, description="The oldest comes first."
    )
    suspicions: list[Suspicion] = Field(
        default_factory=list,
        max_length=MOST_FAILURES,
        description="What follows from the failures. The node is suspect while one lasts.",
    )


class NodeFailureHistory(Resource):
    """A NodeFailureHistory tells which gangs have lately failed on the node of its name."""

    KIND = kinds.NODE_FAILURE_HISTORY
    COLUMNS = (
        Column("SUSPECT-UNTIL", "string", ".spec.suspicions[0].until"),
        Column("ONLY-FOR", "string", ".spec.suspicions[0].namespace"),
        AGE,
    )

    spec: NodeFailureHistorySpec = Field(
        default_factory=NodeFailureHistorySpec, description="What the scheduler has seen."
    )
