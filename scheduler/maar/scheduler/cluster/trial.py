"""Changes to the cluster that are undone unless they are kept."""

from typing import Self

from maar.scheduler.cluster.nodes import Node
from maar.scheduler.cluster.pods import Pod, PodState
from maar.scheduler.cluster.state import Cluster


class Trial:
    """A transaction: leaving the `with` block, also by an exception, undoes what was not kept."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._undo: list[tuple[Pod, PodState, Node | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __len__(self) -> int:
        return len(self._undo)

    def move(self, pod: Pod, state: PodState, node: Node | None) -> None:
        self._undo.append((pod, pod.state, pod.node))
        self._cluster.move(pod, state, node)

    def place(self, pod: Pod, node: Node) -> None:
        self.move(pod, PodState.PLACED, node)

    def remove(self, pod: Pod) -> None:
        self.move(pod, PodState.GONE, None)

    def undo(self, *, to: int = 0) -> None:
        """`to` is an earlier `len(trial)`."""
        while len(self._undo) > to:
            self._cluster.move(*self._undo.pop())

    def placements(self, *, since: int = 0) -> list[tuple[Pod, Node]]:
        placed = (pod for pod, before, _ in self._undo[since:] if before is PodState.WAITING)
        return [(pod, pod.node) for pod in placed if pod.node]

    def keep(self) -> list[tuple[Pod, Node]]:
        placements = self.placements()
        self._undo = []
        return placements
