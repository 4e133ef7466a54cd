"""`maar top`."""

import re
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.api.quantity import Amounts, add_to, amounts_of
from maar.cli.connection import (
    Context,
    IgnoredAllNamespaces,
    IgnoredNamespace,
    Kubeconfig,
    describe,
    names_of,
    printable,
    require,
    run,
)
from maar.cli.output import Output, print_list
from maar.cli.queue_tree import FULL_BAR, branches, frame, list_queues

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()

_REFRESH_SECONDS = 2
# Nodes are many and large, and their number changes slowly.
_NODE_REFRESH_SECONDS = 60


@app.command()
def top(
    queue: Annotated[
        str,
        typer.Argument(
            metavar="[QUEUE]",
            autocompletion=names_of(kinds.QUEUE),
            help="Only this queue and those below it.",
        ),
    ] = "",
    once: Annotated[
        bool, typer.Option("--once", help="Print one frame, as when not on a terminal.")
    ] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    namespace: IgnoredNamespace = "",
    everywhere: IgnoredAllNamespaces = False,
) -> None:
    """Watch the tree of Queues, with use against quota.

    A limit in parentheses is not the queue's own: it is a cap above it, or the size of the cluster.
    """

    async def show(client: "Client", own: str) -> None:
        queues = await list_queues(client, own)
        if queue and queue not in map(key_of, queues):
            queues.append(await require(client, kinds.QUEUE, queue))
        if output in ("json", "yaml"):
            shown = (each for each in branches(queues, {}) if not queue or queue in each.path)
            print_list((each.queue for each in shown), output)
        elif once or not sys.stdout.isatty():
            cluster = await _cluster_size(client)
            typer.echo("\n".join(frame(queues, cluster, under=queue, wide=output == "wide")))
        else:
            await _follow(client, own, queues, under=queue, wide=output == "wide")

    with suppress(KeyboardInterrupt):
        run(show, kubeconfig, context, namespace)


async def _cluster_size(client: "Client") -> Amounts:
    """Empty for a user who may not list nodes."""
    from maar.kube.client import decode_reply
    from maar.kube.errors import ForbiddenError

    total: Amounts = {}
    with suppress(ForbiddenError):
        async for page in client.pages(kinds.NODE):
            for item in page.items or ():
                status = decode_reply(item, dict).get("status", {})
                add_to(total, amounts_of(status.get("allocatable")))
    return total


async def _follow(
    client: "Client", namespace: str, queues: list[Object], *, under: str, wide: bool
) -> None:
    """Runs until cancelled. Through an outage it keeps the last frame, and says so."""
    import asyncio

    from rich.live import Live
    from rich.text import Text

    from maar.kube.errors import ApiError

    cluster, measured = await _cluster_size(client), time.monotonic()
    updated, problem = time.strftime("%X"), ""
    with Live(screen=True, auto_refresh=False) as live:
        while True:
            lines = [f"As of {updated}. {problem or 'Ctrl-C quits.'}", ""]
            lines += frame(queues, cluster, under=under, wide=wide)
            if (hidden := len(lines) - live.console.height) > 0:
                lines[-hidden - 1 :] = [f"and {hidden + 1} more: name a queue, or use --once"]
            text = Text("\n".join(lines), no_wrap=True, overflow="ellipsis")
            text.highlight_regex(re.escape(FULL_BAR), "red")
            live.update(text, refresh=True)
            await asyncio.sleep(_REFRESH_SECONDS)
            try:
                queues = await list_queues(client, namespace)
                if time.monotonic() - measured > _NODE_REFRESH_SECONDS:
                    cluster, measured = await _cluster_size(client), time.monotonic()
                updated, problem = time.strftime("%X"), ""
            except ApiError as error:
                problem = printable(f"Retrying: {describe(error)}")
