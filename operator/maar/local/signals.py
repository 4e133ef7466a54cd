"""Turns the signals that end a process into KeyboardInterrupt, so that it cleans up."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_REPEAT_SECONDS = 0.05


@contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """After the first signal, or after the block, the process is ending and ignores them."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    report = sys.unraisablehook

    def handle_with(handler: Callable[..., None] | signal.Handlers) -> None:
        for number in numbers:
            signal.signal(number, handler)

    def interrupt(*_: object) -> None:
        handle_with(signal.SIG_IGN)
        raise KeyboardInterrupt

    def repeat_if_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised while a finalizer runs."""
        if dropped.exc_type is KeyboardInterrupt:
            handle_with(interrupt)
            threading.Timer(_REPEAT_SECONDS, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            report(dropped)

    sys.unraisablehook = repeat_if_dropped
    handle_with(interrupt)
    try:
        yield
    finally:
        handle_with(signal.SIG_IGN)
        sys.unraisablehook = report


@contextmanager
def signals_deferred() -> Iterator[None]:
    """For starting a child. An interrupt would lose it, or leave a fork hook's lock taken."""
    # Handlers run only in the main thread.
    numbers = _ENDING if threading.current_thread() is threading.main_thread() else ()
    caught: list[int] = []
    try:
        with ExitStack() as restore:
            for number in numbers:
                if callable(handler := signal.getsignal(number)):
                    restore.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: caught.append(number))
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])
