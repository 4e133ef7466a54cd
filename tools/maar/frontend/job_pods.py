"""A Job's pods, by rank: their place when counted through its tasks in order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from maar.api import keys, kinds
from maar.api.kinds import Object

if TYPE_CHECKING:
    from maar.kube.client import Client

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


def own_selector(job: Object) -> str:
    return f"{keys.JOB_NAME}={job['metadata']['name']}"


async def list_pods(client: "Client", job: Object) -> list[Object]:
    namespace = job["metadata"]["namespace"]
    return owned(job, await client.list(kinds.POD, namespace, labelSelector=own_selector(job)))


def owned(job: Object, pods: Iterable[Object]) -> list[Object]:
    """Anyone can give a pod the label, and an earlier Job of this name may have left some."""
    uid = job["metadata"]["uid"]
    return [
        pod
        for pod in pods
        if any(owner["uid"] == uid for owner in pod["metadata"].get("ownerReferences", ()))
    ]


@dataclass(frozen=True, slots=True)
class Selection:
    task: str = ""
    rank: int | None = None
    container: str = ""

    def fault(self, job: Object) -> str:
        """Why it names nothing in the Job, if so."""
        subject, sizes = f'job "{job["metadata"]["name"]}"', self._sizes(job)
        if self.task and not sizes:
            choices = ", ".join(Selection()._sizes(job))
            return f'{subject} has no task "{self.task}": it has {choices}'
        if self.rank is not None and self.rank >= (size := sum(sizes.values())):
            within = f'task "{self.task}"' if self.task else subject
            return f"--rank {self.rank} is too high: {within} has {size} pods, counted from 0"
        return ""

    def size(self, job: Object) -> int:
        return 1 if self.rank is not None else sum(self._sizes(job).values())

    def ranked(self, job: Object, pods: Iterable[Object]) -> list[tuple[int, Object]]:
        firsts, total = {}, 0
        for task, size in self._sizes(job).items():
            firsts[f"{job['metadata']['name']}-{task}"], total = total, total + size
        found = []
        for pod in pods:
            stem, _, index = pod["metadata"]["name"].rpartition("-")
            if stem in firsts and index.isdecimal():
                found.append((firsts[stem] + int(index), pod))
        return sorted((each for each in found if self.rank in (None, each[0])), key=lambda e: e[0])

    def container_in(self, pod: Object) -> str:
        """By default the one that kubectl would choose, unless an init container has failed."""
        for status in pod.get("status", {}).get("initContainerStatuses", ()):
            if not self.container and failure_in(status) and not _has_run(pod):
                return str(status["name"])
        named = self.container or pod["metadata"].get("annotations", {}).get(_DEFAULT_CONTAINER)
        return str(named or pod["spec"]["containers"][0]["name"])

    def _sizes(self, job: Object) -> dict[str, int]:
        tasks = enumerate(job.get("spec", {}).get("tasks", ()))
        sizes = {task.get("name") or f"default{n}": task.get("replicas", 0) for n, task in tasks}
        return {name: size for name, size in sizes.items() if self.task in ("", name)}


def statuses_of(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def failure_in(status: Object) -> Object | None:
    """How a container last ended, if it failed."""
    states = (status.get(field, {}).get("terminated") for field in ("state", "lastState"))
    ended: Object | None = next(filter(None, states), None)
    return ended if ended and ended.get("exitCode") else None


def has_log(pod: Object, container: str) -> bool:
    return any(each["name"] == container and _has_started(each) for each in statuses_of(pod))


def _has_run(pod: Object) -> bool:
    return any(map(_has_started, pod.get("status", {}).get("containerStatuses", ())))


def _has_started(status: Object) -> bool:
    states = {*status.get("state", {}), *status.get("lastState", {})}
    return bool(states & {"running", "terminated"})
