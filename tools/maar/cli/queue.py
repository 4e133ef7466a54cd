"""`maar queue list`, `usage`, `open` and `close`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import cards, kinds
from maar.api.kinds import Object, key_of
from maar.api.quantity import amount_of
from maar.cli import queue_objects
from maar.cli.changes import change_each
from maar.cli.connection import (
    Context,
    IgnoredAllNamespaces,
    Kubeconfig,
    QueueNamespace,
    names_of,
    run,
)
from maar.cli.output import NoHeaders, Output, print_list, print_table
from maar.cli.queue_objects import Names
from maar.frontend.queue_tree import parent_of, state_of, waiting_in
from maar.frontend.requests import NotDoneError, send_command
from maar.frontend.text import NONE, age, pairs

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()
queue = typer.Typer(help="Create, list, close and delete Queues.", no_args_is_help=True)
app.add_typer(queue, name="queue")
queue.add_typer(queue_objects.app)

CommandNamespace = Annotated[
    str,
    typer.Option(
        "-n",
        "--namespace",
        autocompletion=names_of(kinds.NAMESPACE),
        help="Any in which you may create a Command. By default the context's.",
    ),
]


@queue.command("list")
def list_(
    output: Output = None,
    no_headers: NoHeaders = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    namespace: QueueNamespace = "",
    everywhere: IgnoredAllNamespaces = False,
) -> None:
    """List Queues and NamespaceQueues, with what they hold, their recent use and their budgets."""
    from maar.explain.queues import read_queues
    from maar.frontend.queue_usage import usage_cells

    queues = run(read_queues, kubeconfig, context, namespace).queues
    if output in ("json", "yaml"):
        print_list(queues, output)
    else:
        now = time.time()
        rows = [_row(each, wide=output == "wide") | usage_cells(each, now) for each in queues]
        print_table(rows, headers=not no_headers, if_empty="No queues found.")


@queue.command()
def usage(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", autocompletion=names_of(kinds.QUEUE))
    ] = None,
    output: Output = None,
    no_headers: NoHeaders = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    namespace: QueueNamespace = "",
    everywhere: IgnoredAllNamespaces = False,
) -> None:
    """Show what Queues and their namespaces have used lately, in resource-hours."""
    from maar.explain.queues import read_queues
    from maar.frontend.queue_usage import namespace_rows, usage_document

    view = run(read_queues, kubeconfig, context, namespace)
    queues = [each for each in view.queues if not each["metadata"].get("namespace")]
    if unknown := sorted(set(names or ()) - set(map(key_of, queues))):
        fault = f'is not one that "{view.tenant}" may use' if view.tenant else "does not exist"
        raise typer.BadParameter(f'queue "{unknown[0]}" {fault}', param_hint="NAME")
    queues, now = [each for each in queues if not names or key_of(each) in names], time.time()
    if output in ("json", "yaml"):
        print_list([usage_document(each, now) for each in queues], output)
    else:
        rows = [row for each in queues for row in namespace_rows(each, now)]
        print_table(rows, headers=not no_headers, if_empty="No queues found.")


def _row(body: Object, *, wide: bool) -> Object:
    spec, status = body.get("spec", {}), body.get("status", {})
    cells = {
        "NAME": key_of(body),
        "PARENT": parent_of(body) or NONE,
        "STATE": state_of(body),
        "WEIGHT": NONE if body["metadata"].get("namespace") else spec.get("weight", 1),
        "RUNNING": status.get("running", 0),
        "WAITING": waiting_in(body),
        "AGE": age(body["metadata"].get("creationTimestamp")),
        "ALLOCATED": _amounts(status.get("allocated")),
    }
    if wide:
        cells |= {
            "CAPABILITY": _amounts(spec.get("capability")),
            "DESERVED": _amounts(spec.get("deserved")),
            "GUARANTEE": _amounts(spec.get("guarantee", {}).get("resource")),
            "PRIORITY": spec.get("priority", 0),
        }
    return cells


def _amounts(amounts: Object | None) -> str:
    """A card's memory is a count of MiB, so a suffix on it would read as bytes."""
    counts = (cards.VGPU_MEMORY, cards.GPU_MEMORY)
    return pairs({k: amount_of(k, n) if k in counts else n for k, n in (amounts or {}).items()})


@queue.command("open")
def open_(
    names: Names,
    namespace: CommandNamespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Let Queues take and start work again."""
    change_each(kinds.QUEUE, names, _open, kubeconfig, context, namespace)


async def _open(client: "Client", body: Object, namespace: str) -> str:
    after = await send_command(client, kinds.QUEUE, body, "OpenQueue", namespace)
    if state_of(after) != "Open":
        raise NotDoneError(f"was not opened: {await _why(client, after, 'OpenQueue')}")
    return "was already open" if state_of(body) == "Open" else "opened"


@queue.command()
def close(
    names: Names,
    namespace: CommandNamespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Stop Queues from taking or starting work.

    Those below them close too. What runs there runs on.
    """
    change_each(kinds.QUEUE, names, _close, kubeconfig, context, namespace)


async def _close(client: "Client", body: Object, namespace: str) -> str:
    after = await send_command(client, kinds.QUEUE, body, "CloseQueue", namespace)
    if state_of(after) == "Open":
        raise NotDoneError(f"was not closed: {await _why(client, after, 'CloseQueue')}")
    is_empty = state_of(after) == "Closed"
    return "closed" if is_empty else "closed; it shows Closing until its work is gone"


async def _why(client: "Client", body: Object, action: str) -> str:
    """The operator's own objection. Its Event says the same, but may not be written yet."""
    from pydantic import ValidationError

    from maar.api.queue import Queue, QueueAction
    from maar.kube.errors import ForbiddenError
    from maar.operator.queue.plan import ancestors_of, objection

    with suppress(ForbiddenError, ValidationError):
        queues = {
            key_of(each): Queue.model_validate(each) for each in await client.list(kinds.QUEUE)
        }
        target = Queue.model_validate(body)
        if found := objection(target, ancestors_of(target, queues.get), QueueAction(action)):
            return found
    return f"`kubectl describe queue {key_of(body)}` shows why"
