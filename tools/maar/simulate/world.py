"""The real core and the real Job controller in virtual time, with a cluster played around them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object
from maar.api.podgroup import GroupPhase
from maar.api.times import format_duration
from maar.pods import evictions
from maar.scheduler import decisions
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.suspicion import describe
from maar.scheduler.effects import FEW_STALE, Effects
from maar.scheduler.framework.interfaces import HookError
from maar.scheduler.placement.placer import Placer
from maar.simulate.calendar import Calendar
from maar.simulate.inputs.scenario import WORK_KINDS, Scenario
from maar.simulate.pods import LivePod
from maar.simulate.recording import Eviction, Recording, Work
from maar.simulate.spans import spans_of
from maar.simulate.usage import Usage
from maar.simulate.workflows import SimulatedWorkflows
from maar.simulate.workload import SimulatedWorkload
from maar.snapshot.offline import configure
from maar.snapshot.omissions import Omission
from maar.snapshot.snapshot import put

# When nothing is left to arrive or to end, the scheduler's own timers get this long to act.
_QUIET_SECONDS = 24 * 3600
# Cycles that only bring a reason up to date: so many, and one more for every so many jobs.
_SPARE_RENEWALS, _JOBS_A_RENEWAL = 250, 10
_FAILED_HOOKS = "the hooks that failed here"


class World(Effects):
    def __init__(
        self, scenario: Scenario, *, run_seconds: float | None, plugins_dir: Path | None
    ) -> None:
        """`run_seconds` is for pods that state no run time. With None, no pod ends at all."""
        snapshot, start = scenario.snapshot, scenario.start
        self._run_seconds = run_seconds
        self._recording = Recording(
            start, start, notes=list(scenario.notes), left_out=list(scenario.left_out)
        )
        self._calendar = Calendar(start)
        ground = {kind: each for kind, each in snapshot.objects.items() if kind not in WORK_KINDS}
        self.scheduler = replace(snapshot, objects=ground).scheduler(now=start)
        self._recording.left_out += configure(
            self.scheduler, snapshot, plugins_dir, on_failure=self._on_hook_failure
        )
        cache = self.scheduler.cache
        cache.node_failures.on_suspect = lambda *what: self._recording.notes.append(
            f"{describe(*what)}."
        )
        self._usage = Usage(cache, self._recording)
        self._usage.count_nodes(start)
        self._has_new_nodes = False
        self._placer = Placer(cache, self.scheduler.framework)
        self._grown: dict[Gang, None] = {}
        self._workload = SimulatedWorkload(
            snapshot, cache, self._calendar, self._recording, self._usage, run_seconds=run_seconds
        )
        self._pods = self._workload.pods
        self._workflows = SimulatedWorkflows(snapshot, self._workload, self._calendar)
        self._to_arrive = len(scenario.arrivals)
        for at, kind, body in scenario.arrivals:
            self._calendar.at(at, partial(self._arrive, kind, body))

    def run(
        self, *, seconds: float = math.inf, progress: Callable[[float], None] = lambda _: None
    ) -> Recording:
        recording, calendar, workload = self._recording, self._calendar, self._workload
        until, moment = recording.start + seconds, recording.start
        self._workflows.run_for(seconds)
        while moment <= until and not workload.is_looping:
            self.scheduler.cache.now = moment = max(moment, calendar.now)
            calendar.advance(moment)
            self._settle(most_stale=self._most_stale())
            progress(workload.ended / max(len(recording.works) + self._to_arrive, 1))
            moment = min(calendar.next, self.scheduler.next_timer)
            is_quiet = calendar.next == math.inf and moment > self._quiet_from() + _QUIET_SECONDS
            if is_quiet and (moment == math.inf or not self._awaits_a_time()):
                break
        is_unfinished = self._to_arrive or workload.ended < len(recording.works)
        if until < moment and is_unfinished:
            recording.end = until
        self._settle(most_stale=math.inf)
        recording.notes += self._assumptions()
        recording.notes += self._workflows.notes()
        if count := len(self._pods.assumed_claims):
            part = f"the volume rules for {count} of the claims"
            why = "they are from no cluster, and were taken to suit every node"
            recording.left_out.append(Omission(part, why))
        return recording

    def _awaits_a_time(self) -> bool:
        """A deadline, or the end of a NodeReservation, may be days away."""
        cache = self.scheduler.cache
        moments = cache.time_limits.deadlines.next, cache.node_reservations.next_timer
        return min(moments) < math.inf and self._workload.ended < len(self._recording.works)

    def _quiet_from(self) -> float:
        """Work that waits for a budget is given its next period."""
        end, queues = self._recording.end, self.scheduler.cache.queues.by_name.values()
        budgets = (each.account.budget for each in queues if each.account.exhausted)
        return max((each.period.around(end)[1] for each in budgets), default=end)

    def _most_stale(self) -> int:
        """A real scheduler renews reasons in its spare time, and a long simulation has little."""
        allowed = _SPARE_RENEWALS + self._workload.ended // _JOBS_A_RENEWAL
        return FEW_STALE if self.scheduler.stale_retries < allowed else 0

    def _settle(self, *, most_stale: float) -> None:
        """Lets the controller and the scheduler do all that they would, with no time passing."""
        if self._has_new_nodes:
            self._has_new_nodes = False
            self._usage.count_nodes(self._calendar.now)
        while not self._workload.is_looping:
            self._workload.reconcile_due_jobs()
            if self._workflows.reconcile_due():
                continue
            while self.step(self._calendar.now, most_stale=most_stale):
                pass
            if not (self._pods.resource_claims.release_abandoned() or self._workload.has_due_jobs):
                break
        self._workload.record()
        self._record_spans()

    def _record_spans(self) -> None:
        grown, self._grown = self._grown, {}
        for gang in grown if self.scheduler.cache.network.tiers else ():
            work = self._workload.by_group.get(gang.key)
            # One pod lies in one domain wherever it goes.
            if work and len(gang.placed) >= max(work.spanning_pods, 2):
                work.spans, work.spanning_pods = spans_of(self._placer, gang), len(gang.placed)

    def _assumptions(self) -> Iterable[str]:
        if count := len(self._pods.defaulted):
            default = format_duration(self._run_seconds or 0)
            yield f"{count} of the jobs state no run time, and were given {default} (--run-time)."
        for each in self.scheduler.framework.hosted:
            yield f"The {each} ran from this machine's copy, which may differ from the scheduler's."
        if count := self._pods.stuck:
            yield f"{count} of the pods cannot start or are on a node that is down, and stay so."
        if self._workload.is_looping:
            yield "Stopped early: pods were replaced over and over, and none of them succeeded."

    def _on_hook_failure(self, error: HookError) -> None:
        """It may lack something here that it has in the scheduler's pod."""
        left_out = self._recording.left_out
        if all(each.part != _FAILED_HOOKS for each in left_out):
            left_out.append(Omission(_FAILED_HOOKS, f"first, {error}"))

    def _arrive(self, kind: Kind, body: Object) -> None:
        self._to_arrive -= 1
        self._recording.end = self._calendar.now
        if kind is kinds.NODE:
            put(self.scheduler.cache, kind, body["metadata"]["name"], body)
            self._has_new_nodes = True
        else:
            self._workload.submit(kind, body)

    def admit(self, decision: decisions.Admitted) -> None:
        if group := decision.gang.group:
            group.status.phase = GroupPhase.INQUEUE
            self._workload.on_admitted(decision.gang.key)

    def bind(self, decision: decisions.Placed) -> None:
        for placement in decision.placements:
            self._pods.bind(placement)
        self.scheduler.bound(decision.gang)
        self._grown[decision.gang] = None

    def evict(self, decision: decisions.Evicted) -> None:
        for pod, node, *_ in decision.placements:
            self._pods.nominate(self._pods.by_key[pod.key], node.name)
        is_revoked = isinstance(decision, decisions.Revoked)
        beneficiary = None if is_revoked else self._workload.by_group[decision.gang.key]
        self._evict(decision.victims, beneficiary, is_release=False)

    def release(self, decision: decisions.Released) -> None:
        if isinstance(decision, decisions.Stopped):
            self._stop(decision)
        else:
            self._evict(dict.fromkeys(decision.pods, decision.why), None, is_release=True)

    def _stop(self, decision: decisions.Stopped) -> None:
        """A gang that reaches its limit is not run again, as it would only reach it again."""
        now = self._recording.end = self._calendar.now
        pods = {self._pods.by_key[p.key]: grace for p, grace in decision.grace_seconds.items()}
        running = [pod for pod in pods if not pod.view.metadata.deletion_timestamp]
        is_expired, reasons = isinstance(decision, decisions.Expired), evictions.EvictionReason
        reason = reasons.TIME_LIMIT if is_expired else reasons.NODE_RESERVATION
        if running and (work := running[0].work):
            if is_expired:
                work.message = decision.why
            else:
                self._note_eviction(work, running, None, decision.why)
        marks = {keys.EVICTED: evictions.Eviction(now, reason, decision.why).encode()}
        for pod in running:
            pod.was_evicted = not is_expired
            self._pods.delete(pod, marks=marks, grace_seconds=pods[pod])

    def _note_eviction(
        self, work: Work, pods: list[LivePod], beneficiary: Work | None, message: str
    ) -> None:
        now = self._calendar.now
        lost = sum(now - pod.started for pod in pods if pod.started is not None)
        names = sorted(pod.view.metadata.name for pod in pods)
        self._recording.evictions.append(Eviction(now, work, names, lost, beneficiary, message))

    def announce(self, decision: decisions.Notice) -> None:
        match decision:
            case decisions.Waiting(gang) | decisions.StuckChanged(gang):
                self._workload.on_new_reason(gang.key)
            case decisions.Faulted(_, HookError() as error):
                self._on_hook_failure(error)
            case decisions.Warned(kind, resource, message):
                self._recording.notes.append(f"{kind.name} {resource.key}: {message}")

    def _evict(
        self, victims: dict[Pod, str], beneficiary: Work | None, *, is_release: bool
    ) -> None:
        now = self._recording.end = self._calendar.now
        by_work: defaultdict[Work, list[LivePod]] = defaultdict(list)
        messages: dict[Work, str] = {}
        for victim, message in victims.items():
            pod = self._pods.by_key[victim.key]
            if pod.work:
                by_work[pod.work].append(pod)
                messages.setdefault(pod.work, message)
        for work, pods in by_work.items():
            self._note_eviction(work, pods, beneficiary, messages[work])
            mark = evictions.Eviction(now, evictions.EvictionReason.PREEMPTED, messages[work])
            marks = {keys.RELEASED: "true"} if is_release else {keys.EVICTED: mark.encode()}
            for pod in pods:
                pod.was_evicted = True
                self._pods.delete(pod, marks=marks)
