"""The RunTimeHistory resource, in which the scheduler keeps what it has learned of a namespace."""

from typing import Annotated

from pydantic import Field

from maar.api import kinds
from maar.api.model import AGE, Column, Count, Model, Resource

MOST_PROGRAMS = 200
MOST_SAMPLES = 20

_Samples = Annotated[
    list[Annotated[int, Field(ge=1, le=2**31 - 1)]], Field(max_length=MOST_SAMPLES)
]


class Runs(Model):
    digest: str = Field(max_length=16, description="A hash of what the gangs had in common.")
    seconds: _Samples = Field(description="How long the latest of them ran, oldest first.")


class RunTimeHistorySpec(Model):
    runs: Count = Field(0, description="How many runs have been recorded in all.")
    programs: list[Runs] = Field(
        default_factory=list,
        max_length=MOST_PROGRAMS,
        description="By images, commands and size. The one that ended last comes last.",
    )
    images: list[Runs] = Field(
        default_factory=list,
        max_length=MOST_PROGRAMS,
        description="By images, without their tags, and size: the first run of each program.",
    )
    percent_of_estimate: _Samples = Field(
        default_factory=list,
        description="How long the latest gangs with an estimate ran, in percent of it.",
    )


class RunTimeHistory(Resource):
    """A RunTimeHistory tells how long the gangs in the namespace of its name have run."""

    KIND = kinds.RUN_TIME_HISTORY
    COLUMNS = (Column("RUNS", "integer", ".spec.runs"), AGE)

    spec: RunTimeHistorySpec = Field(
        default_factory=RunTimeHistorySpec, description="What the scheduler has learned."
    )
