"""`maar job history`, `maar usage`, and `maar history`, the component that answers them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maar.api import kinds
from maar.api.keys import SCHEDULER_NAME
from maar.api.kinds import Object
from maar.cli import history_text, options
from maar.cli.connection import AllNamespaces, Context, Kubeconfig, Namespace, names_of, run
from maar.cli.history_text import warn_of_gap
from maar.cli.job import job
from maar.cli.output import NoHeaders, print_document, print_table
from maar.cli.periods import period, seconds_in
from maar.frontend.history_queries import items_of

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()

_URL_VARIABLE = "MAAR_HISTORY_DATABASE_URL"
_LARGEST_PAGE = 500
_LONGEST_STEP_SECONDS = 2**31 - 1

Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="From this time, or this long ago: 2026-01-31, 7d."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Likewise. By default now.")]
Queue = Annotated[
    str,
    typer.Option("-q", "--queue", autocompletion=names_of(kinds.QUEUE), help="Only this queue's."),
]
User = Annotated[str, typer.Option("--user", help="Only what this user submitted.")]


@job.command("history")
def job_history(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="A Job, or any other gang.")] = "",
    namespace: Namespace = "",
    everywhere: AllNamespaces = False,
    since: Since = None,
    until: Until = None,
    queue: Queue = "",
    user: User = "",
    outcome: Annotated[
        str, typer.Option(help="Only those that ended so, such as Failed or Preempted.")
    ] = "",
    node: Annotated[str, typer.Option(help="Only those that had a pod on this node.")] = "",
    limit: Annotated[
        int | None,
        typer.Option(min=0, help="Only the latest so many, or with 0 all. A table has 100."),
    ] = None,
    output: Annotated[
        Literal["json", "yaml", "csv", "wide"] | None, typer.Option("-o", "--output")
    ] = None,
    no_headers: NoHeaders = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """List attempts, also of Jobs that have been deleted. The last to end comes first."""
    most = (100 if output in (None, "wide") else 0) if limit is None else limit
    spec = period(since, until) | {"name": name, "queue": queue, "user": user, "node": node}
    spec |= {"outcome": outcome.capitalize(), "limit": most and min(most + 1, _LARGEST_PAGE)}

    async def fetch(client: "Client", namespace: str) -> list[Object]:
        found: list[Object] = []
        async for attempt in items_of(client, "" if everywhere else namespace, spec, warn_of_gap):
            if most and len(found) == most:
                typer.echo(f"These are the latest {most}. For all, add --limit 0.", err=True)
                break
            found.append(attempt)
        return found

    found = run(fetch, kubeconfig, context, namespace)
    if output == "csv":
        history_text.print_csv(found, history_text.ATTEMPT_COLUMNS)
    elif output in ("json", "yaml"):
        print_document(found, output)
    else:
        wide = output == "wide"
        rows = [history_text.attempt_row(each, namespace=everywhere, wide=wide) for each in found]
        print_table(rows, headers=not no_headers, if_empty="No attempts found.")


@app.command()
def usage(
    by: Annotated[
        Literal["queue", "namespace", "user"], typer.Option(help="What to sum by.")
    ] = "queue",
    since: Since = "30d",
    until: Until = None,
    step: Annotated[
        float | None,
        typer.Option(parser=seconds_in, metavar="DURATION", help="A row for each such period."),
    ] = None,
    waits: Annotated[
        bool, typer.Option("--waits", help="Add the attempts that started, and their mean wait.")
    ] = False,
    namespace: Annotated[
        str,
        typer.Option(
            "-n", "--namespace", help="By default all if you may, and else the context's."
        ),
    ] = "",
    everywhere: AllNamespaces = False,
    queue: Queue = "",
    user: User = "",
    output: Annotated[Literal["json", "yaml", "csv"] | None, typer.Option("-o", "--output")] = None,
    no_headers: NoHeaders = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Show resource-hours by queue, namespace or user: in devices, cores and GiB."""
    if step is not None and not 1 <= step <= _LONGEST_STEP_SECONDS:
        raise typer.BadParameter("choose from 1s to 60 years", param_hint="--step")
    spec = period(since, until) | {"report": "Usage", "by": by, "queue": queue, "user": user}
    spec["stepSeconds"] = round(step or 0)

    async def fetch(client: "Client", own: str) -> list[Object]:
        from maar.kube.errors import ForbiddenError

        if everywhere or not namespace:
            try:
                return [each async for each in items_of(client, "", spec, warn_of_gap)]
            except ForbiddenError:
                if everywhere:
                    raise
        return [each async for each in items_of(client, own, spec, warn_of_gap)]

    columns = [by, *(("since", "until") if step else ())]
    columns += ("attemptsStarted", "meanWaitSeconds") if waits else ()
    found = [
        {name: each[name] for name in (*columns, "resourceHours")}
        for each in run(fetch, kubeconfig, context, namespace)
        if waits or each["resourceHours"]
    ]
    if output == "csv":
        history_text.print_csv(found, columns)
    elif output:
        print_document(found, output)
    else:
        rows = history_text.usage_rows(found, by)
        print_table(rows, headers=not no_headers, if_empty="Nothing ran in that period.")


@app.command()
def history(
    database_file: Annotated[
        Path | None,
        typer.Option(dir_okay=False, help=f"For SQLite. For PostgreSQL, set ${_URL_VARIABLE}."),
    ] = None,
    retention: Annotated[
        float,
        typer.Option(
            parser=seconds_in, metavar="DURATION", help="How long to keep an attempt. 0d: for ever."
        ),
    ] = "400d",  # type: ignore[assignment]
    scheduler_names: options.SchedulerNames = None,
    kubeconfig: options.Kubeconfig = None,
    healthz_address: options.HealthzAddress = "",
    verbosity: Annotated[int, typer.Option("-v", "--v", min=0, help="How much to log.")] = 2,
    log_format: Annotated[Literal["text", "json"], typer.Option("--logging-format")] = "text",
) -> None:
    """Run the component that records attempts. To read them, use `maar job history`."""
    url = os.environ.get(_URL_VARIABLE)
    if url is None and database_file is None:
        raise typer.BadParameter(
            f"give --database-file or set ${_URL_VARIABLE}. To list attempts: maar job history"
        )
    from maar.history.main import Options, run_history
    from maar.kube.logs import configure_logging
    from maar.kube.process import run_until_signalled

    configure_logging(verbosity=verbosity, log_format=log_format)
    chosen = Options(
        database=database_file if url is None and database_file else url or "",
        retention_seconds=retention,
        scheduler_names=scheduler_names or [SCHEDULER_NAME],
        kubeconfig=kubeconfig,
        healthz_address=healthz_address,
    )
    run_until_signalled(run_history(chosen))
