"""The base of the resources that ask a component one question. See `maar.kube.queries`."""

from pydantic import Field

from maar.api.model import AGE, Column, Model, Opaque, Resource


class QueryStatus(Model):
    answer: Opaque | None = Field(None, description="The answer, if there is one.")
    error: str | None = Field(None, description="Why there is none.")


class Query(Resource):
    """A subclass adds KIND, and a `spec` whose every field has a bounded size."""

    COLUMNS = (Column("ERROR", "string", ".status.error"), AGE)
    STATUS_SUBRESOURCE = True

    status: QueryStatus | None = Field(None, description="Absent until the query is answered.")
