"""The env plugin tells each pod its index in its task."""

from maar.api.children.base import JobPlugin
from maar.api.children.draft import PodDraft
from maar.api.children.flags import Flags


class Env(JobPlugin[Flags]):
    NAME = "env"
    flags_type = Flags

    def change(self, pod: PodDraft) -> None:
        index = str(pod.index)
        pod.add_env(pod.all_containers, {"VK_TASK_INDEX": index, "VC_TASK_INDEX": index})
