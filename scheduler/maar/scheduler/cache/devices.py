"""How the core asks for devices, whatever their kind. `maar.scheduler.devices` has the kinds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from maar.api.quantity import Amounts
from maar.api.views import PodView
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.counters import Allocation

if TYPE_CHECKING:
    from maar.scheduler.cache.diagnosis import Verdict
    from maar.scheduler.cache.inventory import Inventory
    from maar.scheduler.cache.nodes import Node
    from maar.scheduler.cache.pods import Pod
    from maar.scheduler.cache.shapes import Shape

PLENTY = 2**31
"""More pods than any node takes."""

DeviceCosts: TypeAlias = Callable[["Ints"], "Floats"]
"""From the indexes of some devices' own counters to their costs. The lowest is tried first."""


class Budget(NamedTuple):
    """What an allocation may draw on."""

    spare: Callable[[Ints], Ints]
    """Of counters, by their indexes."""
    quota: Amounts
    """A resource that is not listed is unlimited."""
    costs: DeviceCosts | None = None


class DeviceRequest(Protocol):
    """What the pods of a shape ask of one kind of device. Equal requests are the same object."""

    node_terms: bytes
    """Equal for requests that have the same `filter_nodes`."""
    replaces: frozenset[str] = frozenset()
    """The resources of the pod's spec that `charge` stands for."""

    @property
    def charge(self) -> Amounts:
        """The least that one pod's own allocations cost a queue."""

    @property
    def shared(self) -> Mapping[str, Amounts]:
        """By holder, what it may share with other pods, and the least that this is yet to cost."""
        return {}

    def filter_nodes(self) -> Iterable[Verdict]:
        """Whatever is in use. It is cached until `Cache.devices_changed`, or a node's change."""

    def failure(self) -> Verdict | None:
        """If it rules out a node that the pod could otherwise use, it rules out all."""
        return None

    def slots(self, inventory: Inventory, at: Ints) -> Ints:
        """At most so many such pods fit on each of these nodes. If any do, `allocate` succeeds."""

    def shortfalls(self, inventory: Inventory) -> Iterable[Verdict]:
        """Says why `slots` are zero."""

    def preference(self, inventory: Inventory, at: Ints) -> Floats | float:
        """Zero on nodes that give the next pod its first choice, and one less for each later."""
        return 0.0

    def counters(self, node: Node) -> Ints:
        """The indexes of those that a pod on the node may draw on."""

    def allocate(self, pod: Pod, node: Node, budget: Budget) -> Sequence[Allocation] | None:
        """It changes nothing."""


class DeviceManager(Protocol):
    """Knows one kind of device. It only notes changes, and acts on them in `settle`."""

    def request(self, view: PodView, plain: Shape, *, is_placed: bool) -> DeviceRequest | None:
        """`plain` is the pod's shape apart from devices. A view without a uid is of no pod yet."""

    def gate(self, view: PodView) -> str:
        """What the pod waits for before it can be tried at all, if anything."""
        return ""

    def allocations(
        self, view: PodView, plain: Shape, node: Node, known: Sequence[Allocation]
    ) -> Iterable[Allocation]:
        """Of a pod that is bound or assumed. `known` is what it had so far, of any kind."""

    def follow_pod(self, pod: Pod, view: PodView | None) -> None:
        """Its next view, or None when it goes. No Statement causes this."""
        return

    def follow_node(self, name: str) -> None:
        return

    def settle(self) -> None:
        """Comes before every cycle. It calls `Cache.refresh` for the pods that a change affects."""
