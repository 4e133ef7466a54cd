"""What happened in a simulation."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from maar.api.quantity import Amounts
from maar.snapshot.omissions import Omission

CAPACITY = "(capacity)"
OTHERS = "(other schedulers)"
"""These two stand beside the queues in `Recording.changes`. No queue can have such a name."""


class Step(NamedTuple):
    """How a job stands, from this moment to that of the next step."""

    at: float
    pods: int
    """Those that run."""
    reason: str = ""
    message: str = ""


class Span(NamedTuple):
    """A gang's domains in one tier."""

    spanned: int
    fewest: int


@dataclass(slots=True, eq=False)
class Work:
    """A Job, or a PodGroup that belongs to none."""

    kind: str
    key: str
    queue: str
    arrived: float
    size: int = 0
    group: str = ""
    """The key of its PodGroup."""
    started: float | None = None
    was_running: bool = False
    """It started before the simulation did."""
    ended: float | None = None
    outcome: str = ""
    obstacle: str = ""
    """Why it, or its pods, could not be created."""
    message: str = ""
    """Why it ended as it did."""
    running: int = 0
    pods_started: int = 0
    steps: list[Step] = field(default_factory=list)
    spans: dict[str, Span] = field(default_factory=dict)
    """By tier, when it last had the most pods that it ever had."""
    spanning_pods: int = 0

    @property
    def state(self) -> str:
        return self.outcome or ("Running" if self.running else "Waiting")

    def note(self, step: Step) -> None:
        """A wait keeps its latest message, as a PodGroup's status does."""
        last = self.steps[-1] if self.steps else None
        if last and (last.at == step.at or (last.pods, last.reason) == (step.pods, step.reason)):
            self.steps[-1] = step._replace(at=last.at)
        else:
            self.steps.append(step)


class Eviction(NamedTuple):
    at: float
    victim: Work
    pods: list[str]
    lost_seconds: float
    """For how long those pods had run, added up."""
    beneficiary: Work | None
    """None when the gang or a subgroup gave its nodes up, because it was incomplete."""
    message: str


class Series(NamedTuple):
    """An amount that is `levels[i]` from `times[i]` on."""

    times: list[float]
    levels: list[int]

    def total(self, end: float) -> float:
        spans = pairwise([*self.times, end])
        return sum(level * (b - a) for level, (a, b) in zip(self.levels, spans, strict=True))


@dataclass(slots=True)
class Recording:
    start: float
    end: float
    works: list[Work] = field(default_factory=list)
    evictions: list[Eviction] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    changes: defaultdict[tuple[str, str], dict[float, int]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By resource and queue: when its use changed, and by how much."""

    def count(self, queue: str, amounts: Amounts, sign: int, now: float) -> None:
        self.end = now
        for resource, amount in amounts.items():
            changes = self.changes[resource, queue]
            changes[now] = changes.get(now, 0) + sign * amount

    def series(self) -> dict[str, dict[str, Series]]:
        """By resource, then by queue. Only resources that nodes offer and some job used."""
        found: dict[str, dict[str, Series]] = {}
        for (resource, queue), changes in sorted(self.changes.items()):
            series = Series(list(changes), list(accumulate(changes.values())))
            found.setdefault(resource, {})[queue] = series
        return {
            resource: queues
            for resource, queues in found.items()
            if CAPACITY in queues and queues.keys() - {CAPACITY, OTHERS}
        }
