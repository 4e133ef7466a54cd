"""The arguments of the deviceshare plugin."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from maar.api.policy import Policy
from maar.config.argument_types import Arguments, Weight


class DeviceShareArguments(Arguments):
    policy: Literal["", "binpack", "spread"] = Field("", alias="deviceshare.SchedulePolicy")
    weight: Weight = Field(0, alias="deviceshare.ScheduleWeight")
    exclusive_rules: list[dict[str, str]] = Field([], alias="deviceshare.GPUExclusiveRules")
    # Accepted for compatibility: cards are shared wherever a node registers some.
    vgpu: bool = Field(False, alias="deviceshare.VGPUEnable")
    gpu_sharing: bool = Field(False, alias="deviceshare.GPUSharingEnable")
    gpu_number: bool = Field(False, alias="deviceshare.GPUNumberEnable")
    # Accepted with a warning.
    node_lock: bool = Field(False, alias="deviceshare.NodeLockEnable")
    geometries_name: str = Field("", alias="deviceshare.KnownGeometriesCMName")
    geometries_namespace: str = Field("", alias="deviceshare.KnownGeometriesCMNamespace")
    # Accepted only while they are off.
    mind_cluster: bool = Field(False, alias="deviceshare.AscendMindClusterVNPUEnable")
    hami_vnpu: bool = Field(False, alias="deviceshare.AscendHAMiVNPUEnable")

    @field_validator("mind_cluster", "hami_vnpu")
    @classmethod
    def _refuse_ascend(cls, is_on: bool) -> bool:
        if is_on:
            raise ValueError(
                "Ascend vNPU is not supported, as Maar picks no NPU for a pod; remove it, and ask"
                " for whole NPUs"
            )
        return is_on

    @model_validator(mode="after")
    def _refuse_two_modes(self) -> Self:
        if self.vgpu + self.gpu_sharing + self.gpu_number > 1:
            raise ValueError(
                "deviceshare.VGPUEnable, GPUSharingEnable and GPUNumberEnable exclude each other;"
                " keep one"
            )
        return self


def exclusive_rules(policy: Policy) -> list[dict[str, str]]:
    plugins = (each for tier in policy.tiers for each in tier.plugins)
    given = next((each.arguments for each in plugins if each.name == "deviceshare"), None)
    return DeviceShareArguments.model_validate(given or {}).exclusive_rules
