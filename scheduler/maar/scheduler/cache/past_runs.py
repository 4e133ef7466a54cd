"""How long one namespace's gangs have run, and what that predicts. It never sees another's."""

import math
from collections.abc import Sequence
from itertools import islice
from statistics import median
from typing import Self

from maar.api.run_time_history import MOST_PROGRAMS, MOST_SAMPLES, Runs, RunTimeHistorySpec
from maar.pods.programs import Program

_QUANTILE = 0.9
# The longest of a few runs is often exceeded, so this part, divided by their number, is added.
_MARGIN = 0.3
# An image such as pytorch runs anything. It counts only once so many programs took about as long.
_LEAST_PROGRAMS = 8
# A run that is this many times as long as others is not like them.
_UNLIKE = 2
_LEAST_SHORT_ESTIMATES = 3
_LEAST_CORRECTION_SECONDS = 60
_LARGEST = 2**31 - 1


class PastRuns:
    def __init__(self) -> None:
        self.runs = 0
        self.overrun_factor = 1.0
        """What the namespace's declared estimates are multiplied by."""
        self._programs: dict[str, list[int]] = {}
        self._images: dict[str, list[int]] = {}
        self._percents: list[int] = []
        self._predictions: dict[Program, float] = {}

    @classmethod
    def of(cls, spec: RunTimeHistorySpec) -> Self:
        past = cls()
        past.runs = spec.runs
        past._programs = {each.digest: each.seconds for each in spec.programs if each.seconds}
        past._images = {each.digest: each.seconds for each in spec.images if each.seconds}
        past._set_percents(spec.percent_of_estimate)
        return past

    @property
    def spec(self) -> RunTimeHistorySpec:
        return RunTimeHistorySpec(
            runs=self.runs,
            programs=[Runs(digest=key, seconds=each) for key, each in self._programs.items()],
            images=[Runs(digest=key, seconds=each) for key, each in self._images.items()],
            percent_of_estimate=self._percents,
        )

    def record(self, program: Program | None, seconds: float, declared: float) -> None:
        self.runs = min(self.runs + 1, _LARGEST)
        self._predictions.clear()
        if program:
            if program.exact not in self._programs:
                _add(self._images, program.images, seconds)
            _add(self._programs, program.exact, seconds)
        if declared < math.inf:
            # In whole seconds, as a short job's start-up is no false estimate.
            self._set_percents([*self._percents, _sample(100 * math.floor(seconds) / declared)])

    def samples(self, program: Program | None) -> Sequence[int]:
        """The runs that are like enough to lend reserved room on."""
        if program is None:
            return ()
        if own := self._programs.get(program.exact):
            return own
        others = self._images.get(program.images, [])
        agree = len(others) >= _LEAST_PROGRAMS and max(others) <= _UNLIKE * min(others)
        return others if agree else ()

    def predict(self, program: Program) -> float:
        """A time that it will rarely exceed. Infinite if nothing tells."""
        if (seconds := self._predictions.get(program)) is None:
            samples = self.samples(program)
            seconds = math.inf
            if samples:
                seconds = round(_quantile(samples) * (1 + _MARGIN / len(samples)))
            self._predictions[program] = seconds
        return seconds

    def correct(self, program: Program | None, elapsed: float) -> float:
        """For a gang that has outlived what was expected. Its overrun doubles each time."""
        longest = max(self.samples(program), default=0)
        if elapsed >= _UNLIKE * longest + _LEAST_CORRECTION_SECONDS or not longest:
            return math.inf
        step = max(elapsed - longest, longest / 10, _LEAST_CORRECTION_SECONDS)
        return math.ceil(max(elapsed + step, longest))

    def typical(self, program: Program | None, declared: float) -> float:
        """The likeliest run time, however little there is to go by. Infinite with nothing."""
        if declared < math.inf:
            enough = len(self._percents) >= _LEAST_SHORT_ESTIMATES
            return declared * median(self._percents) / 100 if enough else declared
        like = program and self._images.get(program.images)
        latest = (each[-1] for each in islice(reversed(self._programs.values()), MOST_SAMPLES))
        return median(self.samples(program) or like or list(latest) or [math.inf])

    def _set_percents(self, percents: list[int]) -> None:
        self._percents = percents[-MOST_SAMPLES:]
        keeps_overrunning = sum(each > 100 for each in self._percents) >= _LEAST_SHORT_ESTIMATES
        self.overrun_factor = _quantile(self._percents) / 100 if keeps_overrunning else 1.0


def _quantile(samples: Sequence[int]) -> int:
    return sorted(samples)[math.ceil(_QUANTILE * len(samples)) - 1]


def _sample(number: float) -> int:
    return min(max(round(number), 1), _LARGEST)


def _add(table: dict[str, list[int]], digest: str, seconds: float) -> None:
    table[digest] = [*table.pop(digest, ()), _sample(seconds)][-MOST_SAMPLES:]
    if len(table) > MOST_PROGRAMS:
        # A sweep of programs that run once must not push out those that recur.
        once = [key for key, samples in table.items() if len(samples) == 1]
        del table[once[0] if len(once) > MOST_PROGRAMS // 4 else next(iter(table))]
