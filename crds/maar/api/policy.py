"""The scheduling policy, in the format of `volcano-scheduler.conf`."""

from typing import Self

from pydantic import Field
from pydantic.alias_generators import to_camel

from maar.api.autoscaling import AutoscalerSettings, NodeGroupSetting
from maar.api.extenders import Extender
from maar.api.model import Model, Opaque, OpenModel

SWITCHES_ON = (
    *(
        f"enable{hook}"
        for hook in (
            "JobOrder", "JobReady", "JobPipelined", "JobEnqueued", "JobStarving", "TaskOrder",
            "QueueOrder", "Preemptable", "Reclaimable", "Preemptive", "Predicate", "BestNode",
            "NodeOrder", "TargetJob", "ReservedNodes",
        )
    ),
    *(
        f"enabled{hook}"
        for hook in (
            "Victim", "Overused", "Allocatable", "HyperNodeOrder", "HyperNodeGradient",
            "SubJobReady", "SubJobPipelined", "SubJobOrder",
        )
    ),
)  # fmt: skip
SWITCHES_OFF = ("enableHierarchy", "enabledClusterOrder")


class PluginOption(OpenModel):
    """A plugin, with its switches (such as enablePreemptable) as further keys."""

    TAKES_OTHER_KEYS = True

    name: str = Field(description="The plugin's name.")
    arguments: Opaque | None = Field(None, description="The plugin's arguments.")

    def is_on(self, switch: str) -> bool:
        return bool((self.model_extra or {}).get(switch, switch in SWITCHES_ON))


class Tier(OpenModel):
    plugins: list[PluginOption] = Field(
        default_factory=list, description="The tier's plugins, in order."
    )


class ActionOption(OpenModel):
    name: str = Field(description="The action's name.")
    arguments: Opaque | None = Field(None, description="The action's arguments.")


class Policy(Model):
    actions: str
    tiers: list[Tier]
    configurations: list[ActionOption] = Field(default_factory=list)
    node_groups: list[NodeGroupSetting] = Field(default_factory=list)
    autoscaler: AutoscalerSettings = Field(default_factory=AutoscalerSettings)
    extenders: list[Extender] = Field(default_factory=list)
    metrics: Opaque = Field(default_factory=dict)
    topology_labels: list[str] = Field(default_factory=list)

    @property
    def action_names(self) -> list[str]:
        return split_actions(self.actions)

    def with_preemption(self) -> Self:
        """A policy that already reclaims, or preempts, keeps its own way of doing so."""
        names = self.action_names
        for kind in ("reclaim", "preempt"):
            if {kind, f"gang{kind}"}.isdisjoint(names):
                names.append(f"gang{kind}")
        return self.model_copy(update={"actions": ", ".join(names)})


POLICY_KEYS = tuple(map(to_camel, Policy.model_fields))
"""The settings that make up a Policy, under their names in the spec."""


def split_actions(actions: str) -> list[str]:
    return [name.strip() for name in actions.split(",") if name.strip()]


def default_policy() -> Policy:
    """The default of Volcano's chart, and `gpupack`."""
    first = [
        {"name": "priority"},
        {"name": "gang", "enablePreemptable": False},
        {"name": "conformance"},
    ]
    second = [
        {"name": "overcommit"},
        {"name": "drf", "enablePreemptable": False},
        *({"name": name} for name in ("predicates", "proportion", "nodeorder", "binpack")),
        {"name": "gpupack"},
    ]
    return Policy.model_validate(
        {
            "actions": "enqueue, allocate, backfill",
            "tiers": [{"plugins": first}, {"plugins": second}],
        }
    )
