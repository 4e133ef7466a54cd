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

from maar.api.keys import SCHEDULER_NAME
from maar.api.kinds import Object
from maar.api.times import parse_duration
from maar.cli import connection, options
from maar.cli.connection import printable
from maar.cli.output import aligned
from maar.cli.settings import config

if TYPE_CHECKING:
    from maar.whatif.simulation.history import History
    from maar.whatif.snapshot import Snapshot

app = typer.Typer()

_MOST_LISTED = 10

JsonOutput = Annotated[
    Literal["json"] | None, typer.Option("-o", "--output", help="Everything, as JSON.")
]


@app.command()
def simulate(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Manifests, directories, or - for standard input."),
    ],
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
    scheduler_names: options.SchedulerNames = None,
    plugins_dir: options.PluginsDir = None,
    output: JsonOutput = None,
) -> None:
    """Run Node, Queue and Job manifests through the scheduler in virtual time, with no cluster."""
    from maar.whatif.results.timeline import timeline_of

    run_seconds = _seconds("--run-time", run_time)
    seconds = math.inf if until is None else _seconds("--until", until)
    if html and not html.absolute().parent.is_dir():
        connection.fail(f"--html: there is no directory {html.parent}")
    names = scheduler_names or [SCHEDULER_NAME]
    with _input_errors():
        runs = _runs(files, settings, compare or [], names, run_seconds, seconds, plugins_dir)
    reports = [report for _, report in runs]
    typer.echo(json.dumps({"runs": reports}, indent=2) if output else _report_text(reports))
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

    from maar.whatif.export import manifests_of

    bodies = manifests_of(_read_cluster(kubeconfig, context, None), now=time.time())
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
    from maar.whatif import preview

    with _input_errors():
        spec = _settings_in(file)
    cluster = _read_cluster(kubeconfig, context, scheduler_names)
    found = preview.preview(cluster, spec, now=time.time(), plugins_dir=plugins_dir)
    typer.echo(json.dumps(found, indent=2) if output else _text(_preview_lines(found)))


def _runs(
    files: list[str],
    settings: str | None,
    compare: list[str],
    scheduler_names: list[str],
    run_seconds: float,
    seconds: float,
    plugins_dir: Path | None,
) -> list[tuple["History", Object]]:
    import gc

    from maar.whatif.inputs.manifests import Manifests
    from maar.whatif.inputs.scenario import scenario_of
    from maar.whatif.offline import left_out
    from maar.whatif.results.report import report_of
    from maar.whatif.simulation.world import World

    # The manifests are many long-lived objects, which the default would walk again and again.
    gc.set_threshold(200_000, 20, 20)
    base = Manifests()
    for file in files:
        with _progress(f"Reading {file}") as advance:
            base.read(file, advance)
    if settings:
        base.settings = _settings_in(settings)
    inputs = [(Path(settings).name if settings else "baseline", base)]
    for file in compare:
        name = Path(file).name
        inputs.append((file if name in dict(inputs) else name, base.copy()))
        inputs[-1][1].read(file)
    with _progress("Checking"):
        scenarios = [(n, scenario_of(each, scheduler_names=scheduler_names)) for n, each in inputs]
    runs = []
    for name, scenario in scenarios:
        with _progress(f"Simulating {name}") as advance:
            world = World(
                scenario, scenario.snapshot.policy, run_seconds=run_seconds, plugins_dir=plugins_dir
            )
            history = world.run(seconds=seconds, progress=advance)
        history.notes += left_out(scenario.snapshot.settings)
        runs.append((history, report_of(name, history)))
    return runs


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
def _input_errors() -> Iterator[None]:
    from maar.whatif.inputs.manifests import InputError

    try:
        yield
    except InputError as error:
        for problem in error.problems:
            connection.complain(problem)
        raise typer.Exit(1) from None


def _settings_in(name: str) -> Object:
    from maar.api.settings_file import SettingsError, read_settings
    from maar.whatif.inputs.manifests import InputError, content_of

    try:
        return read_settings(content_of(name))
    except SettingsError as error:
        raise InputError([f"{name}: {fault}" for fault in error.faults]) from None


def _seconds(flag: str, text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        connection.fail(f"{flag}: {error}")
    if seconds < 0:
        connection.fail(f"{flag}: {text} is negative: write it like 90s, 5m or 1h30m")
    return seconds


def _read_cluster(kubeconfig: Path | None, context: str, names: list[str] | None) -> "Snapshot":
    from maar.whatif.export import ALSO
    from maar.whatif.snapshot import read_snapshot

    return connection.run(
        lambda client, _: read_snapshot(
            client, scheduler_names=names or [SCHEDULER_NAME], also=ALSO
        ),
        kubeconfig,
        context,
    )


def _text(lines: Iterator[str]) -> str:
    return "\n".join(map(printable, lines)).strip("\n")


def _report_text(reports: list[Object]) -> str:
    return _text(_report_lines(reports))


def _report_lines(reports: list[Object]) -> Iterator[str]:
    from maar.whatif.results.tables import queue_rows, summary_rows

    several = len(reports) > 1
    yield from aligned(
        [["", *(each["name"] for each in reports)]] * several + summary_rows(reports)
    )
    yield ""
    yield from aligned(queue_rows(reports))
    for report in reports:
        run = f" ({report['name']})" if several else ""
        never = [job for job in report["jobs"] if job["started"] is None]
        short = [job for job in report["jobs"] if job["started"] is not None and job["message"]]
        for title, jobs in (("Never started", never), ("Started, but did not complete", short)):
            lines = [
                f"{job['name']}: {job['message']}" for job in jobs if job["state"] != "Completed"
            ]
            yield from _section(title + run, lines, most=_MOST_LISTED)
    yield from _section("Notes", list(dict.fromkeys(n for each in reports for n in each["notes"])))


def _preview_lines(found: Object) -> Iterator[str]:
    import difflib

    import yaml

    sides = (
        yaml.safe_dump({name: each[side] for name, each in found["settings"].items()}).splitlines()
        for side in ("from", "to")
    )
    changes = list(difflib.unified_diff(next(sides), next(sides), n=1000, lineterm=""))[3:]
    if changes:
        yield from _section("Settings", changes)
    else:
        yield "These scheduling settings are in effect already."
    for verb, key in (("Would start", "starts"), ("Would no longer start", "startsPrevented")):
        rows = (
            [
                each["kind"],
                each["name"],
                f"queue {each['queue']}",
                "after evictions" * each["afterEvictions"],
            ]
            for each in found[key]
        )
        yield from _section(verb, aligned(rows))
    for verb, key in (("Would evict", "evictions"), ("Would spare", "evictionsPrevented")):
        rows = (
            [each["kind"], each["name"], f"pods: {len(each['pods'])}", each["message"]]
            for each in found[key]
        )
        yield from _section(verb, aligned(rows))
    if not (found["starts"] or found["evictions"]):
        yield from ("", "Nothing more would start or be evicted right now.")
    yield from _section("Notes", found["notes"])


def _section(title: str, lines: list[str], *, most: int | None = None) -> Iterator[str]:
    if lines:
        yield from ("", f"{title}:", *(f"  {line}" for line in lines[:most]))
        if most and len(lines) > most:
            yield f"  and {len(lines) - most} more, which -o json lists"
