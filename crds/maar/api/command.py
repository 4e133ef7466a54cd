"""The Command resource."""

from pydantic import Field

from maar.api import kinds
from maar.api.model import OwnerReference, Resource


class Command(Resource):
    """A Command asks for one action on a Job or a Queue. It is deleted once it has acted."""

    KIND = kinds.COMMAND

    action: str = Field(
        "", description="A Job action such as AbortJob or ResumeJob, or OpenQueue or CloseQueue."
    )
    reason: str = Field("", description="Why, in one word.")
    message: str = Field("", description="Why, in full.")
    target: OwnerReference | None = Field(
        None, description="A Job in the Command's namespace, or a Queue."
    )
