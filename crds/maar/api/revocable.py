"""The marks by which work offers to run on borrowed time."""

from collections.abc import Mapping

from maar.api import keys

TRUE = ("1", "t", "T", "true", "TRUE", "True")
"""The spellings of true that Go accepts. Volcano reads any other value as false."""

ANY_ZONE = "*"


def is_revocable(annotations: Mapping[str, str]) -> bool:
    """Whether the pod, or a PodGroup's pods, may use the nodes of a revocable zone."""
    if (zone := annotations.get(keys.REVOCABLE_ZONE)) is not None:
        return zone == ANY_ZONE
    return annotations.get(keys.PREEMPTABLE) in TRUE
