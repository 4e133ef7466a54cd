"""The extension points. A plugin takes part in those that it subclasses."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import numpy as np

from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.devices import DeviceCosts, DeviceRequest
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.shapes import Shape

MAX_SCORE = 100.0


@dataclass(frozen=True)
class Worded(Cause):
    """A cause that comes as text, which may change while it is `about` the same thing."""

    about: object
    text: str

    @property
    def substance(self) -> object:
        return self.about

    def __str__(self) -> str:
        return self.text


class Load:
    """How full some nodes would be: a row for each node, and a column for each count of pods."""

    def __init__(self, inventory: Inventory, shape: Shape, at: Ints, counts: Ints) -> None:
        self.inventory = inventory
        self.at = at
        self.counts = counts
        self._requests = shape.requests
        self._parts: dict[str, Floats] = {}
        self._scales: dict[str, Floats] = {}

    def of(self, resource: str) -> Floats:
        """The part of the resource that would be in use; 0 where a node has none."""
        if resource not in self._parts:
            used, reserved = self.inventory.used, self.inventory.reserved
            taken = used[resource][self.at] + reserved[resource][self.at]
            after = taken[:, None] + self.counts * float(self._requests.get(resource, 0))
            self._parts[resource] = after * self.per_unit(resource)
        return self._parts[resource]

    def per_unit(self, resource: str) -> Floats:
        """The part that one unit of the resource is; 0 where a node has none."""
        if resource not in self._scales:
            size = self.inventory.allocatable[resource][self.at]
            self._scales[resource] = ((size > 0) / np.maximum(size, 1))[:, None]
        return self._scales[resource]

    def has(self, resource: str) -> Mask:
        return self.per_unit(resource) > 0


Score: TypeAlias = Floats | float


class JobOrder(Protocol):
    def job_order(self, gang: Gang) -> float:
        """Lower goes first in its queue."""


class TaskOrder(Protocol):
    def task_order(self, pod: Pod) -> float:
        """Lower goes first, and is evicted last."""


class JobStarving(Protocol):
    def starving_at(self, gang: Gang) -> float:
        """From when the gang has waited too long, and may reserve nodes."""


class JobEnqueueable(Protocol):
    def job_enqueueable(self, gang: Gang, need: Amounts) -> Diagnosis | bool:
        """A vote on a gang that does not fit now. True admits, and False abstains."""


class PreFilterPlugin(Protocol):
    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        """Ends the gang's cycle before it is admitted or placed."""


class NodeFilter(Protocol):
    """A hard rule that depends on the node alone."""

    reads: Literal["labels", "taints", "features"]

    def filter_nodes(self, shape: Shape) -> Iterable[Verdict]:
        """From the nodes and `shape.node_terms` alone: it is cached until a node changes."""


class _PodByPod(Protocol):
    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        """False only if those of a gang's pods that share shape and task surely share its keys."""
        return True


class FilterPlugin(_PodByPod, Protocol):
    """A hard rule that depends on other pods or on other objects."""

    hints: EventType
    rules_out_new_nodes: bool = False
    """Whether it can shut a pod out of every node, also those that do not exist yet."""

    def filter_key(self, pod: Pod) -> Hashable | None:
        """None if the rule has no bearing on the pod. Equal for pods that are interchangeable."""

    def filter(self, pod: Pod) -> Iterable[Verdict]:
        """As things stand. It is asked again for each pod, after the last one was placed."""

    def pre_filter_result(self, pod: Pod) -> Mask | None:
        """No placement or eviction in this cycle opens the other nodes to the pod, if known."""
        return None

    def shared_labels(self, pods: Sequence[Pod]) -> Iterable[str]:
        """Node labels whose value the first of these pods settles for others among them.

        Where the first goes then decides whether the rest fit, so each value is tried in turn.
        `pods` has one pod of each of a gang's pod sets.
        """
        return ()


class PostFilterPlugin(Protocol):
    def post_filter(self, gang: Gang, diagnosis: Diagnosis) -> Diagnosis | None:
        """The minimum does not fit. A Diagnosis ends the cycle before room is made or reserved."""


class NodeScorer(Protocol):
    def score_nodes(self, shape: Shape, allowed: Mask) -> Score:
        """From the nodes and `shape.node_terms` alone: it is cached until a node changes."""


class LoadScorer(Protocol):
    def score_load(self, shape: Shape, load: Load) -> Score:
        """Higher is better. A node's score may depend on its own load only."""


class DeviceOrder(Protocol):
    def device_costs(self, shape: Shape, request: DeviceRequest, node: Node) -> DeviceCosts | None:
        """Which of the node's devices the next pod should get. None abstains."""


class ScorePlugin(_PodByPod, Protocol):
    """A preference that depends on other pods, so that each pod is scored by itself."""

    def score_key(self, pod: Pod) -> Hashable | None:
        """As `FilterPlugin.filter_key`."""

    def score(self, pod: Pod, feasible: Mask) -> Score: ...


class DomainScorer(Protocol):
    """A preference among the network's domains. It is asked once for a run of equal pods."""

    def score_domains(self, pods: Sequence[Pod], slots: Callable[[], Ints]) -> Floats | None:
        """By node, or None to abstain. `slots` tells how many of the pods each node could take."""


class Shares(Protocol):
    """Divides the cluster among queues. With one of these, caps and guarantees are enforced."""

    by_weight: bool
    """Such shares follow demand. The others are what each queue's spec says."""
    weights_follow_demand: bool = False
    ancestor_levels: int = 0
    """So many of a victim's ancestor queues must be above their shares too."""

    def deserved(self, queue: Queue) -> Amounts:
        """A queue may use more while it lies idle. A resource that is not listed is free."""

    def against(self, gang: Gang) -> "Shares":
        """The shares that decide whether the gang may reclaim, and from whom."""
        return self

    def weight_of(self, queue: Queue) -> float:
        """Beside its siblings, for shares that go by weight."""
        return queue.spec.weight

    def deserved_by_own_gangs(self, queue: Queue) -> Amounts:
        """Without what its children deserve."""


class Preemptable(Protocol):
    preempts_equals: bool
    """Whether it may let a gang preempt one of the same priority."""

    def preemptable(self, gang: Gang, need: Amounts, victim: Gang, loss: Amounts) -> bool:
        """Whether `victim` should give up `loss`, so that a gang of its queue gets `need`."""


class Evictable(Protocol):
    asked_by: str = ""
    """The annotation with which a tenant asks for the protection, if it is the tenant's word."""
    is_queues_word: bool = False
    """That annotation is on the Queue, so it holds even where tenants' words do not."""

    def protected_until(self, pod: Pod) -> float:
        """Until when the pod must not be evicted: 0 for not at all, infinity for ever."""


class VictimOrder(Protocol):
    def victim_cost(self, pod: Pod) -> float:
        """What evicting the pod costs, zero or more. It counts next after priority."""


class CycleHook(Protocol):
    """Reads more than the cache keeps track of, so it adds queueing hints to a diagnosis."""

    def begin_cycle(self, gang: Gang) -> None: ...

    def end_cycle(self, diagnosis: Diagnosis | None) -> Diagnosis | None:
        """It never raises."""


class ReservePlugin(Protocol):
    """Is told of the pods on nodes, once a Statement commits. Equal plugins share one account."""

    def begin_step(self) -> None: ...

    def reserve(self, pod: Pod, gang: Gang, node: Node) -> Diagnosis | None:
        """A Diagnosis takes back all that the cycle placed."""

    def adopt(self, pod: Pod, gang: Gang, node: Node) -> bool:
        """The pod is there already. True if `unreserve` is to follow. It raises only Postponed."""

    def unreserve(self, pod: Pod, gang: Gang, node: Node) -> None:
        """It raises only Postponed."""


class BindPlugin(Protocol):
    """May bind a pod in the scheduler's place. The runtime calls it, so it may do I/O."""

    def may_bind(self, pod: Pod) -> bool:
        """False if `bind` would surely decline. Such pods never wait for this plugin."""

    async def bind(self, pod: Pod, node: Node) -> bool:
        """True once the pod is bound, False to decline. It keeps to a time limit of its own.

        After a HookError it is called again, twice at most, unless the pod is bound after all.
        """


class HookError(Exception):
    """A plugin or an extender failed or refused. The message names it, and is shown to users."""


class HookTimeout(HookError):
    """A hook took too long. The message quotes nothing of any gang."""


class Postponed(HookTimeout):
    """The hook was not called, for lack of time. It is worth trying again after `seconds`."""

    def __init__(self, message: str, *, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


def one_line(said: str, *, longest: int = 200) -> str:
    """A plugin's or an extender's words, made safe for status, logs and terminals."""
    line = "".join(each if each.isprintable() else " " for each in said[:longest])
    return " ".join(line.split()) + ("…" if len(said) > longest else "")
