"""Keeps a queue's pods on the node groups that its affinity names."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from maar.api.autoscaling import GROUP_LABEL
from maar.api.queue import NodeGroupRule, QueueAffinity
from maar.config.arguments import NodeGroupArguments
from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.framework.interfaces import (
    MAX_SCORE,
    FilterPlugin,
    ScorePlugin,
)
from maar.scheduler.plugins.memo import Memo

_AVOIDED_SCORE = -1.0


class _Answer(NamedTuple):
    affinity: QueueAffinity | None
    verdict: Verdict
    scores: Floats | None
    """None when all of the allowed nodes score alike."""


class QueueNodeGroups(FilterPlugin, ScorePlugin):
    hints = EventType.QUEUES | EventType.NODES
    rules_out_new_nodes = True

    def __init__(self, cache: Cache, arguments: NodeGroupArguments) -> None:
        self.inherits = False
        """Whether a queue without an affinity takes that of its nearest ancestor with one."""
        self._nodes = cache.nodes
        self._arguments = arguments
        self._answers = Memo(self._judge, lambda: cache.nodes.generations.labels)

    def groups_of(self, queue: Queue) -> dict[str | None, float]:
        """The groups that it may use, with their scores. None stands for nodes in no group."""
        affinity = self._affinity(queue) or QueueAffinity()
        required, preferred = _lists(affinity.node_group_affinity)
        forbidden, avoided = _lists(affinity.node_group_anti_affinity)
        if not (required or preferred or forbidden or avoided):
            return {} if self._arguments.strict else {None: 0}
        scores: dict[str | None, float] = dict.fromkeys(required, MAX_SCORE)
        for place, name in enumerate(preferred):
            part = 1 - place / len(preferred) if self._arguments.preferred_order else 1
            scores[name] = scores.get(name, 0) + part * MAX_SCORE / 2
        scores.update(dict.fromkeys(avoided, _AVOIDED_SCORE))
        return {name: score for name, score in scores.items() if name not in forbidden}

    def nodes_of(self, queue: Queue) -> Mask:
        return self._answer(queue).verdict.allowed

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def filter_key(self, pod: Pod) -> Hashable | None:
        return pod.gang and pod.gang.queue

    def filter(self, pod: Pod) -> Iterable[Verdict]:
        return [self._answer(pod.gang.queue).verdict] if pod.gang else []

    def score_key(self, pod: Pod) -> Hashable | None:
        queue = pod.gang and pod.gang.queue
        return queue if queue and self._answer(queue).scores is not None else None

    def score(self, pod: Pod, feasible: object) -> Floats | float:
        scores = self._answer(pod.gang.queue).scores if pod.gang else None
        return 0.0 if scores is None else scores

    def _affinity(self, queue: Queue) -> QueueAffinity | None:
        for each in queue.path if self.inherits else (queue,):
            if each.spec.affinity is not None:
                return each.spec.affinity
        return None

    def _answer(self, queue: Queue) -> _Answer:
        if (known := self._answers(queue)).affinity is not self._affinity(queue):
            known = self._answers.results[queue] = self._judge(queue)
        return known

    def _judge(self, queue: Queue) -> _Answer:
        affinity, groups = self._affinity(queue), self.groups_of(queue)
        codes, values = self._nodes.label_values(GROUP_LABEL)
        # The code -1 picks the last answer, which is the one for an absent label.
        allowed = np.array([name in groups for name in (*values, None)])[codes]
        scores = np.array([groups.get(name, 0.0) for name in (*values, None)])[codes]
        if not groups:
            reason = f'queue "{queue.name}" may use no node group; give it a spec.affinity'
            return _Answer(affinity, Verdict(allowed, reason, Reason.QUEUE), None)
        reason = f'outside the node groups of queue "{queue.name}"'
        are_equal = len(set(groups.values())) == 1
        return _Answer(affinity, Verdict(allowed, reason), None if are_equal else scores)


def _lists(rule: NodeGroupRule | None) -> tuple[list[str], list[str]]:
    rule = rule or NodeGroupRule()
    return (
        rule.required_during_scheduling_ignored_during_execution,
        list(dict.fromkeys(rule.preferred_during_scheduling_ignored_during_execution)),
    )
