"""Kubernetes' own gangs: the Workload of 1.35, and the PodGroup of later releases."""

from msgspec import field

from maar.api import keys
from maar.api.kinds import Kind, Object
from maar.api.podgroup import SCHEDULED, UNSCHEDULABLE, GroupPhase, PodGroup
from maar.api.times import format_time, parse_time
from maar.api.views import PodView, View
from maar.operator.podgroup.adapters.base import (
    Adapter,
    Members,
    Needs,
    Reference,
    Source,
    UnsupportedError,
    is_live,
)
from maar.pods.evictions import EvictionReason, mark_in

WORKLOAD = Kind("scheduling.k8s.io/v1alpha1", "Workload", "workloads")
POD_GROUPS = tuple(
    Kind(f"scheduling.k8s.io/{version}", "PodGroup", "podgroups")
    for version in ("v1beta1", "v1alpha3", "v1alpha2")
)

_DISRUPTION_TARGET = "DisruptionTarget"


class _Gang(View):
    min_count: int = 1


class _Policy(View):
    gang: _Gang | None = None

    @property
    def minimum(self) -> int:
        """Under the policy `basic`, pods start one by one."""
        return max(self.gang.min_count, 1) if self.gang else 1


class _Entry(View):
    name: str
    policy: _Policy = field(default_factory=_Policy)


class _WorkloadSpec(View):
    pod_groups: tuple[_Entry, ...] = ()


class _Workload(Source):
    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)


class NativeWorkload(Adapter[_Workload]):
    prefix = "workload"
    kinds = (WORKLOAD,)
    view = _Workload

    def reference(self, pod: PodView) -> Reference | None:
        ref = pod.spec.workload_ref
        return Reference(ref.name, (ref.pod_group, ref.pod_group_replica_key)) if ref else None

    def needs(self, source: _Workload, members: Members) -> Needs:
        name = members.reference.instance[0]
        for entry in source.spec.pod_groups:
            if entry.name == name:
                return Needs({"minMember": entry.policy.minimum})
        raise UnsupportedError(
            f'spec.podGroups has no "{name}": name one that it has in the pods\' workloadRef'
        )


class _Topology(View):
    key: str


class _Constraints(View):
    topology: tuple[_Topology, ...] = ()


class _GroupSpec(View):
    scheduling_policy: _Policy = field(default_factory=_Policy)
    scheduling_constraints: _Constraints = field(default_factory=_Constraints)
    priority_class_name: str = ""
    disruption_mode: str | Object = ""
    resource_claims: tuple[Object, ...] = ()
    parent_composite_pod_group_name: str = ""


class _GroupStatus(View):
    conditions: tuple[Object, ...] = ()


class _Group(Source):
    spec: _GroupSpec = field(default_factory=_GroupSpec)
    status: _GroupStatus = field(default_factory=_GroupStatus)


class NativePodGroup(Adapter[_Group]):
    prefix = "native"
    kinds = POD_GROUPS
    view = _Group

    def reference(self, pod: PodView) -> Reference | None:
        group = pod.spec.scheduling_group
        return Reference(group.pod_group_name) if group and group.pod_group_name else None

    def needs(self, source: _Group, members: Members) -> Needs:
        spec = source.spec
        if spec.resource_claims:
            raise UnsupportedError(
                "spec.resourceClaims is not supported: remove it, and name a shared ResourceClaim"
                " in each pod"
            )
        if spec.parent_composite_pod_group_name:
            raise UnsupportedError(
                "a CompositePodGroup is not supported: remove spec.parentCompositePodGroupName,"
                " or use a Volcano PodGroup with a subGroupPolicy"
            )
        labels = [each.key for each in spec.scheduling_constraints.topology]
        if len(labels) > 1:
            raise UnsupportedError("spec.schedulingConstraints.topology has several keys: keep one")
        wanted: Object = {"minMember": spec.scheduling_policy.minimum}
        if spec.priority_class_name:
            wanted["priorityClassName"] = spec.priority_class_name
        return Needs(wanted, {keys.REQUIRED_TOPOLOGY: labels[0]} if labels else {})

    def pod_annotations(self, source: _Group | None, pod: PodView) -> dict[str, str]:
        mode = source.spec.disruption_mode if source else ""
        is_whole = "all" in mode if isinstance(mode, dict) else mode == "PodGroup"
        return {keys.RESTARTS_GANG: "true"} if is_whole else {}

    def status(
        self, kind: Kind, source: _Group, members: Members, group: PodGroup, now: float
    ) -> Object | None:
        old = {each.get("type"): each for each in source.status.conditions}
        new = dict(old)

        def put(type: str, status: str, reason: str, message: str) -> None:
            before = old.get(type, {})
            since = before.get("lastTransitionTime") if before.get("status") == status else None
            new[type] = {"type": type, "status": status, "reason": reason, "message": message}
            new[type]["lastTransitionTime"] = since or format_time(now)
            new[type]["observedGeneration"] = source.metadata.generation

        is_initial = kind.version != "v1alpha2"
        scheduled = "PodGroupInitiallyScheduled" if is_initial else "PodGroupScheduled"
        is_final = is_initial and old.get(scheduled, {}).get("status") == "True"
        if group.status.true_condition(SCHEDULED):
            put(scheduled, "True", "Scheduled", "The gang's minimum has nodes")
        elif not is_final and (waits := group.status.true_condition(UNSCHEDULABLE)):
            put(scheduled, "False", "Unschedulable", waits.message)

        target = old.get(_DISRUPTION_TARGET, {})
        mark = mark_in(group.metadata.annotations)
        if any(pod.spec.node_name and is_live(pod) for pod in members.pods):
            if target.get("status") == "True":
                put(_DISRUPTION_TARGET, "False", "Scheduled", "The gang has nodes again")
        elif mark and mark.reason is EvictionReason.PREEMPTED:
            # The mark outlives the preemption that it tells of.
            since = target.get("lastTransitionTime")
            is_news = not since or parse_time(since) < mark.at
            if is_news and group.status.phase is not GroupPhase.COMPLETED:
                put(_DISRUPTION_TARGET, "True", "PreemptionByScheduler", mark.message)
        return None if new == old else {"conditions": list(new.values())}
