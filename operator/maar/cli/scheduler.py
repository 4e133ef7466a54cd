"""`maar scheduler`."""

import typer

app = typer.Typer()
