"""The first pod to fail in each of a Job's attempts, as its status keeps them."""

from collections.abc import Iterable, Sequence

import msgspec

FAILURES_ENTRY = "first-failures"
"""Their key in `status.controlledResources`."""
MOST_FAILURES = 16
FAILED = "Failed"
_LONGEST_NAME = 253


class FirstFailure(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", kw_only=True):
    at: int
    """When the pod ended, in seconds since 1970 by its node's clock."""
    retry: int
    """The Job's `status.retryCount` then, as `version` is its `status.version`."""
    version: int
    pod: str
    node: str
    cause: str
    """FAILED, or the kubelet's reason, such as OOMKilled, Evicted or UnexpectedAdmissionError."""
    exit_code: int | None = None
    rejected: bool = False

    def __str__(self) -> str:
        code = "" if self.exit_code is None else f" with exit code {self.exit_code}"
        cause = "" if self.cause == FAILED else f" ({self.cause})"
        return f"Pod {self.pod} failed first, on node {self.node}{code and ','}{code}{cause}"


def encode_failures(failures: Sequence[FirstFailure]) -> str:
    return msgspec.json.encode(failures).decode()


def decode_failures(text: str) -> list[FirstFailure]:
    try:
        return msgspec.json.decode(text, type=list[FirstFailure])[-MOST_FAILURES:]
    except msgspec.DecodeError:
        return []


def first_of_attempt(failures: Sequence[FirstFailure], retry: int) -> FirstFailure | None:
    """Since its last free restart. A pod that its node rejected was replaced, and comes last."""
    own = (each for each in failures if each.retry == retry)
    return min(own, key=lambda each: (each.rejected, -each.version, each.at), default=None)


def nodes_text(failures: Iterable[FirstFailure]) -> str:
    """For the PodGroup's annotation."""
    return ",".join(sorted({each.node for each in failures if each.node}))


def nodes_in(text: str) -> list[str]:
    """A tenant can write the annotation, so only as much is read as a Job would put there."""
    names = text[: MOST_FAILURES * (_LONGEST_NAME + 1)].split(",")[:MOST_FAILURES]
    return [name.strip() for name in names if name]
