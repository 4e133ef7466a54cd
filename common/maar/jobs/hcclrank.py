"""The hcclrank plugin annotates each pod with its rank, for Ascend's HCCL library."""

from maar.api.unchecked import objects_in
from maar.jobs.base import JobPlugin
from maar.jobs.draft import PodDraft
from maar.jobs.flags import Name, PluginFlags

RANK_INDEX = "hccl/rankIndex"


class HcclRankFlags(PluginFlags):
    master: Name = "master"
    worker: Name = "worker"


class HcclRank(JobPlugin[HcclRankFlags]):
    NAME = "hcclrank"
    flags_type = HcclRankFlags

    def change(self, pod: PodDraft) -> None:
        if rank := _rank_variable(pod) or self._rank_by_role(pod):
            pod.add_default_annotation(RANK_INDEX, rank)

    def _rank_by_role(self, pod: PodDraft) -> str:
        if pod.task.name == self.flags.master:
            return str(pod.index)
        if pod.task.name == self.flags.worker:
            masters = self.hosts(self.flags.master)
            return str((masters.replicas if masters else 0) + pod.index)
        return ""


def _rank_variable(pod: PodDraft) -> str:
    """What the first container with a RANK will see, unless only the kubelet can know that."""
    for container in pod.containers:
        if found := [each for each in objects_in(container, "env") if each.get("name") == "RANK"]:
            value = found[-1].get("value")
            return value if isinstance(value, str) and "$(" not in value else ""
    return ""
