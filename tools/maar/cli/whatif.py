"""`maar simulate`, `maar snapshot` and `maar config preview`."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maar.api import kinds
from maar.api.keys import SCHEDULER_NAME
from maar.api.kinds import Object
from maar.cli import connection, options
from maar.cli.periods import seconds_in
from maar.cli.settings import config
from maar.frontend.text import printable
from maar.kube.garbage_collection import tune_for_snapshots

if TYPE_CHECKING:
    from maar.simulate.inputs.manifests import Manifests
    from maar.simulate.inputs.scenario import Scenario
    from maar.snapshot.snapshot import Snapshot

app = typer.Typer()

JsonOutput = Annotated[
    Literal["json"] | None, typer.Option("-o", "--output", help="Everything, as JSON.")
]


@app.command()
def simulate(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Manifests, directories, or - for standard input."),
    ] = None,
    settings: Annotated[
        str | None,
        typer.Option("--config", metavar="FILE", help="Settings, in place of the input's."),
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Run again with these settings or manifests on top."),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a timeline.")] = None,
    run_time: Annotated[
        str, typer.Option(metavar="DURATION", help="For pods that state none.")
    ] = "1h",
    until: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop after this much virtual time.")
    ] = None,
    history_since: Annotated[
        str | None,
        typer.Option(
            "--history",
            metavar="SINCE",
            help="Replay the cluster's work since then, such as 7d: on its nodes, or on FILE's.",
        ),
    ] = None,
    history_until: Annotated[
        str | None, typer.Option(metavar="UNTIL", help="The end of that period (now).")
    ] = None,
    kubeconfig: connection.Kubeconfig = None,
    context: connection.Context = "",
    scheduler_names: options.SchedulerNames = None,
    plugins_dir: options.PluginsDir = None,
    output: JsonOutput = None,
) -> None:
    """Run Node, Queue and Job manifests through the scheduler in virtual time, with no cluster."""
    from maar.frontend.whatif_text import report_lines
    from maar.simulate.results.report import report_of
    from maar.simulate.results.timeline import timeline_of
    from maar.simulate.world import World
    from maar.snapshot.omissions import heading

    run_seconds = seconds_of("--run-time", run_time)
    seconds = math.inf if until is None else seconds_of("--until", until)
    if html and not html.absolute().parent.is_dir():
        connection.fail(f"--html: there is no directory {html.parent}")
    tune_for_snapshots()
    if history_until and not history_since:
        raise typer.BadParameter("also give --history", param_hint="--history-until")
    if not (files or history_since):
        raise typer.BadParameter("name some manifests, or give --history", param_hint="FILE...")
    names = scheduler_names or [SCHEDULER_NAME]
    with input_errors():
        base = _read(files or [])
        if history_since:
            from maar.cli.history_replay import add_history

            if not files:
                base.add(_manifests(_read_cluster(kubeconfig, context, names)), "the cluster")
            add_history(base, history_since, history_until, kubeconfig, context)
        scenarios = _scenarios(base, settings, compare or [], names)
    runs = []
    for name, scenario in scenarios:
        with _progress(f"Simulating {name}") as advance:
            world = World(scenario, run_seconds=run_seconds, plugins_dir=plugins_dir)
            recording = world.run(seconds=seconds, progress=advance)
        runs.append((recording, report_of(name, recording)))
    reports = [report for _, report in runs]
    found = heading(each for recording, _ in runs for each in recording.left_out) | {
        "runs": reports
    }
    typer.echo(json.dumps(found, indent=2) if output else _text(report_lines(found)))
    if html:
        try:
            html.write_text(timeline_of(runs), "utf-8")
        except OSError as error:
            connection.fail(f"--html: {html}: {error.strerror}")


@app.command()
def snapshot(
    kubeconfig: connection.Kubeconfig = None,
    context: connection.Context = "",
    output: Annotated[Literal["yaml", "json"], typer.Option("-o", "--output")] = "yaml",
) -> None:
    """Print the cluster as input for `maar simulate`, without secrets or environment values."""
    import yaml

    bodies = _manifests(_read_cluster(kubeconfig, context, None, also=kinds.WORKFLOWS))
    if output == "json":
        typer.echo(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(bodies)}))
    else:
        yaml.dump_all(bodies, sys.stdout, Dumper=yaml.CSafeDumper, sort_keys=False)


@config.command()
def preview(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Settings, as for `maar config check`.")
    ],
    kubeconfig: connection.Kubeconfig = None,
    context: connection.Context = "",
    scheduler_names: options.SchedulerNames = None,
    plugins_dir: options.PluginsDir = None,
    output: JsonOutput = None,
) -> None:
    """Show what these settings would start and evict right now. It changes nothing."""
    from maar.frontend.whatif_text import preview_lines
    from maar.simulate import preview
    from maar.simulate.inputs.manifests import settings_in

    with input_errors():
        spec = settings_in(file)
    cluster = _read_cluster(kubeconfig, context, scheduler_names)
    found = preview.preview(cluster, spec, now=time.time(), plugins_dir=plugins_dir)
    typer.echo(json.dumps(found, indent=2) if output else _text(preview_lines(found)))


def _manifests(cluster: "Snapshot") -> Iterator[Object]:
    from maar.simulate.export import manifests_of

    return manifests_of(cluster, now=time.time())


def _read(files: list[str]) -> "Manifests":
    from maar.simulate.inputs.manifests import Manifests

    manifests = Manifests()
    for file in files:
        with _progress(f"Reading {file}") as advance:
            manifests.read(file, advance)
    return manifests


def _scenarios(
    base: "Manifests", settings: str | None, compare: list[str], scheduler_names: list[str]
) -> list[tuple[str, "Scenario"]]:
    """Each with its name: the input's own, and one for each file to compare."""
    from maar.simulate.inputs.manifests import settings_in
    from maar.simulate.inputs.scenario import scenario_of

    if settings:
        base.use_settings(settings_in(settings))
    inputs = [(Path(settings).name if settings else "baseline", base)]
    for file in compare:
        name, changed = Path(file).name, base.copy()
        changed.read(file)
        inputs.append((file if name in dict(inputs) else name, changed))
    with _progress("Checking"):
        return [(name, scenario_of(each, scheduler_names=scheduler_names)) for name, each in inputs]


@contextmanager
def _progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and nothing elsewhere."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task(escape(printable(label)), total=1)
        yield lambda part: bars.update(task, completed=part)


@contextmanager
def input_errors() -> Iterator[None]:
    from maar.simulate.inputs.manifests import InputError

    try:
        yield
    except InputError as error:
        for problem in error.problems:
            connection.complain(problem)
        raise typer.Exit(1) from None


def seconds_of(flag: str, text: str) -> float:
    try:
        return seconds_in(text)
    except typer.BadParameter as error:
        connection.fail(f"{flag}: {error.message}")


def _read_cluster(
    kubeconfig: Path | None,
    context: str,
    names: list[str] | None,
    also: tuple[kinds.Kind, ...] = (),
) -> "Snapshot":
    from maar.snapshot.reading import read_snapshot

    return connection.run(
        lambda client, _: read_snapshot(client, names or [SCHEDULER_NAME], also=also),
        kubeconfig,
        context,
    )


def _text(lines: Iterator[str]) -> str:
    return "\n".join(map(printable, lines)).strip("\n")
