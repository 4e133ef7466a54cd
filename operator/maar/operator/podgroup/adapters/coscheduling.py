"""The PodGroup of the coscheduling plugin, from kubernetes-sigs/scheduler-plugins."""

from collections import Counter

from msgspec import field

from maar.api import keys
from maar.api.kinds import Kind, Object
from maar.api.podgroup import PodGroup
from maar.api.quantity import Quantity, amounts_of, format_amounts
from maar.api.times import format_time
from maar.api.views import PodView, View
from maar.operator.podgroup.adapters.base import Adapter, Members, Needs, Reference, Source

POD_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups")


class _Spec(View):
    min_member: int = 1
    min_resources: dict[str, Quantity] = field(default_factory=dict)


class _Status(View):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    schedule_start_time: str | None = None


class _Group(Source):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class Coscheduling(Adapter[_Group]):
    prefix = "coscheduling"
    kinds = (POD_GROUP,)
    view = _Group

    def reference(self, pod: PodView) -> Reference | None:
        name = pod.metadata.labels.get(keys.COSCHEDULING_GROUP)
        return Reference(name) if name else None

    def needs(self, source: _Group, members: Members) -> Needs:
        resources = format_amounts(amounts_of(source.spec.min_resources))
        return Needs({"minMember": source.spec.min_member, "minResources": resources})

    def status(
        self, kind: Kind, source: _Group, members: Members, group: PodGroup, now: float
    ) -> Object | None:
        old, minimum = source.status, source.spec.min_member
        if old.phase in ("Finished", "Failed"):
            return None
        # A pod that is evicted ends as Failed or Succeeded, and must not end the group for good.
        pods = [pod for pod in members.pods if not pod.metadata.deletion_timestamp]
        phases = Counter(pod.status.phase for pod in pods)
        running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
        if succeeded >= minimum:
            phase = "Finished"
        elif failed and failed + running + succeeded >= minimum:
            phase = "Failed"
        elif running + succeeded >= minimum:
            phase = "Running"
        else:
            phase = "Scheduling" if len(pods) >= minimum else "Pending"
        new: Object = {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed}
        if all(getattr(old, name) == value for name, value in new.items()):
            return None
        if phase != "Pending" and not old.schedule_start_time:
            new["scheduleStartTime"] = format_time(now)
        return new
