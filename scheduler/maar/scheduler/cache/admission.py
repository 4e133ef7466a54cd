"""What a gang keeps for as long as it has a pod on a node, whatever its tenant then edits."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from maar.api import keys
from maar.api.kinds import split_key
from maar.api.quantity import Amounts
from maar.api.times import format_time
from maar.api.views import PodView
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.states import Admission, Stored, TimeLimit


class Record(Stored, frozen=True):
    """A pod's annotation. The chart's admission policy keeps tenants from changing it."""

    uid: str
    """Of the pod. Nobody knows it before the pod exists, so no pod is created with a record."""
    pod_group: str
    queue: str
    priority_class: str = ""
    priority: int = 0
    namespace_queue: str = ""
    devices: dict[str, str] | None = None
    """See `Allocation.record`."""
    resources: Amounts | None = None
    """What its queue is charged, if it has devices. The pod's spec then does not tell."""
    shared: dict[str, Amounts] | None = None
    """By claim, the charges for devices that other pods may have too."""
    time_limit: TimeLimit | None = None
    seconds_left: int = 0
    """Until its deadline, when the pod was bound."""

    @property
    def admission(self) -> Admission:
        return Admission(self.queue, self.priority_class, self.priority, self.namespace_queue)


_decode = msgspec.json.Decoder(Record).decode


def admission_of(gang: Gang) -> Admission:
    own = gang.namespace_queue.name if gang.namespace_queue else ""
    return Admission(gang.queue.name, gang.spec.priority_class, gang.priority, own)


def bind_annotations(gang: Gang, pod: Pod, now: float) -> dict[str, str]:
    assignment = pod.assignment
    devices: dict[str, str] = {}
    told: dict[str, str] = {}
    for each in assignment.devices if assignment else ():
        devices |= each.record
        told |= each.bind_annotations(now)
    name = split_key(gang.key)[1]
    record = Record(pod.view.metadata.uid, name, *admission_of(gang), devices or None)
    if assignment and assignment.devices:
        shared = {each.holder: each.charge for each in assignment.devices if each.is_shared}
        record = replace(record, resources=assignment.resources, shared=shared or None)
    if limit := gang.time_limit:
        record = replace(record, time_limit=limit, seconds_left=int(limit.deadline - now))
        told[keys.DEADLINE] = format_time(limit.deadline)
    return told | {keys.ADMISSION: msgspec.json.encode(record).decode()}


def record_of(view: PodView) -> Record | None:
    """None also for a pod that an earlier release bound, or that came with its node."""
    if view.spec.node_name and (text := view.metadata.annotations.get(keys.ADMISSION)):
        with suppress(msgspec.DecodeError):
            record = _decode(text)
            return record if record.uid == view.metadata.uid else None
    return None
