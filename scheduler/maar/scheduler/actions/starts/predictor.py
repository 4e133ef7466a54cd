"""Plays the waiting gangs forward, in their order and with reservation and backfill."""

import functools
import heapq
import math
from bisect import insort
from collections import defaultdict, deque
from collections.abc import Generator, Iterator
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from maar.api.queue_usage import HOUR
from maar.scheduler.actions.starts.model import Demand, End, Model, Room, Waiter
from maar.scheduler.cache.accounts import dominant
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.reservations import Purpose
from maar.scheduler.framework.framework import Framework

# After so many placements on up to a thousand nodes, the rest is predicted from amounts alone.
MOST_EFFORT = 20_000
_BACKFILL_DEPTH = 50
_HORIZON_SECONDS = 10 * 365 * 24 * 3600


class PredictedStart(NamedTuple):
    at: float
    is_guess: bool = False
    """It hangs on a run time that nothing tells, or on a rule that the model does not have."""


class _Hold(NamedTuple):
    waiter: Waiter
    at: float
    room: Room


def predict_starts(cache: Cache, framework: Framework) -> dict[Gang, PredictedStart | None]:
    predictor = Predictor(cache, framework, cache.now)
    deque(predictor.run(), maxlen=0)
    return predictor.starts


def predict_start(cache: Cache, framework: Framework, gang: Gang) -> PredictedStart | None:
    predictor = Predictor(cache, framework, cache.now)
    deque(predictor.run(until=gang), maxlen=0)
    return predictor.starts.get(gang)


class Predictor:
    def __init__(self, cache: Cache, framework: Framework, now: float) -> None:
        self.starts: dict[Gang, PredictedStart | None] = {}
        """None for a gang that the ends of the others would not help."""
        self._cache = cache
        self._framework = framework
        self._now = now
        self._model = Model(cache, framework)
        self._total = np.maximum(self._model.capacity.sum(axis=0), 1)
        self._ends: list[End] = []
        self._lines: dict[Demand, deque[Waiter]] = {}
        self._holds: dict[Queue, _Hold] = {}
        self._spending = self._model.spending(now)
        self._renewals: set[float] = set()
        self._over_budget: set[Queue] = set()
        self._effort = 0.0
        self._past = functools.cache(self._recent_use)

    def run(self, *, until: Gang | None = None) -> Iterator[None]:
        """Yields between small steps, so that the caller can do other work.

        With `until`, the gangs that start after that one may be left without a prediction.
        """
        cache, model, waiters = self._cache, self._model, []
        horizon = self._now + _HORIZON_SECONDS
        for gang in list(cache.gangs.values()):
            if gang.diagnosis and (waiter := model.waiter(gang)):
                waiters.append(waiter)
            yield
        if not waiters:
            return
        self._ends += (*model.leaving(self._now), *model.openings())
        for gang in list(cache.running):
            self._ends += model.ends_of(gang, self._now)
            yield
        self._ends.sort(key=attrgetter("at"))
        for waiter in sorted(waiters, key=attrgetter("rank")):
            self._lines.setdefault(waiter.demand, deque()).append(waiter)
            self.starts[waiter.gang] = None
        for line in self._lines.values():
            self._awaits_budget(line[0])
        while self._lines and self._ends and self._effort < MOST_EFFORT:
            yield from self._fill(is_guess=self._end_next())
            # A budget that runs out later can still void its reservation's forecast.
            if until and self.starts.get(until) and until not in cache.reservations.by_gang:
                break
        if self._effort >= MOST_EFFORT:
            yield from self._extrapolate()
        for gang, start in self.starts.items():
            if start and start.at > horizon:
                self.starts[gang] = None
        self._follow_reservations()

    def _follow_reservations(self) -> None:
        """Their forecasts obey every rule but budgets, and are what their holders were told."""
        for each in self._cache.reservations.by_gang.values():
            is_told = each.purpose is Purpose.BLOCKED_GANG and each.needed_at < math.inf
            if is_told and each.gang in self.starts and each.gang.queue not in self._over_budget:
                self.starts[each.gang] = PredictedStart(each.needed_at)

    def _end_next(self) -> bool:
        self._now, is_guess = self._ends[0].at, False
        self._spending.advance(self._now)
        while self._ends and self._ends[0].at <= self._now:
            end = self._ends.pop(0)
            self._take(end.room, end.queue, -1)
            is_guess |= end.is_guess
        return is_guess

    def _fill(self, *, is_guess: bool) -> Iterator[None]:
        turns = [(self._turn(line[0]), 0, demand) for demand, line in self._lines.items()]
        heapq.heapify(turns)
        while turns and self._effort < MOST_EFFORT:
            _, place, demand = heapq.heappop(turns)
            line = self._lines[demand]
            waiter = line[place]
            if self._awaits_budget(waiter):
                continue
            if room := self._fit(waiter):
                self._start(waiter, room, is_guess=is_guess)
                del line[place]
            elif place == 0 and not (yield from self._reserve(waiter)):
                line.clear()
            else:
                place = self._next_shorter(line, place)
            if not line:
                del self._lines[demand]
            elif place < len(line):
                heapq.heappush(turns, (self._turn(line[place]), place, demand))
            yield

    def _awaits_budget(self, waiter: Waiter) -> bool:
        """If so, it holds no room, and the forecast stops at the renewal."""
        queue, gang = waiter.demand.queue, waiter.gang
        until = self._spending.closed_until(queue, waiter.demand.total)
        if not until or gang.is_broken or gang.nominated:
            return False
        if (hold := self._holds.get(queue)) and hold.waiter.demand is waiter.demand:
            del self._holds[queue]
        self._over_budget.add(queue)
        if until < math.inf and until not in self._renewals:
            self._renewals.add(until)
            insort(self._ends, self._model.opening(until), key=attrgetter("at"))
        return True

    def _turn(self, waiter: Waiter) -> tuple[Any, ...]:
        queue = waiter.demand.queue
        share = (self._model.used[queue] / self._total).max() / max(queue.spec.weight, 1)
        share += self._past(queue)
        return waiter.rank[:2], -queue.spec.priority, share, queue.name, waiter.rank

    def _recent_use(self, queue: Queue) -> float:
        """In the units of `_turn`'s share, and as it is now: the forecast does not add to it."""
        framework, cache = self._framework, self._cache
        if not framework.orders_queues_by_use:
            return 0
        hours = queue.account.hours_at(cache.now, cache.accounting.half_life)
        intervals = dominant(hours, cache.nodes.total) * HOUR / framework.fair_share.interval
        return intervals / max(queue.spec.weight, 1)

    def _next_shorter(self, line: deque[Waiter], place: int) -> int:
        """The next gang that may borrow room which this one may not."""
        windows = (each.at - self._now for each in self._holds.values())
        window = max((each for each in windows if each < line[place].expected_seconds), default=0)
        later = range(place + 1, min(len(line), _BACKFILL_DEPTH) if window > 0 else 0)
        return next((each for each in later if line[each].expected_seconds <= window), len(line))

    def _fit(self, waiter: Waiter) -> Room | None:
        free, used = self._model.free, self._model.used
        lends, demand = "backfill" in self._framework.actions, waiter.demand
        quota = demand.total
        for hold in self._holds.values():
            if hold.waiter is waiter:
                break
            is_lent = lends and self._now + waiter.expected_seconds <= hold.at
            if not (is_lent or waiter.gang.priority > hold.waiter.gang.priority):
                free = free.copy()
                hold.room.add_to(free, -1)
                if hold.waiter.demand.queue is demand.queue:
                    quota = quota + hold.waiter.demand.total
        return self._place(demand, free, used, quota, self._now)

    def _place(
        self, demand: Demand, free: Floats, used: dict[Queue, Floats], quota: Floats, at: float
    ) -> Room | None:
        self._effort += 1 + len(free) / 1000
        for queue in filter(self._model.caps.__contains__, demand.queue.path):
            if (used[queue] + quota > self._model.caps[queue])[demand.total > 0].any():
                return None
        return demand.place(free, at)

    def _reserve(self, waiter: Waiter) -> Generator[None, None, bool]:
        """False if it would not fit even after every end."""
        timing, demand = self._framework.timing, waiter.demand
        own = self._holds.get(demand.queue)
        if own and (own.waiter is not waiter or own.at > self._now):
            return True
        if not (own or (timing.reserve and len(self._holds) < timing.reservations)):
            return True
        free = self._model.free.copy()
        used = {queue: self._model.used[queue].copy() for queue in self._model.caps}
        for count, end in enumerate(self._ends, 1):
            end.room.add_to(free, 1)
            for queue in filter(used.__contains__, end.queue.path):
                used[queue] -= end.room.amounts.sum(axis=0)
            # The further it must look, the longer its strides.
            is_due = count % (count // 32 + 1) == 0 or count == len(self._ends)
            if is_due and (room := self._place(demand, free, used, demand.total, end.at)):
                self._holds[demand.queue] = _Hold(waiter, end.at, room)
                return True
            yield
        self._holds.pop(demand.queue, None)
        last = self._ends[-1].at if self._ends else self._now
        return self._place(demand, free, used, demand.total, last) is not None

    def _start(self, waiter: Waiter, room: Room, *, is_guess: bool) -> None:
        queue = waiter.demand.queue
        self.starts[waiter.gang] = PredictedStart(self._now, is_guess)
        if (hold := self._holds.get(queue)) and hold.waiter is waiter:
            del self._holds[queue]
        self._take(room, queue, 1)
        is_guess |= waiter.expected_seconds == math.inf
        end = End(self._now + waiter.typical_seconds, room, queue, is_guess)
        insort(self._ends, end, key=attrgetter("at"))

    def _take(self, room: Room, queue: Queue, sign: int) -> None:
        room.add_to(self._model.free, -sign)
        for each in filter(self._model.used.__contains__, queue.path):
            self._model.used[each] += sign * room.amounts.sum(axis=0)

    def _extrapolate(self) -> Iterator[None]:
        """Each starts when the work ahead of it is done, at the pace of the cluster or its caps."""
        ahead: defaultdict[Queue, Floats] = defaultdict(lambda: np.zeros(len(self._total)))
        first = self._ends[0].at if self._ends else self._now
        waiters = chain.from_iterable(self._lines.values())
        for waiter in sorted(waiters, key=lambda w: (-w.demand.queue.spec.priority, w.rank)):
            seconds, total = 0.0, waiter.demand.total
            for queue in waiter.demand.queue.path:
                pace = np.clip(self._model.caps.get(queue, self._total), 1, self._total)
                seconds = max(seconds, (ahead[queue] / pace)[total > 0].max())
                ahead[queue] += total * waiter.typical_seconds
            renewal = self._spending.closed_until(waiter.demand.queue, total)
            self.starts[waiter.gang] = PredictedStart(max(first + seconds, renewal), is_guess=True)
            yield
