"""`maar config import`, `maar config check` and `maar debug`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object

app = typer.Typer()
config = typer.Typer(help="Check and convert scheduler settings.", no_args_is_help=True)
app.add_typer(config, name="config")

_LOCAL_SOCKETS = Path(".maar/socks")

SettingsFile = Annotated[
    typer.FileBinaryRead,
    typer.Argument(
        metavar="FILE",
        help="A volcano-scheduler.conf or KubeSchedulerConfiguration, its ConfigMap, or a "
        "SchedulerConfig; - for standard input.",
    ),
]


@config.command("import")
def import_(file: SettingsFile) -> None:
    """Print Volcano's or kube-scheduler's settings as a SchedulerConfig, for `kubectl apply`."""
    import yaml

    from maar.api.schedulerconfig import CONFIG_NAME

    body = {
        "apiVersion": kinds.SCHEDULER_CONFIG.api_version,
        "kind": kinds.SCHEDULER_CONFIG.name,
        "metadata": {"name": CONFIG_NAME},
        "spec": _checked_spec(file),
    }
    typer.echo(yaml.safe_dump(body, sort_keys=False), nl=False)


@config.command()
def check(file: SettingsFile) -> None:
    """Check settings as the webhook and the scheduler would, without a cluster."""
    _checked_spec(file)
    typer.echo(f"{file.name}: valid")


def _checked_spec(file: typer.FileBinaryRead) -> Object:
    from maar.api.settings_file import LARGEST_FILE_BYTES, SettingsError, import_settings

    try:
        read = import_settings(file.read(LARGEST_FILE_BYTES + 1))
    except SettingsError as error:
        for fault in error.faults:
            typer.echo(f"{file.name}: {fault}", err=True)
        raise typer.Exit(1) from None
    for note in (*read.losses, *read.notes):
        typer.echo(f"{file.name}: {note}", err=True)
    return read.spec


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
