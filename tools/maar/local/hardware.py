"""What `maar up` lets its user choose about the simulated nodes."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Self


class GpuMode(StrEnum):
    """What offers a node's GPUs to Kubernetes."""

    EXTENDED = "extended"
    DRA = "dra"
    VGPU = "vgpu"
    GPU_SHARE = "gpu-share"


@dataclass(frozen=True, slots=True)
class Hardware:
    gpu_mode: GpuMode = GpuMode.EXTENDED
    gpus: int = 4
    """On each node."""
    nodes_per_rack: int = 0
    """With 0, there are no racks."""
    racks_per_spine: int = 2

    @property
    def nodes_per_spine(self) -> int:
        """A spine is in one zone. Without racks, each node stands alone."""
        return self.nodes_per_rack * self.racks_per_spine or 1

    def to_argument(self) -> str:
        """For a child process."""
        return json.dumps(asdict(self))

    @classmethod
    def from_argument(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"gpu_mode": GpuMode(fields["gpu_mode"])})


DEFAULT_HARDWARE = Hardware()
