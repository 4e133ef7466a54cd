"""`maar operator`."""

import typer

app = typer.Typer()
