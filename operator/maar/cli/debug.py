"""`maar debug`."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_LOCAL_SOCKETS = Path(".maar/socks")


@app.command()
def debug(
    job: Annotated[
        str, typer.Option(metavar="[NAMESPACE/]NAME", help="Only this job or PodGroup.")
    ] = "",
    directory: Annotated[
        Path | None, typer.Option("--dir", help="The folder of a local cluster (.maar).")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
) -> None:
    """Print the scheduler's recent decisions in full, whatever its verbosity.

    It reads the log socket, in $DEBUG_SOCKET_DIR or a local cluster. In a real cluster, run it
    in the operator's pod: kubectl exec -n maar-system deploy/maar-operator -- maar debug
    """
    from maar.scheduler.settings.dump import as_text, fetch_dump

    socket = _socket(directory)
    try:
        dump = fetch_dump(socket, job=job)
    except OSError as error:
        typer.echo(
            f"No scheduler answers at {socket}: {error.strerror or error}. "
            "Give --dir or DEBUG_SOCKET_DIR, or run this in the operator's pod.",
            err=True,
        )
        raise typer.Exit(1) from None
    for line in dump.lines:
        typer.echo(line if as_json else as_text(line))
    if not dump.from_leader:
        typer.echo("This scheduler is a standby: ask the holder of its Lease.", err=True)
    elif not dump.lines:
        typer.echo(f"No decisions are recorded{f' about {job}' if job else ''}.", err=True)


def _socket(directory: Path | None) -> Path:
    from maar.scheduler.settings.sockets import SOCKET_NAME, socket_folder

    if directory:
        return directory / _LOCAL_SOCKETS.name / SOCKET_NAME
    if not os.environ.get("DEBUG_SOCKET_DIR") and (_LOCAL_SOCKETS / SOCKET_NAME).exists():
        return _LOCAL_SOCKETS / SOCKET_NAME
    return socket_folder() / SOCKET_NAME
