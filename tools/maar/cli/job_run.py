"""`maar job run` and `retry`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object, key_of
from maar.cli import submitting
from maar.cli.changes import key_for
from maar.cli.connection import Context, Kubeconfig, Namespace, fail, names_of, note, warn
from maar.cli.connection import run as connect_and_run
from maar.cli.job_flags import Follow, Name, WithCommand, command_in
from maar.cli.job_manifest import Framework, Submission, manifest, volume_of
from maar.cli.output import DocumentOutput, print_object
from maar.cli.submitting import (
    DryRun,
    Texts,
    assignments,
    duration_text_option,
    object_name,
    quantity,
)
from maar.frontend.job_actions import retry_job, submit_job
from maar.frontend.requests import NotDoneError, require

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()

_PAIR = "NAME=VALUE"


def _volumes(texts: Texts) -> Texts:
    try:
        for text in texts or ():
            volume_of(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return texts


def _memory(text: str) -> str:
    if quantity(text).endswith("m") or (text.isdecimal() and int(text[:20]) < 1 << 22):
        raise typer.BadParameter(f"{text!r} is too few bytes: give a unit, as in 512Mi or 16Gi")
    return text


@app.command(cls=WithCommand)
def run(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", callback=object_name)],
    image: Annotated[str, typer.Option("--image", help="The container image.")],
    replicas: Annotated[int, typer.Option(min=1, help="Pods, which all start together.")] = 1,
    gpus: Annotated[int, typer.Option(min=0, help="GPUs for each pod.")] = 0,
    gpu_resource: Annotated[str, typer.Option(help="What --gpus asks for.")] = "nvidia.com/gpu",
    cpu: Annotated[str, typer.Option(callback=quantity, help="CPUs for each pod: 4, 500m.")] = "",
    memory: Annotated[
        str, typer.Option(callback=_memory, help="Memory for each pod, and its limit: 16Gi.")
    ] = "",
    resource: Annotated[
        Texts,
        typer.Option(metavar="NAME=AMOUNT", help="Another resource for each pod. Repeatable."),
    ] = None,
    queue: Annotated[
        str,
        typer.Option(
            "-q", "--queue", autocompletion=names_of(kinds.QUEUE), help="Its queue (default)."
        ),
    ] = "",
    priority: Annotated[str, typer.Option(metavar="CLASS", help="A PriorityClass.")] = "",
    time_limit: Annotated[
        str, duration_text_option("--time-limit", "Stop it after this long: 8h, 2d.")
    ] = "",
    estimate: Annotated[
        str, duration_text_option("--estimate", "How long it should run: 45m.")
    ] = "",
    retries: Annotated[int, typer.Option(min=0, help="Restarts after a pod has failed.")] = 0,
    framework: Annotated[
        Framework | None, typer.Option(help="Lets the pods find each other, as this one expects.")
    ] = None,
    env: Annotated[
        Texts,
        typer.Option(
            "-e",
            "--env",
            metavar="NAME[=VALUE]",
            help="A variable, or yours of that name. Repeatable.",
        ),
    ] = None,
    volume: Annotated[
        Texts,
        typer.Option(
            "-v",
            "--volume",
            metavar="CLAIM:/PATH[:ro]",
            callback=_volumes,
            help="Also secret/NAME or configmap/NAME in place of a claim. Repeatable.",
        ),
    ] = None,
    workdir: Annotated[str, typer.Option(help="By default the image's.")] = "",
    node_selector: Annotated[
        Texts, typer.Option(metavar=_PAIR, help="A label that its nodes must have. Repeatable.")
    ] = None,
    label: Annotated[
        Texts, typer.Option(metavar=_PAIR, help="For the Job and its pods. Repeatable.")
    ] = None,
    annotation: Annotated[
        Texts, typer.Option(metavar=_PAIR, help="For the Job and its pods too.")
    ] = None,
    follow: Follow = False,
    dry_run: DryRun = False,
    output: DocumentOutput = None,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Submit a Job. What follows -- reaches each container exactly as typed."""
    command = command_in(ctx)
    if framework in ("mpi", "ray") and not command:
        ctx.fail(f"--framework {framework} needs a command after --")
    if follow and (dry_run or output):
        ctx.fail("--follow prints logs, so it goes with neither --dry-run nor -o")
    limits = submitting.amounts(resource, "--resource")
    limits |= {gpu_resource: str(gpus)} if gpus else {}
    limits |= {"memory": memory} if memory else {}
    given = Submission(
        name=name,
        image=image,
        command=command,
        replicas=replicas,
        framework=framework,
        requests=limits | ({"cpu": cpu} if cpu else {}),
        limits=limits,
        env=_environment(env),
        volumes=volume or (),
        workdir=workdir,
        node_selector=assignments(node_selector, "--node-selector"),
        labels=assignments(label, "--label"),
        annotations=assignments(annotation, "--annotation"),
        queue=queue,
        priority=priority,
        time_limit=time_limit,
        estimate=estimate,
        retries=retries,
    )
    body = manifest(given)
    if not _is_text(body):
        ctx.fail("an argument is not valid UTF-8, which is all that a manifest can hold")
    if dry_run:
        body["metadata"] |= {"namespace": namespace} if namespace else {}
        submitting.print_manifest(body, output)
        return

    async def submit(client: "Client", namespace: str) -> tuple[str, Object]:
        body["metadata"]["namespace"] = namespace
        return f'job "{name}" submitted', await submit_job(client, body, warn)

    outcome, job = connect_and_run(submit, kubeconfig, context, namespace)
    _report(outcome, job, output=output, follow=follow, kubeconfig=kubeconfig, context=context)


def _environment(texts: Texts) -> dict[str, str]:
    if unset := [each for each in texts or () if "=" not in each and each not in os.environ]:
        raise typer.BadParameter(f"{unset[0][:64]!r} is not set: write {_PAIR}", param_hint="--env")
    filled = (each if "=" in each else f"{each}={os.environ[each]}" for each in texts or ())
    return assignments(filled, "--env")


def _is_text(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_text, [*value, *value.values()] if isinstance(value, dict) else value))
    return not any("\ud800" <= each <= "\udfff" for each in str(value))


@app.command()
def retry(
    name: Name,
    new_name: Annotated[
        str,
        typer.Option("--name", callback=object_name, help="By default NAME-retry-1, and so on."),
    ] = "",
    follow: Follow = False,
    output: DocumentOutput = None,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Run a Job that has ended again, as a new Job. The old one keeps its logs.

    An Aborted Job is resumed instead, unless you give a --name.
    """
    if follow and output:
        raise typer.BadParameter("--follow prints logs, so it does not go with -o")

    async def submit(client: "Client", namespace: str) -> tuple[str, Object]:
        old = await require(client, kinds.JOB, key_for(kinds.JOB, namespace, name))
        subject = f'job "{old["metadata"]["name"]}"'
        try:
            outcome, job = await retry_job(client, old, new_name, warn)
        except NotDoneError as error:
            fail(f"{subject} {error}")
        return f"{subject} {outcome}", job

    outcome, job = connect_and_run(submit, kubeconfig, context, namespace)
    _report(outcome, job, output=output, follow=follow, kubeconfig=kubeconfig, context=context)


def _report(
    outcome: str,
    job: Object,
    *,
    output: str | None,
    follow: bool,
    kubeconfig: Path | None,
    context: str,
) -> None:
    if output:
        print_object(job, output)
    else:
        typer.echo(outcome, err=follow)
    if follow:
        _follow(job, kubeconfig, context)


def _follow(job: Object, kubeconfig: Path | None, context: str) -> None:
    from maar.cli.job_follow import follow_job

    namespace, name = kinds.split_key(key_of(job))
    try:
        status = connect_and_run(lambda client, _: follow_job(client, job), kubeconfig, context)
    except KeyboardInterrupt:
        note(f'job "{name}" goes on. To stop it: maar job delete {name} -n {namespace}')
        raise typer.Exit(130) from None
    raise typer.Exit(status)
