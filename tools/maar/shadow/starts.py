"""Simulated: what Maar would start at this moment, of what really waits.

One simulation places all the waiting gangs, so no free room counts for two of them.
"""

from dataclasses import dataclass, field
from pathlib import Path

from maar.api import kinds
from maar.api.kinds import Object
from maar.api.times import format_time, parse_time
from maar.shadow.cluster import Cluster
from maar.shadow.gangs import Gang, Member, State
from maar.shadow.tally import Tally
from maar.simulate.inputs.scenario import BUILT_IN, Scenario
from maar.simulate.world import World
from maar.snapshot.bodies import merged
from maar.snapshot.omissions import Omission
from maar.snapshot.snapshot import KINDS, Snapshot

_MOST_NAMES = 10


@dataclass(frozen=True, slots=True)
class Verdict:
    victims: dict[str, list[str]]
    """By the PodGroup of each gang that starts, the jobs that are evicted for it."""
    left_out: list[Omission]


def snapshot_of(cluster: Cluster, settings: Object, now: float) -> Snapshot:
    """It shares nothing that changes with `cluster`."""
    objects = {kind: dict(cluster.objects[kind]) for kind in KINDS}
    for name, body in BUILT_IN[kinds.QUEUE].items():
        objects[kinds.QUEUE].setdefault(name, {"metadata": {"name": name}} | body)
    gangs = [each for each in cluster.gangs.values() if each.is_live]
    objects[kinds.POD_GROUP] = {each.key: each.group for each in gangs if each.group}
    objects[kinds.JOB] = {each.job_key: each.job for each in gangs if each.job}
    objects[kinds.POD] = {
        key: _pod(cluster, each, now)
        for key, each in cluster.members.items()
        if (each.gang and each.gang.is_live) or (each.bound is not None and not each.view.finished)
    }
    return Snapshot(objects, settings, cluster.scheduler_names)


def _pod(cluster: Cluster, member: Member, now: float) -> Object:
    body, gang = cluster.pod_of(member), member.gang
    if leaves := member.view.metadata.deletion_timestamp:
        # It has its room for as long as it is there, even past its grace period.
        later = format_time(max(parse_time(leaves), now + 2))
        return dict(merged(body, {"metadata": {"deletionTimestamp": later}}))
    if gang and member.state is State.HOLDING and _was_split_from_the_start(gang):
        # Maar would not have bound it, so its room is there for whichever gang fits whole.
        return dict(merged(body, {"spec": {"nodeName": None}, "status": None}))
    return body


def _was_split_from_the_start(gang: Gang) -> bool:
    return gang.is_split and gang.waits and gang.started is None and not gang.was_running


def verdict_on(snapshot: Snapshot, now: float, plugins_dir: Path | None) -> Verdict:
    recording = World(Scenario(snapshot, now), run_seconds=None, plugins_dir=plugins_dir).run(
        seconds=0
    )
    victims: dict[str, list[str]] = {
        each.group: [] for each in recording.works if each.pods_started
    }
    for each in recording.evictions:
        if each.beneficiary:
            victims.setdefault(each.beneficiary.group, []).append(each.victim.group)
    return Verdict(victims, recording.left_out)


@dataclass(slots=True)
class _Wait:
    since: float
    seconds: float = 0
    evicting_seconds: float = 0
    victims: dict[str, None] = field(default_factory=dict)


class Starts:
    """Time counts between two verdicts in a row that both start the gang."""

    def __init__(self) -> None:
        self._open: dict[Gang, _Wait] = {}
        self._last: set[Gang] = set()
        self._last_at = 0.0
        self._tally = Tally("seconds")

    def add(self, started: dict[Gang, list[str]], at: float) -> None:
        """Each gang comes with the names of its victims."""
        for gang in sorted(self._last & started.keys(), key=lambda each: each.key):
            wait = self._open.setdefault(gang, _Wait(self._last_at))
            wait.seconds += at - self._last_at
            wait.evicting_seconds += at - self._last_at if started[gang] else 0
            wait.victims = dict.fromkeys([*wait.victims, *started[gang]][:_MOST_NAMES])
        self._last, self._last_at = set(started), at
        for gang in [each for each in self._open if not each.is_live]:
            self._tally.add(_row(gang, self._open.pop(gang)))

    def on_gap(self) -> None:
        self._last = set()

    def report(self) -> Object:
        return self._tally.report([_row(*each) for each in self._open.items()])


def _row(gang: Gang, wait: _Wait) -> Object:
    return {
        "name": gang.name,
        "queue": gang.queue,
        "minimum": gang.minimum,
        "since": format_time(wait.since),
        "seconds": round(wait.seconds, 1),
        "secondsByEvicting": round(wait.evicting_seconds, 1),
        "victims": list(wait.victims),
        "ongoing": gang.waits,
    }
