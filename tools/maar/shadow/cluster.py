"""The real cluster, as the gangs that Maar would see in it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import msgspec

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, object_key
from maar.api.times import format_time, parse_time
from maar.api.views import PodView
from maar.operator.podgroup import adapted
from maar.operator.podgroup.adapters.base import Members, is_live
from maar.operator.podgroup.adapters.registry import BY_KIND, Membership, membership_of
from maar.operator.podgroup.plan import PREFIX, group_for, lone_group_name
from maar.pods.outcomes import ended_at
from maar.shadow.gangs import Gang, Member, State, state_of
from maar.snapshot.bodies import merged
from maar.snapshot.snapshot import parse

_PROMPT_SECONDS = 3


class Cluster:
    def __init__(
        self,
        scheduler_names: Collection[str],
        start: float,
        *,
        on_bound: Callable[[Member], None],
        on_ended: Callable[[Member], None],
        on_closed: Callable[[Gang], None],
        on_unsupported: Callable[[Membership, str], None],
    ) -> None:
        self.scheduler_names = scheduler_names
        self.objects: defaultdict[Kind, dict[str, Object]] = defaultdict(dict)
        """All but the pods."""
        self.members: dict[str, Member] = {}
        self.gangs: dict[str, Gang] = {}
        self.known_until = start
        """Up to then no change was missed."""
        self._start = start
        self._on_bound, self._on_ended, self._on_closed = on_bound, on_ended, on_closed
        self._on_unsupported = on_unsupported
        self._sources: dict[tuple[object, str], adapted.Found] = {}
        self._changed: dict[Gang, None] = {}

    def put(self, kind: Kind, key: str, body: Object | None, now: float) -> None:
        if kind is kinds.POD:
            self._put_pod(key, body, now)
            return
        if body is None:
            self.objects[kind].pop(key, None)
        else:
            self.objects[kind][key] = body
        if kind is kinds.POD_GROUP:
            self._put_group(key, body, now)
        elif adapter := BY_KIND.get(kind):
            self._sources.pop((adapter, key), None)
            if body:
                source = msgspec.convert(body, adapter.view)
                self._sources[adapter, key] = adapted.Found(kind, source)

    def begin(self) -> None:
        """Once all that was there at the start has been put."""
        self.settle()
        for gang in self.gangs.values():
            phase = (gang.group or {}).get("status", {}).get("phase")
            has_run = gang.counts[State.SUCCEEDED] or gang.counts[State.OVER] or phase == "Running"
            is_under_way = gang.counts[State.HOLDING] or (gang.members and not gang.is_live)
            gang.was_running = gang.is_whole or bool(has_run and is_under_way)
        for each in self.members.values():
            if each.state is State.HOLDING and (each.gang is None or each.gang.was_running):
                each.at_start, each.ran_from = each.body, self._start

    def settle(self) -> None:
        """What would cost too much to do for every change."""
        changed, self._changed = self._changed, {}
        for gang in list(self.gangs.values()):
            if gang.membership and not gang.is_stored:
                source = self._found(gang.membership).source
                version = source.metadata.resource_version if source else None
                made_from = (gang.group or {}).get("metadata", {}).get("resourceVersion")
                if gang in changed or version != made_from:
                    self._try_to_make_group(gang, gang.membership)
                    gang.judge()
            self._find_job(gang)
            if not (gang.members or gang.is_stored):
                del self.gangs[gang.key]
                self._on_closed(gang)

    def pod_of(self, member: Member) -> Object:
        """With the annotations by which Maar's operator would put it into its gang."""
        body, gang = member.body, member.gang
        if gang is None or keys.GROUP_NAME in member.view.metadata.annotations:
            return body
        added = {keys.GROUP_NAME: kinds.split_key(gang.key)[1]}
        if membership := gang.membership:
            added |= adapted.missing_annotations(membership, self._found(membership), member.view)
        return dict(merged(body, {"metadata": {"annotations": added}}))

    def waiting(self) -> Iterator[Gang]:
        return (each for each in self.gangs.values() if each.waits)

    def _put_group(self, key: str, body: Object | None, now: float) -> None:
        if body is None:
            if gang := self.gangs.get(key):
                gang.is_stored = False
            return
        gang, uid = self.gangs.get(key), body["metadata"]["uid"]
        if gang and gang.group and gang.group["metadata"]["uid"] != uid and not gang.members:
            self._on_closed(self.gangs.pop(key))
        gang = self._gang(key, key, self._moment(body["metadata"]["creationTimestamp"], now))
        gang.group, gang.is_stored = body, True
        self._find_job(gang)
        gang.judge()

    def _find_job(self, gang: Gang) -> None:
        if key := gang.job_key:
            gang.name = key
            job = self.objects[kinds.JOB].get(key)
            owners = (gang.group or {})["metadata"]["ownerReferences"]
            if job and any(each["uid"] == job["metadata"]["uid"] for each in owners):
                name = job["spec"].get("schedulerName") or keys.SCHEDULER_NAME
                gang.job = job if name in self.scheduler_names else None

    def _put_pod(self, key: str, body: Object | None, now: float) -> None:
        member = self.members.get(key)
        view: PodView | None = parse(kinds.POD, body) if body else None
        if member and member.gang:
            member.gang.remove(member, keep_success=not view or state_of(view) is State.OVER)
        if body is None or view is None:
            if member:
                self.members.pop(key).is_gone = True
                self._advance(member, State.OVER, member.gang, now)
            return
        if member is None:
            arrived = self._moment(view.metadata.creation_timestamp, now)
            member = self.members[key] = Member(body, view, arrived)
        elif member.view.spec.scheduling_gates:
            member.arrived = now
        before = member.gang
        member.body, member.view = body, view
        member.gang = self._gang_of(member)
        if before and before is not member.gang:
            # Volcano gives a pod its automatic group a moment after the pod is made.
            before.judge()
        self._advance(member, state_of(view), member.gang, now)

    def _advance(self, member: Member, state: State, gang: Gang | None, now: float) -> None:
        view = member.view
        member.state = state
        is_newly_bound = member.bound is None and bool(view.spec.node_name)
        if is_newly_bound:
            scheduled = view.status.condition("PodScheduled")
            member.bound = self._moment(scheduled.last_transition_time if scheduled else None, now)
        if gang:
            gang.last_bound = member.bound if is_newly_bound else gang.last_bound
            if not member.is_gone:
                gang.add(member)
            if gang.group is None and keys.GROUP_NAME not in view.metadata.annotations:
                self._make_group(gang)
            gang.judge()
            self._changed[gang] = None
        if is_newly_bound:
            if gang is None or gang.is_whole or gang.group is None:
                member.ran_from = member.bound
            self._on_bound(member)
        if member.ended is None and state in (State.SUCCEEDED, State.OVER):
            member.ended = self._moment(format_time(ended_at(view)) if view.finished else None, now)
            if gang:
                gang.last_ended = member.ended
            self._on_ended(member)

    def _gang_of(self, member: Member) -> Gang | None:
        view, metadata = member.view, member.view.metadata
        if view.spec.scheduler_name not in self.scheduler_names:
            return None
        if name := metadata.annotations.get(keys.GROUP_NAME):
            key = object_key(metadata.namespace, name)
            gang = self._gang(key, key, member.arrived)
            if name.startswith(PREFIX) and gang.name == key:
                owner = metadata.controller or metadata
                gang.name = object_key(metadata.namespace, owner.name)
        elif membership := membership_of(view):
            gang = self._gang(membership.group_key, membership.source_key, member.arrived)
            gang.membership = membership
        else:
            key = object_key(metadata.namespace, lone_group_name(view))
            gang = self._gang(key, metadata.key, member.arrived)
        return gang

    def _gang(self, key: str, name: str, arrived: float) -> Gang:
        if key not in self.gangs:
            self.gangs[key] = Gang(key, name, arrived)
        return self.gangs[key]

    def _try_to_make_group(self, gang: Gang, membership: Membership) -> None:
        """A fault costs only this gang."""
        try:
            self._make_group(gang)
        except Exception as error:
            self._on_unsupported(membership, f"Maar cannot read it: {error!r}")

    def _make_group(self, gang: Gang) -> None:
        """As Maar's operator would, for pods that name no PodGroup."""
        pods = [each.view for each in gang.members]
        if not pods or (gang.group and not any(map(is_live, pods))):
            return
        created = min(each.metadata.creation_timestamp or "" for each in pods)
        stored: Object = {"uid": gang.key, "creationTimestamp": created}
        if membership := gang.membership:
            found = self._found(membership)
            members = Members(membership.reference, pods)
            group = adapted.wanted_group(membership, found, members).group
            why = group["metadata"]["annotations"].get(keys.UNSUPPORTED)
            if why and why != gang.annotations.get(keys.UNSUPPORTED):
                self._on_unsupported(membership, why)
            stored["resourceVersion"] = found.source and found.source.metadata.resource_version
        else:
            pod = parse(kinds.POD, self.pod_of(next(iter(gang.members))))
            group = group_for(pod, None, 1)
        gang.group = merged(group, {"metadata": stored})

    def _found(self, membership: Membership) -> adapted.Found:
        missing = adapted.Found(membership.adapter.kinds[0])
        return self._sources.get((membership.adapter, membership.source_key), missing)

    def _moment(self, stated: str | None, now: float) -> float:
        """An object's own times are coarse, and from other clocks. They serve after a gap."""
        if now - self.known_until < _PROMPT_SECONDS:
            return now
        return min(max(parse_time(stated), self.known_until), now) if stated else now
