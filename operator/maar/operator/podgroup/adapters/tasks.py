"""A PodGroup's minimums and resources, for a gang whose pods come in stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from maar.api import keys
from maar.api.kinds import Object
from maar.api.quantity import Amounts, add_to, format_amounts
from maar.api.views import PodSpec, PodView
from maar.operator.job.planning.pod_sets import encode_pod_sets, slim_spec
from maar.operator.podgroup.adapters.base import Template
from maar.pods.requests import quota_cost


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    spec: PodSpec
    count: int
    due: int
    """How many can exist now. The rest are made only once others run, and are kept room."""


def total_cost(tasks: Iterable[Task]) -> Amounts:
    total: Amounts = {}
    for task in tasks:
        add_to(total, quota_cost(task.spec), task.count)
    return total


def declare(tasks: Sequence[Task], more: Amounts | None = None) -> tuple[Object, dict[str, str]]:
    """The spec and the annotations. `more` is room to keep for pods that are not described."""
    total = total_cost(tasks)
    add_to(total, more or {})
    spec = {
        "minMember": sum(task.due for task in tasks),
        "minTaskMember": {task.name: task.due for task in tasks if task.due},
        "minResources": format_amounts({name: n for name, n in total.items() if n}),
    }
    pod_sets = encode_pod_sets(
        {task.name: task.count for task in tasks},
        {task.name: slim_spec(task.spec, "") for task in tasks},
        {task.name for task in tasks if task.due < task.count},
    )
    return spec, {keys.POD_SETS: pod_sets} if pod_sets else {}


def subgroup_topology(asked: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The group's annotation, from the placement annotations of each subGroupPolicy."""
    fields = {"required": keys.REQUIRED_TOPOLOGY, "preferred": keys.PREFERRED_TOPOLOGY}
    labels = {
        name: own
        for name, said in asked.items()
        if (own := {field: said[key].strip() for field, key in fields.items() if said.get(key)})
    }
    return {keys.SUBGROUP_TOPOLOGY: msgspec.json.encode(labels).decode()} if labels else {}


def scheduler_names(pods: Iterable[PodView], templates: Iterable[Template]) -> set[str]:
    """Those of the gang's pods, and of their templates, which admission may have overridden."""
    return {each.spec.scheduler_name for each in pods} | {t.spec.scheduler_name for t in templates}


def will_join(template: Template, schedulers: set[str]) -> bool:
    """A gang must not wait for pods that go to another scheduler, or name a group."""
    spec, metadata = template.spec, template.metadata
    return spec.scheduler_name in schedulers and not (
        metadata.annotations.get(keys.GROUP_NAME)
        or metadata.labels.get(keys.COSCHEDULING_GROUP)
        or spec.scheduling_group
        or spec.workload_ref
    )
