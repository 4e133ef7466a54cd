"""Running a part of Maar beside a test."""

import asyncio
from contextlib import contextmanager, suppress


@contextmanager
def running(kube, coroutine):
    """Runs it on `kube`'s event loop. Leaving cancels it, waits, and raises what it raised."""

    async def start():
        return asyncio.create_task(coroutine)

    async def stop():
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    task = kube.run(start())
    try:
        yield
    finally:
        kube.run(stop())
