"""A user's plugin, whose failures and wrong answers all become errors that name it."""

import math
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from traceback import format_exception_only
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maar.plugin import Plugin, Reject
from maar.scheduler.cache.arrays import Floats
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import HookError, HookTimeout, Worded, one_line
from maar.scheduler.plugins.python.timer import HookTimer
from maar.scheduler.plugins.python.views import GangFace, PodFace, Reads, gang_of

_LONGEST_TEXT = 300


class Unloaded(Plugin):
    """Stands in for a plugin that is in effect and cannot be loaded."""


@dataclass(eq=False)
class Hosted:
    """It outlives changes of the settings that leave its code and arguments alone."""

    name: str
    plugin: Plugin
    weight: int
    report: Callable[[HookError], None]
    """Takes the failures that stop no gang."""
    timer: HookTimer
    reads: Reads = field(default_factory=Reads)

    def __post_init__(self) -> None:
        # Copies, so that the plugin cannot change them once they are checked.
        self.retry_seconds = self.plugin.retry_seconds
        self.timeout_seconds = self.plugin.timeout_seconds
        self.filter_reason = self.plugin.filter_reason

    @property
    def is_loaded(self) -> bool:
        return not isinstance(self.plugin, Unloaded)

    def __str__(self) -> str:
        return f'plugin "{self.name}"'

    def has(self, hook: str) -> bool:
        return getattr(type(self.plugin), hook) is not getattr(Plugin, hook)

    def pod(self, pod: Pod, gang: Gang | None = None) -> PodFace:
        gang = gang or pod.gang
        assert gang, "plugins are not asked about other schedulers' pods"
        return PodFace(pod, gang, self.reads)

    def gang(self, gang: Gang) -> GangFace:
        return GangFace(gang, self.reads)

    def call(
        self, hook: str, face: PodFace | GangFace, *more: object, evictor: Gang | None = None
    ) -> Any:
        try:
            return self.timer.call(
                hook, gang_of(face), evictor, getattr(self.plugin, hook), face, *more
            )
        except (KeyboardInterrupt, HookTimeout):
            raise
        except BaseException as error:
            # SystemExit would end the scheduler, and a CancelledError would end its loop unseen.
            raise self.failure(hook, error) from error

    def failure(self, hook: str, error: BaseException) -> HookError:
        said = f"{self} failed in {hook}: {described(error)}"
        return HookTimeout(str(error)) if isinstance(error, HookTimeout) else HookError(said)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except HookError as error:
            self.report(error)
            raise

    def misfit(self, hook: str, answer: object, wanted: str) -> HookError:
        got = reprlib.repr(answer)
        if isinstance(answer, np.ndarray):
            got = f"an array of {answer.dtype} with the shape {answer.shape}"
        return HookError(f"{self} returned {got} from {hook}; return {wanted}")

    def number(self, hook: str, face: PodFace | GangFace, least: float = -math.inf) -> float:
        answer = self.call(hook, face)
        # NaN fails both comparisons.
        if not (isinstance(answer, Real) and least <= answer and -1e300 < answer < 1e300):  # type: ignore[operator]
            wanted = "a finite number" + (f", {least} or more" if least > -math.inf else "")
            raise self.misfit(hook, answer, wanted)
        return float(answer)

    def numbers(self, hook: str, answer: object, size: int) -> Floats:
        numbers = self.array(hook, answer, size, kinds="biuf", of="numbers").astype(np.float64)
        if not (finite := np.isfinite(numbers)).all():
            raise self.misfit(hook, float(numbers[~finite][0]), "finite numbers")
        return numbers

    def array(self, hook: str, answer: object, size: int, *, kinds: str, of: str) -> NDArray[Any]:
        try:
            array = np.asarray(answer)
        except (TypeError, ValueError):
            array = np.zeros(())
        if array.shape != (size,) or array.dtype.kind not in kinds:
            raise self.misfit(hook, answer, f"an array of {of}, one for each node")
        return array

    def flag(self, hook: str, answer: object) -> bool:
        if not isinstance(answer, bool | np.bool_):
            raise self.misfit(hook, answer, "True or False")
        return bool(answer)

    def refusal(self, hook: str, answer: object) -> Diagnosis | None:
        if answer is None:
            return None
        if not isinstance(answer, Reject):
            raise self.misfit(hook, answer, "None or a Reject")
        text = shortened(answer.reason)
        # A plugin's text often has counts in it, and each new substance is written to every pod.
        about = str(self), hook, "".join(each for each in text if not each.isdigit())
        cause = Worded(about, f"{self} rejected it: {text}")
        return Diagnosis(Reason.PLUGIN, cause, plugin=self.name)


def described(error: BaseException) -> str:
    lines = format_exception_only(error)
    return shortened(lines[-1] if isinstance(error, SyntaxError) else lines[0])


def shortened(text: object) -> str:
    """A plugin may give anything in place of a text."""
    return one_line(str(text), longest=_LONGEST_TEXT)
