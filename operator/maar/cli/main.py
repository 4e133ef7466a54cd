"""Gathers the commands."""

import typer

from maar.cli import (
    crds,
    doctor,
    explain,
    job,
    local,
    operator,
    queue,
    scheduler,
    settings,
    top,
    webhook,
    whatif,
)
from maar.cli.kubectl import GlobalFlags

app = typer.Typer(
    help="Maar: a gang scheduler for Kubernetes that runs Volcano's resources.",
    cls=GlobalFlags,
    context_settings={"max_content_width": 120},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Plain help, like kubectl's. Importing Rich for it would take as long as all the rest.
    rich_markup_mode=None,
)
for module in (
    local,
    job,
    explain,
    queue,
    top,
    whatif,
    crds,
    doctor,
    settings,
    operator,
    scheduler,
    webhook,
):
    app.add_typer(module.app)
