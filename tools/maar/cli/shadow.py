"""`maar shadow`."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from maar.api.kinds import Object
from maar.cli import connection, options
from maar.cli.connection import fail
from maar.cli.whatif import JsonOutput, input_errors, seconds_of
from maar.frontend.text import aligned, printable

app = typer.Typer()

_MOST_ROWS = 10
_SHORTEST_INTERVAL_SECONDS = 0.1


@app.command()
def shadow(
    kubeconfig: connection.Kubeconfig = None,
    context: connection.Context = "",
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="By default until Ctrl-C.")
    ] = None,
    directory: Annotated[
        Path | None,
        typer.Option("--dir", help="For the report and the workload (maar-shadow-TIME)."),
    ] = None,
    config: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Maar's settings, in place of the cluster's."),
    ] = None,
    scheduler_names: Annotated[
        list[str] | None,
        typer.Option(
            "--scheduler-name",
            help="A scheduler to follow (volcano, or default-scheduler without its CRDs)."
            " Repeatable.",
        ),
    ] = None,
    interval: Annotated[
        str,
        typer.Option(metavar="DURATION", help="How often to compare with Maar."),
    ] = "10s",
    plugins_dir: options.PluginsDir = None,
    output: JsonOutput = None,
    print_role: Annotated[
        bool, typer.Option("--print-role", help="Print the ClusterRole that it needs, and exit.")
    ] = False,
) -> None:
    """Follow Volcano or another scheduler, and report what Maar would do. It only reads."""
    import logging

    import yaml

    from maar.shadow.rights import cluster_role
    from maar.shadow.run import FILES, Options, Run, StoppedError
    from maar.shadow.settings import Settings
    from maar.simulate.inputs.manifests import settings_in

    if print_role:
        typer.echo(
            yaml.safe_dump(cluster_role(), sort_keys=False, default_flow_style=None, width=90)
        )
        return
    seconds = None if duration is None else seconds_of("--for", duration)
    if (period := seconds_of("--interval", interval)) < _SHORTEST_INTERVAL_SECONDS:
        fail(f"--interval: {interval} is too short: give at least 100ms")
    with input_errors():
        settings = (
            Settings(f"the file {Path(config).name}", settings_in(config)) if config else None
        )
    directory = directory or Path(time.strftime("maar-shadow-%Y%m%d-%H%M%S"))
    given = Options(directory, seconds, period, settings, scheduler_names or [], plugins_dir)
    # A gap is told once, and not by every watch at every retry.
    logging.getLogger("maar.kube.informer").setLevel(logging.ERROR)
    try:
        if any((directory / name).exists() for name in FILES):
            fail(f"--dir: {directory} has an earlier report: move it, or name another directory")
        report = connection.run(lambda c, _: Run(c, given, _say).report(), kubeconfig, context)
    except OSError as error:
        fail(f"--dir: {directory}: {error.strerror}")
    except StoppedError:
        fail("stopped before the cluster was read, so there is no report")
    if output:
        typer.echo(json.dumps(report, indent=2))
    else:
        typer.echo("\n".join(map(printable, _lines(report, directory))))


def _say(line: str) -> None:
    # A run outlives its terminal.
    with suppress(OSError):
        typer.echo(printable(line), err=True)


def _lines(report: Object, directory: Path) -> Iterator[str]:
    from maar.shadow.run import PAGE_FILE
    from maar.shadow.sections import introduction, sections_of
    from maar.snapshot.omissions import heading_lines

    yield from heading_lines(report)
    yield introduction(report)
    for each in sections_of(report):
        yield ""
        yield f"{each.title} ({each.basis}): {'?' if each.count is None else each.count}"
        yield f"  {each.summary}"
        if rows := each.rows[:_MOST_ROWS]:
            yield from (f"  {line}" for line in aligned([[*map(str.upper, each.columns)], *rows]))
        if (more := (each.count or 0) - len(rows)) > 0:
            yield f"  and {more} more"
    yield ""
    yield from report["notes"]
    yield f"The page is {directory / PAGE_FILE}. To replay the period, run this beside it:"
    yield f"  {report['replayCommand']}"
