"""`maar top`."""

import re
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import kinds
from maar.api.kinds import key_of
from maar.cli.connection import (
    Context,
    IgnoredAllNamespaces,
    Kubeconfig,
    QueueNamespace,
    fail,
    names_of,
    run,
)
from maar.cli.output import Output, print_list
from maar.frontend.queue_tree import FULL_BAR, branches, frame
from maar.frontend.requests import describe, require
from maar.frontend.text import printable

if TYPE_CHECKING:
    from maar.explain.queues import QueueView
    from maar.kube.client import Client

app = typer.Typer()

_REFRESH_SECONDS = 2
# Each of a tenant's frames costs three writes.
_TENANT_REFRESH_SECONDS = 10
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
    namespace: QueueNamespace = "",
    everywhere: IgnoredAllNamespaces = False,
) -> None:
    """Watch the tree of Queues, with use against quota.

    A limit in parentheses is not the queue's own: it is a cap above it, or the size of the cluster.
    """

    async def show(client: "Client", own: str) -> None:
        from maar.explain.queues import read_queues

        is_table = output not in ("json", "yaml")
        view = await read_queues(client, own, with_size=is_table)
        queues = view.queues
        if queue and queue not in map(key_of, queues):
            if view.tenant:
                fail(f'namespace "{own}" may use no queue "{queue}"')
            queues.append(await require(client, kinds.QUEUE, queue))
        if output in ("json", "yaml"):
            shown = (each for each in branches(queues, {}) if not queue or queue in each.path)
            print_list((each.queue for each in shown), output)
        elif once or not sys.stdout.isatty():
            lines = frame(queues, view.cluster_size, under=queue, wide=output == "wide")
            typer.echo("\n".join(lines))
        else:
            await _follow(client, own, view, under=queue, wide=output == "wide")

    with suppress(KeyboardInterrupt):
        run(show, kubeconfig, context, namespace)


async def _follow(
    client: "Client", namespace: str, view: "QueueView", *, under: str, wide: bool
) -> None:
    """Runs until cancelled. Through an outage it keeps the last frame, and says so."""
    import asyncio

    from rich.live import Live
    from rich.text import Text

    from maar.explain.queues import read_queues
    from maar.kube.errors import ApiError

    queues, cluster, measured = view.queues, view.cluster_size, time.monotonic()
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
            await asyncio.sleep(_TENANT_REFRESH_SECONDS if view.tenant else _REFRESH_SECONDS)
            try:
                is_due = time.monotonic() - measured > _NODE_REFRESH_SECONDS
                queues, size, _ = await read_queues(client, namespace, with_size=is_due)
                if is_due:
                    cluster, measured = size, time.monotonic()
                updated, problem = time.strftime("%X"), ""
            except ApiError as error:
                problem = printable(f"Retrying: {describe(error)}")
