"""The arguments of the `fairshare` plugin. They are Volcano's, with other defaults."""

from typing import Any

from pydantic import Field, model_validator

from maar.config.argument_types import Arguments, gathered

_BY_QUEUE = "fairshare.resourceKey."


class FairShareArguments(Arguments):
    half_life_minutes: int = Field(7 * 24 * 60, ge=1, le=10**7, alias="fairshare.halfLifeMinutes")
    target_queues: str = Field("", alias="fairshare.targetQueues")
    resource: str = Field("", alias="fairshare.resourceKey")
    resource_by_queue: dict[str, str] = Field({}, alias=f"{_BY_QUEUE}<name>")
    enqueue_gate: bool = Field(False, alias="fairshare.enableEnqueueGate")
    flush_seconds: int = Field(10, ge=1, le=3600, alias="fairshare.flushIntervalSeconds")
    # Accepted for compatibility: use is always stored, and on the Queues.
    persists: bool = Field(True, alias="fairshare.persistState")
    state_namespace: str = Field("", alias="fairshare.stateNamespace")
    state_config_map: str = Field("", alias="fairshare.stateConfigMap")

    @model_validator(mode="before")
    @classmethod
    def _gather_resources(cls, given: dict[str, Any]) -> dict[str, Any]:
        return gathered(given, _BY_QUEUE)
