"""`maar ui`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api.keys import SCHEDULER_NAME
from maar.cli import options
from maar.cli.connection import Context, Kubeconfig, Namespace, fail, run
from maar.kube.garbage_collection import tune_for_snapshots

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free one.")] = 8470,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
    namespace: Namespace = "",
    scheduler_names: options.SchedulerNames = None,
    plugins_dir: options.PluginsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Serve a live view of the cluster to your browser, with your own rights.

    It shows every namespace if you may read them all, and else your own.
    """
    import asyncio
    import signal
    import socket

    from maar.ui.guard import LOOPBACK, Guard
    from maar.ui.request import Request
    from maar.ui.server import Server

    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        why = (error.strerror or "").partition(" (")[0]
        fail(f"cannot listen on port {port}: {why}. Choose another with --port, or 0 for any")
    guard = Guard(listener.getsockname()[1])
    held = ExitStack()

    def on_ready() -> None:
        typer.echo(f"Maar's view is at {guard.address}\nKeep that address private. Ctrl-C quits.")
        if not no_browser:
            _open_browser(guard.address, held)

    async def serve(client: "Client", namespace: str) -> None:
        flags = Request(namespace, tuple(scheduler_names or [SCHEDULER_NAME]), plugins_dir)
        serving = asyncio.create_task(Server(client, flags, guard).serve(listener, on_ready))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    tune_for_snapshots()
    with listener, held, suppress(KeyboardInterrupt):
        run(serve, kubeconfig, context, namespace)


def _open_browser(address: str, held: ExitStack) -> None:
    """Through a private file, since other users can read a command's arguments."""
    import tempfile
    import threading
    import webbrowser

    page = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="maar-ui-")), "open.html")
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">')
    # With some browsers the call returns only when they quit.
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
