"""How many of a node's idle GPUs the pods of a mix are expected to leave unused.

The idea is from Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), which asks whether one
more pod fits. This fills the node, so it also sees CPU and memory that will run out later.
"""

from typing import NamedTuple, Self

import numpy as np

from maar.scheduler.cache.arrays import Floats, Ints

# Parts of a card are not exact in binary.
SLACK = 1e-9
LEAST_PART = 0.001
# Stands in for zero where it would be divided by.
_LEAST = 1e-12
# From so many rows on, it pays to work out equal ones once.
_MANY_ROWS = 64


class Ask(NamedTuple):
    """What a pod asks of one kind of GPU: so many cards, and on each the larger of two amounts."""

    cards: int
    part: float = 1.0
    memory: float = 0.0
    """In the unit of `Room.card_memory`."""


class Size(NamedTuple):
    ask: Ask
    cpu: int
    memory: int


class Room(NamedTuple):
    """What is free, with a row for each node."""

    cpu: Floats
    memory: Floats
    whole: Floats
    """The cards that nobody uses."""
    card_memory: Floats
    """Of one card."""
    parts: Floats
    """What is left of the cards in use, with a column for each."""

    @property
    def idle(self) -> Floats:
        idle: Floats = self.whole + self.parts.sum(axis=1)
        return idle

    def distinct(self) -> tuple[Self, Ints]:
        """Its different rows, and which of them each row is."""
        rows = np.column_stack(self)
        keys = rows.view(f"V{rows[0].nbytes}").ravel()
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return type(self)(*(each[first] for each in self)), inverse


class Mix:
    def __init__(self, pods: dict[Size, int]) -> None:
        self.pods = pods
        rows = [(*size.ask, size.cpu, size.memory, count) for size, count in pods.items()]
        self._cards, self._part, self._card_memory, self._cpu, self._memory, self._pods = (
            np.array(rows, np.float64).reshape(-1, 6).T
        )

    def waste(self, room: Room) -> tuple[Floats, Floats]:
        """The GPUs left idle by pods of one size, as a mean over the sizes, and by all together.

        The first sees pieces that are too small. The second sees a node whose CPU or memory is
        out of proportion to its GPUs, which pods of different sizes cannot make up for.
        """
        if not self.pods:
            return np.zeros_like(room.whole), np.zeros_like(room.whole)
        if len(room.whole) < _MANY_ROWS:
            return self._waste(room)
        distinct, rows = room.distinct()
        alone, together = self._waste(distinct)
        return alone[rows], together[rows]

    def _waste(self, room: Room) -> tuple[Floats, Floats]:
        idle = room.idle
        part = np.maximum(self._part, self._card_memory / np.maximum(room.card_memory, 1)[:, None])
        part = np.maximum(part, LEAST_PART)
        gpus = self._cards * np.minimum(part, 1)
        per_card = np.floor(1 / part + SLACK)
        cards, shares = room.whole[:, None] * (per_card > 0), room.whole[:, None] * per_card
        for left in room.parts.T[room.parts.any(axis=0), :, None]:
            per_card = np.floor(left / part + SLACK)
            cards += per_card > 0
            shares += per_card
        # A pod of several cards cannot use those that are left over.
        usable = shares * part * (1 - cards % self._cards / np.maximum(cards, 1))
        pods = np.minimum(_times(room.cpu, self._cpu), _times(room.memory, self._memory))
        usable = np.minimum(usable, pods * gpus) * (pods >= 1)
        # Between counting pods, which neglects large ones, and counting GPUs, which neglects the
        # small ones that fill the gaps.
        weights = self._pods * np.sqrt(gpus)
        alone = idle - (usable * weights).sum(axis=1) / weights.sum(axis=1)
        mixes = np.minimum(
            _times(room.cpu, self._cpu @ self._pods), _times(room.memory, self._memory @ self._pods)
        )
        together = np.maximum(idle - mixes[:, 0] * (gpus * self._pods).sum(axis=1), 0)
        return alone, together


def _times(free: Floats, asked: Floats) -> Floats:
    """How often each amount goes into what each node has free: very often, if it is zero."""
    times: Floats = (free[:, None] + _LEAST) / np.maximum(asked, _LEAST**2)
    return times
