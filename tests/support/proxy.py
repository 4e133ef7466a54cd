"""A loopback proxy in front of the real API server, which delays, drops and spoils on request."""

import asyncio
import json
import re
import secrets
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

from maar.local.children import LOOPBACK
from maar.local.identity import write_private
from maar.local.kube import Kube


@dataclass(frozen=True)
class Call:
    """`verb` is get, list, watch, post, put, patch or delete; `resource` is like `pods/binding`."""

    verb: str
    resource: str
    query: dict[str, str]
    name: str

    def matches(self, verb, resource):
        return verb in (None, self.verb) and resource in (None, self.resource)


@dataclass(eq=False)
class Rule:
    """Strikes the calls that match, after sparing the first few."""

    verb: str | None
    resource: str | None
    spare: int = 0
    times: int = 10**9
    reply: dict | None = None
    names: str = ""
    """A regular expression, which the object's name must have in it."""
    passes_in_the_end: bool = False
    struck: int = 0

    def strikes(self, call):
        if not call.matches(self.verb, self.resource) or self.struck >= self.times:
            return False
        if not re.search(self.names, call.name):
            return False
        self.spare -= 1
        self.struck += self.spare < 0
        return self.spare < 0


class FaultProxy:
    """Whoever uses `kubeconfig` or `kube` reaches the cluster through it, as `user` (a Kube).

    A fault applies to the calls with its `verb` and `resource`, or to all where those are left out.
    """

    def __init__(self, plane, user=None):
        self.calls = []
        self.kubeconfig = plane.state / f"proxy-{secrets.token_hex(4)}.kubeconfig"
        self._plane = plane
        self._user = user or plane.kube
        self._holds = []
        self._answers = []
        self._gates = []
        self._losses = []
        self._open = {}
        self._stalled = set()
        self._expired = set()

    def __enter__(self):
        self._user.run(self._start())
        self.kube = Kube(self.kubeconfig, self._plane.tools, cache=self._plane.state)
        return self

    def __exit__(self, *_):
        self.kube.close()
        self.cut()
        self._user.run(self._exit.aclose())

    def seen(self, verb=None, resource=None):
        return [call for call in self.calls if call.matches(verb, resource)]

    def is_open(self, verb=None, resource=None):
        return bool(self._connections(verb, resource))

    def holding(self, verb=None, resource=None):
        """A context manager. The server acts, but its replies and events arrive only afterwards."""
        return _listed(self._holds, (verb, resource))

    def answering(self, code, verb=None, resource=None, *, body="", headers=None, times=10**9):
        """A context manager. The proxy answers in place of the server, which sees nothing."""
        reply = {"status": code, "text": body, "headers": headers}
        return _listed(self._answers, Rule(verb, resource, times=times, reply=reply))

    def losing_replies(self, verb=None, resource=None, *, times=10**9, names=""):
        """A context manager. The server acts, and then the connection breaks."""
        return _listed(self._losses, Rule(verb, resource, times=times, names=names))

    def passing_only(self, count, verb=None, resource=None, *, names=""):
        """A context manager. Later calls hang, never reach the server, and break at its end.

        Set its rule's `passes_in_the_end` to let them go on then instead.
        """
        return _listed(self._gates, Rule(verb, resource, spare=count, names=names))

    def stall(self, verb=None, resource=None):
        """The calls that are open now stay open, and never hear anything again."""
        self._stalled.update(self._connections(verb, resource))

    def cut(self, verb=None, resource=None):
        """Breaks the connections of the calls that are open now."""

        async def abort():
            for transport in self._connections(verb, resource):
                transport.abort()

        self._user.run(abort())

    def expire(self, resource):
        """The next watch asks for a version so old that it ends with 410 Gone.

        A young server may still have every event. It would play them all again, so then the proxy
        says Gone for it.
        """
        self._expired.add(resource)

    def rotate_token(self):
        """Rewrites `kubeconfig`. The old token gets 401 from now on."""
        self.token = secrets.token_hex(16)
        config = {
            "clusters": [{"name": "proxy", "cluster": {"server": self._server}}],
            "users": [{"name": "proxy", "user": {"token": self.token}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "current-context": "proxy",
        }
        write_private(self.kubeconfig, json.dumps(config).encode())

    def _connections(self, verb, resource):
        return [each for each, call in self._open.copy().items() if call.matches(verb, resource)]

    async def _start(self):
        self._exit = AsyncExitStack()
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout()
        )
        self._session = await self._exit.enter_async_context(session)
        runner = web.ServerRunner(web.Server(self._serve, handler_cancellation=True))
        await runner.setup()
        self._exit.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, 0).start()
        self._server = f"http://{LOOPBACK}:{runner.addresses[0][1]}"
        self.rotate_token()

    async def _serve(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.Response(status=401)
        call, transport = _call_of(request), request.transport
        self.calls.append(call)
        if rule := _striking(self._answers, call):
            return web.Response(**rule.reply)
        self._open[transport] = call
        try:
            with suppress(aiohttp.ClientError, ConnectionError):
                return await self._forward(request, call)
            transport.abort()
            return web.Response(status=502)
        finally:
            del self._open[transport]

    async def _forward(self, request, call):
        if gate := _striking(self._gates, call):
            while gate in self._gates:
                await asyncio.sleep(0.01)
            if not gate.passes_in_the_end:
                raise ConnectionResetError
        credentials = await self._user.client.credentials()
        url = URL(credentials.server + request.raw_path, encoded=True)
        if is_expired := call.verb == "watch" and call.resource in self._expired:
            self._expired.remove(call.resource)
            url = url.update_query(resourceVersion="1")
        headers = {name: request.headers[name] for name in _PASSED if name in request.headers}
        async with self._session.request(
            request.method,
            url,
            data=await request.content.read() or None,
            headers=headers | dict(credentials.headers),
            ssl=credentials.tls,
        ) as reply:
            if _striking(self._losses, call):
                raise ConnectionResetError
            await self._wait_for_passage(request, call)
            headers = {name: reply.headers[name] for name in _PASSED if name in reply.headers}
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            if is_expired and reply.ok:
                line = await reply.content.readline()
                await response.write(line if line.startswith(b'{"type":"ERROR"') else _GONE)
                return response
            async for chunk in reply.content.iter_any():
                await self._wait_for_passage(request, call)
                await response.write(chunk)
        await self._wait_for_passage(request, call)
        return response

    async def _wait_for_passage(self, request, call):
        while request.transport in self._stalled or any(call.matches(*h) for h in self._holds):
            await asyncio.sleep(0.01)


_PASSED = ("Accept", "Content-Type", "Retry-After", "User-Agent")
_GONE = b'{"type":"ERROR","object":{"kind":"Status","metadata":{},"reason":"Expired","code":410}}\n'


def _striking(rules, call):
    return next((rule for rule in rules.copy() if rule.strikes(call)), None)


def _call_of(request):
    steps = request.path.strip("/").split("/")
    steps = steps[2:] if steps[0] == "api" else steps[3:]
    if len(steps) > 2 and steps[0] == "namespaces":
        steps = steps[2:]
    verb = request.method.lower()
    if verb == "get" and len(steps) == 1:
        verb = "watch" if request.query.get("watch") in ("true", "1") else "list"
    return Call(verb, "/".join(steps[:1] + steps[2:3]), dict(request.query), "".join(steps[1:2]))


@contextmanager
def _listed(entries, entry):
    entries.append(entry)
    try:
        yield entry
    finally:
        entries.remove(entry)
