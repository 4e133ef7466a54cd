"""`maar doctor`."""

import typer

from maar.cli import options

app = typer.Typer()


@app.command()
def doctor(kubeconfig: options.Kubeconfig = None) -> None:
    """Check an install, or a cluster that runs Volcano, and name what is wrong.

    It changes nothing, and exits with 1 if it finds a problem.
    """
    import asyncio

    from maar.operator.doctor.report import NoClusterError, examine

    try:
        is_sound = asyncio.run(examine(kubeconfig, typer.echo))
    except NoClusterError as error:
        typer.echo(f"maar doctor: {error}", err=True)
        raise typer.Exit(1) from None
    raise typer.Exit(0 if is_sound else 1)
