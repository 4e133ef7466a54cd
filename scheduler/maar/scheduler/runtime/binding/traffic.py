"""Tells the writes that can wait when binds and evictions need the API server."""

import asyncio
import math

_MEMORY_SECONDS = 0.5
_BUSY_PODS = 50
"""Admitted, placed, bound or evicted within about that memory."""
_LULL_SECONDS = 0.02
"""Enough to let the other binds of one gang go first."""
_LULL_AFTER_BURST_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 30
_PASSAGE_SECONDS = 3


class Traffic:
    def __init__(self) -> None:
        self._clock = asyncio.get_running_loop().time
        self._pods = 0.0
        self._noted_at = -math.inf
        self._busy_since = 0.0

    def note(self, pods: int) -> None:
        now = self._clock()
        recent = self._recent(now)
        # Below the slowest trickle that leaves no lull, or that one would never be interrupted.
        if recent < _BUSY_PODS / 4:
            self._busy_since = now
        self._pods, self._noted_at = recent + pods, now

    async def lull(self) -> None:
        """Waits out a burst of binds. A long one is interrupted now and then."""
        while (left := self._lull_at - (now := self._clock())) > 0:
            cycle = _LONGEST_WAIT_SECONDS + _PASSAGE_SECONDS
            if (now - self._busy_since) % cycle >= _LONGEST_WAIT_SECONDS:
                return
            # The loop's timers count whole milliseconds.
            await asyncio.sleep(left + 0.001)

    @property
    def _lull_at(self) -> float:
        is_burst = self._pods >= _BUSY_PODS
        return self._noted_at + (_LULL_AFTER_BURST_SECONDS if is_burst else _LULL_SECONDS)

    def _recent(self, now: float) -> float:
        return self._pods * math.exp((self._noted_at - now) / _MEMORY_SECONDS)
