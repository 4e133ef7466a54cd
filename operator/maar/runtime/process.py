"""Runs a component as a process: signals, health probes and fatal errors."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import uvloop
from aiohttp import web

from maar.runtime.credentials import CredentialsError
from maar.runtime.lease import LeaseLostError
from maar.runtime.logs import Logger

log = Logger(__name__)


class FatalError(Exception):
    """A reason to exit that its message explains in full, with no traceback."""


def run_until_signalled(component: Coroutine[Any, Any, None]) -> None:
    """SIGTERM or SIGINT cancels the component. A fault ends the process with status 1."""
    failed = False
    try:
        uvloop.run(_cancel_on_signal(component))
    except* (FatalError, CredentialsError, LeaseLostError) as faults:
        log.error("Exiting", error=_first(faults))
        failed = True
    except* Exception:
        log.exception("Exiting after a fault")
        failed = True
    if failed:
        raise SystemExit(1)


async def _cancel_on_signal(component: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(component)

    def stop() -> None:
        # A second signal must not interrupt the clean-up that the first began.
        if not task.cancelling():
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await task


def _first(fault: BaseException) -> BaseException:
    return _first(fault.exceptions[0]) if isinstance(fault, BaseExceptionGroup) else fault


@asynccontextmanager
async def serve_health(
    address: str, *, ready: Callable[[], bool], fault: Callable[[], str] = lambda: ""
) -> AsyncIterator[None]:
    """The probes, on `host:port`. They run on the main loop, so a stuck loop fails them."""

    def answer(problem: str) -> web.Response:
        return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")

    async def healthz(_: web.Request) -> web.Response:
        return answer(fault())

    async def readyz(_: web.Request) -> web.Response:
        return answer(fault() if ready() else "starting")

    app = web.Application()
    probes = {"/healthz": healthz, "/livez": healthz, "/readyz": readyz}
    app.add_routes(web.get(path, probe) for path, probe in probes.items())
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        if address:
            host, _, port = address.rpartition(":")
            try:
                await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
            except (OSError, ValueError) as error:
                raise FatalError(
                    f"cannot listen on --healthz-address {address}: {error}"
                ) from error
        yield
    finally:
        await runner.cleanup()
