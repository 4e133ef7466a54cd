"""`maar queue create`, `view` and `delete`. As in a Job, `namespace/NAME` is a NamespaceQueue."""

import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.quantity import format_amount
from maar.cli import submitting
from maar.cli.changes import change_each, key_for
from maar.cli.connection import Context, Kubeconfig, Namespace, fail, names_of, run, warn
from maar.cli.output import DocumentOutput, print_object
from maar.cli.submitting import DryRun, Texts, amounts, duration_text_option, object_name
from maar.frontend import requests
from maar.frontend.queue_tree import branches, parent_of, state_of, waiting_in
from maar.frontend.requests import NotDoneError
from maar.frontend.text import NONE, aligned, section

if TYPE_CHECKING:
    from maar.kube.client import Client

app = typer.Typer()

_AMOUNTS = "RESOURCE=AMOUNT,..."
_RULES = {
    "Namespaces:": keys.ALLOWED_NAMESPACES,
    "Priority classes:": keys.ALLOWED_PRIORITY_CLASSES,
    "Default time limit:": keys.DEFAULT_TIME_LIMIT,
    "Maximum time limit:": keys.MAX_TIME_LIMIT,
    "Minimum run time:": keys.MIN_RUN_TIME,
}
_USAGE = {"Recent hours:": "RECENT-HOURS", "Budget hours:": "BUDGET-HOURS", "Renews:": "RENEWS"}


Names = Annotated[
    list[str], typer.Argument(metavar="NAME...", autocompletion=names_of(kinds.QUEUE))
]


def _kind_and_name(text: str) -> tuple[Kind, str]:
    name = text.removeprefix("namespace/")
    return kinds.QUEUE if name == text else kinds.NAMESPACE_QUEUE, name


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    weight: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Its share beside others (1).")
    ] = None,
    parent: Annotated[
        str,
        typer.Option(
            autocompletion=names_of(kinds.QUEUE),
            help="By default root. For a NamespaceQueue, cluster/QUEUE or another's name.",
        ),
    ] = "",
    capability: Annotated[
        Texts, typer.Option(metavar=_AMOUNTS, help="The most that it may use: nvidia.com/gpu=8.")
    ] = None,
    deserved: Annotated[
        Texts, typer.Option(metavar=_AMOUNTS, help="What it may take back from borrowers.")
    ] = None,
    guarantee: Annotated[
        Texts, typer.Option(metavar=_AMOUNTS, help="What no other queue may use.")
    ] = None,
    priority: Annotated[int, typer.Option(min=0, help="Higher ones are served first.")] = 0,
    reclaimable: Annotated[
        bool, typer.Option(help="Whether others may evict what it uses beyond its share.")
    ] = True,
    dequeue_strategy: Annotated[
        Literal["traverse", "fifo"], typer.Option(help="With fifo, no job passes a blocked one.")
    ] = "traverse",
    allowed_namespaces: Annotated[
        Texts, typer.Option(metavar="NAME,...", help="Who may use it. By default all.")
    ] = None,
    default_time_limit: Annotated[
        str, duration_text_option("--default-time-limit", "For a job that names none.")
    ] = "",
    max_time_limit: Annotated[
        str, duration_text_option("--max-time-limit", "The most for any.")
    ] = "",
    budget: Annotated[
        Texts, typer.Option(metavar="RESOURCE=HOURS,...", help="What it may use in each period.")
    ] = None,
    budget_period: Annotated[str, typer.Option(help="day, week, month or a duration.")] = "",
    dry_run: DryRun = False,
    output: DocumentOutput = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    namespace: Namespace = "",
) -> None:
    """Create a Queue, or with namespace/NAME a NamespaceQueue."""
    kind, name = _kind_and_name(name)
    object_name(name)
    guaranteed = amounts(guarantee, "--guarantee")
    chosen = {
        "weight": weight,
        "parent": parent,
        "priority": priority,
        "capability": amounts(capability, "--capability"),
        "deserved": amounts(deserved, "--deserved"),
        "guarantee": {"resource": guaranteed} if guaranteed else None,
    }
    rules = {
        keys.DEFAULT_TIME_LIMIT: default_time_limit,
        keys.MAX_TIME_LIMIT: max_time_limit,
        keys.BUDGET: ",".join(map("=".join, amounts(budget, "--budget").items())),
        keys.BUDGET_PERIOD: budget_period,
    }
    annotations = {key: value for key, value in rules.items() if value}
    # An empty list, as from an unset variable, must not open the queue to all.
    if allowed_namespaces is not None:
        annotations[keys.ALLOWED_NAMESPACES] = ",".join(allowed_namespaces)
    if kind.namespaced and (weight or annotations):
        raise typer.BadParameter("a NamespaceQueue has no weight, namespaces, time limit or budget")
    body: Object = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": name} | ({"annotations": annotations} if annotations else {}),
        "spec": {"reclaimable": reclaimable, "dequeueStrategy": dequeue_strategy}
        | {field: value for field, value in chosen.items() if value},
    }

    def placed(namespace: str) -> Object:
        body["metadata"] |= {"namespace": namespace} if kind.namespaced and namespace else {}
        return body

    if dry_run:
        submitting.print_manifest(placed(namespace), output)
        return
    made = run(
        lambda client, own: requests.create(client, kind, placed(own), warn),
        kubeconfig,
        context,
        namespace,
    )
    if output:
        print_object(made, output)
    else:
        typer.echo(f'{kind.name.lower()} "{name}" created')


@app.command()
def view(
    name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=names_of(kinds.QUEUE))],
    output: DocumentOutput = None,
    namespace: Namespace = "",
    kubeconfig: Kubeconfig = None,
    context: Context = "",
) -> None:
    """Show a Queue: its rules, its quotas beside its use, its budget, and its place in the tree."""
    from maar.explain.queues import read_queues

    async def show(client: "Client", namespace: str) -> None:
        kind, bare = _kind_and_name(name)
        key, seen = key_for(kind, namespace, bare), await read_queues(client, namespace)
        queues = {key_of(each): each for each in seen.queues}
        if key not in queues and seen.tenant and not kind.namespaced:
            fail(f'namespace "{namespace}" may use no queue "{key}": see `maar queue list`')
        if key not in queues:
            queues[key] = await requests.require(client, kind, key)
        if output:
            print_object(queues[key], output)
        else:
            typer.echo("\n".join(description(key, queues, time.time())))

    run(show, kubeconfig, context, namespace)


def description(name: str, queues: dict[str, Object], now: float) -> list[str]:
    from maar.frontend.queue_usage import usage_cells

    queue = queues[name]
    spec, annotations = queue.get("spec", {}), queue["metadata"].get("annotations") or {}
    usage = usage_cells(queue, now)
    fields = {
        "Name:": name,
        "State:": state_of(queue),
        "Created:": queue["metadata"].get("creationTimestamp"),
        "Parent:": parent_of(queue) or NONE,
        "Children:": ", ".join(n for n, q in sorted(queues.items()) if parent_of(q) == name)
        or NONE,
        "Weight:": NONE if "/" in name else spec.get("weight", 1),
        "Priority:": spec.get("priority", 0),
        "Reclaimable:": str(spec.get("reclaimable", True)).lower(),
        "Order:": spec.get("dequeueStrategy", "traverse"),
        **{title: annotations[key] or NONE for title, key in _RULES.items() if key in annotations},
        "Running:": _running_in(queue),
        "Waiting:": waiting_in(queue),
        **{title: usage[cell] for title, cell in _USAGE.items() if usage[cell] != NONE},
    }
    return aligned(fields.items()) + section("Resources", _resource_rows(name, queues))


def _resource_rows(name: str, queues: dict[str, Object]) -> list[Object]:
    branch = next(each for each in branches(list(queues.values()), {}) if each.path[-1] == name)
    columns = {
        "ALLOCATED": branch.used,
        **{field.upper(): branch.quota(field) for field in ("guarantee", "deserved", "capability")},
        "CAP-ABOVE": branch.inherited,
    }
    return [
        {"RESOURCE": resource}
        | {
            heading: format_amount(resource, given[resource]) if resource in given else NONE
            for heading, given in (columns | {"ALLOCATED": {resource: 0} | branch.used}).items()
        }
        for resource in sorted({resource for given in columns.values() for resource in given})
    ]


def _running_in(queue: Object) -> int:
    status = queue.get("status", {})
    return int(status.get("running", 0) + status.get("unknown", 0))


@app.command()
def delete(
    names: Names,
    force: Annotated[
        bool, typer.Option("--force", help="Even with work in it. What waits then waits for ever.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    namespace: Namespace = "",
) -> None:
    """Delete Queues in which nothing runs or waits."""
    named = list(map(_kind_and_name, names))
    kind = named[0][0]
    if any(other != kind for other, _ in named):
        raise typer.BadParameter("delete Queues and NamespaceQueues in separate commands")

    async def delete_one(client: "Client", body: Object, _: str) -> str:
        running, waiting = _running_in(body), waiting_in(body)
        if (running or waiting) and not force:
            raise NotDoneError(
                f"has {running} running and {waiting} waiting: close it and let them end or move "
                "them, or add --force"
            )
        await client.delete(kind, key_of(body), uid=body["metadata"]["uid"])
        return "deleted"

    change_each(kind, [name for _, name in named], delete_one, kubeconfig, context, namespace)
