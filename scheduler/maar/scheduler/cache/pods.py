"""A pod, as the scheduler keeps it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from maar.api import keys
from maar.api.quantity import Amounts, add_to
from maar.api.times import parse_time
from maar.api.views import PodView
from maar.pods.outcomes import SUCCEEDED, loss_of
from maar.pods.stuck import Stuck
from maar.scheduler.cache.shapes import Shape

if TYPE_CHECKING:
    from maar.scheduler.cache.gangs import Gang
    from maar.scheduler.cache.nodes import Assignment, Node
    from maar.scheduler.cache.states import TimeLimit
    from maar.scheduler.cache.subjobs import SubJob


class PodState(Enum):
    """GATED → WAITING → PLACED → LEAVING → GONE; a placed pod may also succeed or fail."""

    GATED = auto()
    WAITING = auto()
    PLACED = auto()
    """On a node: bound, or about to be."""
    LEAVING = auto()
    """Still takes room, but no longer counts toward its gang's minimum."""
    SUCCEEDED = auto()
    FAILED = auto()
    GONE = auto()
    """Takes no room and has no result: deleted, or lost with its node. Its object may linger."""


@dataclass(slots=True, weakref_slot=True, eq=False)
class Pod:
    key: str
    view: PodView
    shape: Shape
    gang: "Gang | None"
    """None for another scheduler's pod."""
    task: str
    subjob: "SubJob | None" = None
    state: PodState = PodState.GONE
    assignment: "Assignment | None" = None
    """Set while it is PLACED or LEAVING. Only `cache.move` changes it, the state and the node."""
    node: "Node | None" = None
    gate: str = ""
    """Why it is GATED, if not for its scheduling gates."""
    stuck: Stuck | None = None
    """A placed pod that is stuck keeps its room, and does not count toward its gang's minimum."""
    placed_at: float = 0.0
    time_limit: "TimeLimit | None" = None
    """From its record, once it is bound."""
    spared_until: float = 0.0
    """Its eviction was refused, so other victims are tried until then."""

    @property
    def is_bound(self) -> bool:
        """As far as the API server has told."""
        return bool(self.view.spec.node_name)

    @property
    def resources(self) -> Amounts:
        """What it takes, or else the least that it asks for."""
        return self.assignment.resources if self.assignment else self.shape.requests

    @property
    def charges(self) -> Amounts:
        """The most that its leaving gives back to its queue: also for devices that it shares."""
        if not (self.assignment and self.shape.shared):
            return self.resources
        charges = dict(self.resources)
        for each in self.assignment.devices:
            add_to(charges, each.charge, each.is_shared)
        return {name: amount for name, amount in charges.items() if amount}

    @property
    def created(self) -> float:
        moment = self.view.metadata.creation_timestamp
        return parse_time(moment) if moment else 0.0

    @property
    def counted_shape(self) -> Shape | None:
        """Its shape, while it has room or waits for some."""
        return self.shape if self.node or self.state is PodState.WAITING else None

    @property
    def is_long_running(self) -> bool:
        """Whether nobody should wait for it to end."""
        return self.gang is None or self.shape.is_service


def requests_of(pods: Iterable[Pod]) -> Amounts:
    total: Amounts = {}
    for pod in pods:
        add_to(total, pod.resources)
    return total


def reported_state(view: PodView) -> PodState:
    if view.metadata.deletion_timestamp:
        # The kubelet ends every deleted pod as Succeeded or Failed, whether or not it was done.
        return PodState.LEAVING if view.spec.node_name and not view.finished else PodState.GONE
    if view.finished:
        if loss_of(view):
            return PodState.GONE
        return PodState.SUCCEEDED if view.status.phase == SUCCEEDED else PodState.FAILED
    if view.spec.node_name:
        return PodState.PLACED
    # The scheduler removes that gate itself.
    is_gated = len(view.spec.scheduling_gates) > has_allocation_gate(view)
    return PodState.GATED if is_gated else PodState.WAITING


def has_allocation_gate(view: PodView) -> bool:
    return {"name": keys.ALLOCATION_GATE} in view.spec.scheduling_gates
