"""Watches the kinds that the cluster has, and tells when a watch is behind."""

import asyncio
from collections.abc import Callable

import msgspec

from maar.api.kinds import Kind, Object
from maar.kube.client import Client, path_of
from maar.kube.errors import ApiError, ForbiddenError, NotFoundError, UnavailableError
from maar.kube.informer import Informer
from maar.shadow.rights import ONLY_NAMED, WATCHED
from maar.snapshot.bodies import without_nulls
from maar.snapshot.reading import is_served

_ANSWER_SECONDS = 5
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


async def readable_kinds(client: Client) -> list[Kind]:
    """One version of each. Raises ForbiddenError unless all that the cluster has can be read."""
    served = await asyncio.gather(*(is_served(client, kind) for kind in WATCHED))
    found: dict[tuple[str, str], Kind] = {}
    for kind in (kind for kind, is_there in zip(WATCHED, served, strict=True) if is_there):
        found.setdefault((kind.group, kind.plural), kind)
    forbidden = []
    for kind in found.values():
        try:
            await _probe(client, kind)
        except ForbiddenError:
            forbidden.append(kind.group_resource)
    if forbidden:
        fix = "`maar shadow --print-role` prints the ClusterRole that you need"
        raise ForbiddenError(f"you may not list {', '.join(forbidden)}: {fix}", code=403)
    return list(found.values())


class Watch(Informer[Object]):
    """Calls `on_health` with why it is behind, and with None once it no longer is."""

    def __init__(self, client: Client, kind: Kind, on_health: Callable[[str | None], None]) -> None:
        super().__init__(client, kind, _decode, optional=True, **_selector(kind))
        self._on_health = on_health
        self._is_behind = False

    def follow(self, on_change: Callable[[Object | None, Object | None], None]) -> None:
        """Tells of changes only, and not of what the store has already."""
        is_subscribed = False
        self.store.subscribe(lambda old, new: on_change(old, new) if is_subscribed else None)
        is_subscribed = True

    async def _list(self) -> None:
        try:
            await super()._list()
        except ApiError as error:
            self._note(error)
            raise
        self._note(None)

    async def _watch(self) -> None:
        try:
            if self._is_behind:
                # A watch of a quiet kind gives no sign that it works.
                await _probe(self._client, self._kind)
                self._note(None)
            await super()._watch()
        except ApiError as error:
            self._note(error)
            raise

    def _note(self, error: ApiError | None) -> None:
        self._is_behind = error is not None and not isinstance(error, NotFoundError)
        self._on_health(str(error) if self._is_behind else None)


async def why_unreachable(client: Client) -> str | None:
    """A watch takes far longer to notice that the network has gone silent."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            await client.send("GET", "/version", attempts=1)
    except TimeoutError:
        return f"no answer in {_ANSWER_SECONDS} s"
    except UnavailableError as error:
        return str(error)
    except ApiError:
        pass  # It is there.
    return None


async def _probe(client: Client, kind: Kind) -> None:
    await client.send("GET", path_of(kind), query=_selector(kind) | {"limit": "1"})


def _selector(kind: Kind) -> dict[str, str]:
    return {"fieldSelector": f"metadata.name={ONLY_NAMED[kind]}"} if kind in ONLY_NAMED else {}


def _decode(raw: bytes) -> Object:
    """Less its largest parts, which nothing reads."""
    body = msgspec.json.decode(raw, type=Object)
    body["metadata"].pop("managedFields", None)
    body["metadata"].get("annotations", {}).pop(_LAST_APPLIED, None)
    return dict(without_nulls(body))
