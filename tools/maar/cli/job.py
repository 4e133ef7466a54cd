"""`maar job list`, `view`, `suspend`, `resume` and `delete`. Rights to one namespace are enough."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.cli import job_text
from maar.cli.changes import NotDoneError, change_each, key_for, send_command
from maar.cli.connection import Context, Kubeconfig, Namespace, names_of, require, run
from maar.cli.job_devices import device_rows
from maar.cli.job_text import phase_of
from maar.cli.job_topology import domain_rows, partition_rows
from maar.cli.output import DocumentOutput, NoHeaders, Output, print_list, print_object, print_table

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()
job = typer.Typer(help="List, view, suspend, resume and delete Jobs.", no_args_is_help=True)
app.add_typer(job, name="job")

_SUSPENDED = ("Aborting", "Aborted")
_ACTIVE = ("Pending", "Running", "Restarting")

Name = Annotated[str, typer.Argument(metavar="NAME", autocompletion=names_of(kinds.JOB))]
Names = Annotated[list[str], typer.Argument(metavar="NAME...", autocompletion=names_of(kinds.JOB))]


@job.command("list")
def list_(
    namespace: Namespace = "",
    everywhere: Annotated[
        bool, typer.Option("-A", "--all-namespaces", help="In every namespace.")
    ] = False,
    queue: Annotated[
        str,
        typer.Option(
            "-q", "--queue", autocompletion=names_of(kinds.QUEUE), help="Only those in this queue."
        ),
    ] = "",
    selector: Annotated[
        str, typer.Option("-l", "--selector", help="Only those with these labels: team=vision.")
    ] = "",
    output: Output = None,
    no_headers: NoHeaders = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """List Jobs, with the reason why each one waits."""

    async def show(client: "Client", namespace: str) -> None:
        jobs = await client.list(kinds.JOB, "" if everywhere else namespace, labelSelector=selector)
        jobs = [each for each in jobs if not queue or job_text.queue_of(each) == queue]
        if output in ("json", "yaml"):
            print_list(jobs, output)
            return
        rows = [job_text.row(each, namespace=everywhere, wide=output == "wide") for each in jobs]
        where = "" if everywhere else f' in namespace "{namespace}"'
        print_table(rows, headers=not no_headers, if_empty=f"No jobs found{where}.")

    run(show, kubeconfig, context, namespace)


@job.command()
def view(
    name: Name,
    namespace: Namespace = "",
    output: DocumentOutput = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Show a Job: its state and why, its tasks, domains, partitions and devices, and its Events."""
    from maar.kube.errors import ForbiddenError

    async def show(client: "Client", namespace: str) -> None:
        body = await require(client, kinds.JOB, key_for(kinds.JOB, namespace, name))
        if output:
            print_object(body, output)
            return
        events, about = None, f"involvedObject.uid={body['metadata']['uid']}"
        with suppress(ForbiddenError):
            events = await client.list(kinds.EVENT, namespace, fieldSelector=about)
        placement = {
            "Domains": await domain_rows(client, body),
            "Partitions": await partition_rows(client, body),
            "Devices": await device_rows(client, body),
        }
        typer.echo("\n".join(job_text.description(body, events, placement)))

    run(show, kubeconfig, context, namespace)


@job.command()
def suspend(
    names: Names, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = ""
) -> None:
    """Stop Jobs' pods, and keep the Jobs to be resumed."""
    change_each(kinds.JOB, names, _suspend, kubeconfig, context, namespace)


async def _suspend(client: "Client", body: Object, namespace: str) -> str:
    _check_not_ended(body, "suspended")
    # Sent even if it looks needless: an earlier Command may still be on its way.
    after = await send_command(client, kinds.JOB, body, "AbortJob", namespace)
    if phase_of(after) not in _SUSPENDED:
        raise NotDoneError(f"did not stay suspended: it is {phase_of(after)}")
    return "was already suspended" if phase_of(body) in _SUSPENDED else "suspended"


@job.command()
def resume(
    names: Names, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = ""
) -> None:
    """Let suspended Jobs run again."""
    change_each(kinds.JOB, names, _resume, kubeconfig, context, namespace)


async def _resume(client: "Client", body: Object, namespace: str) -> str:
    _check_not_ended(body, "resumed")
    await send_command(client, kinds.JOB, body, "ResumeJob", namespace)
    return "resumed" if phase_of(body) in _SUSPENDED else "was not suspended"


@job.command()
def delete(
    names: Names, namespace: Namespace = "", kubeconfig: Kubeconfig = None, context: Context = ""
) -> None:
    """Delete Jobs, and their pods with them."""
    change_each(kinds.JOB, names, _delete, kubeconfig, context, namespace)


async def _delete(client: "Client", body: Object, namespace: str) -> str:
    uid = body["metadata"]["uid"]
    await client.delete(kinds.JOB, key_of(body), uid=uid, propagationPolicy="Background")
    return "deleted"


def _check_not_ended(body: Object, participle: str) -> None:
    if phase_of(body) not in _ACTIVE + _SUSPENDED:
        raise NotDoneError(f"cannot be {participle}: it is {phase_of(body)}")
