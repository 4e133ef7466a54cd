"""Which of a gang's tasks prefer to share a node, from Volcano's task-topology annotations."""

import re
from collections.abc import Collection
from typing import NamedTuple

from maar.api import keys, kinds
from maar.api.podgroup import PodGroup

_MOST_NAMES = 100
_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


class TaskRules(NamedTuple):
    affinity: tuple[tuple[str, ...], ...] = ()
    anti_affinity: tuple[tuple[str, ...], ...] = ()
    """A list of one task is about that task's own pods."""
    order: tuple[str, ...] = ()
    related: tuple[str, ...] = ()
    """The tasks in any of the lists."""


def task_rules(group: PodGroup) -> tuple[TaskRules | None, list[str]]:
    """With a complaint about each entry that is left out."""
    annotations, complaints = group.metadata.annotations, list[str]()
    # A Job lists all of its tasks. Any other group's may still come with their pods.
    owners = group.metadata.owner_references
    is_of_job = any((o.api_version, o.kind) == (kinds.JOB.api_version, "Job") for o in owners)
    known = group.spec.min_task_member.keys() if is_of_job else ()

    def entries(key: str, separator: str) -> tuple[tuple[str, ...], ...]:
        text, kept = annotations.get(key, ""), list[tuple[str, ...]]()
        if text.count(",") + text.count(";") >= _MOST_NAMES:
            complaints.append(f"annotation {key}: it has over {_MOST_NAMES} names; remove some")
            return ()
        for entry in filter(str.strip, text.split(separator)):
            names = tuple(each.strip() for each in entry.split(","))
            if fault := _fault(names, known):
                complaints.append(f"annotation {key}: {entry[:100]!a} is left out, as {fault}")
            else:
                kept.append(names)
        return tuple(kept)

    near, apart = entries(keys.TASK_AFFINITY, ";"), entries(keys.TASK_ANTI_AFFINITY, ";")
    order = tuple(dict.fromkeys(name for (name,) in entries(keys.TASK_ORDER, ",")))
    related = tuple(dict.fromkeys(name for each in near + apart for name in each))
    return TaskRules(near, apart, order, related) if related or order else None, complaints


def _fault(names: tuple[str, ...], known: Collection[str]) -> str:
    for name in names:
        if not _NAME.fullmatch(name):
            return f"{name[:63]!a} is no task's name; correct it"
        if known and name not in known:
            return f"the Job has no task {name!a}; correct the name"
        if names.count(name) > 1:
            return f"it names {name!a} twice; a list of that name alone means the task's own pods"
    return ""
