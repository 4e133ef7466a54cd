"""The states of a gang, and the clocks that run across them. `lifecycle.py` changes them."""

from typing import NamedTuple, TypeAlias

from msgspec import Struct

from maar.api.quantity import Amounts
from maar.scheduler.cache.diagnosis import Diagnosis, Reason


class Stored(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """It goes into the PodGroup's annotation as it is, so its names are a stored format."""


class Pending(Stored, frozen=True, tag=True):
    """Its queue has not admitted it, so a Job makes no pods yet."""


class Inqueue(Stored, frozen=True, tag=True):
    """It is admitted, and has no working pod."""

    pods_due: float = 0
    """Until then, its queue keeps quota for pods that do not exist yet."""
    has_run: bool = False
    """It was placed once, whether or not a bind succeeded."""


class Binding(Struct, frozen=True):
    """Its minimum is placed, and the binds are under way."""

    minimum: int
    """As in Running, for when the binds fail."""
    diagnosis: Diagnosis | None = None
    """Set while volumes or a plugin hold the binds back."""


class Running(Stored, frozen=True, tag=True):
    minimum: int
    """The last that it met. If its spec asks for more by now, it is growing, and not broken."""


class Degraded(Stored, frozen=True, tag=True):
    """It has working pods, but fewer than the minimum that it once met."""

    minimum: int
    since: float | None = None
    """The repair deadline counts from here, while a replacement waits or a pod is stuck."""


class Finished(Stored, frozen=True, tag=True):
    """Every pod has ended with a result."""


Progress: TypeAlias = Pending | Inqueue | Binding | Running | Degraded | Finished


class Nominated(Struct, frozen=True):
    """Pods were evicted for it, and it waits for them to end."""

    previous: Progress
    """It is in this state again if the plan is off."""


State: TypeAlias = Progress | Nominated


class Blocked(Stored, frozen=True):
    """Its minimum did not fit, and has not been placed since."""

    since: float
    expiries: int = 0
    """Its reservations that ran out."""
    may_reserve_at: float = 0
    keeps_place: bool = False
    """No lighter user passes its reservation any more, lest it starve."""
    delayed_seconds: float = 0
    """By how much the overruns of gangs that started since have put off its predicted start."""
    lends: bool = True
    """If not, its reservations go by no estimate."""


class Expected(Stored, frozen=True):
    """How long a running gang is expected to run."""

    started_at: float
    seconds: float
    declared: float | None = None
    """Its own estimate. A change of that or of its start calls for a new prediction."""
    is_outlived: bool = False
    """It has run for longer than was first expected."""
    is_final: bool = False
    """It has outlived `seconds` too, and nothing tells when it will end."""


class Claim(Stored, frozen=True):
    """The part of minResources for which it was given room. Raising them claims no more."""

    queue: str = ""
    granted: Amounts = {}
    since: float = 0
    """From when it has run without some of that."""


class TimeLimit(Stored, frozen=True):
    """Of a running attempt. It is stored in each pod's record."""

    seconds: float
    deadline: float


class Attempt(Stored, frozen=True):
    """It lasts while the gang has a pod on a node, so replacing pods one by one renews nothing."""

    began: float
    held: Amounts = {}
    """The most that it has had at its minimum or above. A repair past a budget gets no more."""


class Backoff(Stored, frozen=True):
    """Its last starts or evictions failed."""

    failures: int
    until: float
    reason: Reason
    message: str

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.reason, self.message, retry_at=self.until)


class Diagnosed(Stored, frozen=True):
    """The part of its last diagnosis that bears on other gangs."""

    reason: Reason
    since: float
    """When it got that reason."""
    unresolvable: bool = False


class Admission(NamedTuple):
    """What a gang keeps while it has a pod on a node. See `admission.py`."""

    queue: str
    priority_class: str
    priority: int
    namespace_queue: str = ""
