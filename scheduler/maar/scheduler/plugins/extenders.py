"""What HTTP extenders have answered, as a rule and a preference like any plugin's."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from maar.api.extenders import Extender
from maar.config.extender import VolcanoExtender
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node, Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import FilterPlugin, Score, ScorePlugin

_CACHED_ANSWERS = 256
_NOT_ASKED = "the extenders have not been asked about it"
# Outweighs every other preference, and still fits an integer score.
_APART_POINTS = 1e10


@dataclass(frozen=True, slots=True, eq=False)
class Candidates:
    """The nodes that some pods are asked about."""

    names: list[str]


class Answer(NamedTuple):
    """All extenders' word on one pod. Pods with equal answers stay interchangeable."""

    candidates: Candidates
    refusals: bytes = b""
    """For each candidate 0, or else its place in `reasons`, counted from 1."""
    reasons: tuple[str, ...] = ()
    scores: bytes = b""
    """A float64 for each candidate, in the scheduler's points. Empty when none has any."""
    failure: str = ""
    """When set, the pod may go nowhere."""


@dataclass(slots=True)
class Answers:
    """A gang's, by the UIDs of its waiting pods."""

    by_pod: dict[str, Answer] = field(default_factory=dict)
    received_at: dict[str, float] = field(default_factory=dict)
    last_at: float = 0.0
    rounds: int = 0
    """How often in a row they ran out before the gang placed anything."""
    has_refusal: bool = False
    """Whether any, in these rounds, refused a node or failed."""


class _Spread(NamedTuple):
    """An answer, with an entry for each of the cluster's nodes."""

    asked: Mask
    passed: Mask
    verdicts: list[Verdict]
    scores: Floats


class Extenders(FilterPlugin, ScorePlugin):
    hints = EventType.NONE

    def __init__(self, cache: Cache, configs: list[Extender]) -> None:
        self.configs = sorted(configs, key=lambda each: each.ignorable)
        """In the order of their calls: kube-scheduler asks the ignorable ones last."""
        self.voter = next(
            (e for e in configs if isinstance(e, VolcanoExtender) and e.enqueueable_verb), None
        )
        """The one that has a say before a gang is admitted."""
        self.answers: WeakKeyDictionary[Gang, Answers] = WeakKeyDictionary()
        self.hoping_for: Gang | None = None
        """For this gang alone, a node that nobody was asked about counts as allowed."""
        self._cache = cache
        self._interests: WeakKeyDictionary[Shape, tuple[int, ...]] = WeakKeyDictionary()
        self._spread = lru_cache(_CACHED_ANSWERS)(_spread)
        self._asked = {
            place
            for place, each in enumerate(self.configs)
            if each.filter_verb or each.prioritize_verb
        }

    def interested_in(self, pod: Pod) -> tuple[int, ...]:
        """Places in `configs`."""
        if (places := self._interests.get(pod.shape)) is None:
            named = _resources_named(pod.shape)
            places = self._interests[pod.shape] = tuple(
                place
                for place, each in enumerate(self.configs)
                if not each.managed_resources
                or any(r.name in named for r in each.managed_resources)
            )
        return places

    def asked_about(self, pod: Pod) -> list[int]:
        """Those of them that have a say before it is placed."""
        return [place for place in self.interested_in(pod) if place in self._asked]

    def binder_of(self, pod: Pod) -> int | None:
        return next((at for at in self.interested_in(pod) if self.configs[at].bind_verb), None)

    def answer(self, pod: Pod) -> Answer | None:
        answers = self.answers.get(pod.gang) if pod.gang else None
        return answers.by_pod.get(pod.view.metadata.uid) if answers else None

    def has_passed(self, pod: Pod, node: Node) -> bool:
        answer = self.answer(pod)
        return answer is not None and bool(self._over_nodes(answer).passed[node.index])

    def filter_key(self, pod: Pod) -> Answer | bool | None:
        return (self.answer(pod) or True) if self.asked_about(pod) else None

    def filter(self, pod: Pod) -> Iterator[Verdict]:
        spread = self._over_nodes(answer) if (answer := self.answer(pod)) else None
        yield from spread.verdicts if spread else ()
        if pod.gang is not self.hoping_for:
            nowhere = np.zeros(self._cache.nodes.size, np.bool_)
            yield Verdict(spread.asked if spread else nowhere, _NOT_ASKED)

    def score_key(self, pod: Pod) -> bool | None:
        """`filter_key` keeps pods with different scores apart."""
        answer = self.answer(pod)
        return bool((answer and answer.scores) or self._keeps_apart(pod)) or None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        answer = self.answer(pod)
        scores = self._over_nodes(answer).scores if answer else np.zeros(len(feasible))
        if pod.gang and self._keeps_apart(pod):
            homes = [each.node.index for each in pod.gang.placed.values() if each.node]
            members = np.bincount(homes, minlength=len(feasible))
            scores = scores - _APART_POINTS * (members > members[feasible].min())
        return scores

    def _keeps_apart(self, pod: Pod) -> bool:
        """An extender that binds learns only then that members share a node, and may refuse it."""
        return bool(pod.gang and pod.gang.backoff) and self.binder_of(pod) is not None

    def _over_nodes(self, answer: Answer) -> _Spread:
        nodes = self._cache.nodes
        return self._spread(answer, nodes, nodes.generations.labels)


def ignored_resources(configs: list[Extender]) -> frozenset[str]:
    managed = (resource for each in configs for resource in each.managed_resources or ())
    return frozenset(resource.name for resource in managed if resource.ignored_by_scheduler)


def _resources_named(shape: Shape) -> set[str]:
    """Even an amount of 0 counts, as in kube-scheduler."""
    containers = shape.spec.containers + shape.spec.init_containers
    resources = (each.resources for each in containers if each.resources)
    return {name for each in resources for name in (*each.requests, *each.limits)}


@lru_cache(16)
def _indexes(candidates: Candidates, nodes: Nodes, _generation: int) -> tuple[Mask, Ints]:
    """Which candidates still exist, and where they are."""
    found = [nodes.by_name.get(name) for name in candidates.names]
    exists = np.array([node is not None for node in found], np.bool_)
    return exists, np.array([node.index for node in found if node], np.int64)


def _spread(answer: Answer, nodes: Nodes, version: int) -> _Spread:
    scores = np.zeros(nodes.size)
    if answer.failure:
        nowhere = np.zeros(nodes.size, np.bool_)
        return _Spread(~nowhere, nowhere, [Verdict(nowhere, answer.failure, Reason.ERROR)], scores)
    exists, at = _indexes(answer.candidates, nodes, version)
    codes = np.full(nodes.size, -1)
    codes[at] = np.frombuffer(answer.refusals, np.uint8)[exists]
    if answer.scores:
        scores[at] = np.frombuffer(answer.scores)[exists]
    verdicts = [Verdict(codes != code, why) for code, why in enumerate(answer.reasons, 1)]
    return _Spread(codes >= 0, codes == 0, verdicts, scores)
