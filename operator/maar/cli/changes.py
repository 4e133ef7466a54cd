"""Changing the Jobs or Queues that a user names, and reporting what really came of it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

import typer

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of, object_key
from maar.cli.connection import complain, describe, fail, printable, require

if TYPE_CHECKING:
    from maar.runtime.client import Client

OBEY_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 0.5


class NotDoneError(Exception):
    """The change does not apply to this object. The message says why."""


def key_for(kind: Kind, namespace: str, name: str) -> str:
    """`name` may be written as kubectl prints it: `job/train`, `job.batch.volcano.sh/train`."""
    prefix, slash, bare = name.rpartition("/")
    word = kind.name.lower()
    if slash and prefix.partition(".")[0] not in (word, kind.plural, f"vc{word}"):
        hint = ", and its namespace with -n" if kind.namespaced else ""
        fail(f'"{name}" is not the name of a {word}: give the name alone{hint}')
    return object_key(namespace if kind.namespaced else "", bare)


async def change_each(
    client: "Client",
    kind: Kind,
    namespace: str,
    names: Sequence[str],
    change: Callable[[Object], Awaitable[str]],
) -> None:
    """`change` returns the outcome in words. A refusal does not keep it from the other names."""
    from maar.runtime.errors import RefusedError

    failed = False
    for key in dict.fromkeys([key_for(kind, namespace, name) for name in names]):
        subject = f'{kind.name.lower()} "{kinds.split_key(key)[1]}"'
        try:
            typer.echo(printable(f"{subject} {await change(await require(client, kind, key))}"))
        except (NotDoneError, RefusedError) as error:
            complain(describe(error) if isinstance(error, RefusedError) else f"{subject} {error}")
            failed = True
    if failed:
        raise typer.Exit(1)


async def command(
    client: "Client", kind: Kind, body: Object, action: str, namespace: str
) -> Object:
    """Sends a Command, waits until the operator has taken it, and returns its target anew."""
    import asyncio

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
        async with asyncio.timeout(OBEY_SECONDS):
            while await client.get(kinds.COMMAND, key):
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
    except TimeoutError:
        fail(
            f'the operator has not taken {action} for "{name}" in {OBEY_SECONDS} s; '
            f"Command {key} acts when it does. Try `maar doctor`"
        )
    return await require(client, kind, key_of(body))
