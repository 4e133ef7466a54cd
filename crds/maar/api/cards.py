"""What Volcano's device plugins and a scheduler tell each other about shared GPU cards."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_MEMORY_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
VGPU_CORES = "volcano.sh/vgpu-cores"
VGPU_RESOURCES = (VGPU_NUMBER, VGPU_MEMORY, VGPU_MEMORY_PERCENTAGE, VGPU_CORES)
GPU_NUMBER = "volcano.sh/gpu-number"
GPU_MEMORY = "volcano.sh/gpu-memory"
ALL_CORES = 100

# On a node.
REGISTER = "volcano.sh/node-vgpu-register"
UNHEALTHY_IDS = "volcano.sh/gpu-unhealthy-ids"

# On a pod, by its author.
USE_TYPE = "nvidia.com/use-gputype"
NO_USE_TYPE = "nvidia.com/nouse-gputype"
USE_UUID = "volcano.sh/vgpu-use-gpuuuid"
NO_USE_UUID = "volcano.sh/vgpu-nouse-gpuuuid"
MODE = "volcano.sh/vgpu-mode"
GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"

# On a pod, with its bind.
NODE = "volcano.sh/vgpu-node"
TIME = "volcano.sh/vgpu-time"
BIND_TIME = "volcano.sh/bind-time"
BIND_PHASE = "volcano.sh/bind-phase"
IDS = "volcano.sh/vgpu-ids-new"
TO_ALLOCATE = "volcano.sh/devices-to-allocate"
GPU_INDEX = "volcano.sh/gpu-index"
PREDICATE_TIME = "volcano.sh/predicate-time"

# On a pod, by the gpu-share plugin.
GPU_ASSIGNED = "volcano.sh/gpu-assigned"

ALLOCATING = "allocating"
"""The bind phase until the device plugin has given the pod its cards."""
HAMI_CORE = "hami-core"

_MOST_CARDS = 64
_LONGEST_NUMBER = 12


class RegisteredCard(NamedTuple):
    uuid: str
    slots: int
    memory_mib: int
    type: str
    is_healthy: bool = True
    mode: str = HAMI_CORE


class CardShare(NamedTuple):
    """What one container has of one card."""

    uuid: str
    memory_mib: int
    cores: int


def parse_register(text: str) -> list[RegisteredCard]:
    """Raises ValueError, which says how to write it."""
    cards = []
    for entry in filter(None, map(str.strip, text.split(":"))):
        match [field.strip() for field in entry.split(",")]:
            case [uuid, slots, memory, type, "true" | "false" as healthy, *rest] if (
                uuid and _are_numbers(slots, memory)
            ):
                mode = next(iter(rest), "") or HAMI_CORE
                card = RegisteredCard(uuid, int(slots), int(memory), type, healthy == "true", mode)
                cards.append(card)
            case _:
                raise ValueError("write each card as <uuid>,<slots>,<MiB>,<type>,<healthy>,<mode>:")
    if not len(cards) == len({card.uuid for card in cards}) <= _MOST_CARDS:
        raise ValueError(f"list at most {_MOST_CARDS} cards, and each once")
    return cards


def format_register(cards: Iterable[RegisteredCard]) -> str:
    return "".join(
        f"{uuid},{slots},{memory},{type},{str(is_healthy).lower()},{mode}:"
        for uuid, slots, memory, type, is_healthy, mode in cards
    )


def parse_shares(text: str) -> list[list[CardShare]]:
    """By container. Raises ValueError."""
    containers: list[list[CardShare]] = []
    for container in text.split(";"):
        containers.append([])
        for entry in filter(None, container.split(":")):
            match entry.split(","):
                case [uuid, _, memory, cores] if _are_numbers(memory, cores):
                    containers[-1].append(CardShare(uuid, int(memory), int(cores)))
                case _:
                    raise ValueError("write each card as <uuid>,NVIDIA,<MiB>,<cores>:")
    return containers


def format_shares(containers: Iterable[Sequence[CardShare]]) -> str:
    """A container without cards has an empty entry, since the device plugin goes by position."""
    return ";".join(
        "".join(f"{uuid},NVIDIA,{memory},{cores}:" for uuid, memory, cores in shares)
        for shares in containers
    )


def _are_numbers(*texts: str) -> bool:
    return all(each.isascii() and each.isdigit() and len(each) <= _LONGEST_NUMBER for each in texts)
