"""A queue's place in the tree that hierarchical DRF divides the cluster along."""

import math
from collections.abc import Mapping

from maar.api import keys

MOST_STEPS = 32
# Weights are multiplied along a path, and must not run out of a float's range.
_LIGHTEST, _HEAVIEST = 1e-3, 1e6


def steps_of(annotations: Mapping[str, str]) -> list[tuple[str, float]]:
    """The path up to each step below the root, and its weight. Empty if they cannot be read."""
    names = annotations.get(keys.HIERARCHY, "").split("/")
    texts = annotations.get(keys.HIERARCHY_WEIGHTS, "").split("/")
    if names[0] != keys.ROOT_QUEUE:
        names, texts = [keys.ROOT_QUEUE, *names], ["1", *texts]
    if len(names) != len(texts) or len(names) > MOST_STEPS or not all(map(is_weight, texts)):
        return []
    return [
        ("/".join(names[: depth + 1]), min(max(float(texts[depth]), _LIGHTEST), _HEAVIEST))
        for depth in range(1, len(names))
    ]


def is_weight(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False
