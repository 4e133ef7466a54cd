"""A task's partitions: runs of consecutive pods, each a gang within the Job's."""

from collections.abc import Iterable, Iterator

from maar.api.field_errors import FieldError
from maar.api.job import JobSpec, Task
from maar.api.podgroup import MOST_SUB_GROUP_POLICIES


def partition_size(task: Task) -> int:
    """In a task without partitions, each pod stands alone."""
    return max(task.partition_policy.partition_size, 1) if task.partition_policy else 1


def whole_partitions(task: Task, indexes: Iterable[int]) -> list[int]:
    """These pods, and the others of their partitions."""
    size = partition_size(task)
    firsts = sorted({index - index % size for index in indexes})
    return [index for first in firsts for index in range(first, first + size)]


def partition_faults(spec: JobSpec) -> Iterator[FieldError]:
    if sum(task.partition_policy is not None for task in spec.tasks) > MOST_SUB_GROUP_POLICIES:
        why = f"at most {MOST_SUB_GROUP_POLICIES} tasks can have a partitionPolicy: merge some"
        yield FieldError("spec.tasks", why)
    for position, task in enumerate(spec.tasks):
        if not (policy := task.partition_policy):
            continue
        path = f"spec.tasks[{position}]"
        total, size, least = policy.total_partitions, policy.partition_size, policy.min_partitions
        if not size:
            yield FieldError(f"{path}.partitionPolicy.partitionSize", "is 0: use 1 or more")
            continue
        if task.replicas != total * size:
            yield FieldError(
                f"{path}.replicas",
                f"is {task.replicas}, but {total} partitions of {size} pods make {total * size}: "
                "change it, or partitionPolicy.totalPartitions",
            )
        if least > total:
            yield FieldError(
                f"{path}.partitionPolicy.minPartitions",
                f"{least} is more than the {total} of totalPartitions: lower it",
            )
        elif least and task.minimum != least * size:
            yield FieldError(
                f"{path}.minAvailable",
                f"is {task.minimum}, but the {least} partitions of minPartitions have "
                f"{least * size} pods: make them agree, or remove it",
            )
