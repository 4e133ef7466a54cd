"""The SchedulerConfig resource."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, Field, WithJsonSchema

from maar.api import kinds
from maar.api.autoscaling import AutoscalerSettings, NodeGroupSetting, NodeGroupStatus
from maar.api.extenders import Extender
from maar.api.log_settings import LogFormat
from maar.api.model import AGE, Column, Model, Opaque, OpenModel, Resource, Timestamp
from maar.api.policy import ActionOption, Tier

CONFIG_NAME = "default"
APPLIED = "Applied"
FILE_APPLIED = "FileApplied"

Component: TypeAlias = Literal["scheduler", "operator", "webhook"]
Source: TypeAlias = Literal["socket", "resource", "deleted", "file", "flag", "default"]

Level = Annotated[int, Field(ge=0, le=10)]
Rate = Annotated[int, Field(ge=1, le=1_000_000)]
AnyValue = Annotated[Any, WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})]


class ComponentVerbosity(OpenModel):
    scheduler: Level | None = Field(None, description="How much the scheduler logs.")
    operator: Level | None = Field(None, description="How much the operator logs.")
    webhook: Level | None = Field(None, description="How much the webhook logs.")


class TemporaryVerbosity(OpenModel):
    level: Level = Field(description="How much to log until then.")
    until: Timestamp = Field(description="When it expires, such as 2030-01-31T18:00:00Z.")
    components: list[Component] | None = Field(
        None, min_length=1, description="The components that it is for. By default, all."
    )


class SchedulerConfigSpec(OpenModel):
    verbosity: Level | None = Field(None, description="How much every component logs (2).")
    component_verbosity: ComponentVerbosity | None = Field(
        None, description="Overrides verbosity for single components."
    )
    temporary_verbosity: TemporaryVerbosity | None = Field(
        None, description="Overrides verbosity and componentVerbosity until it expires."
    )
    log_format: LogFormat | None = Field(None, description="text, in klog's style, or json.")
    kube_api_qps: Rate | None = Field(
        None, description="The scheduler's API requests per second (10000)."
    )
    kube_api_burst: Rate | None = Field(
        None, description="The API requests that the scheduler may send at once (10000)."
    )
    actions: str | None = Field(None, description="The scheduler's actions, separated by commas.")
    tiers: list[Tier] | None = Field(None, description="The scheduler's plugins, in tiers.")
    configurations: list[ActionOption] | None = Field(None, description="Arguments for actions.")
    node_groups: list[NodeGroupSetting] | None = Field(
        None, description="The sizes of node groups. They override the autoscaler's."
    )
    autoscaler: AutoscalerSettings | None = Field(
        None, description="How to learn of node groups, and to ask for nodes."
    )
    extenders: list[Extender] | None = Field(
        None, description="HTTP extenders, as in a KubeSchedulerConfiguration."
    )
    metrics: Opaque | None = Field(
        None, description="Where the usage and rescheduling plugins read the nodes' load."
    )
    topology_labels: list[str] | None = Field(
        None,
        description="Node labels that define the network's tiers, the widest first. With them,"
        " HyperNodes are not used.",
    )
    preemption: bool | None = Field(
        None, description="Adds gangreclaim and gangpreempt, unless actions names one of the kind."
    )


class Overridden(Model):
    value: AnyValue = Field(description="What that source asks for.")
    source: Source = Field(description="The source that is overridden.")


class Setting(Model):
    value: AnyValue = Field(description="The value in effect.")
    source: Source = Field(description="Where the value comes from.")
    until: Timestamp | None = Field(None, description="When the value expires.")
    overrides: list[Overridden] | None = Field(
        None, description="The sources of lower precedence that ask for another value."
    )


class LastGood(Model):
    generation: int = Field(0, description="The generation that spec had.")
    spec: Opaque = Field(default_factory=dict, description="The last spec that was applied.")
    file: Opaque | None = Field(None, description="The last --scheduler-conf that was applied.")
    deleted: Opaque = Field(
        default_factory=dict, description="What is kept from a SchedulerConfig that was deleted."
    )


class ConfigCondition(Model):
    type: str = Field(description="Applied, for the spec, or FileApplied.")
    status: Literal["True", "False"] = Field(description="Whether the settings were applied.")
    reason: str = Field(description="Applied or Refused.")
    message: str = Field(description="What is wrong, and how to put it right.")
    observed_generation: int = Field(description="The generation that the condition is about.")
    last_transition_time: Timestamp = Field(description="When status last changed.")


class SchedulerConfigStatus(Model):
    observed_generation: int = Field(0, description="The generation that was last looked at.")
    conditions: list[ConfigCondition] = Field(
        default_factory=list, description="Whether the spec and the file are applied."
    )
    effective: dict[str, Setting] = Field(
        default_factory=dict, description="Each setting in effect in the scheduler, by name."
    )
    node_groups: list[NodeGroupStatus] | None = Field(
        None, description="The node groups, as the nodes, the settings and the autoscaler tell."
    )
    load_problems: list[str] | None = Field(
        None, description="Why nodes lack a reading of their load. Absent when none is wanted."
    )
    notes: list[str] | None = Field(
        None, description="Settings that are applied, but cannot work in this cluster."
    )
    last_good: LastGood = Field(
        default_factory=LastGood,
        description="What a component falls back on when it starts and finds bad settings.",
    )


class SchedulerConfig(Resource):
    """The SchedulerConfig named default holds Maar's settings. A change needs no restart."""

    model_config = ConfigDict(
        json_schema_extra={
            "x-kubernetes-validations": [
                {
                    "rule": f"self.metadata.name == '{CONFIG_NAME}'",
                    "message": f'Maar reads only the SchedulerConfig named "{CONFIG_NAME}"',
                }
            ]
        }
    )

    KIND = kinds.SCHEDULER_CONFIG
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("VERBOSITY", "integer", ".status.effective.verbosity.value"),
        Column("SOURCE", "string", ".status.effective.verbosity.source"),
        Column("APPLIED", "string", f'.status.conditions[?(@.type=="{APPLIED}")].status'),
        Column("FILE", "string", f'.status.conditions[?(@.type=="{FILE_APPLIED}")].reason'),
        AGE,
        Column("ACTIONS", "string", ".status.effective.actions.value", wide=True),
        Column("MESSAGE", "string", f'.status.conditions[?(@.type=="{APPLIED}")].message', True),
    )

    spec: SchedulerConfigSpec = Field(
        default_factory=SchedulerConfigSpec,
        description="The settings, each optional. A volcano-scheduler.conf can be pasted here.",
    )
    status: SchedulerConfigStatus = Field(
        default_factory=SchedulerConfigStatus, description="The settings in effect."
    )
