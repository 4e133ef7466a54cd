"""Why a Job could not start even on an empty cluster. These are warnings: nodes and caps change.

Each rule leaves out what could only rule out more, such as taints, so a warning is never false.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from maar.api.field_errors import FieldError
from maar.api.job import JobSpec
from maar.api.quantity import PODS, Amounts, amount_of, format_amount
from maar.api.queue import Queue
from maar.api.selectors import Selector, equal_to, matches, requirements_of
from maar.api.views import PodSpec
from maar.pods.requests import pod_requests, template_spec
from maar.webhooks.rules.submission import QUEUE

_NEVER = "can never start"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Shared cards and claimed devices are not counted as a node's allocatable says.
_NOT_PLAIN = ("volcano.sh/", "deviceclass.resource.kubernetes.io/")


class Node(NamedTuple):
    name: str
    labels: Mapping[str, str]
    allocatable: Amounts


class Demand(NamedTuple):
    """One task's pods."""

    position: int
    pod: PodSpec
    requests: Amounts
    replicas: int
    needed: int
    """How many of them the gang cannot start without."""


def demands_of(spec: JobSpec) -> list[Demand]:
    """Empty for a Job with a faulty template, which another hook refuses."""
    tasks_count = spec.min_available >= sum(task.minimum for task in spec.tasks)
    spare, demands = spec.replicas - spec.min_available, []
    for position, task in enumerate(spec.tasks):
        try:
            pod = template_spec(task.template)
            asked = pod_requests(pod)
        except ValueError:
            return []
        requests = {k: n for k, n in asked.items() if n > 0 and not k.startswith(_NOT_PLAIN)}
        needed = max(task.minimum if tasks_count else 0, task.replicas - spare)
        if task.replicas:
            demands.append(Demand(position, pod, requests | {PODS: 1}, task.replicas, needed))
    return demands


def cap_faults(
    path: Sequence[Queue], demands: Sequence[Demand], minimum: int
) -> Iterator[FieldError]:
    asked = {name for each in demands for name in each.requests}
    for queue in path:
        for name in sorted(asked.intersection(queue.spec.capability)):
            with suppress(ValueError):
                cap = amount_of(name, queue.spec.capability[name])
                if (least := _least(demands, name, minimum)) > cap:
                    yield FieldError(
                        QUEUE,
                        f"this Job {_NEVER}: it needs {_amount(name, least)} at once, and queue "
                        f'"{queue.key}" is capped at {format_amount(name, cap)}: ask for less, '
                        "name another queue, or have the cap raised",
                    )
                    return


def _least(demands: Sequence[Demand], name: str, minimum: int) -> int:
    """What the cheapest pods that make up the minimum ask of one resource."""
    short, total = minimum - sum(each.needed for each in demands), 0
    for each in sorted(demands, key=lambda each: each.requests.get(name, 0)):
        extra = max(min(short, each.replicas - each.needed), 0)
        short -= extra
        total += (each.needed + extra) * each.requests.get(name, 0)
    return total


def node_fault(
    demand: Demand, nodes: Iterable[Node], *, claimed: Collection[str] = ()
) -> FieldError | None:
    """`claimed` are the resources that a DeviceClass serves. It stops at the first fit."""
    requests = {name: n for name, n in demand.requests.items() if name not in claimed}
    try:
        is_selected = _selection(demand.pod)
    except (AttributeError, KeyError, TypeError):
        return None
    seen = selected = slots = 0
    largest = dict.fromkeys(requests, 0)
    for node in nodes:
        seen += 1
        if not is_selected(node):
            continue
        selected += 1
        slots += min(node.allocatable.get(name, 0) // n for name, n in requests.items())
        if slots >= max(demand.needed, 1):
            return None
        largest = {name: max(n, node.allocatable.get(name, 0)) for name, n in largest.items()}
    if not seen:
        return None
    task = f"spec.tasks[{demand.position}]"
    subject = "this Job" if demand.needed else "this task's pods"
    never = f"{subject} {_NEVER} on the present nodes"
    if not selected:
        why = "no node matches its nodeSelector, node affinity and nodeName"
        return FieldError(f"{task}.template.spec", f"{never}: {why}: correct them, or add nodes")
    which = "node" if selected == seen else "node that it selects"
    if slots:
        why = f"it needs {demand.needed} of these pods at once, and the nodes can hold {slots}"
        return FieldError(f"{task}.replicas", f"{never}: {why}: ask for less, or add nodes")
    why = f"no {which} is large enough for all that one pod asks"
    if name := next((name for name, n in requests.items() if n > largest[name]), None):
        why = (
            f"a pod asks for {_amount(name, requests[name])}, and no {which} has more than "
            f"{format_amount(name, largest[name])}"
        )
    return FieldError(f"{task}.template.spec", f"{never}: {why}: ask for less, or add nodes")


def _selection(pod: PodSpec) -> Callable[[Node], bool]:
    labels = equal_to(pod.node_selector)
    required = ((pod.affinity or {}).get("nodeAffinity") or {}).get(_REQUIRED)
    terms: list[tuple[Selector, Selector]] = [((), ())]
    if required is not None:
        given = (
            (
                requirements_of(term.get("matchExpressions")),
                requirements_of(term.get("matchFields")),
            )
            for term in required.get("nodeSelectorTerms") or ()
        )
        terms = [term for term in given if any(term)]

    def is_selected(node: Node) -> bool:
        return (
            pod.node_name in ("", node.name)
            and matches(labels, node.labels)
            and any(
                matches(of_labels, node.labels) and matches(of_name, {"metadata.name": node.name})
                for of_labels, of_name in terms
            )
        )

    return is_selected


def _amount(name: str, amount: int) -> str:
    return f"{format_amount(name, amount)} {name}"
