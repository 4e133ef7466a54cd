"""The nodes, queues, gangs and pods, and the tallies that tie them together."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from maar.api.kinds import Kind, Object
from maar.api.quantity import PODS, Amounts, add_to
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gang_spec import GangSpec
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.namespace_queues import NamespaceQueues
from maar.scheduler.cache.network import Network
from maar.scheduler.cache.nodes import Assignment, Node, Nodes
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.queues import NO_USAGE, Queue, Queues
from maar.scheduler.cache.reservations import Reservation, Reservations
from maar.scheduler.cache.running import Running
from maar.scheduler.cache.shapes import Shapes
from maar.scheduler.cache.shared_claims import SharedClaims


class ClusterEvent(NamedTuple):
    type: EventType
    node: Node | None = None
    """Where it happened. None stands for anywhere, here and below."""
    queue: Queue | None = None


class Tracker(Protocol):
    """Keeps its own account of the pods on nodes. It outlives changes of the settings."""

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        """The pod comes onto the node (1) or leaves it (-1), perhaps only in a Statement."""
        return

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        """An object of one of the watched kinds changed."""
        return


class ClusterState:
    """The part of the Cache that its features read and change. It knows none of them."""

    def __init__(self, watched: Iterable[Kind]) -> None:
        self.now = 0.0
        self.nodes = Nodes()
        self.network = Network(self.nodes)
        self.queues = Queues()
        self.namespace_queues = NamespaceQueues(self.queues)
        self.reservations = Reservations(self.nodes)
        self.shapes = Shapes()
        self.pods: dict[str, Pod] = {}
        self.gangs: dict[str, Gang] = {}
        self.objects: dict[Kind, dict[str, Object]] = {kind: {} for kind in watched}
        self.running = Running()
        self.leaving: dict[str, Pod] = {}
        self.deallocating: dict[str, tuple[Allocation, float]] = {}
        """Claims whose pods have gone, and since when. The claim controller frees them soon."""
        self.shared = SharedClaims()
        self.foreign: Amounts = {}
        """What other schedulers' pods take."""
        self.foreign_generation = 0
        """Rises when one of those comes or goes."""
        self.usage_generation = 0
        """Rises when capacity, a queue or a queue's demand changes."""
        # What happened since the scheduler last looked.
        self.events: set[ClusterEvent] = set()
        self.dirty: dict[Gang, None] = {}
        self.losses: dict[Gang, list[Assignment]] = {}
        """Members that were taken off a node before their work was done."""
        self.arrivals: list[Pod] = []
        """Pods that were bound while some NodeReservation was to come or in force."""
        self._trackers: dict[object, Tracker] = {}

    @property
    def capacity(self) -> Amounts:
        """What the nodes offer to queues."""
        totals = self.nodes.total.items()
        return {name: max(amount - self.foreign.get(name, 0), 0) for name, amount in totals}

    def notify(self, type: EventType, node: Node | None = None, queue: Queue | None = None) -> None:
        self.events.add(ClusterEvent(type, node, queue))

    def mark_dirty(self, gang: Gang) -> None:
        if self.gangs.get(gang.key) is gang:
            self.dirty[gang] = None

    def move(self, pod: Pod, state: PodState, assignment: Assignment | None) -> None:
        """Changes every tally, and raises no event: a Statement may undo it."""
        self._count(pod, -1)
        pod.state, pod.assignment = state, assignment
        pod.node = assignment.node if assignment else None
        self._count(pod, 1)

    def reserve(self, reservation: Reservation) -> None:
        old = self.reservations.replace(reservation.gang, reservation)
        if old is None:
            self.notify(EventType.RESERVED)
        elif old.effect != reservation.effect:
            self.notify(EventType.FREED, queue=old.gang.queue)

    def unreserve(self, gang: Gang) -> None:
        if self.reservations.replace(gang, None):
            self.notify(EventType.FREED, queue=gang.queue)

    def gang_named(self, key: str, queue_name: str) -> Gang:
        """A new one is in that queue."""
        if key not in self.gangs:
            gang = self.gangs[key] = Gang(key, self.queues.named(queue_name))
            gang.spec = GangSpec(queue=queue_name)
            gang.queue.set_usage(gang, NO_USAGE)
        return self.gangs[key]

    def forget_gang(self, gang: Gang) -> None:
        self.unreserve(gang)
        del self.gangs[gang.key]
        gang.queue.leave(gang)
        self.running.note_end(gang)

    def _count(self, pod: Pod, sign: int) -> None:
        if pod.gang:
            pod.gang.count(pod, sign)
        if pod.assignment is None:
            return
        self.nodes.load(pod.assignment, sign)
        self._charge(pod, pod.assignment.resources, sign)
        for allocation in pod.assignment.devices:
            for charge in self.shared.count(pod, allocation, sign) if allocation.is_shared else ():
                self._charge(*charge)
        if gang := pod.gang:
            if not gang.allocated[PODS]:
                self.running.discard(gang)
            elif gang not in self.running:
                self.running.add(gang)
        if pod.state is PodState.LEAVING:
            if sign > 0:
                self.leaving[pod.key] = pod
            else:
                del self.leaving[pod.key]
        for tracker in self._trackers.values():
            tracker.track(pod, pod.assignment.node, sign)

    def _charge(self, pod: Pod, amounts: Amounts, sign: int) -> None:
        if gang := pod.gang:
            add_to(gang.allocated, amounts, sign)
            gang.charged.charge(amounts, sign)
            if not pod.is_long_running:
                add_to(gang.finite, amounts, sign)
                add_to(gang.charged.finite, amounts, sign)
        else:
            add_to(self.foreign, amounts, sign)
            self.usage_generation += 1
            self.foreign_generation += 1
