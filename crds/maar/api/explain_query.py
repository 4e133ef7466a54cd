"""The questions that a user of one namespace puts to the explainer."""

from typing import Literal

from pydantic import Field

from maar.api import kinds
from maar.api.model import Model
from maar.api.query import Query

SUBJECT_KINDS = {each.name: each for each in (kinds.JOB, kinds.POD_GROUP, kinds.POD)}


class Subject(Model):
    kind: Literal["Job", "PodGroup", "Pod"] = Field(description="Job is Volcano's.")
    name: str = Field(min_length=1, max_length=253, description="In the query's namespace.")


class ExplainQuerySpec(Model):
    subject: Subject | None = Field(
        None, description="What waits. Without one, the question is why GPUs are idle."
    )
    resource: str = Field(
        "", max_length=317, description="Without a subject: a resource to ask about, not the GPUs."
    )


class ExplainQuery(Query):
    """An ExplainQuery asks what `maar explain` does. It is deleted within two minutes."""

    KIND = kinds.EXPLAIN_QUERY

    spec: ExplainQuerySpec = Field(default_factory=ExplainQuerySpec, description="The question.")


class QueueQuerySpec(Model):
    with_cluster_size: bool = Field(
        False, description="Whether to add up the nodes' allocatable resources too."
    )


class QueueQuery(Query):
    """A QueueQuery asks which Queues its namespace may use. It is deleted within two minutes."""

    KIND = kinds.QUEUE_QUERY

    spec: QueueQuerySpec = Field(default_factory=QueueQuerySpec, description="The question.")
