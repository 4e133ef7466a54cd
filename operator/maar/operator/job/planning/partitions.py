"""Tells the scheduler of a Job's partitions, in the PodGroup's `subGroupPolicy`."""

from collections import Counter, defaultdict
from collections.abc import Set

from maar.api import keys
from maar.api.kinds import Object
from maar.api.podgroup import MOST_SUB_GROUP_POLICIES, SubGroupPolicy
from maar.operator.job.planning.pod_counts import PodCounts, TaskPods


def required_partitions(each: TaskPods, *, replacing: bool) -> int:
    """While pods are being replaced, a partition with a failed pod cannot be waited for."""
    if not (policy := each.task.partition_policy):
        return 0
    incomplete = len(_failures(each)) if replacing else 0
    return min(policy.min_partitions, policy.total_partitions - incomplete)


def sub_group_policies(
    counts: PodCounts, withheld: Set[str], *, replacing: bool
) -> list[SubGroupPolicy]:
    """One for each task. Before those come the ones for partitions that failures have shrunk:
    the scheduler would never start a replacement in a subgroup that cannot be whole."""
    whole, shrunk = [], []
    for name, each in counts.tasks.items():
        if not (policy := each.task.partition_policy):
            continue
        selector: Object = {"matchLabels": {keys.TASK_NAME: name}}
        own = SubGroupPolicy(
            name=name,
            sub_group_size=policy.partition_size,
            min_sub_groups=0
            if name in withheld
            else required_partitions(each, replacing=replacing),
            label_selector=selector,
            match_label_keys=[keys.PARTITION_ID],
            network_topology=policy.network_topology,
        )
        whole.append(own)
        by_size = defaultdict(list)
        for partition, failed in sorted(_failures(each).items()) if replacing else ():
            by_size[policy.partition_size - failed].append(str(partition))
        for size in sorted(by_size.keys() - {0}):
            only = {"key": keys.PARTITION_ID, "operator": "In", "values": by_size[size]}
            changes = {
                "name": f"{name}-of-{size}",
                "sub_group_size": size,
                "min_sub_groups": 0,
                "label_selector": selector | {"matchExpressions": [only]},
            }
            shrunk.append(own.model_copy(update=changes))
    return shrunk[: MOST_SUB_GROUP_POLICIES - len(whole)] + whole


def _failures(each: TaskPods) -> Counter[int]:
    """By partition."""
    assert each.task.partition_policy
    return Counter(index // each.task.partition_policy.partition_size for index in each.failed)
