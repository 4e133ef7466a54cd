"""Finds the smallest changes that start the gang, within a bounded effort."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from maar.explain.changes import Change, Edits, Remedy
from maar.explain.replay import Outcome, Replay

_MOST_RUNS = 200
_MOST_EFFORT = 60_000
_MOST_EFFORT_WITH_AN_ANSWER = 30_000
_MOST_COMBINATIONS = 2
_ENOUGH_SINGLES = 3
_MARGINS = (1 / 16, 1 / 4, 1)

_Setting: TypeAlias = dict[Remedy, int]
"""For each remedy, an index into its sizes."""
_Test: TypeAlias = Callable[[_Setting], bool]


class _Success(NamedTuple):
    outcome: Outcome
    in_use: _Setting
    """What would have been enough, by the look of the cluster as the gang started."""
    is_behind_many: bool
    is_proved: bool
    """If not, it has yet to be tried with slow pods."""


class RemedySearch:
    """It takes a larger change to do no worse than a smaller one."""

    def __init__(self, replay: Replay, edits_for: Callable[[list[Change]], Edits]) -> None:
        self._runs = self._answers = 0
        self.was_cut_short = False
        self.is_rough = False
        """Whether some size is only an estimate of the smallest."""
        self._replay = replay
        self._edits_for = edits_for
        self._effort_before = replay.effort
        self._known: dict[frozenset[tuple[Remedy, int]], _Success | None] = {}
        self._tests = (self._works, self._works_with_slow_pods)
        """Behind many gangs the first tries only prompt pods. The second follows a failed proof."""

    def find(
        self, remedies: Sequence[Remedy], *, most: int
    ) -> Iterator[tuple[list[Change], Outcome]]:
        """Each answer is proved, with prompt pods and with slow ones.

        Only the first answer is given even if the limit kept it from being made smallest.
        """
        for setting in self._settings(remedies):
            for works in self._tests:
                smaller = self._shrunk(setting, works) if works(setting) else []
                if self._answers and self.was_cut_short:
                    return
                if proved := next(((s, o) for s in smaller if (o := self._proof(s))), None):
                    yield _changes(proved[0]), proved[1]
                    self._answers += 1
                    break
            if self._answers == most:
                return

    def _proof(self, setting: _Setting) -> Outcome | None:
        """It does not count against the limit, which is for the search."""
        replay, key = self._replay, frozenset(setting.items())
        known = self._known.get(key)
        if known and known.is_proved:
            return known.outcome
        before = replay.effort
        outcome = replay.attempt(self._edits_for(_changes(setting)))
        self._effort_before += replay.effort - before
        if outcome is None:
            self._known[key] = None
        elif known:
            self._known[key] = known._replace(outcome=outcome, is_proved=True)
        return outcome

    def _settings(self, remedies: Sequence[Remedy]) -> Iterator[_Setting]:
        for remedy in remedies:
            if self._works(setting := _utmost([remedy])):
                yield setting
        # By now, a proof may have refuted one that seemed to work.
        rest = [remedy for remedy in remedies if not self._works(_utmost([remedy]))]
        if len(remedies) - len(rest) >= _ENOUGH_SINGLES:
            return
        # Submitting again costs the place in line, so it can spoil what the others achieve.
        in_place = [remedy for remedy in rest if not remedy.change(remedy.sizes[0]).respec]
        found: set[frozenset[Remedy]] = set()
        for some in (in_place, rest, rest[::-1]):
            if len(found) == _MOST_COMBINATIONS or (self.is_rough and self._answers):
                return
            for works in self._tests if self._works(_utmost(some)) else ():
                setting = self._pruned(_utmost(some), works)
                if frozenset(setting) not in found:
                    yield {k: setting[k] for k in rest if k in setting}
                if self._works(setting):
                    found.add(frozenset(setting))
                    break

    def _pruned(self, setting: _Setting, works: _Test) -> _Setting:
        """Without the remedies that are not needed. The last are the first to go."""
        for remedy in reversed(list(setting)):
            if works(fewer := {k: size for k, size in setting.items() if k is not remedy}):
                setting = fewer
        return setting

    def _shrunk(self, setting: _Setting, works: _Test) -> list[_Setting]:
        success = self._try(setting)
        assert success
        estimated = success.in_use if success.is_behind_many else {}
        for remedy in [each for each in setting if each not in estimated]:
            guess = success.in_use.get(remedy, 0)
            setting = setting | {remedy: _least(setting, remedy, guess, works)}
        return self._estimates(setting, estimated)

    def _estimates(self, setting: _Setting, in_use: _Setting) -> list[_Setting]:
        """Each step of a bisection would place all the gangs ahead again."""
        self.is_rough |= bool(in_use)
        padded = (
            setting | {k: min(int(n * (1 + margin)) + 1, setting[k]) for k, n in in_use.items()}
            for margin in _MARGINS
        )
        return [dict(each) for each in dict.fromkeys(tuple(s.items()) for s in (*padded, setting))]

    def _works(self, setting: _Setting) -> bool:
        return bool(self._try(setting))

    def _works_with_slow_pods(self, setting: _Setting) -> bool:
        return self._works(setting) and bool(self._proof(setting))

    def _try(self, setting: _Setting) -> _Success | None:
        key, in_use = frozenset(setting.items()), {}

        def note_use() -> None:
            in_use.update({k: bisect_left(k.sizes, k.in_use()) for k in setting if k.in_use})

        if setting and key not in self._known:
            replay = self._replay
            most = _MOST_EFFORT_WITH_AN_ANSWER if self._answers else _MOST_EFFORT
            if self._runs >= _MOST_RUNS or replay.effort - self._effort_before > most:
                self.was_cut_short = True
                return None
            self._runs += 1
            outcome = replay.probe(self._edits_for(_changes(setting)), on_start=note_use)
            is_behind_many = replay.is_behind_many
            is_proved = not (is_behind_many and replay.has_raced)
            self._known[key] = outcome and _Success(outcome, in_use, is_behind_many, is_proved)
        return self._known.get(key)


def _least(setting: _Setting, remedy: Remedy, guess: int, works: _Test) -> int:
    """In growing steps away from the guess, since each try can move many pods."""

    def is_enough(index: int) -> bool:
        return works(setting | {remedy: index})

    low, high, step = 0, setting[remedy], 1
    probe = min(guess, high)
    while low <= probe <= high and low < high:
        if is_enough(probe):
            high, probe = probe, probe - step
        else:
            low, probe = probe + 1, probe + step
        step *= 2
    return bisect_left(range(high), True, lo=low, key=is_enough)


def _utmost(remedies: Sequence[Remedy]) -> _Setting:
    return {remedy: len(remedy.sizes) - 1 for remedy in remedies}


def _changes(setting: _Setting) -> list[Change]:
    return [remedy.change(remedy.sizes[index]) for remedy, index in setting.items()]
