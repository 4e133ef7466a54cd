"""`maar settings`."""

import typer

app = typer.Typer()
