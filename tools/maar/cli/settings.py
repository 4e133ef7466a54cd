"""`maar config import` and `maar config check`."""

from typing import Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object
from maar.cli.output import print_yaml
from maar.frontend.text import printable

app = typer.Typer()
config = typer.Typer(help="Check and convert scheduler settings.", no_args_is_help=True)
app.add_typer(config, name="config")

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
    from maar.api.schedulerconfig import CONFIG_NAME

    body = {
        "apiVersion": kinds.SCHEDULER_CONFIG.api_version,
        "kind": kinds.SCHEDULER_CONFIG.name,
        "metadata": {"name": CONFIG_NAME},
        "spec": _checked_spec(file),
    }
    print_yaml(body, sort_keys=False)


@config.command()
def check(file: SettingsFile) -> None:
    """Check settings as the webhook and the scheduler would, without a cluster."""
    _checked_spec(file)
    typer.echo(f"{file.name}: valid")


def _checked_spec(file: typer.FileBinaryRead) -> Object:
    from maar.config.file import LARGEST_FILE_BYTES, SettingsError, import_settings

    try:
        read = import_settings(file.read(LARGEST_FILE_BYTES + 1))
    except SettingsError as error:
        for fault in error.faults:
            typer.echo(printable(f"{file.name}: {fault}"), err=True)
        raise typer.Exit(1) from None
    for note in (*read.losses, *read.notes):
        typer.echo(printable(f"{file.name}: {note}"), err=True)
    return read.spec
