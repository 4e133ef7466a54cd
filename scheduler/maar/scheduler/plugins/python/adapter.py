"""Puts a user's plugin behind the extension points."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from maar.api.policy import PluginOption
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Also, Diagnosis, Reason, Verdict
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework import interfaces
from maar.scheduler.framework.interfaces import MAX_SCORE, HookError, HookTimeout, Postponed, Score
from maar.scheduler.plugins.python.hosted import Hosted, shortened
from maar.scheduler.plugins.python.views import NodesFace, texts_of

_HIGHEST_COST = 1e300
_POINTS = {
    "sort": interfaces.JobOrder,
    "filter": interfaces.FilterPlugin,
    "post_filter": interfaces.PostFilterPlugin,
    "score": interfaces.ScorePlugin,
    "may_evict": interfaces.Evictable,
    "eviction_cost": interfaces.VictimOrder,
}


def adapters(hosted: Hosted, option: PluginOption, cache: Cache) -> Iterator[object]:
    yield Adapter(hosted, option, cache)
    if hosted.has("reserve") or hosted.has("unreserve"):
        yield Reserve(hosted)


class _Filtered(NamedTuple):
    verdict: Verdict
    is_final: bool
    """Whether it holds for the rest of the cycle, whatever else is placed."""


class Adapter(interfaces.FilterPlugin):
    """A plugin may read anything, so a gang that it stood in the way of is asked about again."""

    # With PODS among them, the gang is not taken to be like any other.
    hints = CAPACITY_EVENTS | EventType.PODS | EventType.VICTIMS
    asked_by = ""
    is_queues_word = False

    def __init__(self, hosted: Hosted, option: PluginOption, cache: Cache) -> None:
        self.points = {point for hook, point in _POINTS.items() if hosted.has(hook)}
        """Only those whose hooks the plugin overrides, so that the others cost nothing."""
        self.points |= {interfaces.CycleHook, interfaces.PreFilterPlugin}
        if not hosted.weight:
            self.points.discard(interfaces.ScorePlugin)
        self._admits = hosted.has("admit") and option.is_on("enableJobEnqueued")
        self._pre_filters = hosted.has("pre_filter") and option.is_on("enablePredicate")
        self._hosted = hosted
        self._cache = cache
        self._texts = texts_of(cache.nodes)
        self._filter_reason = f"{shortened(hosted.filter_reason)} ({hosted})"
        self._unsorted: WeakSet[Gang] = WeakSet()
        # About the cycle that is under way.
        self._gang: Gang | None = None
        self._had_a_say = False
        self._note = ""
        self._moment: object = None
        self._keys: dict[Pod, Hashable | None] = {}
        self._filtered: dict[Hashable, _Filtered] = {}

    def begin_cycle(self, gang: Gang) -> None:
        self._gang, self._had_a_say, self._note, self._moment = gang, False, "", None

    def end_cycle(self, diagnosis: Diagnosis | None) -> Diagnosis | None:
        gang, self._gang, self._moment, now = self._gang, None, None, self._cache.now
        if diagnosis is None or (gang and gang.is_backing_off(now)):
            return diagnosis
        # `reserve` outlives this adapter, so only the diagnosis tells of its refusal.
        if not self._had_a_say and diagnosis.plugin != self._hosted.name:
            return diagnosis
        diagnosis = diagnosis.noting(Also(self._note)) if self._note else diagnosis
        return diagnosis.retrying(on=self.hints, at=now + self._hosted.retry_seconds)

    def job_order(self, gang: Gang) -> float:
        """Gangs are ranked between cycles, so after a failure the gang's own cycle asks again."""
        try:
            return self._hosted.number("sort", self._hosted.gang(gang))
        except HookError:
            self._unsorted.add(gang)
            return math.inf

    def pre_filter(self, gang: Gang) -> Diagnosis | None:
        hosted = self._hosted
        if not hosted.is_loaded:
            # Nobody knows which placements it would refuse, so none is made.
            message = f"{hosted} cannot be loaded; the SchedulerConfig's status says why"
            return Diagnosis(Reason.PLUGIN, message)
        if gang in self._unsorted:
            self._unsorted.remove(gang)
            hosted.number("sort", hosted.gang(gang))
        if self._admits and not gang.admitted and (refusal := self._ask("admit", gang)):
            return refusal
        is_attempt = self._pre_filters and gang.waiting and gang.has_members
        return self._ask("pre_filter", gang) if is_attempt else None

    def post_filter(self, gang: Gang, diagnosis: Diagnosis) -> Diagnosis | None:
        refusal = self._ask("post_filter", gang, diagnosis.message)
        return refusal and diagnosis.noting(Also(refusal.cause))

    def filter_key(self, pod: Pod) -> Hashable | None:
        """It may read anything of a pod, so each is asked about. Equal answers make equal keys."""
        moment = self._cache.now, self._cache.nodes.generations.predicates
        if moment != self._moment:
            self._moment, self._keys, self._filtered = moment, {}, {}
        if pod not in self._keys:
            answer, key = self._filter(pod), None
            if answer:
                key = np.packbits(answer.verdict.allowed).tobytes(), answer.is_final
                self._filtered.setdefault(key, answer)
                self._had_a_say = True
            self._keys[pod] = key
        return self._keys[pod]

    def filter(self, pod: Pod) -> Iterable[Verdict]:
        key = self.filter_key(pod)
        answer = self._filtered.get(key)
        if answer and not answer.is_final:
            answer = self._filter(pod)
        return [answer.verdict] if answer else []

    def pre_filter_result(self, pod: Pod) -> Mask | None:
        key = self.filter_key(pod)
        answer = self._filtered.get(key)
        return answer.verdict.allowed if answer and answer.is_final else None

    def score_key(self, pod: Pod) -> Hashable | None:
        """Each pod of a pod set is scored by itself, so scores need not tell pods apart."""
        return True

    def score(self, pod: Pod, feasible: Mask) -> Score:
        hosted, at = self._hosted, np.flatnonzero(feasible)
        face = hosted.pod(pod)
        answer = hosted.call("score", face, self._nodes(at))
        if answer is None:
            return 0.0
        answer = hosted.call("normalize", face, hosted.numbers("score", answer, len(at)))
        normal = hosted.numbers("normalize", answer, len(at))
        if normal.min() < 0 or normal.round(6).max() > MAX_SCORE:
            extremes = float(normal.min()), float(normal.max())
            raise hosted.misfit("normalize", extremes, "scores from 0 to 100")
        scores = np.zeros(len(feasible))
        scores[at] = normal * hosted.weight
        return scores

    def protected_until(self, pod: Pod) -> float:
        """A failure on one pod must not stop a gang from evicting others."""
        hosted = self._hosted
        gang = self._gang and hosted.gang(self._gang)
        try:
            answer = hosted.call("may_evict", hosted.pod(pod), gang, evictor=self._gang)
            if hosted.flag("may_evict", answer):
                return 0
        except HookError as error:
            hosted.report(error)
            # Another error's text may quote another tenant's pod.
            what = error if isinstance(error, HookTimeout) else f"{hosted} failed in may_evict"
            self._note = self._note or f"{what}, and such pods are spared"
        self._had_a_say = True
        return self._cache.now + hosted.retry_seconds

    def victim_cost(self, pod: Pod) -> float:
        hosted = self._hosted
        try:
            return hosted.weight * hosted.number("eviction_cost", hosted.pod(pod), least=0)
        except HookError as error:
            hosted.report(error)
            return _HIGHEST_COST

    def _ask(self, hook: str, gang: Gang, *more: object) -> Diagnosis | None:
        hosted = self._hosted
        diagnosis = hosted.refusal(hook, hosted.call(hook, hosted.gang(gang), *more))
        self._had_a_say |= diagnosis is not None
        return diagnosis

    def _filter(self, pod: Pod) -> _Filtered | None:
        """None if the plugin has no bearing on the pod."""
        hosted, nodes = self._hosted, self._cache.nodes
        at = np.flatnonzero(nodes.present)
        if not len(at):
            return None
        hosted.reads.saw_placements = False
        answer = hosted.call("filter", hosted.pod(pod), self._nodes(at))
        is_final = not hosted.reads.saw_placements
        allowed = np.ones(nodes.size, np.bool_)
        if answer is not None:
            allowed[at] = hosted.array("filter", answer, len(at), kinds="b", of="booleans")
        if is_final and allowed.all():
            return None
        return _Filtered(Verdict(allowed, self._filter_reason), is_final)

    def _nodes(self, at: Ints) -> NodesFace:
        return NodesFace(self._cache.nodes, self._texts, at, self._hosted.reads)


@dataclass(frozen=True)
class Reserve(interfaces.ReservePlugin):
    """Equal across changes of the settings, so that what it has reserved stays reserved."""

    hosted: Hosted

    def begin_step(self) -> None:
        self.hosted.timer.begin_step()

    def reserve(self, pod: Pod, gang: Gang, node: Node) -> Diagnosis | None:
        hosted = self.hosted
        return hosted.refusal("reserve", hosted.call("reserve", hosted.pod(pod, gang), node.name))

    def adopt(self, pod: Pod, gang: Gang, node: Node) -> bool:
        try:
            return self.reserve(pod, gang, node) is None
        except Postponed:
            raise
        except HookError as error:
            self.hosted.report(error)
            return False

    def unreserve(self, pod: Pod, gang: Gang, node: Node) -> None:
        try:
            self.hosted.call("unreserve", self.hosted.pod(pod, gang), node.name)
        except Postponed:
            raise
        except HookError as error:
            self.hosted.report(error)
