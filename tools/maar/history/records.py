"""What the database keeps as JSON. The names here are a stored format."""

from typing import NamedTuple

from msgspec import Struct, field

from maar.api.history import Outcome
from maar.api.kinds import Object
from maar.api.quantity import Amounts, add_to

NOT_ENDED = 2**62
"""In a column, so that what still runs sorts as the latest."""


class Stored(Struct, omit_defaults=True, rename="camel", gc=False):
    pass


class Account(NamedTuple):
    namespace: str
    queue: str
    submitter: str


class Totals(Stored, kw_only=True):
    """A sum of changes, in any order. From the last of them on, use is linear in time."""

    held: Amounts = {}
    offsets: Amounts = {}
    starts: int = 0
    wait_seconds: int = 0

    def change(self, resources: Amounts, times: int, *, at: int) -> None:
        add_to(self.held, resources, times)
        add_to(self.offsets, resources, -times * at)

    def add(self, other: "Totals") -> None:
        add_to(self.held, other.held)
        add_to(self.offsets, other.offsets)
        self.starts += other.starts
        self.wait_seconds += other.wait_seconds

    def resource_seconds(self, at: int) -> Amounts:
        return {name: self.held[name] * at + offset for name, offset in self.offsets.items()}


class End(Stored, kw_only=True):
    at: int
    outcome: Outcome
    reason: str = ""
    message: str = ""
    exit_code: int | None = None


class PodSet(Stored, kw_only=True):
    """An attempt's pods that a replay can take for copies of one."""

    resources: Amounts
    constraints: Object = {}
    """The fields of the pods' spec that choose nodes."""
    running: int = 0
    most: int = 0
    offset: int = 0
    """As in Totals, for pod-seconds."""


class Submission(Stored, kw_only=True):
    """What a Job or a PodGroup says of itself."""

    uid: str = ""
    kind: str = "PodGroup"
    name: str
    submitter: str = ""
    created: int
    minimum: int = 1
    running_estimate: str = ""
    annotations: dict[str, str] = {}
    """Those that a replay needs."""
    network_topology: Object | None = None


class Attempt(Stored, kw_only=True):
    """A gang's stay on nodes, or a wait that ended without one."""

    id: str
    gang: str
    """The key of its PodGroup."""
    number: int
    submission: Submission
    version: str = ""
    """Of its Job."""
    queue: str
    priority_class: str = ""
    priority: int = 0
    queued: int
    started: int | None = None
    changed: int = 0
    """When a pod last came or went."""
    running: int = 0
    pods: int = 0
    end: End | None = None
    failure: End | None = None
    """The first end other than a success, since a pod last started."""
    owner_ended: int | None = None
    """Set once it has taken the end of its Job into account."""
    is_estimate: bool = False
    use: Totals = field(default_factory=Totals)
    peak: Amounts = {}
    nodes: list[str] = []
    pod_sets: list[PodSet] = []
    claim_users: dict[str, int] = {}
    """By shared claim, its running pods."""

    @property
    def account(self) -> Account:
        return Account(self.gang.partition("/")[0], self.queue, self.submission.submitter)

    @property
    def outcome(self) -> Outcome:
        return self.end.outcome if self.end else Outcome.RUNNING


class Holding(Stored, kw_only=True):
    """What a running pod is charged for."""

    since: int
    resources: Amounts
    shared: dict[str, Amounts] = {}
    pod_set: int | None = None
