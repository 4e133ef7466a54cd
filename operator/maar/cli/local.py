"""`maar local`."""

import typer

app = typer.Typer()
