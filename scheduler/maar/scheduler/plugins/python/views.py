"""The read-only views that `maar.plugin` describes."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from maar.api.kinds import split_key
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.plugins.memo import Memo


class Reads:
    """Notes whether a plugin looked at something that changes with each placement."""

    saw_placements = False


def _field(path: str) -> property:
    return property(attrgetter(path))


def _mapping(path: str) -> property:
    read = attrgetter(path)
    return property(lambda face: MappingProxyType(read(face)))


class PodFace:
    __slots__ = ("_gang", "_pod", "_reads")

    name = _field("_pod.view.metadata.name")
    namespace = _field("_pod.view.metadata.namespace")
    uid = _field("_pod.view.metadata.uid")
    labels = _mapping("_pod.view.metadata.labels")
    annotations = _mapping("_pod.view.metadata.annotations")
    priority = _field("_pod.view.spec.priority")
    priority_class = _field("_pod.view.spec.priority_class_name")
    task = _field("_pod.task")
    requests = _mapping("_pod.shape.requests")

    def __init__(self, pod: Pod, gang: Gang, reads: Reads) -> None:
        self._pod = pod
        self._gang = gang
        self._reads = reads

    def __repr__(self) -> str:
        return f"<Pod {self._pod.key}>"

    @property
    def gang(self) -> "GangFace":
        return GangFace(self._gang, self._reads)

    @property
    def node(self) -> str | None:
        self._reads.saw_placements = True
        return self._pod.node.name if self._pod.node else None


class GangFace:
    """A gang whose PodGroup is gone has no UID, labels or annotations."""

    __slots__ = ("_gang", "_reads")

    namespace = _field("_gang.namespace")
    priority = _field("_gang.priority")
    priority_class = _field("_gang.spec.priority_class")
    queue = _field("_gang.queue.name")
    created = _field("_gang.created")
    minimum = _field("_gang.spec.minimum")
    min_resources = _mapping("_gang.spec.resources")

    def __init__(self, gang: Gang, reads: Reads) -> None:
        self._gang = gang
        self._reads = reads

    def __repr__(self) -> str:
        return f"<Gang {self._gang.key}>"

    @property
    def name(self) -> str:
        return split_key(self._gang.key)[1]

    @property
    def uid(self) -> str:
        return self._gang.group.metadata.uid if self._gang.group else ""

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._gang.group.metadata.labels if self._gang.group else {})

    @property
    def annotations(self) -> Mapping[str, str]:
        return MappingProxyType(self._gang.group.metadata.annotations if self._gang.group else {})

    @property
    def missing(self) -> int:
        self._reads.saw_placements = True
        return self._gang.missing

    @property
    def pods(self) -> Sequence[PodFace]:
        gang = self._gang
        live = (pod for key, pod in gang.pods.items() if key in gang.waiting or key in gang.placed)
        return [PodFace(pod, gang, self._reads) for pod in live]


def gang_of(face: PodFace | GangFace) -> Gang:
    return face._gang


def texts_of(nodes: Nodes) -> Memo[NDArray[np.str_]]:
    """Gives a label's values as an array of text, or for None the nodes' names."""

    def column(label: str | None) -> NDArray[np.str_]:
        if label is None:
            names = {index: node.name for index, node in nodes.by_index.items()}
            return np.array([names.get(at, "") for at in range(nodes.size)])
        codes, values = nodes.label_values(label)
        return np.array([*values, ""])[codes]

    return Memo(column, lambda: nodes.generations.labels)


class NodesFace:
    """The nodes at these indexes. Every array that it gives is a copy."""

    __slots__ = ("_at", "_nodes", "_reads", "_texts")

    def __init__(self, nodes: Nodes, texts: Memo[NDArray[np.str_]], at: Ints, reads: Reads) -> None:
        self._nodes = nodes
        self._texts = texts
        self._at = at
        self._reads = reads

    def __len__(self) -> int:
        return len(self._at)

    @property
    def names(self) -> NDArray[np.str_]:
        return self._texts(None)[self._at]

    def label(self, key: str) -> NDArray[np.str_]:
        return self._texts(key)[self._at]

    def has_label(self, key: str) -> Mask:
        return self._nodes.label_values(key).codes[self._at] >= 0

    def allocatable(self, resource: str) -> Ints:
        return self._nodes.allocatable[resource][self._at]

    def free(self, resource: str) -> Ints:
        self._reads.saw_placements = True
        return self._nodes.free(resource, self._at)
