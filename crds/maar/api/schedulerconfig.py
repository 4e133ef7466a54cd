"""The SchedulerConfig resource."""

from pydantic import Field

from maar.api import kinds
from maar.api.model import AGE, Column, Model, Resource
from maar.api.policy import ActionOption, Tier

CONFIG_NAME = "default"


class SchedulerConfigSpec(Model):
    verbosity: int | None = Field(None, ge=0, le=10, description="How much every component logs.")
    actions: str | None = Field(None, description="The scheduler's actions, separated by commas.")
    tiers: list[Tier] | None = Field(None, description="The scheduler's plugins, in tiers.")
    configurations: list[ActionOption] | None = Field(None, description="Arguments for actions.")


class SchedulerConfigStatus(Model):
    observed_generation: int = Field(0, description="The generation that was last looked at.")


class SchedulerConfig(Resource):
    """The SchedulerConfig named default holds Maar's settings. A change needs no restart."""

    KIND = kinds.SCHEDULER_CONFIG
    STATUS_SUBRESOURCE = True
    COLUMNS = (Column("VERBOSITY", "integer", ".spec.verbosity"), AGE)

    spec: SchedulerConfigSpec = Field(
        default_factory=SchedulerConfigSpec, description="The settings. Each is optional."
    )
    status: SchedulerConfigStatus = Field(
        default_factory=SchedulerConfigStatus, description="The settings in effect."
    )
