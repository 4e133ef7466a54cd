"""Gathers the commands."""

import typer

from maar.cli import crds, doctor, local, operator, scheduler, settings, webhook

app = typer.Typer(
    help="Maar: a gang scheduler for Kubernetes that runs Volcano's resources.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for module in (local, crds, doctor, settings, operator, scheduler, webhook):
    app.add_typer(module.app)
