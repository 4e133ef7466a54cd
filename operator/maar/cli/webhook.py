"""`maar webhook`."""

import typer

app = typer.Typer()
