"""Keeps the scheduler subprocess running for as long as the operator runs, and no longer."""

import asyncio
import subprocess
import time
from collections.abc import Sequence
from typing import Self

from maar.runtime.logs import Logger

log = Logger(__name__)

_POLL_SECONDS = 0.2
_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 30.0
_HEALTHY_RUN_SECONDS = 60.0
_STOP_SECONDS = 10.0


class Supervisor:
    """Entering starts the child, and leaving stops it.

    The child's stdin is a pipe that only this process holds. The kernel closes it however we
    die, and the child exits when it does.
    """

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    async def restart_on_exit(self) -> None:
        backoff = 0.0
        while True:
            while (status := self._child.poll()) is None:
                await asyncio.sleep(_POLL_SECONDS)
            backoff = next_backoff(backoff, ran_seconds=time.monotonic() - self._started)
            log.warning("The scheduler exited; will restart", status=status, after_seconds=backoff)
            await asyncio.sleep(backoff)
            self._stop()
            self._start()

    def _start(self) -> None:
        self._child = subprocess.Popen(self._command, stdin=subprocess.PIPE)
        self._started = time.monotonic()
        log.detail(1, "Started the scheduler", pid=self._child.pid)

    def _stop(self) -> None:
        with self._child as child:
            child.terminate()
            try:
                child.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                log.warning("The scheduler did not stop; killing it", pid=child.pid)
                child.kill()


def next_backoff(last: float, *, ran_seconds: float) -> float:
    if not last or ran_seconds >= _HEALTHY_RUN_SECONDS:
        return _FIRST_BACKOFF_SECONDS
    return min(last * 2, _LONGEST_BACKOFF_SECONDS)
