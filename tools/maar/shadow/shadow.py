"""All that is known of a run. Changes and the time go in, and the report comes out."""

import shlex
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import IO

from pydantic import ValidationError

from maar.api import keys, kinds
from maar.api.field_errors import FieldError, field_errors_of
from maar.api.kinds import Kind, Object
from maar.api.times import format_duration, format_time
from maar.doctor.findings import Finding
from maar.operator.podgroup.adapters.registry import Membership
from maar.shadow.cluster import Cluster
from maar.shadow.evictions import Evictions
from maar.shadow.gangs import Gang, Member
from maar.shadow.refusals import Refusals
from maar.shadow.rights import VOLCANOS_CONFIG
from maar.shadow.settings import Settings
from maar.shadow.splits import Splits
from maar.shadow.starts import Starts, Verdict, snapshot_of
from maar.shadow.tally import MOST_LISTED
from maar.shadow.workload import LARGEST_BYTES, Workload
from maar.simulate.inputs.checks import faults_in
from maar.snapshot.omissions import Omission, heading
from maar.snapshot.snapshot import Snapshot, parse
from maar.webhooks.rules.ignored import ignored_in_settings

WORKLOAD_FILE = "workload.json"

_EVICTION_INTERVALS = 6
_LONGEST_TICK_SECONDS = 60
_CATCH_UP_SECONDS = 2
_LONGEST_TEXT = 300
_WARNING = "The simulated parts may be wrong. They leave out parts of the real scheduler"


class Shadow:
    def __init__(
        self,
        objects: Mapping[Kind, Mapping[str, Object]],
        settings: Settings,
        scheduler_names: Collection[str],
        *,
        start: float,
        interval: float,
        journal: IO[bytes],
    ) -> None:
        """`objects` has each kind before those that refer to it."""
        self.start = self.now = self.recorded_until = start
        self.settings, self.interval = settings, interval
        self.cluster = Cluster(
            scheduler_names,
            start,
            on_bound=self._on_bound,
            on_ended=self._on_ended,
            on_closed=self._on_closed,
            on_unsupported=self._on_unsupported,
        )
        self.workload = Workload(self.cluster, journal, start)
        self.is_recording = self._has_begun = False
        self.left_out: dict[str, Omission] = {}
        self._starts, self._splits = Starts(), Splits(interval)
        self._evictions = Evictions(_EVICTION_INTERVALS * interval)
        self._refusals = Refusals(scheduler_names)
        self._behind: set[str] = set()
        self._gaps: deque[Object] = deque(maxlen=MOST_LISTED)
        self._gap_since = self._gap_ended = start
        self._gap_why = ""
        self._gap_count, self._gap_seconds = 0, 0.0
        self._gangs_closed = self._verdicts = 0
        self._recording_end = f"reached {LARGEST_BYTES >> 20} MiB"
        self._check_settings()
        for kind, bodies in objects.items():
            for key, body in bodies.items():
                self.put(kind, key, None, body, start)
        self.cluster.begin()
        self.workload.begin(settings.spec)
        self.is_recording = self._has_begun = True

    @property
    def is_behind(self) -> bool:
        return bool(self._behind)

    def put(self, kind: Kind, key: str, old: Object | None, new: Object | None, now: float) -> None:
        """One faulty object costs only itself."""
        try:
            if new is not None:
                self._refusals.check(kind, key, old, new)
                if fault := _unreadable(kind, new):
                    if not (old and _unreadable(kind, old)):
                        self._refuse(kind, key, f"Maar cannot read it: {fault}")
                    new = None
            self.cluster.put(kind, key, new, now)
            self._record(lambda: self.workload.on_object(kind, key, new, now))
        except Exception as error:
            self._refuse(kind, key, f"Maar cannot read it: {error!r}")

    def on_health(self, what: str, why: str | None, now: float) -> None:
        """`why` it cannot be followed, or None if it can."""
        if why is not None:
            if not self._behind:
                self._gap_since, self._gap_why = now, f"{what}: {why}"
            self._behind.add(what)
            self._on_gap()
        elif what in self._behind:
            self._behind.remove(what)
            if not self._behind:
                self._close_gap(self._gap_since, now, self._gap_why)

    def tick(self, now: float) -> None:
        """About every second."""
        last, self.now = self.now, max(now, self.now)
        if self._behind:
            return
        elapsed = self.now - max(last, min(self._gap_ended, self.now))
        if elapsed > _LONGEST_TICK_SECONDS:
            self._close_gap(last, now, "this process did not run, or the clock jumped")
            return
        self.cluster.settle()
        # A watch that has just resumed is still bringing what happened during the gap.
        if self._gap_ended == self.start or self.now > self._gap_ended + _CATCH_UP_SECONDS:
            self.cluster.known_until = self.now
        self._splits.look(self.cluster.gangs.values(), self.now, elapsed)
        self._evictions.look(self.now)

    def snapshot(self) -> Snapshot:
        return snapshot_of(self.cluster, self.settings.spec, self.now)

    def on_verdict(self, verdict: Verdict | None, waiting: list[Gang], at: float) -> None:
        """On the gangs that were `waiting` then. None if there were none, or it failed."""
        started: dict[Gang, list[str]] = {}
        if verdict:
            self._verdicts += 1
            self.leave_out(verdict.left_out)
            gangs = self.cluster.gangs
            for gang in (each for each in waiting if each.key in verdict.victims):
                victims = verdict.victims[gang.key]
                started[gang] = [gangs[key].name if key in gangs else key for key in victims]
        if self._behind or at < self._gap_ended:
            self._starts.on_gap()
        else:
            self._starts.add(started, at)

    def leave_out(self, omissions: list[Omission]) -> None:
        """The latest word on each part stands."""
        self.left_out |= {each.part: each for each in omissions[:MOST_LISTED]}

    def write_workload(self, target: IO[bytes]) -> None:
        """For the last time, if `is_recording` is false afterwards."""
        self.workload.write(target, self.now)
        self.recorded_until = self.now
        self.is_recording = not self.workload.is_full

    def report(self, replay: Object | None = None) -> Object:
        gaps, lost = list(self._gaps), self._gap_seconds
        if self._behind:
            gaps.append(_gap(self._gap_since, self.now, self._gap_why))
            lost += gaps[-1]["seconds"]
        count = self._gap_count + bool(self._behind)
        return {
            **heading(self.left_out.values(), warning=_WARNING),
            "from": format_time(self.start),
            "until": format_time(self.now),
            "seconds": round(self.now - self.start, 1),
            "schedulerNames": list(self.cluster.scheduler_names),
            "settings": self.settings.source,
            "observed": {
                "gangs": self._gangs_closed + sum(map(_counts, self.cluster.gangs.values())),
                "gaps": {"count": count, "seconds": round(lost, 1), "items": gaps},
                "splitGangs": self._splits.report(),
                "evictionsThatStartedNothing": self._evictions.report(),
                "refusals": self._refusals.report(),
            },
            "simulated": {
                "comparisons": self._verdicts,
                "wouldHaveStarted": self._starts.report(),
                "replay": replay,
            },
            "replayCommand": self._replay_command(),
            "notes": list(self._notes()),
        }

    def _replay_command(self) -> str:
        seconds = int(self.recorded_until - self.start) + 1
        words = ["maar", "simulate", WORKLOAD_FILE, "--until", format_duration(seconds)]
        words += ["--run-time", format_duration(seconds + 1)]
        if list(names := self.cluster.scheduler_names) != [keys.SCHEDULER_NAME]:
            words += (f"--scheduler-name={name}" for name in names)
        return shlex.join(words)

    def _notes(self) -> Iterator[str]:
        pods = (each for each in self.cluster.members.values() if each.gang is None)
        others = Counter(each.view.spec.scheduler_name for each in pods)
        if listed := ", ".join(f"{count} of {name}" for name, count in others.most_common(5)):
            yield f"Pods of other schedulers count only as load (see --scheduler-name): {listed}."
        if count := self.workload.withdrawn:
            yield f"The replay lacks {count} of the gangs, which were deleted before they started."
        if count := len(self.workload.refused):
            yield f"The replay lacks {count} of the objects, which Maar would refuse."
        if count := self.workload.nodes_left:
            yield f"The replay keeps {count} of the nodes after they left, which favours Maar."
        if not self.is_recording:
            until = format_time(self.recorded_until)
            yield f"The workload {self._recording_end}, so it and the replay end at {until}."

    def _check_settings(self) -> None:
        settings = self.settings
        self._refusals.add(kinds.CONFIG_MAP.name, VOLCANOS_CONFIG, map(Finding, settings.faults))
        ignored = (Finding(text, is_warning=True) for text in ignored_in_settings(settings.spec))
        self._refusals.add("Settings", settings.source, ignored)

    def _close_gap(self, since: float, now: float, why: str) -> None:
        self._gaps.append(_gap(since, now, why))
        self._gap_count, self._gap_seconds = self._gap_count + 1, self._gap_seconds + now - since
        self._gap_ended = now
        self._on_gap()

    def _on_gap(self) -> None:
        self._starts.on_gap()
        self._evictions.on_gap()

    def _on_bound(self, member: Member) -> None:
        self._evictions.on_bound(member)

    def _on_ended(self, member: Member) -> None:
        if self._has_begun:
            self._evictions.on_ended(member)
            if self._behind:
                self._evictions.on_gap()
        self._record(lambda: self.workload.on_ended(member))

    def _on_closed(self, gang: Gang) -> None:
        self._gangs_closed += _counts(gang)
        self._record(lambda: self.workload.on_closed(gang))

    def _on_unsupported(self, gang: Membership, why: str) -> None:
        self._refuse(gang.adapter.kinds[0], gang.source_key, why)

    def _refuse(self, kind: Kind, key: str, why: str) -> None:
        self._refusals.add(kind.name, key, [Finding(why)])

    def _record(self, write: Callable[[], None]) -> None:
        try:
            if self.is_recording:
                write()
        except OSError as error:
            # The workload stays as it was last saved.
            self.is_recording, self._recording_end = False, f"could not be written ({error})"


def _unreadable(kind: Kind, body: Object) -> FieldError | None:
    """What would stop a simulation of the whole cluster."""
    if kind is kinds.JOB:
        return next(iter(faults_in(kind, body, is_stored=True)), None)
    try:
        if kind in (kinds.POD_GROUP, kinds.QUEUE):
            parse(kind, body)
    except ValidationError as error:
        return field_errors_of(error)[0]
    return None


def _counts(gang: Gang) -> bool:
    """Not a PodGroup that is another scheduler's, or that a pod had for a moment."""
    return bool(gang.members or gang.job or gang.last_ended)


def _gap(since: float, until: float, why: str) -> Object:
    return {
        "from": format_time(since),
        "seconds": round(max(until - since, 0), 1),
        "why": why[:_LONGEST_TEXT],
    }
