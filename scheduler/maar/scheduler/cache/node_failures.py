"""The recent failures on each node, and the nodes that a gang therefore uses last."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from maar.api import keys
from maar.api.kinds import Object, split_key
from maar.api.node_failure_history import NodeFailureHistory, NodeFailureHistorySpec, Suspicion
from maar.api.views import PodView
from maar.jobs.attempts import nodes_in
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pod_ends import End, Outcome, PodEnds, images_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.suspicion import (
    EVERYBODY,
    LEAST_OF_ONE_NAMESPACE,
    Failure,
    suspicions,
    with_failure,
)
from maar.scheduler.cache.timers import Timers

# Work that fails on more nodes than this is itself at fault.
_MOST_NODES = 2
# A retry that runs for days need not end to show that it does better.
_LEAST_GOOD_SECONDS = 600
# It is looked at again after this long, or after this part of the time since the failure.
_LOOK_SECONDS = 30
_LOOK_PART = 0.25


@dataclass(slots=True)
class NodeHistory:
    revision: int = 0
    failures: list[Failure] = field(default_factory=list)
    suspicions: list[Suspicion] = field(default_factory=list)

    @property
    def spec(self) -> NodeFailureHistorySpec:
        failures = [each.stored for each in self.failures]
        return NodeFailureHistorySpec(
            revision=self.revision, failures=failures, suspicions=self.suspicions
        )


class NodeFailures(Feature):
    def __init__(self, gangs: Mapping[str, Gang]) -> None:
        self.by_node: dict[str, NodeHistory] = {}
        self.ends = PodEnds()
        self.timers: Timers[str] = Timers()
        self.on_change: Callable[[str], None] = lambda _: None
        """The history of that node is to be stored."""
        self.on_suspect: Callable[[str, Suspicion], None] = lambda *_: None
        self._gangs = gangs
        self._is_enabled = True
        self._timeout_seconds = 0.0
        self._suspect: set[str] = set()
        """For everybody."""
        self._nodes: dict[tuple[str, ...], Counter[str]] = {}
        """Where each namespace, each gang and each namespace's images have failed how often."""
        self._own: dict[str, set[str]] = {}
        """By namespace, as far as it was asked: the nodes that its own failures keep it from."""

    @property
    def next_timer(self) -> float:
        return self.timers.next

    def tidy(self) -> None:
        self.ends.new.clear()
        self.timers.prune()

    def configure(self, *, is_enabled: bool, timeout_seconds: float) -> None:
        self._is_enabled, self._timeout_seconds = is_enabled, timeout_seconds
        for node in self.by_node:
            self.timers.set(node, 0)

    def failed_nodes(self, gang: Gang) -> set[str]:
        """Where its own earlier attempts failed first."""
        if not self._is_enabled:
            return set()
        told = gang.group and gang.group.metadata.annotations.get(keys.FAILED_NODES)
        return {*nodes_in(told or ""), *self._nodes.get(("gang", gang.key), ())}

    def doubtful_nodes(self, namespace: str) -> set[str]:
        """The suspect ones, and those where the namespace's jobs have only failed so far."""
        if not (counts := self._nodes.get(("namespace", namespace))):
            return self._suspect
        if namespace not in self._own:
            self._own[namespace] = {
                node
                for node, count in counts.items()
                if count >= LEAST_OF_ONE_NAMESPACE
                and self._count(node, namespace) >= LEAST_OF_ONE_NAMESPACE
            }
        return self._suspect | self._own[namespace]

    def observe(self, pod: Pod, view: PodView | None, now: float) -> None:
        """The pod has ended, is being deleted or is gone."""
        # A success matters only to a namespace that has failures.
        notes = bool(self.ends.new) or ("namespace", pod.view.metadata.namespace) in self._nodes
        self.ends.observe(pod, view, now, notes_success=notes)

    def put(self, node: str, old: Object | None, body: Object | None) -> None:
        """Of a NodeFailureHistory. The watch lags behind what this scheduler has seen."""
        known = self.by_node.get(node)
        if body:
            spec = NodeFailureHistory.model_validate(body).spec
            is_another = old and old["metadata"].get("uid") != body["metadata"].get("uid")
            if known is None or is_another or spec.revision > known.revision:
                self._set(node, [Failure.of(each) for each in spec.failures])
                self.by_node[node].revision = spec.revision
                self.timers.set(node, 0)
        elif old and known:
            stored = NodeFailureHistory.model_validate(old).spec.failures
            deleted = {(each.at, each.gang) for each in map(Failure.of, stored)}
            self._change(node, [f for f in known.failures if (f.at, f.gang) not in deleted])
            if not known.failures:
                self.forget(node)

    def forget(self, node: str) -> None:
        """The node or its history is gone, and another may get the name."""
        if node in self.by_node:
            self._change(node, [])
            self.timers.set(node, math.inf)
            del self.by_node[node]

    def advance(self, now: float) -> None:
        ends, self.ends.new = self.ends.new, []
        for end in ends if self._is_enabled else ():
            self._follow(end, now)
        for node in list(self.timers.ring(now)):
            self._review(node, now)

    def _follow(self, end: End, now: float) -> None:
        namespace, failures = split_key(end.gang)[0], self._failures(end.node)
        if end.outcome is Outcome.SUCCEEDED:
            # It answers for one failure there, and never for another tenant's.
            if own := [each for each in failures if each.namespace == namespace]:
                self._change(end.node, [each for each in failures if each is not own[0]])
            self._succeeded_elsewhere(end, namespace)
        elif end.outcome is Outcome.WAS_NOT_FIRST:
            self._change(end.node, [each for each in failures if each.gang != end.gang])
        else:
            seconds = int(max(now - end.placed_at, 0)) if end.placed_at else 0
            is_rejected = end.outcome is Outcome.REJECTED
            new = Failure(int(now), namespace, end.gang, end.images, seconds, is_rejected)
            self._change(end.node, with_failure(failures, new))
            self.timers.set(end.node, now)

    def _succeeded_elsewhere(self, end: End, namespace: str) -> None:
        """It bears out its own gang's failures, or else one of another gang with its images."""
        retried = [
            (node, each)
            for node, each in self._unanswered(("gang", end.gang), end)
            if each.gang == end.gang and end.placed_at >= each.at
        ]
        alike = [
            (node, each)
            for node, each in self._unanswered(("images", namespace, end.images), end)
            if each.namespace == namespace and each.gang != end.gang
        ]
        is_retry = ("gang", end.gang) in self._nodes
        for node, failure in retried if is_retry else alike[:1]:
            self._change(node, _borne_out(self._failures(node), [failure]))

    def _unanswered(self, index: tuple[str, ...], end: End) -> Iterator[tuple[str, Failure]]:
        nodes = self._nodes.get(index, ())
        for node in sorted(nodes) if len(nodes) <= _MOST_NODES else ():
            for each in self._failures(node) if node != end.node else ():
                if each.images == end.images and not each.succeeded_elsewhere:
                    yield node, each

    def _review(self, node: str, now: float) -> None:
        """Drops the failures that are old, and looks at the retries that still run."""
        timeout = self._timeout_seconds if self._is_enabled else -math.inf
        # A time in the future is from a clock that has been set back since.
        kept = [each for each in self._failures(node) if abs(now - each.at) < timeout]
        open_ = [each for each in kept if not each.succeeded_elsewhere]
        done = [each for each in open_ if self._runs_elsewhere(node, each, now)]
        self._change(node, _borne_out(kept, done))
        moments = [each.at + timeout for each in kept]
        for each in open_:
            # Between two attempts, a Job has no gang for a moment.
            if each.gang in self._gangs or now < each.at + _LEAST_GOOD_SECONDS:
                moments.append(now + max(_LOOK_SECONDS, (now - each.at) * _LOOK_PART))
        self.timers.set(node, min(moments, default=math.inf))

    def _runs_elsewhere(self, node: str, failure: Failure, now: float) -> bool:
        gang = self._gangs.get(failure.gang)
        if gang is None or len(self._nodes["gang", gang.key]) > _MOST_NODES:
            return False
        enough = min(max(_LEAST_GOOD_SECONDS, 2 * failure.seconds), self._timeout_seconds / 2)
        return any(
            failure.at <= pod.placed_at <= now - (0 if failure.rejected else enough)
            and pod.view.spec.node_name != node
            and pod.view.status.phase == "Running"
            and not any(each.restart_count for each in pod.view.status.container_statuses)
            and images_of(pod.view) == failure.images
            for pod in gang.placed.values()
        )

    def _count(self, node: str, namespace: str) -> int:
        return sum(
            each.succeeded_elsewhere
            or len(self._nodes["images", namespace, each.images]) <= _MOST_NODES
            for each in self._failures(node)
            if each.namespace == namespace
        )

    def _failures(self, node: str) -> list[Failure]:
        return history.failures if (history := self.by_node.get(node)) else []

    def _change(self, node: str, failures: list[Failure]) -> None:
        old = self.by_node.get(node) or NodeHistory()
        before = old.suspicions
        if failures == old.failures and before == suspicions(failures, self._timeout_seconds):
            return
        history = self._set(node, failures)
        history.revision += 1
        self.on_change(node)
        known = {each.namespace for each in before}
        for each in history.suspicions if EVERYBODY not in known else ():
            if each.namespace not in known:
                self.on_suspect(node, each)

    def _set(self, node: str, failures: list[Failure]) -> NodeHistory:
        history = self.by_node.setdefault(node, NodeHistory())
        self._index(node, history.failures, -1)
        self._index(node, failures, 1)
        history.failures, history.suspicions = failures, suspicions(failures, self._timeout_seconds)
        self._suspect.discard(node)
        if any(each.namespace == EVERYBODY for each in history.suspicions):
            self._suspect.add(node)
        return history

    def _index(self, node: str, failures: Iterable[Failure], sign: int) -> None:
        for each in failures:
            self._own.pop(namespace := each.namespace, None)
            for key in (
                ("namespace", namespace),
                ("gang", each.gang),
                ("images", namespace, each.images),
            ):
                counts = self._nodes.setdefault(key, Counter())
                counts[node] += sign
                if not counts[node]:
                    del counts[node]
                if not counts:
                    del self._nodes[key]


def _borne_out(failures: list[Failure], which: list[Failure]) -> list[Failure]:
    return [f._replace(succeeded_elsewhere=True) if f in which else f for f in failures]
