"""Changing the Jobs or Queues that a user names, and reporting what really came of it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from maar.api import kinds
from maar.api.kinds import Kind, Object, object_key
from maar.cli.connection import complain, fail, run
from maar.frontend.requests import NotDoneError, describe, require
from maar.frontend.text import printable

if TYPE_CHECKING:
    from maar.kube.client import Client

_SHORT_NAMES = {kinds.JOB: ("vcjob", "vj"), kinds.QUEUE: ("q",), kinds.NAMESPACE_QUEUE: ("nq",)}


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
