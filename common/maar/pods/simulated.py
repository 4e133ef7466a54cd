"""How a simulated node fails its pods, in `maar up` and in `maar simulate`."""

from collections.abc import Mapping

from maar.api import keys

ERROR = "Error"
REJECTED = "UnexpectedAdmissionError"
SHUTDOWN = "Shutdown"
UNREACHABLE = "Unreachable"
REJECTION = "Allocate failed due to no healthy devices"
SECONDS_TO_ERROR = 1


def node_failure(annotations: Mapping[str, str]) -> str:
    """ERROR, REJECTED or, also for a node that is down, nothing. Raises ValueError."""
    failure = annotations.get(keys.SIMULATED_FAILURE, "")
    choices = ERROR, REJECTED, SHUTDOWN, UNREACHABLE
    if failure and failure not in choices:
        raise ValueError(f"on a node, write one of {', '.join(choices)}, not {failure[:64]!r}")
    return failure if failure in (ERROR, REJECTED) else ""
