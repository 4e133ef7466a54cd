"""Which members of a gang an autoscaler must not evict to save a node."""

from maar.api import keys
from maar.api.autoscaling import NOT_TO_DISRUPT
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.framework import Framework


def to_protect(gang: Gang, framework: Framework) -> set[Pod]:
    """The placed members that others depend on, as their owner or as part of a minimum."""
    pods = gang.placed.values()
    owners = {owner.uid for pod in pods for owner in pod.view.metadata.owner_references}
    chosen = {pod for pod in pods if pod.view.metadata.uid in owners}
    if len(pods) > 1:
        chosen.update(pod for pod in pods if keys.RESTARTS_GANG in pod.view.metadata.annotations)
    chosen.update(pod for pod in pods if pod.subjob and pod.subjob.policy.size > 1)
    if gang.spec.minimum < 2:
        return chosen
    if (spare := gang.surplus) <= 0:
        return set(pods)
    spare_by_task = {task: gang.task_surplus(task) for task in gang.spec.root.children}

    def precedence(pod: Pod) -> tuple[object, ...]:
        """Those that are protected already, or whose binds are under way, go before newcomers."""
        return bool(missing_annotations(pod)), pod.placed_at, framework.pod_rank(pod)

    for pod in sorted(pods, key=precedence, reverse=True):
        if pod in chosen or not spare or spare_by_task.get(pod.task, 1) <= 0:
            chosen.add(pod)
        else:
            spare -= 1
            if pod.task in spare_by_task:
                spare_by_task[pod.task] -= 1
    return chosen


def missing_annotations(pod: Pod) -> dict[str, str]:
    """A value that the pod has already, whatever it is, is its user's choice."""
    own = pod.view.metadata.annotations
    return {key: value for key, value in NOT_TO_DISRUPT.items() if key not in own}
