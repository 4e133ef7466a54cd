"""Decides by its bearer token what a caller may see of the metrics.

As in controller-runtime, a TokenReview finds the user, and a SubjectAccessReview asks whether that
user may `get` the non-resource URL `/metrics`.
"""

import asyncio
import hashlib
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import msgspec
from aiohttp import web

from maar.api.kinds import Kind, Object
from maar.kube.client import Client, decode_reply, path_of
from maar.kube.errors import ApiError
from maar.kube.logs import Logger
from maar.kube.metrics import Exporter
from maar.kube.reviews import ACCESS_REVIEW, TOKEN_REVIEW

log = Logger(__name__)

K = TypeVar("K")
V = TypeVar("V")


_TOKEN = re.compile(r"[!-~]+")
_MOST_REMEMBERED = 1024
# Below Prometheus' default of 10 s for a scrape, so that it shows this answer and not a timeout.
_REVIEW_SECONDS = 8
_SECONDS_BETWEEN_WARNINGS = 60


class Access(Enum):
    FULL = auto()
    PUBLIC = auto()
    """No token, or one whose user lacks the right."""
    INVALID = auto()
    THROTTLED = auto()
    """The token was not reviewed, as too many new ones have come."""
    UNKNOWN = auto()
    """A review failed."""


_LIFE_SECONDS = {Access.FULL: 60, Access.PUBLIC: 30, Access.INVALID: 30, Access.UNKNOWN: 2}
_REFUSALS = {
    Access.INVALID: (401, "the token is not valid", {"WWW-Authenticate": "Bearer"}),
    Access.THROTTLED: (429, "too many new tokens to review", {"Retry-After": "2"}),
    Access.UNKNOWN: (503, "the API server did not review the token", {"Retry-After": "2"}),
}
_METRICS_TYPE = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


class _Answer(NamedTuple):
    access: Access
    expires: float


@dataclass(slots=True)
class _Allowance:
    """A token bucket that refuses where `RateLimit` would wait."""

    per_second: float
    burst: int
    spent: float = 0.0
    at: float = -math.inf

    def has_room(self, now: float) -> bool:
        self.spent, self.at = max(self.spent - (now - self.at) * self.per_second, 0), now
        return self.spent + 1 <= self.burst


class _User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str]] | None = None


class _Status(msgspec.Struct):
    authenticated: bool = False
    user: _User = msgspec.field(default_factory=_User)
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Status


class Reviewer:
    """Tokens are remembered by their hashes, and no text that could quote one is logged."""

    def __init__(self, client: Client, clock: Callable[[], float] = time.monotonic) -> None:
        self._client = client
        self._clock = clock
        self._readers: dict[bytes, _Answer] = {}
        """Tokens that had the right. Kept apart, so that no flood of others displaces them."""
        self._others: dict[bytes, _Answer] = {}
        self._under_way: dict[bytes, asyncio.Task[Access]] = {}
        self._for_all = _Allowance(per_second=5, burst=20)
        self._by_peer: dict[str, _Allowance] = {}
        self._warn_at = -math.inf

    async def access(self, authorization: str, *, peer: str) -> Access:
        """`authorization` is the request's header, and `peer` the address that it came from."""
        scheme, _, token = authorization.strip().partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            return Access.PUBLIC
        if not _TOKEN.fullmatch(token):
            return Access.INVALID
        digest = hashlib.sha256(token.encode()).digest()
        known = self._readers.get(digest) or self._others.get(digest)
        if known and self._clock() < known.expires:
            return known.access
        if digest not in self._under_way:
            if digest not in self._readers and not self._take_turn(peer):
                return Access.THROTTLED
            self._under_way[digest] = asyncio.create_task(self._renew(digest, token))
        # Other callers may wait for the same review.
        return await asyncio.shield(self._under_way[digest])

    def _take_turn(self, peer: str) -> bool:
        """One address gets only a part of the whole, so that it cannot keep a new scraper out."""
        own, now = self._by_peer.get(peer) or _Allowance(per_second=0.5, burst=10), self._clock()
        if not (own.has_room(now) and self._for_all.has_room(now)):
            return False
        own.spent += 1
        self._for_all.spent += 1
        _remember(self._by_peer, peer, own)
        return True

    async def _renew(self, digest: bytes, token: str) -> Access:
        try:
            async with asyncio.timeout(_REVIEW_SECONDS):
                access = await self._review(token)
        except (ApiError, TimeoutError) as error:
            self._warn(error)
            access = Access.UNKNOWN
        finally:
            del self._under_way[digest]
        was_reader = self._readers.pop(digest, None) is not None
        self._others.pop(digest, None)
        is_reader = access is Access.FULL or (was_reader and access is Access.UNKNOWN)
        answer = _Answer(access, self._clock() + _LIFE_SECONDS[access])
        _remember(self._readers if is_reader else self._others, digest, answer)
        return access

    async def _review(self, token: str) -> Access:
        found = await self._ask(TOKEN_REVIEW, {"token": token})
        if not found.authenticated:
            return Access.INVALID
        user, action = found.user, {"path": "/metrics", "verb": "get"}
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        verdict = await self._ask(ACCESS_REVIEW, who | {"nonResourceAttributes": action})
        if not verdict.allowed:
            log.detail(2, "A scraper may not get /metrics, so it sees no names", user=user.username)
        return Access.FULL if verdict.allowed else Access.PUBLIC

    async def _ask(self, kind: Kind, spec: Object) -> _Status:
        body = {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec}
        # Outside the client's rate limit: reviews and binds must not wait for each other.
        reply = await self._client.send("POST", path_of(kind), body, limited=False, attempts=2)
        return decode_reply(reply, _Review).status

    def _warn(self, error: Exception) -> None:
        """Without the error's text: a proxy's answer may quote the request."""
        if (now := self._clock()) >= self._warn_at:
            self._warn_at = now + _SECONDS_BETWEEN_WARNINGS
            log.warning(
                "Cannot review a scraper's token, which takes the right to create tokenreviews"
                " and subjectaccessreviews",
                error=type(error).__name__,
                status=error.code if isinstance(error, ApiError) else 0,
            )


async def serve_metrics(
    exporter: Exporter, reviewer: Reviewer, request: web.Request
) -> web.Response:
    authorization = request.headers.get("Authorization", "")
    access = await reviewer.access(authorization, peer=request.remote or "")
    if access in _REFUSALS:
        status, why, headers = _REFUSALS[access]
        return web.Response(status=status, text=f"{why}\n", headers=headers)
    page = await exporter.scrape(full=access is Access.FULL)
    return web.Response(body=page, headers=_METRICS_TYPE)


def _remember(table: dict[K, V], key: K, value: V) -> None:
    """A full table forgets the entry that was written longest ago."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MOST_REMEMBERED:
        del table[next(iter(table))]
