"""Records arrivals and run times, as input for `maar simulate`.

What is over goes to a file at once, so that memory holds only what the cluster has.
"""

import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import msgspec

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.times import parse_time
from maar.shadow.cluster import Cluster
from maar.shadow.gangs import Gang, Member, State
from maar.shadow.replacements import Replacements
from maar.simulate.export import manifest_of, manifests_of
from maar.simulate.inputs.checks import faults_in
from maar.simulate.inputs.scenario import WORK_KINDS
from maar.snapshot.bodies import merged
from maar.snapshot.snapshot import KINDS, POLICY_SETTINGS, Snapshot

LARGEST_BYTES = 128 * 1024 * 1024

_LONGEST_TEXT = 300
# What is kept in memory for each name, even if nothing is written.
_NAME_BYTES = 500
_ADDED_LATER = (
    kinds.NODE, kinds.QUEUE, kinds.NAMESPACE_QUEUE, kinds.NAMESPACE, kinds.PRIORITY_CLASS,
    kinds.RUNTIME_CLASS, kinds.HYPER_NODE, kinds.DEVICE_CLASS, kinds.RESOURCE_SLICE,
    kinds.RESOURCE_CLAIM_TEMPLATE, kinds.RESOURCE_CLAIM,
)  # fmt: skip
_STORED = dict.fromkeys(
    ("uid", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
)
_SIMULATED = (keys.SIMULATED_RUN_TIME, keys.SIMULATED_ARRIVAL, keys.SIMULATED_EXIT_CODE)


@dataclass(frozen=True, slots=True)
class Observed:
    """What became of a gang that has a place in the workload."""

    name: str
    arrived: float
    started: float | None


class Workload:
    def __init__(self, cluster: Cluster, journal: IO[bytes], start: float) -> None:
        self.observed: dict[tuple[str, str], Observed] = {}
        """By kind and key in the workload."""
        self.refused: dict[tuple[str, str], str] = {}
        """Likewise, why an object has no place in it."""
        self.withdrawn = 0
        """Gangs that were deleted before they started, so that their run time is not known."""
        self.nodes_left = 0
        self._cluster = cluster
        self._journal = journal
        self._start = start
        self._taken: set[tuple[Kind, str]] = set()
        self._names: dict[Gang | Member, dict[Kind, str]] = {}
        self._later: dict[tuple[Kind, str], tuple[float, int, bytes]] = {}
        """Each with its arrival, and its taints."""
        self._later_bytes = 0
        self._replacements = Replacements()
        self._cached: dict[Gang | Member, tuple[object, bytes]] = {}

    @property
    def is_full(self) -> bool:
        written = self._journal.tell() + self._later_bytes
        return max(written, len(self._taken) * _NAME_BYTES) > LARGEST_BYTES

    def begin(self, settings: Object) -> None:
        """Without the CronJobs and JobFlows, as the Jobs that they make are recorded."""
        ground = {kind: self._cluster.objects[kind] for kind in KINDS if kind not in WORK_KINDS}
        policy = {name: settings[name] for name in POLICY_SETTINGS if name in settings}
        first, *others = manifests_of(Snapshot(ground, policy), now=self._start)
        self._journal.write(b'{"apiVersion":"v1","kind":"List","items":[\n')
        self._journal.write(msgspec.json.encode(first))
        by_name = {(kind.api_version, kind.name): kind for kind in ground}
        for each in others:
            kind = by_name[each["apiVersion"], each["kind"]]
            self._taken.add((kind, key_of(each)))
            self._journal.write(self._encoded(kind, each))
        # They count toward the minimum of a gang that runs on.
        for member in self._cluster.members.values():
            gang = member.gang
            if member.state is State.SUCCEEDED and gang and gang.was_running and gang.is_live:
                self._journal.write(self._encoded(kinds.POD, self._named_pod(member)))

    def on_object(self, kind: Kind, key: str, body: Object | None, now: float) -> None:
        self.nodes_left += kind is kinds.NODE and body is None
        if body is None or kind not in _ADDED_LATER or (kind, key) in self._taken:
            return
        if kind is kinds.RESOURCE_CLAIM and body["metadata"].get("ownerReferences"):
            return  # The simulation makes it from its template.
        manifest = manifest_of(kind, body)
        at, fewest, old = self._later.get((kind, key), (now, 0, b""))
        taints = len(manifest.get("spec", {}).get("taints", ()))
        if kind is not kinds.NODE:
            manifest.pop("status", None)
        elif not manifest.get("status", {}).get("allocatable") or (old and taints > fewest):
            return
        else:
            # A node comes and goes with taints. It arrives when it has lost the last of those.
            at = now if taints < fewest else at
            manifest = self._annotated(manifest, arrived=at)
        line = self._encoded(kind, manifest)
        self._later[kind, key] = at, taints, line
        self._later_bytes += len(line) - len(old)

    def on_ended(self, member: Member) -> None:
        self._cached.pop(member, None)
        if not self._replacements.awaits(member):
            self._finish([member])
        elif self._replacements.chain_of(member).first is not member:
            self._forget(member)

    def on_closed(self, gang: Gang) -> None:
        self._finish(self._replacements.give_up(gang, math.inf))
        if self._has_run(gang):
            self._journal.write(self._gang(gang))
        elif not gang.was_running:
            self.observed.pop(self._identity(gang), None)
            self.withdrawn += bool(gang.last_ended or gang.job)
        self._forget(gang)

    def write(self, target: IO[bytes], now: float) -> None:
        for gang in list(self._replacements.awaited):
            self._finish(self._replacements.give_up(gang, now))
        self._journal.seek(0)
        try:
            shutil.copyfileobj(self._journal, target)
        finally:
            self._journal.seek(0, os.SEEK_END)
        target.writelines(line for *_, line in self._later.values())
        target.writelines(self._unfinished())
        target.write(b"\n]}\n")

    def _unfinished(self) -> Iterator[bytes]:
        for gang in self._cluster.gangs.values():
            if gang.is_live or self._has_run(gang):
                state = gang.spec, gang.is_live, gang.started, gang.last_ended, bool(gang.job)
                if self._cached.get(gang, (None,))[0] != state:
                    self._cached[gang] = state, self._gang(gang)
                yield self._cached[gang][1]
        for member in self._cluster.members.values():
            if member.ended is None:
                known = (
                    member.gang,
                    member.bound,
                    member.arrived,
                    self._replacements.chain_of(member),
                )
                if self._cached.get(member, (None,))[0] != known:
                    self._cached[member] = known, self._pod(member)
                yield self._cached[member][1]
        for lost in self._replacements.awaited.values():
            yield from map(self._pod, lost)

    def _finish(self, members: list[Member]) -> None:
        for each in members:
            self._journal.write(self._pod(each))
            self._forget(each)
            self._forget(self._replacements.chain_of(each).first)
            self._replacements.forget(each)

    def _has_run(self, gang: Gang) -> bool:
        """Within the period."""
        if gang.was_running:
            return gang.last_ended > self._start
        return gang.started is not None or (gang.group is None and gang.last_bound is not None)

    def _forget(self, what: Gang | Member) -> None:
        self._names.pop(what, None)
        self._cached.pop(what, None)

    def _gang(self, gang: Gang) -> bytes:
        """A Job is replayed by its controller, as Volcano makes its pods only on admission."""
        kind, key = self._identity(gang)
        if not gang.was_running:
            # Its Job may have been seen later than its PodGroup.
            as_group = self._names[gang].get(kinds.POD_GROUP, "")
            self.observed.pop((kinds.POD_GROUP.name, as_group), None)
            started = gang.started if gang.group else gang.last_bound
            self.observed[kind, key] = Observed(gang.name, gang.arrived, started)
        if gang.group is None:
            return b""
        renamed: Object = {"name": kinds.split_key(key)[1], "ownerReferences": None}
        if gang.was_running:
            group = manifest_of(kinds.POD_GROUP, gang.group) | {"status": {"phase": "Running"}}
            group = self._annotated(merged(group, {"metadata": renamed}))
            return self._encoded(kinds.POD_GROUP, group)
        new = {"metadata": _STORED | renamed, "status": None}
        if gang.job is None:
            group = merged(manifest_of(kinds.POD_GROUP, gang.group), new)
            # Maar stores a controller's group despite faults that it would refuse in a user's.
            if owners := gang.group["metadata"].get("ownerReferences"):
                group["metadata"]["ownerReferences"] = owners
            return self._encoded(kinds.POD_GROUP, self._annotated(group, arrived=gang.arrived))
        job = merged(manifest_of(kinds.JOB, gang.job), new)
        is_over = gang.whole_since is not None and not gang.is_live
        seconds = gang.last_ended - (gang.whole_since or 0) if is_over else None
        job["spec"]["tasks"] = [
            task | {"template": self._annotated(task.get("template", {}), seconds=seconds)}
            for task in job["spec"].get("tasks", ())
        ]
        return self._encoded(kinds.JOB, self._annotated(job, arrived=gang.arrived))

    def _pod(self, member: Member) -> bytes:
        """It stands for the pods that it replaced too, from the arrival of the first."""
        gang = member.gang
        first, seconds = self._replacements.chain_of(member)
        has_no_run = first.ran_from is None and (first.ended is not None or gang is None)
        if has_no_run or (gang and gang.job and not gang.was_running):
            return b""
        pod = self._named_pod(first)
        if not first.at_start:
            node = {"nodeName": None} if gang else {}
            pod = merged(pod, {"metadata": _STORED, "spec": node, "status": None})
            arrived = first.arrived if gang else first.bound
            return self._encoded(kinds.POD, self._annotated(pod, arrived=arrived, seconds=seconds))
        status = manifest_of(kinds.POD, first.at_start).get("status", {})
        pod = merged(pod, {"metadata": {"deletionTimestamp": None}}) | {"status": status}
        if seconds is not None and "startTime" in status:
            seconds += max(self._start - parse_time(status["startTime"]), 0)
        return self._encoded(kinds.POD, self._annotated(pod, seconds=seconds))

    def _named_pod(self, member: Member) -> Object:
        key = self._name(member, kinds.POD, member.view.metadata.key)
        named: Object = {"name": kinds.split_key(key)[1]}
        if member.gang:
            group = kinds.split_key(self._identity(member.gang)[1])[1]
            named["annotations"] = {keys.GROUP_NAME: group}
        pod = manifest_of(kinds.POD, self._cluster.pod_of(member))
        return dict(merged(pod, {"metadata": named}))

    def _identity(self, gang: Gang) -> tuple[str, str]:
        if gang.job and not gang.was_running:
            return kinds.JOB.name, self._name(gang, kinds.JOB, gang.job_key)
        return kinds.POD_GROUP.name, self._name(gang, kinds.POD_GROUP, gang.key)

    def _name(self, what: Gang | Member, kind: Kind, key: str) -> str:
        """A later namesake gets a number, as both are in one file."""
        names = self._names.setdefault(what, {})
        if kind not in names:
            if (kind, key) in self._taken:
                namespace, name = kinds.split_key(key)
                key = kinds.object_key(namespace, f"{name[:40].rstrip('.-')}-{len(self._taken)}")
            self._taken.add((kind, key))
            names[kind] = key
        return names[kind]

    def _annotated(
        self, body: Object, *, arrived: float | None = None, seconds: float | None = None
    ) -> Object:
        """What its owner wrote under these keys was not observed, and does not count."""
        told: Object = dict.fromkeys(_SIMULATED)
        if arrived is not None:
            told[keys.SIMULATED_ARRIVAL] = f"{max(arrived - self._start, 0.001):.3f}s"
        if seconds is not None:
            told[keys.SIMULATED_RUN_TIME] = f"{max(seconds, 0.001):.3f}s"
        return dict(merged(body, {"metadata": {"annotations": told}}))

    def _encoded(self, kind: Kind, manifest: Object) -> bytes:
        """One object that `maar simulate` refuses would cost the whole replay."""
        if faults := faults_in(kind, manifest, is_stored="uid" in manifest["metadata"]):
            self.refused[kind.name, key_of(manifest)] = str(faults[0])[:_LONGEST_TEXT]
            return b""
        return b",\n" + msgspec.json.encode(manifest)
