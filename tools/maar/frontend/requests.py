"""Requests to the API server on a user's behalf, with failures in words for that user."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of, split_key

if TYPE_CHECKING:
    from maar.kube.client import Client
    from maar.kube.errors import ApiError

COMMAND_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 0.5


class NotDoneError(Exception):
    """The change does not apply to this object. The message says why."""


def describe(error: "ApiError") -> str:
    from maar.kube.errors import UnavailableError

    if isinstance(error, UnavailableError) and not error.code:
        return f"cannot reach the cluster: {error}"
    if error.code == 401:
        return "the cluster refused your credentials: log in again, or check --context"
    if error.code == 404 and str(error).startswith("HTTP 404"):
        return "the cluster does not have Maar's resources: check --context, or run `maar doctor`"
    return str(error)


async def require(client: "Client", kind: Kind, key: str) -> Object:
    """The object. A missing one raises NotFoundError, with a message for the user."""
    from maar.kube.errors import NotFoundError

    if found := await client.get(kind, key):
        return found
    namespace, name = split_key(key)
    where = f' in namespace "{namespace}"' if namespace else ""
    raise NotFoundError(f'{kind.name.lower()} "{name}" not found{where}', code=404)


async def create(client: "Client", kind: Kind, body: Object, warn: Callable[[str], None]) -> Object:
    """As strict as kubectl, and with the warnings that it would show."""
    client.on_warning = lambda header: warn(_warning_in(header))
    try:
        return await client.create(kind, body, fieldValidation="Strict", fieldManager="maar")
    finally:
        client.on_warning = None


def _warning_in(header: str) -> str:
    """A header reads `299 - "text"`."""
    return re.sub(r"\\(.)", r"\1", header.partition('"')[2].removesuffix('"'))


async def send_command(
    client: "Client", kind: Kind, body: Object, action: str, namespace: str
) -> Object:
    """Waits until the operator has taken the Command, and returns its target anew."""
    import asyncio

    from maar.kube.errors import ApiError

    name, uid = body["metadata"]["name"], body["metadata"]["uid"]
    target = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid}
    metadata = {
        "namespace": namespace,
        "generateName": f"{action.lower()}-",
        "ownerReferences": [target],
    }
    order = {"metadata": metadata, "action": action, "target": target}
    key = key_of(await client.create(kinds.COMMAND, order))
    pause = 0.02
    try:
        async with asyncio.timeout(COMMAND_SECONDS):
            while await client.get(kinds.COMMAND, key):
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
    except TimeoutError:
        raise ApiError(
            f'the operator has not taken {action} for "{name}" in {COMMAND_SECONDS} s; '
            f"Command {key} acts when it does. Try `maar doctor`"
        ) from None
    return await require(client, kind, key_of(body))
