"""What a PodGroup that the operator makes takes from its pods and their owner."""

import re
from collections.abc import Iterable, Mapping

from maar.api import keys
from maar.api.kinds import Object

COPIED_LABELS = (keys.PREEMPTABLE, keys.COOLDOWN_TIME)
COPIED_ANNOTATIONS = (
    *COPIED_LABELS,
    keys.REVOCABLE_ZONE,
    keys.JDB_MIN_AVAILABLE,
    keys.JDB_MAX_UNAVAILABLE,
    keys.TIME_LIMIT,
    *keys.PLACEMENT,
)

_TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
_TOPOLOGY_TIER = "volcano.sh/network-topology-highest-tier"
TOPOLOGY = (keys.REQUIRED_TOPOLOGY, keys.PREFERRED_TOPOLOGY, _TOPOLOGY_MODE, _TOPOLOGY_TIER)
_COUNT = re.compile(r"\+?[0-9]{1,10}")


def is_inherited(key: str) -> bool:
    """From an owner. Admission trusts the operator with the scheduler's own annotations."""
    is_volcanos = key.startswith("volcano.sh/") and key not in keys.SCHEDULERS_OWN
    return is_volcanos or key in keys.PLACEMENT or key == keys.TIME_LIMIT


def network_topology(annotations: Mapping[str, str]) -> Object | None:
    if _TOPOLOGY_MODE not in annotations and _TOPOLOGY_TIER not in annotations:
        return None
    is_soft = annotations.get(_TOPOLOGY_MODE, "").lower() == "soft"
    tier = whole_number(annotations.get(_TOPOLOGY_TIER, ""))
    topology: Object = {"mode": "soft" if is_soft else "hard"}
    return topology if tier is None else topology | {"highestTierAllowed": tier}


def whole_number(text: str) -> int | None:
    return int(text) if _COUNT.fullmatch(text.strip()) and int(text) < 2**31 else None


def pick(source: Mapping[str, str], wanted: Iterable[str]) -> dict[str, str]:
    return {key: source[key] for key in wanted if key in source}
