"""The API client. Objects are plain JSON, and every request has a deadline."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from aiohttp.connector import Connection
from yarl import URL

from maar.api.kinds import LEASE, POD, Kind, Object, key_of, split_key
from maar.kube.connector import Connector
from maar.kube.credentials import Credentials, CredentialsError, load_credentials
from maar.kube.errors import ConflictError, NotFoundError, UnavailableError, error_for
from maar.kube.logs import Logger
from maar.kube.ratelimit import RateLimit

log = Logger(__name__)

T = TypeVar("T")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

_TIMEOUT = aiohttp.ClientTimeout(total=30)
_CREDENTIALS_LIFE_SECONDS = 300
_ATTEMPTS = 4
_PAGE_SIZE = 500


class _ListMeta(msgspec.Struct):
    version: str = msgspec.field(default="", name="resourceVersion")
    next_page: str = msgspec.field(default="", name="continue")


class ListPage(msgspec.Struct):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


def path_of(kind: Kind, key: str = "", subresource: str = "") -> str:
    """The key `name` or `namespace/name` is an object, `namespace/` a namespace, and `` all."""
    namespace, name = split_key(key)
    if {namespace, name} & {".", ".."} or "%" in key:
        raise NotFoundError(f"{key!r} cannot name a {kind.name}", code=404)
    steps = ["apis" if kind.group else "api", kind.api_version]
    if namespace:
        steps += ["namespaces", quote(namespace, safe="")]
    steps += [kind.plural, quote(name, safe=""), subresource]
    return "/" + "/".join(step for step in steps if step)


class _FencedConnector(Connector):
    """Asks at the last moment: a write may have waited long for a retry or for a connection."""

    may_write: Callable[[], bool] | None = None

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **options: Any) -> Connection:
        connection = await super().connect(req, *args, **options)
        is_fenced = req.method != "GET" and self.may_write and not self.may_write()
        if is_fenced and f"/apis/{LEASE.group}/" not in req.url.path:
            connection.release()
            raise aiohttp.ClientError("not sent, as this process no longer holds its Lease")
        return connection


class Client:
    """Objects are named by key: `namespace/name`, or `name` when they have no namespace."""

    def __init__(
        self, session: aiohttp.ClientSession, kubeconfig: Path | None, credentials: Credentials
    ) -> None:
        self.rate_limit = RateLimit(per_second=10_000, burst=10_000)
        self.on_warning: Callable[[str], None] | None = None
        """Gets each `Warning` header, such as those of admission."""
        self._session = session
        assert isinstance(session.connector, _FencedConnector)
        self._connector = session.connector
        self._kubeconfig = kubeconfig
        self._credentials = credentials
        self._credentials_expire = time.monotonic() + _CREDENTIALS_LIFE_SECONDS
        self._refused: Credentials | None = None
        self._reloading: asyncio.Task[None] | None = None

    @contextmanager
    def writing_only_while(self, condition: Callable[[], bool]) -> Iterator[None]:
        """Any other write, except to a Lease, raises UnavailableError."""
        self._connector.may_write = condition
        try:
            yield
        finally:
            self._connector.may_write = None

    async def get(self, kind: Kind, key: str) -> Object | None:
        try:
            return _decode(await self.send("GET", _object_path(kind, key)))
        except NotFoundError:
            return None

    async def list(self, kind: Kind, namespace: str = "", **query: str) -> list[Object]:
        """`query` takes the API's own parameters, such as `labelSelector`."""
        pages = self.pages(kind, namespace, **query)
        return [_decode(item) async for page in pages for item in page.items or ()]

    async def pages(self, kind: Kind, namespace: str = "", **query: str) -> AsyncIterator[ListPage]:
        """The server makes each page while the caller reads the one before."""
        path, query["limit"] = path_of(kind, f"{namespace}/"), str(_PAGE_SIZE)
        page = decode_reply(await self.send("GET", path, query=query), ListPage)
        while token := page.metadata.next_page:
            reply = asyncio.create_task(self.send("GET", path, query=query | {"continue": token}))
            try:
                await asyncio.sleep(0)
                yield page
                page = decode_reply(await reply, ListPage)
            finally:
                reply.cancel()
        yield page

    async def create(self, kind: Kind, body: Object, **query: str) -> Object:
        path = path_of(kind, body.get("metadata", {}).get("namespace", "") + "/")
        return _decode(await self.send("POST", path, _typed(kind, body), query=query))

    async def replace(self, kind: Kind, body: Object, *, subresource: str = "") -> Object:
        """Raises ConflictError unless `body` has the current resource version."""
        path = _object_path(kind, key_of(body), subresource)
        return _decode(await self.send("PUT", path, _typed(kind, body)))

    async def patch(
        self, kind: Kind, key: str, patch: Any, *, subresource: str = "", type: str = MERGE_PATCH
    ) -> Object:
        """A `metadata.resourceVersion` in a merge patch is a precondition."""
        path = _object_path(kind, key, subresource)
        return _decode(await self.send("PATCH", path, patch, content_type=type))

    async def apply(self, kind: Kind, body: Object) -> Object:
        """Server-side apply, taking over fields that other managers set."""
        reply = await self.send(
            "PATCH",
            _object_path(kind, key_of(body)),
            _typed(kind, body),
            content_type=APPLY_PATCH,
            query={"fieldManager": "maar", "force": "true"},
        )
        return _decode(reply)

    async def delete(self, kind: Kind, key: str, *, uid: str, **options: Any) -> None:
        """Deletes that very object, or finds it gone. `options` are DeleteOptions fields."""
        try:
            body = {"preconditions": {"uid": uid}, **options}
            await self.send("DELETE", _object_path(kind, key), body)
        except NotFoundError:
            pass
        except ConflictError as error:
            log.detail(4, "Another object took the name", kind=kind.name, key=key, error=error)

    async def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = JSON,
        query: Mapping[str, str] | None = None,
        limited: bool = True,
        attempts: int = _ATTEMPTS,
    ) -> bytes:
        """Repeats a request only when it is certain that the server did not act on it."""
        data = None if body is None else msgspec.json.encode(body)
        while True:
            attempts -= 1
            if limited:
                await self.rate_limit.wait()
            async with self._request(method, path, query, data, content_type, _TIMEOUT) as response:
                reply = await response.read()
            log.detail(5, "API request", method=method, path=path, status=response.status)
            if self.on_warning:
                for warning in response.headers.getall("Warning", ()):
                    self.on_warning(warning)
            if response.status < 300:
                return reply
            if not attempts or response.status not in (401, 429):
                raise error_for(response.status, reply)
            if response.status == 429:
                await asyncio.sleep(_retry_after_seconds(response))

    async def server_time(self) -> float:
        """By the API server's clock, cut to the second."""
        async with self._request("GET", "/version", None, None, JSON, _TIMEOUT) as response:
            reply = await response.read()
        if response.status >= 300:
            raise error_for(response.status, reply)
        # A proxy may drop the header.
        date = response.headers.get("Date")
        return parsedate_to_datetime(date).timestamp() if date else time.time()

    async def watch(
        self, kind: Kind, namespace: str = "", *, quiet_seconds: float, **query: str
    ) -> AsyncGenerator[Sequence[bytes]]:
        """Yields the events that arrive together. A longer silence counts as a lost connection."""
        timeout = aiohttp.ClientTimeout(connect=30, sock_read=quiet_seconds)
        path, query["watch"] = path_of(kind, f"{namespace}/"), "true"
        async with self._request("GET", path, query, None, JSON, timeout) as response:
            if response.status != 200:
                raise error_for(response.status, await response.read())
            partial = b""
            async for chunk in response.content.iter_any():
                *lines, partial = (partial + chunk).split(b"\n")
                yield lines

    async def pod_log(self, key: str, **query: str) -> AsyncGenerator[bytes]:
        """Yields it as it arrives. A program that is followed may be silent for any time."""
        timeout = aiohttp.ClientTimeout(connect=30, sock_read=None if "follow" in query else 30)
        path = _object_path(POD, key, "log")
        async with self._request("GET", path, query, None, JSON, timeout) as response:
            if response.status != 200:
                raise error_for(response.status, await response.read())
            async for chunk in response.content.iter_any():
                yield chunk

    async def credentials(self) -> Credentials:
        """Reloaded now and then, and after a 401, since tokens and certificates rotate.

        An exec plugin can be slow. So all callers share one reload, which outlives their
        deadlines, and they wait for it only once the old credentials have been refused.
        """
        is_refused = self._refused is self._credentials
        if (is_refused or time.monotonic() >= self._credentials_expire) and not self._reloading:
            self._reloading = asyncio.create_task(self._reload_credentials())
        if is_refused and self._reloading:
            await asyncio.shield(self._reloading)
        return self._credentials

    async def _reload_credentials(self) -> None:
        try:
            self._credentials = await asyncio.to_thread(
                load_credentials, self._kubeconfig, self._credentials
            )
        except CredentialsError as error:
            log.warning("Keeping the old credentials", error=error)
        finally:
            self._credentials_expire = time.monotonic() + _CREDENTIALS_LIFE_SECONDS
            self._refused = self._reloading = None

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        data: bytes | None,
        content_type: str,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        credentials = await self.credentials()
        self._connector.proxy = credentials.proxy
        url = credentials.server + path + (f"?{urlencode(query)}" if query else "")
        try:
            async with self._session.request(
                method,
                URL(url, encoded=True),
                data=data,
                headers=(("Content-Type", content_type), *credentials.headers),
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                if response.status == 401 and credentials is self._credentials:
                    self._refused = credentials
                yield response
        except (aiohttp.ClientError, OSError) as error:
            # A response error's repr holds the request's headers, and so the token.
            cause = str(error) or type(error).__name__
            raise UnavailableError(f"{method} {credentials.server}{path}: {cause}") from None


@asynccontextmanager
async def connect(
    kubeconfig: Path | None, *, agent: str, context: str = ""
) -> AsyncIterator[Client]:
    credentials = await asyncio.to_thread(load_credentials, kubeconfig, context=context)
    async with aiohttp.ClientSession(
        # Callers bound their own concurrency; a shared bound would let binds starve the Lease.
        connector=_FencedConnector(limit=0),
        headers={"User-Agent": agent, "Accept": JSON, "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
    ) as session:
        yield Client(session, kubeconfig, credentials)


def _object_path(kind: Kind, key: str, subresource: str = "") -> str:
    """Keys can come from users' text, and a malformed one must not address something else."""
    namespace, name = split_key(key)
    if not name or "/" in namespace or bool(namespace) != kind.namespaced:
        raise NotFoundError(f"{key!r} cannot name a {kind.name}", code=404)
    return path_of(kind, key, subresource)


def _typed(kind: Kind, body: Object) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.name, **body}


def decode_reply(reply: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(reply, type=shape)
    except msgspec.DecodeError as error:
        raise UnavailableError(f"the answer is not from an API server: {error}") from None


def _decode(reply: bytes | msgspec.Raw) -> Object:
    return decode_reply(reply, dict)


def _retry_after_seconds(response: aiohttp.ClientResponse) -> int:
    asked = response.headers.get("Retry-After", "")
    return min(int(asked), 10) if asked.isdecimal() else 1
