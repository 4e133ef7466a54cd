"""Deals a gang's pods into buckets by their tasks' affinities, and gives each bucket a node."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from maar.config.arguments import TaskTopologyArguments
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.cache.task_rules import TaskRules
from maar.scheduler.framework.interfaces import MAX_SCORE, Score, ScorePlugin, TaskOrder


@dataclass(slots=True, eq=False)
class _Bucket:
    """Pods that are meant for one node."""

    size: int = 0
    placed: Counter[int] = field(default_factory=Counter)
    """By the node's index."""
    waiting: Counter[Shape] = field(default_factory=Counter)


class _Buckets:
    """Of one gang. The counts follow each placement, and each that is undone."""

    def __init__(self, gang: Gang, rules: TaskRules, nodes: int) -> None:
        self.rows = {task: row for row, task in enumerate(rules.related)}
        self.enemies = self._pairs(rules.anti_affinity)
        self.by_task = np.zeros((len(self.rows), nodes), np.int64)
        """The pods on each node."""
        self.members: dict[Pod, tuple[_Bucket, Shape, int]] = {}
        self._deal(gang, rules)
        self.largest = max((bucket.size for bucket, *_ in self.members.values()), default=1)

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        bucket, shape, row = self.members[pod]
        bucket.placed[node.index] += sign
        bucket.waiting[shape] -= sign
        self.by_task[row, node.index] += sign

    def _pairs(self, lists: tuple[tuple[str, ...], ...]) -> Ints:
        pairs = np.zeros((len(self.rows), len(self.rows)), np.int64)
        for names in lists:
            for one, other in permutations(names * 2 if len(names) == 1 else names, 2):
                pairs[self.rows[one], self.rows[other]] = 1
        return pairs

    def _deal(self, gang: Gang, rules: TaskRules) -> None:
        rows, liking = self.rows, self._pairs(rules.affinity) - self.enemies

        def turn(pod: Pod) -> tuple[object, ...]:
            """Pods that shun their like go early, so that their friends have buckets to share."""
            row = rows[pod.task]
            return not pod.node, -self.enemies[row, row], _rank(rules, pod.task), row, pod.key

        pods = (pod for pod in (gang.placed | gang.waiting).values() if pod.task in rows)
        ordered, buckets = sorted(pods, key=turn), list[_Bucket]()
        appeal = np.zeros((len(rows), len(ordered)), np.int64)
        sizes, of_node = np.zeros(len(ordered), np.int64), dict[Node, int]()
        for pod in ordered:
            row, place = rows[pod.task], len(buckets)
            if pod.node:
                place = of_node.setdefault(pod.node, place)
            elif buckets and (own := appeal[row, :place]).max() >= 0:
                place = int((own * len(ordered) - sizes[:place]).argmax())
            if place == len(buckets):
                buckets.append(_Bucket())
            appeal[:, place] += liking[row]
            sizes[place] += 1
            buckets[place].size += 1
            buckets[place].waiting[pod.shape] += 1
            self.members[pod] = buckets[place], pod.shape, row
            if pod.node:
                self.count(pod, pod.node, 1)


class _LastBuckets(Tracker):
    """Those of the gang that was asked about last."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._basis: object = None
        self._buckets: _Buckets | None = None

    def track(self, pod: Pod, node: Node, sign: int) -> None:
        if self._buckets and pod in self._buckets.members:
            if self._buckets.by_task.shape[1] == self._cache.nodes.size:
                self._buckets.count(pod, node, sign)
            else:
                self._buckets = None

    def of(self, pod: Pod, gang: Gang, rules: TaskRules) -> _Buckets:
        size = self._cache.nodes.size
        basis = gang.key, rules, len(gang.pods), size, self._cache.now
        if not (self._buckets and basis == self._basis and pod in self._buckets.members):
            self._basis, self._buckets = basis, _Buckets(gang, rules, size)
        return self._buckets


class TaskTopology(ScorePlugin, TaskOrder):
    def __init__(self, cache: Cache, arguments: TaskTopologyArguments) -> None:
        self._cache = cache
        self._scale = MAX_SCORE * arguments.weight

    def task_order(self, pod: Pod) -> float:
        return _rank(rules, pod.task) if pod.gang and (rules := pod.gang.spec.task_rules) else 0

    def tells_apart(self, pods: Sequence[Pod]) -> bool:
        return False

    def score_key(self, pod: Pod) -> Hashable | None:
        rules = pod.gang.spec.task_rules if pod.gang else None
        return pod.task if rules and self._scale and pod.task in rules.related else None

    def score(self, pod: Pod, feasible: Mask) -> Score:
        assert pod.gang
        assert pod.gang.spec.task_rules
        buckets = self._cache.tracker(_LastBuckets).of(pod, pod.gang, pod.gang.spec.task_rules)
        if pod not in buckets.members:
            return 0.0
        bucket, _, row = buckets.members[pod]
        points = self._fitting(bucket, pod.shape) - buckets.enemies[row] @ buckets.by_task
        points[list(bucket.placed)] += np.array(list(bucket.placed.values()), np.int64)
        score: Score = points * (self._scale / buckets.largest)
        return score

    def _fitting(self, bucket: _Bucket, first: Shape) -> Ints:
        """How many of its waiting pods each node could take together."""
        nodes = self._cache.nodes
        free = {name: nodes.free(name) for shape in bucket.waiting for name in shape.requests}
        total = np.zeros(nodes.size, np.int64)
        for shape in sorted(+bucket.waiting, key=lambda each: each is not first):
            room = np.minimum.reduce([free[name] // n for name, n in shape.requests.items()])
            taken = room.clip(0, bucket.waiting[shape])
            total += taken
            for name, amount in shape.requests.items():
                free[name] = free[name] - taken * amount
        return total


def _rank(rules: TaskRules, task: str) -> int:
    """The ordered tasks, then those with an affinity, then the rest."""
    if task in rules.order:
        return rules.order.index(task)
    return len(rules.order) + (task not in rules.related)
