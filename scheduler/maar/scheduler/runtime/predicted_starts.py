"""Keeps the predicted starts fresh, on a small part of the scheduler's time."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

from maar.kube.logs import Logger
from maar.scheduler.actions.starts.predictor import PredictedStart, Predictor
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.runtime.status import start_annotations
from maar.scheduler.scheduler import Scheduler

log = Logger(__name__)

_SLICE_SECONDS = 0.005
# It rests for this many times as long as it worked.
_REST_FACTOR = 50
_QUIET_SECONDS = 60
_WAIT_SECONDS = 0.05


class PredictedStarts:
    def __init__(self, scheduler: Scheduler, on_change: Callable[[str], None]) -> None:
        self.by_gang: dict[Gang, PredictedStart | None] = {}
        self._scheduler = scheduler
        self._on_change = on_change
        self._wanted = asyncio.Event()
        self._done = asyncio.Event()
        self._is_idle = True

    async def refresh(self) -> None:
        """Waits a moment for them, so that a new reason and its prediction are one write."""
        self._wanted.set()
        if self._is_idle:
            self._done.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._done.wait(), _WAIT_SECONDS)

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _QUIET_SECONDS)
            self._wanted.clear()
            self._is_idle, seconds = False, 1.0
            try:
                seconds = await self._predict()
            except Exception:
                log.exception("Failed to predict the starts; will retry")
            self._done.set()
            await asyncio.sleep(_REST_FACTOR * seconds)
            self._is_idle = True

    async def _predict(self) -> float:
        """Returns the seconds that it worked."""
        scheduler, worked, began = self._scheduler, 0.0, time.monotonic()
        predictor = Predictor(scheduler.cache, scheduler.framework, time.time())
        for _ in chain(predictor.run(), self._publish(predictor)):
            if (spent := time.monotonic() - began) > _SLICE_SECONDS:
                await asyncio.sleep(_SLICE_SECONDS)
                worked, began = worked + spent, time.monotonic()
        return worked + time.monotonic() - began

    def _publish(self, predictor: Predictor) -> Iterator[None]:
        self.by_gang = predictor.starts
        for gang in predictor.starts:
            stored = gang.group.metadata.annotations if gang.group else {}
            wanted = start_annotations(gang, self.by_gang, time.time())
            if any(stored.get(key) != text for key, text in wanted.items()):
                self._on_change(gang.key)
            yield
