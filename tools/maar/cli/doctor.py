"""`maar doctor`."""

import typer

from maar.cli.connection import Context, Kubeconfig, run
from maar.frontend.text import printable

app = typer.Typer()


def _say(line: str) -> None:
    typer.echo(printable(line))


@app.command()
def doctor(kubeconfig: Kubeconfig = None, context: Context = "") -> None:
    """Check an install, or a cluster that runs Volcano, and name what is wrong.

    It changes nothing, and exits with 1 if it finds a problem.
    """
    from maar.doctor.report import examine

    is_sound = run(lambda client, _: examine(client, _say), kubeconfig, context)
    raise typer.Exit(0 if is_sound else 1)
