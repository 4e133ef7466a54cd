"""Counts the placed pods that wait for the API server, so that scheduling can wait for it too."""

import asyncio

# Deciding further ahead of the binds than this would only make an urgent gang wait behind them.
_LONGEST = 256


class Backlog:
    def __init__(self) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._pods = 0
        self._by_owner: dict[object, int] = {}

    def add(self, owner: object, pods: int) -> None:
        """An owner's count never falls below zero."""
        before = self._by_owner.pop(owner, 0)
        if after := max(before + pods, 0):
            self._by_owner[owner] = after
        self._pods += after - before
        if self._pods < _LONGEST:
            self.has_room.set()
        else:
            self.has_room.clear()

    def drop(self, owner: object) -> None:
        self.add(owner, -self._by_owner.get(owner, 0))
