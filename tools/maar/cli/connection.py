"""How a user's command reaches a cluster: kubectl's flags, and failures as one line."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn, TypeVar

import typer

from maar.api.dns_names import is_dns_label
from maar.api.kinds import NAMESPACE, Kind
from maar.frontend.requests import describe
from maar.frontend.text import printable

if TYPE_CHECKING:
    from maar.kube.client import Client

T = TypeVar("T")

_CONNECT_SECONDS = 10
_COMPLETION_SECONDS = 3


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def complain(problem: str) -> None:
    note(f"error: {problem}")


def fail(problem: str) -> NoReturn:
    complain(problem)
    raise typer.Exit(1)


def run(
    action: Callable[["Client", str], Awaitable[T]],
    kubeconfig: Path | None,
    context: str,
    namespace: str = "",
) -> T:
    """Runs `action(client, namespace)`, where the namespace is by default the context's.

    A failure of the credentials or of a request becomes one line and exit status 1.
    """
    import uvloop

    from maar.kube.credentials import CredentialsError
    from maar.kube.errors import ApiError

    if namespace and not is_dns_label(namespace):
        fail(f'-n "{namespace}" is not a namespace: use up to 63 of a-z, 0-9 and inner hyphens')
    try:
        # In some Pythons, asyncio's own loop crashes on a TLS error behind an https proxy.
        return uvloop.run(_connected(action, kubeconfig, context, namespace))
    except* (ApiError, CredentialsError) as faults:
        fault: BaseException = faults
        while isinstance(fault, BaseExceptionGroup):
            fault = fault.exceptions[0]
    fail(describe(fault) if isinstance(fault, ApiError) else str(fault))


async def _connected(
    action: Callable[["Client", str], Awaitable[T]],
    kubeconfig: Path | None,
    context: str,
    namespace: str,
) -> T:
    import asyncio

    from maar.kube.client import connect
    from maar.kube.errors import RefusedError, UnavailableError

    async with connect(kubeconfig, agent="maar", context=context) as client:
        credentials = await client.credentials()
        try:
            # A silent address should not take a request's whole deadline to show itself.
            async with asyncio.timeout(_CONNECT_SECONDS):
                await client.send("GET", "/version", attempts=1)
        except TimeoutError:
            problem = f"no answer from {credentials.server} in {_CONNECT_SECONDS} s"
            raise UnavailableError(problem) from None
        except RefusedError:
            pass  # It is there, and the action's own request gets the more telling refusal.
        return await action(client, namespace or credentials.namespace)


def names_of(kind: Kind) -> Callable[[typer.Context, str], list[str]]:
    """An `autocompletion` that offers the cluster's objects, and nothing if it cannot."""

    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        import asyncio
        import logging

        async def names(client: "Client", namespace: str) -> list[str]:
            found = await client.list(kind, namespace if kind.namespaced else "")
            return [each["metadata"]["name"] for each in found]

        kubeconfig, context, namespace = (
            ctx.params.get(name) or "" for name in ("kubeconfig", "context", "namespace")
        )
        fetch = _connected(names, Path(kubeconfig) if kubeconfig else None, context, namespace)
        logging.disable()
        try:
            found = asyncio.run(asyncio.wait_for(fetch, _COMPLETION_SECONDS))
        except Exception:  # Any output would land in the middle of the user's command line.
            return []
        return [name for name in found if name.startswith(incomplete)]

    return complete


def _contexts(ctx: typer.Context, incomplete: str) -> list[str]:
    from maar.kube.kubeconfig import context_names

    try:
        found = context_names(ctx.params.get("kubeconfig"))
    except Exception:  # As above.
        return []
    return [name for name in found if name.startswith(incomplete) and name.isprintable()]


Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig", help="By default $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount."
    ),
]
Context = Annotated[
    str,
    typer.Option(
        "--context", autocompletion=_contexts, help="A context of the kubeconfig (the current one)."
    ),
]
Namespace = Annotated[
    str,
    typer.Option(
        "-n", "--namespace", autocompletion=names_of(NAMESPACE), help="By default the context's."
    ),
]
AllNamespaces = Annotated[bool, typer.Option("-A", "--all-namespaces", help="In every namespace.")]
Selector = Annotated[
    str, typer.Option("-l", "--selector", help="Only those with these labels: team=vision.")
]
QueueNamespace = Annotated[
    str,
    typer.Option(
        "-n",
        "--namespace",
        autocompletion=names_of(NAMESPACE),
        help="Whose queues to show, if you may not list all. By default the context's.",
    ),
]
# As in kubectl, it is accepted for what has no namespace, so that an alias can add it.
IgnoredAllNamespaces = Annotated[bool, typer.Option("-A", "--all-namespaces", hidden=True)]
