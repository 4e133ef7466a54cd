"""How a simulated node fails its pods, in `maar up` and in `maar simulate`."""

from collections.abc import Mapping

from maar.api import keys

ERROR = "Error"
REJECTED = "UnexpectedAdmissionError"
REJECTION = "Allocate failed due to no healthy devices"
SECONDS_TO_ERROR = 1


def node_failure(annotations: Mapping[str, str]) -> str:
    """ERROR, REJECTED or nothing. Raises ValueError."""
    failure = annotations.get(keys.SIMULATED_FAILURE, "")
    if failure not in ("", ERROR, REJECTED):
        raise ValueError(f"on a node, write {ERROR} or {REJECTED}, not {failure[:64]!r}")
    return failure
