"""The HistoryQuery and ClusterHistoryQuery resources."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from maar.api import kinds
from maar.api.model import Model, Timestamp
from maar.api.query import Query

MOST_STEPS = 1000

_Text = Annotated[str, Field(max_length=320)]


class Outcome(StrEnum):
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"
    ABORTED = "Aborted"
    TERMINATED = "Terminated"
    RESTARTED = "Restarted"
    PREEMPTED = "Preempted"
    MOVED = "Moved"
    RELEASED = "Released"
    LOST = "Lost"
    DELETED = "Deleted"
    UNKNOWN = "Unknown"


class HistoryQuerySpec(Model):
    report: Literal["Attempts", "Usage", "Replay"] = Field(
        "Attempts", description="Replay is Attempts, with what `maar simulate` needs of each."
    )
    since: Timestamp | None = Field(None, description="By default, as far back as is kept.")
    until: Timestamp | None = Field(None, description="By default now.")
    namespace: _Text = Field(
        "", description="Only this namespace's, which may be gone. A HistoryQuery ignores it."
    )
    queue: _Text = Field("", description="Only the work of this queue.")
    user: _Text = Field("", description="Only the work of this submitter.")
    name: _Text = Field("", description="Only the attempts of a Job or a gang with this name.")
    node: _Text = Field("", description="Only attempts that had a pod on this node.")
    outcome: Outcome | None = Field(None, description="Only attempts that ended so.")
    by: Literal["queue", "namespace", "user"] = Field(
        "queue", description="What usage is summed by."
    )
    step_seconds: int = Field(
        0, ge=0, le=2**31 - 1, description="Divides usage into periods of this length."
    )
    limit: int = Field(500, ge=1, le=500, description="The most attempts in one answer.")
    next_page: _Text = Field("", alias="continue", description="As in the answer before.")


class HistoryQuery(Query):
    """A HistoryQuery asks what ran in its namespace. It is deleted within two minutes."""

    KIND = kinds.HISTORY_QUERY

    spec: HistoryQuerySpec = Field(default_factory=HistoryQuerySpec, description="The question.")


class ClusterHistoryQuery(Query):
    """A ClusterHistoryQuery asks what ran in all namespaces. It is deleted within two minutes."""

    KIND = kinds.CLUSTER_HISTORY_QUERY

    spec: HistoryQuerySpec = Field(default_factory=HistoryQuerySpec, description="The question.")
