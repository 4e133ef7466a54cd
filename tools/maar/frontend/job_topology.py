"""Where in the network a Job runs: the domains that it spans, and its partitions."""

from contextlib import suppress
from typing import TYPE_CHECKING

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.api.spans import Span, decode_spans
from maar.frontend.job_pods import own_selector
from maar.frontend.text import NONE

if TYPE_CHECKING:
    from maar.kube.client import Client

_MOST_NODES = 4


def domain_rows(group: Object | None) -> list[Object]:
    text = group["metadata"].get("annotations", {}).get(keys.DOMAINS, "") if group else ""
    return list(map(_domains, decode_spans(text)))


async def partition_rows(client: "Client", job: Object) -> list[Object]:
    """Empty if the user may not list pods."""
    from maar.kube.errors import ForbiddenError

    metadata, pods = job["metadata"], []
    own = f"{own_selector(job)},{keys.PARTITION_ID}"
    if any(task.get("partitionPolicy") for task in job.get("spec", {}).get("tasks", ())):
        with suppress(ForbiddenError):
            pods = await client.list(kinds.POD, metadata["namespace"], labelSelector=own)
    partitions: dict[tuple[str, str], list[Object]] = {}
    for pod in sorted(pods, key=_rank):
        labels = pod["metadata"]["labels"]
        key = labels.get(keys.TASK_NAME, ""), labels[keys.PARTITION_ID]
        partitions.setdefault(key, []).append(pod)
    return [_partition(*key, members) for key, members in partitions.items()]


def _domains(span: Span) -> Object:
    return {"TIER": span.tier, "SPANS": span.count, "NAMES": _listed(span.names, span.count)}


def _rank(pod: Object) -> tuple[str, int, str]:
    name = pod["metadata"]["name"]
    return pod["metadata"]["labels"].get(keys.TASK_NAME, ""), len(name), name


def _partition(task: str, number: str, pods: list[Object]) -> Object:
    names = dict.fromkeys(pod["metadata"]["name"] for pod in (pods[0], pods[-1]))
    nodes = tuple(dict.fromkeys(filter(None, (pod["spec"].get("nodeName") for pod in pods))))
    running = sum(pod.get("status", {}).get("phase") == "Running" for pod in pods)
    return {
        "TASK": task,
        "PARTITION": number,
        "PODS": " to ".join(names),
        "RUNNING": f"{running}/{len(pods)}",
        "NODES": _listed(nodes[:_MOST_NODES], len(nodes)),
    }


def _listed(first: tuple[str, ...], count: int) -> str:
    more = f" and {count - len(first)} more" if count > len(first) else ""
    return ", ".join(first) + more if first else NONE
