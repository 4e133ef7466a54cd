"""Runs the core in slices, so that binds, watches and the Lease never wait long for it."""

import asyncio
import time
from contextlib import suppress

from maar.scheduler.cache.events import EventType
from maar.scheduler.decisions import Waiting
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.effects import ApiEffects

# A scheduling cycle is never cut short, so a slice can be longer.
_SLICE_SECONDS = 0.005
_SHORTEST_VAIN_SECONDS = 0.001
_REST_FACTOR = 4
_LONGEST_REST_SECONDS = 0.1
# While idle, it renews one stale diagnosis this often.
_STALE_SECONDS = 0.05
_FLUSH_SECONDS = 300


class SchedulingLoop:
    def __init__(self, context: Context, effects: ApiEffects, news: asyncio.Event) -> None:
        self._context = context
        self._scheduler = context.scheduler
        self._effects = effects
        self._news = news
        self._vain_seconds = 0.0
        self._retry_at = 0.0
        self._flush_at = time.time() + _FLUSH_SECONDS

    async def run(self) -> None:
        while True:
            await self._effects.binder.wait_for_room()
            await self._context.while_leading()
            has_more = self._decide()
            if self._context.observer:
                self._context.observer.advance()
            if has_more:
                await asyncio.sleep(0)
                # Freed room makes gangs active anew, so under churn the work never runs out.
                if any(each.type & EventType.FREED for each in self._scheduler.cache.events):
                    await self._rest()
            else:
                await self._rest()
                await self._await_news()

    def _decide(self) -> bool:
        """Returns whether there may be more to decide."""
        self._news.clear()
        began = latest = time.monotonic()
        while (made := self._scheduler.step(time.time())) is not None:
            for decision in made:
                self._effects.apply(decision)
            before, latest = latest, time.monotonic()
            if all(isinstance(decision, Waiting) for decision in made):
                self._vain_seconds += latest - before
            if latest > began + _SLICE_SECONDS or self._effects.binder.is_full:
                return True
        return False

    async def _rest(self) -> None:
        """Pauses after fruitless work, so that a burst of changes is looked at once."""
        vain_seconds, self._vain_seconds = self._vain_seconds, 0.0
        if vain_seconds > _SHORTEST_VAIN_SECONDS:
            await asyncio.sleep(min(_REST_FACTOR * vain_seconds, _LONGEST_REST_SECONDS))

    async def _await_news(self) -> None:
        scheduler, now = self._scheduler, time.time()
        if now >= self._flush_at:
            self._flush_at = now + _FLUSH_SECONDS
            scheduler.queue.mark_stale()
        timer = min(scheduler.next_timer, self._flush_at)
        if scheduler.queue.stale:
            if now >= self._retry_at and not self._news.is_set():
                self._retry_at = now + _STALE_SECONDS
                for decision in scheduler.retry_stale(now):
                    self._effects.apply(decision)
                return
            timer = min(timer, self._retry_at)
        with suppress(TimeoutError):
            # The loop's timers count whole milliseconds, and must not ring early.
            async with asyncio.timeout(timer - time.time() + 0.002):
                await self._news.wait()
