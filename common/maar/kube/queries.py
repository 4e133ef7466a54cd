"""Asks a component a question through a short-lived object, whose status it fills in.

The API server authenticates and authorizes: whoever may create a query in a namespace may learn
that namespace's answer. The asker needs create, get and delete. `query_server` is the other half.
"""

import asyncio
from contextlib import suppress

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of
from maar.kube.client import Client
from maar.kube.errors import ApiError, NotFoundError

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5
_DELETE_SECONDS = 3


class QueryError(ApiError):
    """The component's reason for giving no answer, in words for the user."""


class UnansweredError(ApiError):
    """The component is down, overloaded or not enabled."""


class NotInstalledError(ApiError):
    """The cluster lacks the query's CRD, as it may with `applyCrds=false`."""


async def ask(
    client: Client, kind: Kind, namespace: str, spec: Object, *, seconds: float = 30
) -> Object:
    """The query's `status.answer`. `namespace` is ignored for a kind that has none."""
    metadata = {"generateName": "query-"} | ({"namespace": namespace} if kind.namespaced else {})
    try:
        query = await client.create(kind, {"metadata": metadata, "spec": spec})
    except NotFoundError as error:
        if error.status.get("details", {}).get("kind") == kinds.NAMESPACE.plural:
            raise
        crd = kind.group_resource
        raise NotInstalledError(f"the CRD {crd} is missing: `maar crds` prints it") from None
    try:
        async with asyncio.timeout(seconds):
            status = await _status_of(client, kind, key_of(query))
    except TimeoutError:
        raise UnansweredError(f"no answer to the {kind.name} in {seconds:g} s") from None
    finally:
        # If this fails, the query expires.
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_DELETE_SECONDS):
                await client.delete(kind, key_of(query), uid=query["metadata"]["uid"])
    if "error" in status:
        raise QueryError(status["error"])
    answer: Object = status["answer"]
    return answer


async def _status_of(client: Client, kind: Kind, key: str) -> Object:
    pause = _FIRST_POLL_SECONDS
    while True:
        await asyncio.sleep(pause)
        if (query := await client.get(kind, key)) is None:
            raise QueryError(f"the {kind.name} was dropped, as too many are waiting: try again")
        status: Object | None = query.get("status")
        if status:
            return status
        pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
