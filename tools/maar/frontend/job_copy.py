"""The copy of a Job that a retry submits."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from maar.api import keys, kinds
from maar.api.dns_names import LONGEST_LABEL
from maar.api.kinds import Object

_RETRY_SUFFIX = re.compile(r"-retry-[0-9]{1,9}$")
_NOT_COPIED = (
    "kubectl.kubernetes.io/last-applied-configuration",
    keys.SUBMITTER,
    keys.SCHEDULED_TIME,
    keys.CREATED_BY_FLOW,
    keys.CREATED_BY_TEMPLATE,
)


def retry_name(name: str, taken: Collection[str], tasks: Sequence[Object] = ()) -> str:
    """A long name is cut, so that the pods of the `tasks` can still be named after it."""
    ends = (f"-{each.get('name', '')}-{each.get('replicas', 1) - 1}" for each in tasks)
    room = LONGEST_LABEL - len("-retry-99") - max(map(len, ends), default=0)
    stem = _RETRY_SUFFIX.sub("", name)[: max(room, 1)].rstrip("-.")
    numbers = (
        int(each.rpartition("-")[2])
        for each in (name, *taken)
        if each != stem and _RETRY_SUFFIX.sub("", each) == stem
    )
    return f"{stem}-retry-{max(numbers, default=0) + 1}"


def copy_of(job: Object, name: str) -> Object:
    """It mounts the claims that were made for the original, which may hold its checkpoints."""
    spec = _renamed(job.get("spec", {}), _own_hosts(job, name))
    for volume in spec.get("volumes", ()):
        if volume.get("volumeClaimName"):
            volume.pop("volumeClaim", None)
    kept = {
        part: {k: v for k, v in job["metadata"].get(part, {}).items() if k not in _NOT_COPIED}
        for part in ("labels", "annotations")
    }
    metadata = {"name": name, "namespace": job["metadata"]["namespace"]}
    metadata |= {part: values for part, values in kept.items() if values}
    kind = kinds.JOB
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def _own_hosts(job: Object, new: str) -> list[tuple[re.Pattern[str], str]]:
    """A command or a variable may name the Job's pods and Services. The copy has its own."""
    old = re.escape(job["metadata"]["name"])
    tasks = "|".join(
        re.escape(each.get("name", "")) for each in job.get("spec", {}).get("tasks", ())
    )
    return [
        (re.compile(rf"(?<![\w.-]){old}-((?:{tasks})-[0-9]+)\.{old}(?![\w-])"), rf"{new}-\1.{new}"),
        (re.compile(rf"(?<![\w.-]){old}-head-svc(?![\w-])"), f"{new}-head-svc"),
    ]


def _renamed(value: Any, hosts: list[tuple[re.Pattern[str], str]]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(each, hosts) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, hosts) for each in value]
    for pattern, replacement in hosts if isinstance(value, str) else ():
        value = pattern.sub(replacement, value)
    return value
