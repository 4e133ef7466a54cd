"""The routes: the page, its files, a stream of its parts, a pod's log, and actions."""

import asyncio
import socket
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing, suppress
from pathlib import Path

import msgspec
from aiohttp import web

from maar.frontend.requests import describe
from maar.kube.client import Client
from maar.kube.errors import ApiError
from maar.ui.actions import ACTIONS
from maar.ui.feeds import Feed, Feeds, problem_of
from maar.ui.guard import Guard, add_headers
from maar.ui.logs import log_lines
from maar.ui.parts.registry import PARTS
from maar.ui.request import BadRequestError, Request
from maar.ui.watches import Watches

_STATIC = Path(__file__).parent / "static"
_PAGES = "/{view:(?:queues|jobs|jobs/[^/]+/[^/]+|timeline|usage|settings)?}"
_HEARTBEAT_SECONDS = 2


class Server:
    def __init__(self, client: Client, flags: Request, guard: Guard) -> None:
        self._flags, self._guard = flags, guard
        self._watches = Watches(client)
        self._feeds = Feeds(self._watches)

    async def serve(self, listener: socket.socket, on_ready: Callable[[], object]) -> None:
        """Until it is cancelled."""
        app = web.Application(middlewares=[self._guard.check])
        app.on_response_prepare.append(add_headers)
        app.router.add_get(_PAGES, self._page, name="page")
        app.router.add_static("/static", _STATIC, name="static")
        app.router.add_get("/api/parts", self._parts)
        app.router.add_get("/api/logs", self._logs)
        app.router.add_post("/api/actions/{action}", self._act)
        # The access log would show the token.
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            # The map is read while the browser starts.
            with self._feeds.following(PARTS["map"], self._flags, asyncio.Event()):
                on_ready()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watches.run())
                tasks.create_task(self._feeds.run())
        finally:
            await runner.cleanup()

    async def _page(self, request: web.Request) -> web.StreamResponse:
        if not self._guard.admits_to_page(request):
            return _html("locked.html", status=401)
        self._watches.forget_refusals()
        response = _html("index.html", status=200)
        self._guard.remember(response)
        return response

    async def _parts(self, request: web.Request) -> web.StreamResponse:
        names = list(dict.fromkeys(request.query.get("parts", "").split(",")))
        if not PARTS.keys() >= set(names):
            raise web.HTTPBadRequest(text=f"parts: choose from {', '.join(PARTS)}\n")
        return await _stream(request, self._updates(names, self._asked(request)))

    async def _updates(self, names: list[str], asked: Request) -> AsyncGenerator[object]:
        """Each has the parts that changed. A part begins once those before it have been sent."""
        changed, feeds, sent = asyncio.Event(), dict[str, Feed](), dict[str, bytes]()
        with ExitStack() as following:
            while True:
                changed.clear()
                for name in names:
                    if name not in feeds:
                        feed = self._feeds.following(PARTS[name], asked, changed)
                        feeds[name] = following.enter_context(feed)
                    if not feeds[name].latest:
                        break
                news = {k: f.latest for k, f in feeds.items() if f.latest != sent.get(k, b"")}
                sent |= news
                problem = self._watches.problem
                yield {
                    "parts": {name: msgspec.Raw(each) for name, each in news.items()},
                    "outage": describe(problem) if problem else "",
                }
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), _HEARTBEAT_SECONDS)

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        async def updates() -> AsyncGenerator[object]:
            try:
                async for lines in log_lines(self._watches.client, self._asked(request)):
                    yield {"lines": lines}
            except (ApiError, BadRequestError) as error:
                yield problem_of(error)

        return await _stream(request, updates())

    async def _act(self, request: web.Request) -> web.StreamResponse:
        if not (action := ACTIONS.get(request.match_info["action"])):
            raise web.HTTPNotFound(text=f"choose an action from {', '.join(ACTIONS)}\n")
        try:
            given = msgspec.json.decode(await request.read(), type=dict[str, str])
        except msgspec.DecodeError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        try:
            # A page that is closed must not leave a change half made.
            done = await asyncio.shield(action(self._watches, self._flags.with_parameters(given)))
        except Exception as error:
            done = problem_of(error)
        return web.Response(body=msgspec.json.encode(done), content_type="application/json")

    def _asked(self, request: web.Request) -> Request:
        return self._flags.with_parameters(request.query)


def _html(name: str, *, status: int) -> web.Response:
    return web.Response(text=(_STATIC / name).read_text(), status=status, content_type="text/html")


async def _stream(request: web.Request, updates: AsyncGenerator[object]) -> web.StreamResponse:
    """A line of JSON for each."""
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    with suppress(ConnectionError):
        await response.prepare(request)
        async with aclosing(updates):
            async for update in updates:
                await response.write(msgspec.json.encode(update) + b"\n")
    return response
