"""Arrays that have an entry for each node, or for each domain."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]


class LabelValues(NamedTuple):
    """The values of one node label."""

    codes: Ints
    """Each node's index into `values`, or -1 when it lacks the label."""
    values: list[str]
