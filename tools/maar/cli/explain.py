"""`maar explain`: why a job waits, and what would start it."""

import gc
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, object_key
from maar.cli import connection, options, output
from maar.frontend.requests import require
from maar.frontend.text import printable

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()

_Answer = tuple[Object, Iterable[str]]
"""As a document, and as text."""
_Action = Callable[["Client", str], Awaitable[_Answer]]

_KINDS = {
    **dict.fromkeys(("job", "jobs", "vcjob", "vj"), kinds.JOB),
    **dict.fromkeys(("podgroup", "podgroups", "pg"), kinds.POD_GROUP),
    **dict.fromkeys(("pod", "pods", "po"), kinds.POD),
}


def _parsed(reference: str) -> tuple[Kind | None, str]:
    """As kubectl prints one too: `job.batch.volcano.sh/NAME`. A bare name is a Job's."""
    word, _, name = reference.rpartition("/")
    word, _, group = (word.lower() or "job").partition(".")
    kind = _KINDS.get(word)
    return kind if kind and group in ("", kind.group) else None, name


def _references(ctx: typer.Context, incomplete: str) -> list[str]:
    if "/" not in incomplete:
        return [each for each in ("job/", "podgroup/", "pod/") if each.startswith(incomplete)]
    kind, start = _parsed(incomplete)
    names = connection.names_of(kind)(ctx, start) if kind else []
    return [incomplete.removesuffix(start) + name for name in names]


@app.command()
def explain(
    reference: Annotated[
        str,
        typer.Argument(
            metavar="[KIND/NAME]",
            autocompletion=_references,
            help="job/NAME, podgroup/NAME, pod/NAME, jobset/NAME or lws/NAME.",
        ),
    ] = "",
    resource: Annotated[
        str,
        typer.Option(help="Without KIND/NAME: ask about this resource, such as cpu, not the GPUs."),
    ] = "",
    namespace: connection.Namespace = "",
    form: output.DocumentOutput = None,
    scheduler_names: options.SchedulerNames = None,
    kubeconfig: connection.Kubeconfig = None,
    context: connection.Context = "",
) -> None:
    """Say why a job waits, and which changes would start it now. It changes nothing.

    With no argument, say why GPUs are idle while jobs wait.
    """
    if reference and resource:
        raise typer.BadParameter("give it without KIND/NAME", param_hint="--resource")
    names = scheduler_names or [keys.SCHEDULER_NAME]
    # Or NumPy starts a thread for each core, and they spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with _without_collector():
        act = _about(reference, names) if reference else _about_idle(resource, names)
        document, lines = connection.run(act, kubeconfig, context, namespace)
    if form:
        output.print_document(document, form)
    else:
        typer.echo("\n".join(map(printable, lines)))


@contextmanager
def _without_collector() -> Iterator[None]:
    """A cluster is very many objects, and nearly all of them live until the command ends."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Or it would walk them all now, and again at exit.
        gc.enable()


def _about_idle(resource: str, names: list[str]) -> _Action:
    async def act(client: "Client", namespace: str) -> _Answer:
        from maar.explain.idle_text import lines_of
        from maar.explain.reading import read_idle_gpus

        report = await read_idle_gpus(client, namespace, names, resource=resource)
        return report.document(), lines_of(report)

    return act


def _about(reference: str, names: list[str]) -> _Action:
    from maar.explain.adapted import adapted_kind, group_of

    own, name = _parsed(reference)
    kind = own or adapted_kind(reference.rpartition("/")[0])
    if kind is None or not name:
        connection.fail(
            f'cannot explain "{reference}": write job/NAME, podgroup/NAME or pod/NAME,'
            " or else jobset/NAME or lws/NAME"
        )

    async def act(client: "Client", namespace: str) -> _Answer:
        if own:
            body = await require(client, own, object_key(namespace, name))
        else:
            body = await group_of(client, kind, namespace, name)
        from maar.explain.reading import read_and_explain
        from maar.explain.text import lines_of

        answer = await read_and_explain(client, own or kinds.POD_GROUP, body, names)
        return answer.document(), lines_of(answer)

    return act
