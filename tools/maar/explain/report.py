"""What `maar explain` finds. `-o json` prints these, without the parts that are empty."""

from enum import StrEnum

from msgspec import Struct, to_builtins

from maar.api.kinds import Object
from maar.snapshot.omissions import Omission, heading

_WARNING = (
    "Except for the recorded reason, this answer may be wrong."
    " It leaves out parts of the real scheduler"
)


class Part(Struct, rename="camel", omit_defaults=True):
    pass


class State(StrEnum):
    WAITING = "Waiting"
    GROWING = "Growing"
    """The gang has its minimum, and further pods wait."""
    RUNNING = "Running"
    STUCK = "Stuck"
    """It has its node, or had its nodes, but a pod neither works nor goes away."""
    RESTARTING = "Restarting"
    SUSPENDED = "Suspended"
    FINISHED = "Finished"
    LOST = "Lost"
    """A pod that its node ended."""
    FOREIGN = "OtherScheduler"


class Place(Part):
    queue: str
    position: int
    of: int
    ahead: tuple[str, ...] = ()
    """The first few. A tenant is told only of its own."""


class RecentUse(Part):
    """A queue or a namespace that goes first, because it has used less of its share lately."""

    kind: str
    name: str
    """Empty if the reader is a tenant who may not know it."""
    ahead_of: str
    """The gang's own, or the queue above that which is its sibling."""
    resource: str
    hours: float
    own_hours: float


class FilterStep(Part):
    rule: str
    refused: int
    left: int


class Narrowing(Part):
    """For the pods of one task that are alike."""

    task: str
    requests: dict[str, str]
    wanted: int
    nodes: int
    steps: tuple[FilterStep, ...]
    room: int
    """For how many such pods the nodes that are left have room, at most."""


class Holder(Part):
    name: str
    holds: str
    queue: str = ""
    until: str = ""
    """When its estimate says that it ends."""


class DomainRoom(Part):
    name: str
    has: int
    """Of what is wanted."""
    when_empty: int
    """If all other gangs ended."""
    holders: tuple[Holder, ...] = ()
    more_holders: int = 0


class TierRoom(Part):
    """For pods that must all lie in one domain of the tier."""

    who: str
    tier: str
    wanted: int
    unit: str
    """Of `wanted`: "node" if each pod takes one, or else "pod"."""
    domains: int
    large_enough: int
    roomiest: tuple[DomainRoom, ...]
    """Of those that are large enough, if any is."""
    subgroups: int = 0
    """How many such must start together. The room is what those that are `fitting` leave."""
    fitting: int = 0


class Fragmentation(Part):
    """The nodes that suit its pods have enough of a resource free, but in pieces."""

    resource: str
    free: str
    nodes: int
    largest: str
    """Of the pieces."""
    per_pod: str
    wanted: int
    """Pods, as is `fitting`."""
    fitting: int


class Start(Part):
    summary: str
    time: str = ""
    conditional: bool = False
    """It holds only if what the replay leaves out makes no difference."""


class Advice(Part):
    kind: str
    summary: str
    commands: tuple[str, ...] = ()
    needs_administrator: bool = False
    """Set only in a tenant's answer."""


class Suggestion(Part):
    """Changes that start the gang when they are made together."""

    changes: tuple[Advice, ...]
    resubmit: bool = False
    """The Job, or else the pods, must be deleted and made again."""
    evicts: int = 0
    admits_only: bool = False
    """The gang's pods do not exist, so the proof ends at its admission."""
    conditional: bool = False
    """What the replay leaves out may refuse the gang even so."""


class AvoidedNode(Part):
    """The gang goes there only if it fits nowhere else."""

    name: str
    why: str
    until: str = ""


class Name(Part):
    namespace: str
    name: str


class Explanation(Part):
    kind: str
    metadata: Name
    state: State
    summary: str
    reason: str = ""
    """As the scheduler or the Job controller recorded it."""
    replayed_reason: str = ""
    """Only where the replay's is another."""
    place: Place | None = None
    lighter_users: tuple[RecentUse, ...] = ()
    narrowing: tuple[Narrowing, ...] = ()
    tiers: tuple[TierRoom, ...] = ()
    fragmentation: Fragmentation | None = None
    holders: tuple[Holder, ...] = ()
    more_holders: int = 0
    start: Start | None = None
    suggestions: tuple[Suggestion, ...] = ()
    avoided_nodes: tuple[AvoidedNode, ...] = ()
    notes: tuple[str, ...] = ()
    left_out: tuple[Omission, ...] = ()
    """By the replay, from which all comes but the state and the recorded reason."""

    @property
    def waits(self) -> bool:
        return self.state in (State.WAITING, State.GROWING)

    def document(self) -> Object:
        """What `-o json` prints, with any warning first."""
        return heading(self.left_out, warning=_WARNING) | dict(to_builtins(self))
