"""The simulated kubelet's endpoint, from which the API server reads a pod's log.

No container runs, so every line says that it is simulated, and tells only what the pod's spec and
status do. The exception is the text of the annotation `maar.dev/simulated-log`.
"""

import asyncio
import shlex
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from maar.api import keys, kinds
from maar.api.kinds import Object, object_key
from maar.api.times import parse_time
from maar.api.views import PodView
from maar.kube.client import Client
from maar.local.children import LOOPBACK

_CALLER = (("commonName", "kube-apiserver"),)
_POLL_SECONDS = 0.1


def log_of(pod: Object, name: str) -> tuple[list[tuple[str, str]], bool] | None:
    """A container's lines with their times, and whether it has ended. None until it starts."""
    spec, status = pod["spec"], pod.get("status", {})
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    statuses = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    state: Object = next((each.get("state", {}) for each in statuses if each["name"] == name), {})
    ended = state.get("terminated")
    if not (run := ended or state.get("running")):
        return None
    container = next(each for each in containers if each["name"] == name)
    words = [*container.get("command", ()), *container.get("args", ())]
    command = shlex.join(each.replace("$$", "$") for each in words) or "its entrypoint"
    text = f"[simulated] {spec['nodeName']} runs no containers. A real node would run "
    text += f"{container['image']}: {command}\n"
    text += pod["metadata"].get("annotations", {}).get(keys.SIMULATED_LOG, "")
    started = run.get("startedAt") or pod["metadata"]["creationTimestamp"]
    lines = [(started, line) for line in text.removesuffix("\n").split("\n")]
    if ended:
        last = f"[simulated] exit code {ended['exitCode']} ({ended.get('reason', 'Unknown')})"
        lines.append((max(ended.get("finishedAt") or started, started), last))
    stamped = [(f"{at[:-1]}.{number:09}Z", line) for number, (at, line) in enumerate(lines)]
    return stamped, bool(ended)


class LogServer:
    def __init__(self, client: Client, known: Callable[[str], PodView | None]) -> None:
        self._client = client
        self._known = known

    @asynccontextmanager
    async def serving(self, certificates: Path) -> AsyncIterator[int]:
        """Yields its port. It answers only the API server, which has checked the user's rights."""
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.crt")
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_cert_chain(certificates / "server.crt", certificates / "server.key")
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._log)
        app.router.add_route("*", "/{other:.*}", _refuse)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, LOOPBACK, 0, ssl_context=tls).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _log(self, http: web.Request) -> web.StreamResponse:
        if http.get_extra_info("peercert", {}).get("subject") != (_CALLER,):
            raise web.HTTPForbidden(text="only the API server may ask")
        query, name = http.query, http.match_info["container"]
        key = object_key(http.match_info["namespace"], http.match_info["pod"])
        if not (pod := await self._client.get(kinds.POD, key)):
            raise web.HTTPNotFound(text=f'pod "{key}" does not exist')
        if query.get("previous") == "true":
            raise web.HTTPBadRequest(text=f'previous terminated container "{name}" not found')
        if not (log := log_of(pod, name)):
            raise web.HTTPBadRequest(text=f'container "{name}" is waiting to start')
        since = parse_time(query["sinceTime"]) if "sinceTime" in query else 0
        sent = max(len(log[0]) - int(query["tailLines"]), 0) if "tailLines" in query else 0
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        with suppress(ConnectionError):
            await response.prepare(http)
            while pod and log:
                lines, has_ended = log
                for at, line in lines[sent:]:
                    if parse_time(at) >= since:
                        stamp = f"{at} " if query.get("timestamps") == "true" else ""
                        await response.write(f"{stamp}{line}\n".encode())
                if has_ended or query.get("follow") != "true":
                    break
                sent, pod = len(lines), await self._next(key, pod["metadata"])
                log = log_of(pod, name) if pod else None
        return response

    async def _next(self, key: str, metadata: Object) -> Object | None:
        """The same pod, once it has changed."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            known = self._known(key)
            if not known or known.metadata.resource_version != metadata["resourceVersion"]:
                pod = await self._client.get(kinds.POD, key)
                return pod if pod and pod["metadata"]["uid"] == metadata["uid"] else None


async def _refuse(http: web.Request) -> web.Response:
    raise web.HTTPBadRequest(text="this node is simulated, and runs no containers")
