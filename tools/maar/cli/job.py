"""`maar job list`, `view`, `suspend`, `resume` and `delete`. Rights to one namespace are enough."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object
from maar.cli import job_attach, job_run
from maar.cli.changes import change_each, key_for
from maar.cli.connection import (
    AllNamespaces,
    Context,
    Kubeconfig,
    Namespace,
    Selector,
    names_of,
    run,
)
from maar.cli.job_flags import Name, Names
from maar.cli.output import DocumentOutput, NoHeaders, Output, print_list, print_object, print_table
from maar.frontend import job_rows, job_text
from maar.frontend.job_actions import delete_job, resume_job, suspend_job
from maar.frontend.job_devices import device_rows
from maar.frontend.job_topology import domain_rows, partition_rows
from maar.frontend.requests import require

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()
job = typer.Typer(help="Run, follow, list and stop Jobs.", no_args_is_help=True)
app.add_typer(job, name="job")
job.add_typer(job_run.app)
job.add_typer(job_attach.app)


@job.command("list")
def list_(
    namespace: Namespace = "",
    everywhere: AllNamespaces = False,
    queue: Annotated[
        str,
        typer.Option(
            "-q", "--queue", autocompletion=names_of(kinds.QUEUE), help="Only those in this queue."
        ),
    ] = "",
    selector: Selector = "",
    mine: Annotated[bool, typer.Option("--mine", help="Only those that you submitted.")] = False,
    watch: Annotated[
        bool, typer.Option("-w", "--watch", help="Then print a Job again whenever it changes.")
    ] = False,
    output: Output = None,
    no_headers: NoHeaders = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """List Jobs, with the reason why each one waits and when it should start."""
    from maar.kube.errors import ForbiddenError

    async def show(client: "Client", namespace: str) -> None:
        namespace, user = "" if everywhere else namespace, None
        if mine:
            user = (await client.create(kinds.SELF_REVIEW, {}))["status"]["userInfo"]["username"]
        choose = partial(job_rows.chosen, queue=queue, user=user)
        if watch:
            from maar.cli.job_watch import watch_list

            await watch_list(
                client,
                namespace,
                selector=selector,
                choose=choose,
                output=output,
                headers=not no_headers,
            )
        jobs = choose(await client.list(kinds.JOB, namespace, labelSelector=selector))
        if output in ("json", "yaml"):
            print_list(jobs, output)
            return
        groups: list[Object] = []
        with suppress(ForbiddenError):
            groups = (
                await client.list(kinds.POD_GROUP, namespace) if job_rows.any_waits(jobs) else []
            )
        rows = job_rows.rows(jobs, groups, namespace=everywhere, wide=output == "wide")
        print_table(rows, headers=not no_headers, if_empty=job_rows.none_found(namespace))

    with suppress(*[KeyboardInterrupt] if watch else []):
        run(show, kubeconfig, context, namespace)


@job.command()
def view(
    name: Name,
    namespace: Namespace = "",
    output: DocumentOutput = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Show a Job: its state and why, its attempts, the pod that failed first, and where it runs."""
    from maar.frontend.job_attempts import attempt_rows, first_failure
    from maar.kube.errors import ForbiddenError

    async def show(client: "Client", namespace: str) -> None:
        body = await require(client, kinds.JOB, key_for(kinds.JOB, namespace, name))
        if output:
            print_object(body, output)
            return
        events, about = None, f"involvedObject.uid={body['metadata']['uid']}"
        with suppress(ForbiddenError):
            events = await client.list(kinds.EVENT, namespace, fieldSelector=about)
        group = None
        with suppress(ForbiddenError):
            group = await client.get(kinds.POD_GROUP, job_rows.group_key(body))
        tables = {
            "Attempts": attempt_rows(body),
            "Domains": domain_rows(group),
            "Partitions": await partition_rows(client, body),
            "Devices": await device_rows(client, body),
        }
        failure = await first_failure(client, body)
        told = failure.lines() if failure else []
        typer.echo("\n".join(job_text.description(body, events, tables, group=group, failure=told)))

    run(show, kubeconfig, context, namespace)


@job.command()
def suspend(
    names: Names, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = ""
) -> None:
    """Stop Jobs' pods, and keep the Jobs to be resumed."""
    change_each(kinds.JOB, names, suspend_job, kubeconfig, context, namespace)


@job.command()
def resume(
    names: Names, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = ""
) -> None:
    """Let suspended Jobs run again."""
    change_each(kinds.JOB, names, resume_job, kubeconfig, context, namespace)


@job.command()
def delete(
    names: Names, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = ""
) -> None:
    """Delete Jobs, and their pods with them."""
    change_each(kinds.JOB, names, delete_job, kubeconfig, context, namespace)
