"""`maar job logs`, `wait` and `exec`."""

import os
import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import kinds
from maar.api.kinds import Object
from maar.cli.changes import key_for
from maar.cli.connection import Context, Kubeconfig, Namespace, fail, run
from maar.cli.job_flags import Container, Name, Names, Rank, TaskName, WithCommand, command_in
from maar.cli.options import duration_option
from maar.frontend.job_pods import Selection, list_pods
from maar.frontend.job_rows import phase_of
from maar.frontend.requests import require
from maar.kube.reviews import SELF_ACCESS_REVIEW

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()


@app.command()
def logs(
    name: Name,
    rank: Rank = None,
    task: TaskName = "",
    container: Container = "",
    follow: Annotated[
        bool,
        typer.Option("-f", "--follow", help="Wait for the pods, and stream until the Job ends."),
    ] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="Only each pod's last lines.")] = None,
    timestamps: Annotated[
        bool, typer.Option("--timestamps", help="Show each line's time.")
    ] = False,
    previous: Annotated[
        bool, typer.Option("-p", "--previous", help="From before a container restarted in place.")
    ] = False,
    max_log_requests: Annotated[int, typer.Option(min=1, help="The most pods to follow.")] = 100,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Print the logs of all a Job's pods, each line after its pod's name, or those of one."""
    from maar.cli.job_follow import stream_logs
    from maar.cli.job_logs import LogOptions, print_logs

    if follow and previous:
        raise typer.BadParameter("a --previous log has ended, so there is nothing to --follow")
    options = LogOptions(
        selection=Selection(task, rank, container),
        tail=tail,
        timestamps=timestamps,
        previous=previous,
        most_streams=max_log_requests,
    )

    async def show(client: "Client", namespace: str) -> bool:
        job = await require(client, kinds.JOB, key_for(kinds.JOB, namespace, name))
        if fault := options.selection.fault(job):
            fail(fault)
        if not follow:
            return await print_logs(client, job, options)
        await stream_logs(client, job, options)
        return True

    if not run(show, kubeconfig, context, namespace):
        raise typer.Exit(1)


@app.command()
def wait(
    names: Names,
    timeout: Annotated[float | None, duration_option("--timeout", "Give up after: 30m.")] = None,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Wait for Jobs to end. The exit status is 0 if all are Completed, and 1 if not."""
    from maar.cli.job_follow import wait_for_jobs

    async def wait_for_all(client: "Client", namespace: str) -> bool:
        keys = dict.fromkeys(key_for(kinds.JOB, namespace, name) for name in names)
        jobs = [await require(client, kinds.JOB, key) for key in keys]
        return await wait_for_jobs(client, jobs, timeout)

    if not run(wait_for_all, kubeconfig, context, namespace):
        raise typer.Exit(1)


@app.command("exec", cls=WithCommand)
def exec_(
    ctx: typer.Context,
    name: Name,
    rank: Rank = None,
    task: TaskName = "",
    container: Container = "",
    stdin: Annotated[bool, typer.Option("-i", "--stdin", help="Pass on standard input.")] = False,
    tty: Annotated[bool, typer.Option("-t", "--tty", help="Give the command a terminal.")] = False,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Run a command, or else a shell, in a Job's first running pod. It needs kubectl."""
    if not (command := command_in(ctx)):
        command, stdin, tty = ["sh"], True, sys.stdin.isatty()
    if not (kubectl := shutil.which("kubectl")):
        fail("kubectl is not on the PATH, and `maar job exec` hands over to it: install it")
    selection = Selection(task, rank, container)

    async def choose(client: "Client", namespace: str) -> list[str]:
        job = await require(client, kinds.JOB, key_for(kinds.JOB, namespace, name))
        pod = await _running_pod(client, job, selection)
        await _check_may_exec(client, pod)
        # The context by name, so that kubectl reaches the same cluster whatever happens meanwhile.
        flags = {
            "kubeconfig": kubeconfig,
            "context": (await client.credentials()).context,
            "namespace": namespace,
            "container": selection.container_in(pod),
            "stdin": stdin and "true",
            "tty": tty and "true",
        }
        return [
            *(f"--{flag}={value}" for flag, value in flags.items() if value),
            pod["metadata"]["name"],
        ]

    arguments = run(choose, kubeconfig, context, namespace)
    os.execv(kubectl, [kubectl, "exec", *arguments, "--", *command])


async def _running_pod(client: "Client", job: Object, selection: Selection) -> Object:
    if fault := selection.fault(job):
        fail(fault)
    ranked = selection.ranked(job, await list_pods(client, job))
    running = [pod for _, pod in ranked if pod.get("status", {}).get("phase") == "Running"]
    if not running:
        which = "such " if selection.task or selection.rank is not None else ""
        fail(f'job "{job["metadata"]["name"]}" is {phase_of(job)}, and has no {which}running pod')
    return running[0]


async def _check_may_exec(client: "Client", pod: Object) -> None:
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    asked = {"verb": "create", "resource": "pods", "subresource": "exec"}
    spec = {"resourceAttributes": asked | {"namespace": namespace, "name": name}}
    if not (await client.create(SELF_ACCESS_REVIEW, {"spec": spec}))["status"]["allowed"]:
        fail(f'you may not create pods/exec in namespace "{namespace}": ask for the role maar-exec')
