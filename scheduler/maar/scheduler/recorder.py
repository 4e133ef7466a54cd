"""The flight recorder: recent decisions at full detail, whatever the verbosity."""

from collections import deque


class FlightRecorder:
    def __init__(self) -> None:
        self._ring: deque[tuple[float, str, str, str, dict[str, object]]] = deque(maxlen=10_000)

    def record(self, now: float, decision: str, *, gang: str, job: str, **details: object) -> None:
        """`gang` is a PodGroup's key, and `job` the key of its owner, or empty.

        `details` are JSON values. Some hold an entry for each pod of the gang.
        """
        self._ring.append((now, decision, gang, job, details))
