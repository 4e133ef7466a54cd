"""The arguments of the deviceshare plugin."""

from typing import Literal, Self

from pydantic import Field, model_validator

from maar.config.argument_types import Arguments, Weight


class DeviceShareArguments(Arguments):
    policy: Literal["", "binpack", "spread"] = Field("", alias="deviceshare.SchedulePolicy")
    weight: Weight = Field(0, alias="deviceshare.ScheduleWeight")
    # Accepted for compatibility: cards are shared wherever a node registers some.
    vgpu: bool = Field(False, alias="deviceshare.VGPUEnable")
    gpu_sharing: bool = Field(False, alias="deviceshare.GPUSharingEnable")
    gpu_number: bool = Field(False, alias="deviceshare.GPUNumberEnable")
    # Accepted with a warning.
    node_lock: bool = Field(False, alias="deviceshare.NodeLockEnable")
    geometries_name: str = Field("", alias="deviceshare.KnownGeometriesCMName")
    geometries_namespace: str = Field("", alias="deviceshare.KnownGeometriesCMNamespace")
    exclusive_rules: list[dict[str, str]] = Field([], alias="deviceshare.GPUExclusiveRules")
    mind_cluster: bool = Field(False, alias="deviceshare.AscendMindClusterVNPUEnable")
    hami_vnpu: bool = Field(False, alias="deviceshare.AscendHAMiVNPUEnable")

    @model_validator(mode="after")
    def _refuse_two_modes(self) -> Self:
        if self.vgpu + self.gpu_sharing + self.gpu_number > 1:
            raise ValueError(
                "deviceshare.VGPUEnable, GPUSharingEnable and GPUNumberEnable exclude each other;"
                " keep one"
            )
        return self
