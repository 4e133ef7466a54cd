"""What the arguments of all actions and plugins are made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from maar.api.times import parse_duration


def _seconds(given: object) -> float:
    if not isinstance(given, str):
        raise ValueError("write a duration with its unit, like 90s, 5m or 1h30m")
    return parse_duration(given)


def gathered(given: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The keys with the prefix become one mapping."""
    named = {key[len(prefix) :]: given[key] for key in given if key.startswith(prefix)}
    rest = {key: value for key, value in given.items() if not key.startswith(prefix)}
    return {**rest, f"{prefix}<name>": named}


Weight = Annotated[int, Field(ge=0, le=1_000_000)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0)]


class Arguments(BaseModel):
    """Each field's alias is its name in Volcano's configuration."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
