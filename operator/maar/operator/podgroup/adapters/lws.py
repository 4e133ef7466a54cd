"""A LeaderWorkerSet: each replica, of each revision, is a gang."""

from msgspec.structs import replace

from maar.api import keys
from maar.api.kinds import Kind
from maar.api.views import PodSpec, PodView, View
from maar.operator.podgroup.adapters.base import (
    Adapter,
    Members,
    Needs,
    Reference,
    Source,
    Template,
    is_live,
)
from maar.operator.podgroup.adapters.tasks import (
    Task,
    declare,
    scheduler_names,
    subgroup_topology,
    will_join,
)
from maar.operator.podgroup.annotations import whole_number

LEADER_WORKER_SET = Kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets")

_PREFIX = "leaderworkerset.sigs.k8s.io/"
NAME = _PREFIX + "name"
GROUP_INDEX = _PREFIX + "group-index"
WORKER_INDEX = _PREFIX + "worker-index"
REVISION = _PREFIX + "template-revision-hash"
SIZE = _PREFIX + "size"
EXCLUSIVE = _PREFIX + "exclusive-topology"
SUBGROUP_INDEX = _PREFIX + "subgroup-index"
SUBGROUP_EXCLUSIVE = _PREFIX + "subgroup-exclusive-topology"
SUBGROUP_SIZE = _PREFIX + "subgroup-size"
SUBGROUP_TYPE = _PREFIX + "subgroup-policy-type"


class _SubGroupPolicy(View):
    sub_group_size: int = 0
    sub_group_policy_type: str = "LeaderWorker"


class _Templates(View):
    worker_template: Template
    leader_template: Template | None = None
    size: int = 1
    sub_group_policy: _SubGroupPolicy | None = None


class _Spec(View):
    leader_worker_template: _Templates
    replicas: int = 1
    startup_policy: str = ""


class LeaderWorkerSet(Source):
    spec: _Spec


class LeaderWorkerSets(Adapter[LeaderWorkerSet]):
    prefix = "lws"
    kinds = (LEADER_WORKER_SET,)
    view = LeaderWorkerSet

    def reference(self, pod: PodView) -> Reference | None:
        labels = pod.metadata.labels
        if not (labels.get(NAME) and labels.get(GROUP_INDEX)):
            return None
        return Reference(labels[NAME], (labels[GROUP_INDEX], labels.get(REVISION, "")))

    def pod_annotations(self, source: LeaderWorkerSet | None, pod: PodView) -> dict[str, str]:
        return {keys.TASK_NAME: "leader" if _is_leader(pod) else "worker"}

    def needs(self, source: LeaderWorkerSet, members: Members) -> Needs:
        given = source.spec.leader_worker_template
        of_leader, of_worker = given.leader_template or given.worker_template, given.worker_template
        live = list(filter(is_live, members.pods))
        leader = next(filter(_is_leader, live), None)
        worker = min((pod for pod in live if not _is_leader(pod)), key=_name, default=None)
        # During a rolling update the set describes the new revision, and the pods their own.
        told = (leader or worker or members.pods[0]).metadata.annotations
        size = whole_number(told.get(SIZE, "")) or given.size
        exclusive = source.metadata.annotations.get(EXCLUSIVE, "")
        used = (of_leader if _is_leader(pod) else of_worker for pod in members.pods)
        schedulers = scheduler_names(members.pods, used)

        tasks = []
        if leader or will_join(of_leader, schedulers):
            tasks.append(Task("leader", _unbound(leader or of_leader), 1, 1))
        are_due = bool(worker) or bool(leader and _has_released_workers(source, leader))
        if size > 1 and (worker or will_join(of_worker, schedulers)):
            count = size - 1
            tasks.append(Task("worker", _unbound(worker or of_worker), count, count * are_due))
        spec, annotations = declare(tasks)
        if exclusive:
            annotations[keys.REQUIRED_TOPOLOGY] = exclusive
        each = whole_number(told.get(SUBGROUP_SIZE, "")) or 0
        if spec["minMember"] == size and 1 < each < size:
            count = (size - (told.get(SUBGROUP_TYPE) == "LeaderExcluded")) // each
            policy = {"name": "subgroup", "subGroupSize": each, "minSubGroups": count}
            spec["subGroupPolicy"] = [policy | {"matchLabelKeys": [SUBGROUP_INDEX]}]
            within = {keys.REQUIRED_TOPOLOGY: told.get(SUBGROUP_EXCLUSIVE, "")}
            annotations |= subgroup_topology({"subgroup": within})
        # Nor may a new revision's queue, priority or topology reach a replica that has its pods.
        awaits_workers = size > 1 and not worker and will_join(of_worker, schedulers)
        return Needs(spec, annotations, [of_worker] if awaits_workers else [])


def _unbound(described: PodView | Template) -> PodSpec:
    """One pod stands for its task, and its node is not the others'."""
    spec = described.spec
    return replace(spec, node_name="") if isinstance(described, PodView) else spec


def _has_released_workers(source: LeaderWorkerSet, leader: PodView) -> bool:
    """Whether the set's controller would now make this leader's workers."""
    if source.spec.leader_worker_template.size == 1:
        return False
    if source.spec.startup_policy == "LeaderReady":
        ready = leader.status.condition("Ready")
        return ready is not None and ready.status == "True"
    return bool(leader.spec.node_name) or EXCLUSIVE not in source.metadata.annotations


def _is_leader(pod: PodView) -> bool:
    return pod.metadata.labels.get(WORKER_INDEX) == "0"


def _name(pod: PodView) -> str:
    return pod.metadata.name
