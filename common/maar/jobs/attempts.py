"""The first pod to fail in each of a Job's attempts, as its status keeps them."""

from collections.abc import Iterable, Sequence

import msgspec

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


def encode_failures(failures: Sequence[FirstFailure]) -> str:
    return msgspec.json.encode(failures).decode()


def decode_failures(text: str) -> list[FirstFailure]:
    try:
        return msgspec.json.decode(text, type=list[FirstFailure])[-MOST_FAILURES:]
    except msgspec.DecodeError:
        return []


def nodes_text(failures: Iterable[FirstFailure]) -> str:
    """For the PodGroup's annotation."""
    return ",".join(sorted({each.node for each in failures if each.node}))


def nodes_in(text: str) -> list[str]:
    """A tenant can write the annotation, so only as much is read as a Job would put there."""
    names = text[: MOST_FAILURES * (_LONGEST_NAME + 1)].split(",")[:MOST_FAILURES]
    return [name.strip() for name in names if name]
