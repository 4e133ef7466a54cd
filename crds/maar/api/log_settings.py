"""Apart from the SchedulerConfig, so that a command can log without importing Pydantic."""

from typing import Literal, TypeAlias

DEFAULT_VERBOSITY = 2
LogFormat: TypeAlias = Literal["text", "json"]
