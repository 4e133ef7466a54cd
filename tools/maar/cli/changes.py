"""Changing the Jobs or Queues that a user names, and reporting what really came of it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from maar.api import kinds
from maar.api.kinds import Kind, Object, key_of, object_key
from maar.cli.connection import complain, describe, fail, printable, require, run

if TYPE_CHECKING:
    from maar.kube.client import Client

COMMAND_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 0.5
_SHORT_NAMES = {kinds.JOB: ("vcjob", "vj"), kinds.QUEUE: ("q",), kinds.NAMESPACE_QUEUE: ("nq",)}


class NotDoneError(Exception):
    """The change does not apply to this object. The message says why."""


def key_for(kind: Kind, namespace: str, name: str) -> str:
    """`name` may be written as kubectl prints it: `job/train`, `job.batch.volcano.sh/train`."""
    prefix, slash, bare = name.rpartition("/")
    word = kind.name.lower()
    given, _, group = prefix.partition(".")
    # `job.batch/train` is Kubernetes' own Job, and not ours of the same name.
    is_kind = given in (word, kind.plural, *_SHORT_NAMES[kind]) and group in ("", kind.group)
    if not bare or (slash and not is_kind):
        hint = ", and its namespace with -n" if kind.namespaced else ""
        fail(f'"{name}" is not the name of a {word} of {kind.group}: give the name alone{hint}')
    return object_key(namespace if kind.namespaced else "", bare)


def change_each(
    kind: Kind,
    names: Sequence[str],
    change: Callable[["Client", Object, str], Awaitable[str]],
    kubeconfig: Path | None,
    context: str,
    namespace: str,
) -> None:
    """Prints what `change(client, body, namespace)` returns. A refusal stops no other name."""
    from maar.kube.errors import RefusedError

    async def change_all(client: "Client", namespace: str) -> bool:
        all_done = True
        for key in dict.fromkeys([key_for(kind, namespace, name) for name in names]):
            subject = f'{kind.name.lower()} "{kinds.split_key(key)[1]}"'
            try:
                outcome = await change(client, await require(client, kind, key), namespace)
                typer.echo(printable(f"{subject} {outcome}"))
            except NotDoneError as error:
                complain(f"{subject} {error}")
                all_done = False
            except RefusedError as error:
                complain(describe(error))
                all_done = False
        return all_done

    if not run(change_all, kubeconfig, context, namespace):
        raise typer.Exit(1)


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
