"""The real core and the real Job controller in virtual time, with a cluster played around them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

from maar.api import keys, kinds
from maar.api.job import Job
from maar.api.kinds import Kind, Object, object_key
from maar.api.podgroup import GroupPhase, PodGroup
from maar.api.policy import Policy
from maar.api.quantity import amounts_of
from maar.api.times import format_duration, parse_time
from maar.operator.podgroup.plan import group_for, own_group_key
from maar.scheduler import decisions
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.waits import Blocker
from maar.webhooks.defaults import group_defaults
from maar.webhooks.rules.submission import leaf_faults, submission_faults
from maar.whatif.inputs.scenario import WORK_KINDS, Scenario
from maar.whatif.offline import configure
from maar.whatif.pod_defaults import PodDefaults, PodRefusedError
from maar.whatif.simulation.history import CAPACITY, Eviction, History, Step, Work
from maar.whatif.simulation.jobs import OVER, LiveJob
from maar.whatif.simulation.pods import Calendar, LivePod, Pods
from maar.whatif.snapshot import parse, put

# When nothing is left to arrive or to end, the scheduler's own timers get this long to act.
_QUIET_SECONDS = 24 * 3600
# Pods may be replaced this often each, and so many times more, while none arrives or succeeds.
_MOST_REPLACEMENTS = 20
_SPARE_REPLACEMENTS = 1000


class World:
    def __init__(
        self,
        scenario: Scenario,
        policy: Policy,
        *,
        run_seconds: float | None,
        plugins_dir: Path | None,
    ) -> None:
        """`run_seconds` is for pods that state no run time. With None, no pod ends at all."""
        snapshot, start = scenario.snapshot, scenario.start
        self.history = History(start, start, notes=list(scenario.notes))
        self._snapshot = snapshot
        self._run_seconds = run_seconds
        ground = {kind: each for kind, each in snapshot.objects.items() if kind not in WORK_KINDS}
        self._core = replace(snapshot, objects=ground).core(now=start, policy=policy)
        self.history.notes += configure(self._core, policy, plugins_dir)
        self._cluster = self._core.cluster
        self._calendar = Calendar(start)
        self._defaults = PodDefaults(snapshot)
        self._pods = Pods(
            self._cluster,
            self._calendar,
            self.history,
            default_run_seconds=run_seconds,
            on_change=self._on_pod,
        )
        self._jobs: dict[Work, LiveJob] = {}
        self._by_uid: dict[str, Work] = {}
        self._by_group: dict[str, Work] = {}
        self._due: dict[Work, None] = {}
        """Jobs for the controller to look at."""
        self._changed: dict[Work, None] = {}
        self._held_up: defaultdict[str, dict[Work, None]] = defaultdict(dict)
        """By namespace, the Jobs whose pods were refused."""
        self._replacements = 0
        self._ended = 0
        self._restore()
        self._expected = len(self.history.works)
        for at, kind, body in scenario.arrivals:
            self._expected += kind in (kinds.JOB, kinds.POD_GROUP)
            self._calendar.at(at, partial(self._arrive, kind, body))

    def run(
        self, *, seconds: float = math.inf, progress: Callable[[float], None] = lambda _: None
    ) -> History:
        history, calendar = self.history, self._calendar
        until, moment = history.start + seconds, history.start
        while moment <= until and not self._is_restless:
            self._cluster.now = moment = max(moment, calendar.now)
            calendar.advance(moment)
            self._settle()
            progress(self._ended / max(self._expected, len(history.works), 1))
            moment = min(calendar.next, self._core.next_alarm)
            if calendar.next == math.inf and moment > history.end + _QUIET_SECONDS:
                break
        if until < moment and until < math.inf and self._ended < self._expected:
            history.end = until
        self._refresh_reasons()
        history.notes += self._assumptions()
        return history

    def _settle(self) -> None:
        """Lets the controller and the scheduler do all that they would, with no time passing."""
        now = self._calendar.now
        while not self._is_restless:
            due, self._due = self._due, {}
            for work in due:
                self._reconcile(work)
            while (made := self._core.step(now)) is not None:
                for decision in made:
                    self._carry_out(decision)
            if not self._due:
                break
        for work in self._changed:
            self._note(work)
        self._changed.clear()

    def _refresh_reasons(self) -> None:
        """The core renews a sleeper's reason only in a spare moment."""
        for _ in self.history.works:
            if not self._core.has_stale_reasons:
                break
            self._core.refresh_a_reason()
            self._settle()

    @property
    def _is_restless(self) -> bool:
        return self._replacements > _SPARE_REPLACEMENTS + _MOST_REPLACEMENTS * len(
            self._pods.by_key
        )

    def _assumptions(self) -> Iterable[str]:
        if count := len(self._pods.defaulted):
            default = format_duration(self._run_seconds or 0)
            yield f"{count} of the jobs state no run time, and were given {default} (--run-time)."
        if count := len(self._defaults.assumed_claims):
            yield f"{count} of the claims are from no cluster, and were taken to suit every node."
        if self._is_restless:
            yield "Stopped early: pods were replaced over and over, and none of them succeeded."

    def _restore(self) -> None:
        for body in self._snapshot.of(kinds.NODE).values():
            self._count_node(body)
        for body in self._snapshot.of(kinds.JOB).values():
            job = Job.model_validate(body)
            if job.status.state.phase not in OVER and not job.metadata.deletion_timestamp:
                self._add_job(job, is_stored=True)
        for body in self._snapshot.of(kinds.POD_GROUP).values():
            group = PodGroup.model_validate(body)
            if group.status.phase is not GroupPhase.COMPLETED:
                self._add_group(group)
        for body in self._snapshot.of(kinds.POD).values():
            self._add_pod(body, self._pods.restore)
        for work in self.history.works:
            work.was_running = work.started is not None

    def _arrive(self, kind: Kind, body: Object) -> None:
        self._replacements, self.history.end = 0, self._calendar.now
        if kind is kinds.NODE:
            put(self._cluster, kind, body["metadata"]["name"], body)
            self._count_node(body)
        elif kind is kinds.JOB:
            self._add_job(Job.model_validate(body), is_stored=False)
        elif kind is kinds.POD_GROUP:
            self._add_group(self._admitted_group(body))
        else:
            self._add_pod(deepcopy(body), self._create_pod)

    def _count_node(self, body: Object) -> None:
        amounts = amounts_of(body["status"].get("allocatable"))
        self.history.count(CAPACITY, amounts, 1, self._calendar.now)

    def _add_work(self, kind: Kind, key: str, queue: str, created: str | None) -> Work:
        now = self._calendar.now
        arrived = parse_time(created) if created and now == self.history.start else now
        work = Work(kind.name, key, queue or keys.DEFAULT_QUEUE, min(arrived, now))
        self.history.works.append(work)
        self._changed[work] = None
        return work

    def _add_job(self, job: Job, *, is_stored: bool) -> None:
        spec, metadata = job.spec, job.metadata
        spec.queue = (
            self._queue_for(metadata.namespace, spec.queue) if not is_stored else spec.queue
        )
        work = self._add_work(kinds.JOB, job.key, spec.queue, metadata.creation_timestamp)
        work.size = spec.replicas
        if not is_stored and (refusal := next(iter(self._refusals(job)), None)):
            self._end(work, "Refused", refusal)
            return
        self._jobs[work] = LiveJob(job, work, is_stored=is_stored)
        self._by_uid[metadata.uid] = work
        self._due[work] = None

    def _refusals(self, job: Job) -> Iterable[str]:
        name, queues = job.spec.queue, self._cluster.queues.by_name
        queue = queues[name].resource if name in queues else None
        yield from map(str, submission_faults(name, queue, namespace=job.metadata.namespace))
        below = [
            key for key, each in queues.items() if each.resource and each.resource.parent == name
        ]
        yield from map(str, leaf_faults(name, below))
        if job.spec.scheduler_name not in self._snapshot.scheduler_names:
            yield f'it is for the scheduler "{job.spec.scheduler_name}" (see --scheduler-name)'

    def _queue_for(self, namespace: str, asked: str) -> str:
        """A namespace can name the queue of groups that ask for the default one."""
        metadata = self._snapshot.of(kinds.NAMESPACE).get(namespace, {}).get("metadata", {})
        preferred = metadata.get("annotations", {}).get(keys.QUEUE_NAME, "")
        patch = group_defaults({"spec": {"queue": asked}}, None, preferred)
        return str(patch[0]["value"]["queue"]) if patch else asked

    def _admitted_group(self, body: Object) -> PodGroup:
        group = PodGroup.model_validate(body)
        group.spec.queue = self._queue_for(group.metadata.namespace, group.spec.queue)
        return group

    def _add_group(self, group: PodGroup) -> None:
        owners = (self._by_uid.get(owner.uid) for owner in group.metadata.owner_references)
        if work := next(filter(None, owners), None):
            self._jobs[work].group = group
        elif work := self._by_group.get(group.key):
            work.queue = group.spec.queue
        else:
            created = group.metadata.creation_timestamp
            work = self._add_work(kinds.POD_GROUP, group.key, group.spec.queue, created)
        work.group, self._by_group[group.key] = group.key, work
        self._cluster.put_group(group.key, group)

    def _add_pod(self, body: Object, add: Callable[[Object, Work | None], None]) -> None:
        view = parse(kinds.POD, body)
        metadata = view.metadata
        work = self._by_uid.get(metadata.controller.uid) if metadata.controller else None
        if work is None and view.spec.scheduler_name in self._snapshot.scheduler_names:
            name = metadata.annotations.get(keys.GROUP_NAME)
            key = object_key(metadata.namespace, name) if name else own_group_key(view)
            if view.finished and key not in self._by_group:
                return
            if not name:
                joined = metadata.annotations | {keys.GROUP_NAME: kinds.split_key(key)[1]}
                body = body | {"metadata": body["metadata"] | {"annotations": joined}}
            if key not in self._by_group:
                self._add_group_of(key, body, is_automatic=not name)
            work = self._by_group[key]
            work.size += 1
        if work or (view.spec.node_name and not view.finished):
            add(body, work)

    def _add_group_of(self, key: str, pod: Object, *, is_automatic: bool) -> None:
        created = pod["metadata"].get("creationTimestamp")
        if is_automatic:
            group = self._admitted_group(group_for(parse(kinds.POD, pod), None, 1))
            group.metadata.creation_timestamp = created
            self._add_group(group)
        else:
            self._by_group[key] = self._add_work(kinds.POD_GROUP, key, "", created)
            self._by_group[key].group = key

    def _create_pod(self, body: Object, work: Work | None) -> None:
        try:
            self._defaults.fill(body)
            self._defaults.assume_storage(body)
            self._pods.create(body, work)
        except PodRefusedError as error:
            if work:
                work.obstacle = str(error)
                self._changed[work] = None

    def _on_pod(self, pod: LivePod) -> None:
        work, view = pod.work, pod.view
        if view.finished or pod.is_gone:
            self._due |= self._held_up.pop(view.metadata.namespace, {})
            self._replacements = 0 if view.status.phase == "Succeeded" else self._replacements + 1
        if work is None or work.outcome:
            return
        self._changed[work] = None
        if job := self._jobs.get(work):
            job.observe(pod)
            self._due[work] = None
        elif pod.is_gone and view.metadata.controller and not view.finished:
            self._pods.recreate(pod)

    def _reconcile(self, work: Work) -> None:
        if (job := self._jobs.get(work)) is None:
            return
        alarm = job.wake_at
        while job.reconcile(self._cluster, self._pods, self._defaults):
            if job.job.status.state.phase in OVER:
                break
        self._by_group[work.group] = work
        self._changed[work] = None
        state = job.job.status.state
        if state.phase in OVER:
            del self._jobs[work]
            self._end(work, str(state.phase), state.message)
            for pod in job.pods.values():
                self._pods.delete(pod)
            return
        if work.obstacle:
            self._held_up[job.job.metadata.namespace][work] = None
        if job.wake_at and job.wake_at != alarm:
            self._calendar.at(job.wake_at, lambda: self._due.update({work: None}))

    def _end(self, work: Work, outcome: str, message: str = "") -> None:
        work.outcome, work.message = outcome, message
        work.ended = self.history.end = self._calendar.now
        self._ended += 1

    def _carry_out(self, decision: decisions.Decision) -> None:
        match decision:
            case decisions.Admitted(gang) if gang.group:
                gang.group.status.phase = GroupPhase.INQUEUE
                self._due[self._by_group[gang.key]] = None
            case decisions.Placed(gang, placements):
                for pod, node in placements:
                    self._pods.bind(self._pods.by_key[pod.key], node.name)
                self._core.bound(gang)
            case decisions.Waiting(gang, _) if work := self._by_group.get(gang.key):
                self._changed[work] = None
                if work.running and work in self._jobs and self._jobs[work].has_policies:
                    self._due[work] = None
            case decisions.Evicted(gang, placements, victims):
                for pod, node in placements:
                    self._pods.nominate(self._pods.by_key[pod.key], node.name)
                self._evict(victims, self._by_group[gang.key])
            case decisions.Released(_, pods, why):
                self._evict(dict.fromkeys(pods, why), None)
            case decisions.Warned(kind, resource, message):
                self.history.notes.append(f"{kind.name} {resource.key}: {message}")

    def _evict(self, victims: dict[Pod, str], beneficiary: Work | None) -> None:
        now = self.history.end = self._calendar.now
        by_work: dict[Work, list[Pod]] = {}
        for pod in victims:
            if work := self._pods.by_key[pod.key].work:
                by_work.setdefault(work, []).append(pod)
        for work, pods in by_work.items():
            live = [self._pods.by_key[pod.key] for pod in pods]
            lost = sum(now - each.started for each in live if each.started is not None)
            names = sorted(each.view.metadata.name for each in live)
            self.history.evictions.append(
                Eviction(now, work, names, lost, beneficiary, victims[pods[0]])
            )
            for each in live:
                self._pods.delete(each, released=beneficiary is None)

    def _note(self, work: Work) -> None:
        gang = self._cluster.gangs.get(work.group)
        if work.kind != kinds.JOB.name and work.started is not None and not work.outcome:
            views = [pod.view for pod in gang.pods.values()] if gang and not work.running else None
            if views is not None and all(view.finished for view in views):
                phases = {view.status.phase for view in views}
                outcome = "Failed" if "Failed" in phases else "Completed" if phases else "Evicted"
                self._end(work, outcome)
        if work.outcome:
            return
        wait, now = gang.wait if gang else None, self._calendar.now
        if work.running:
            work.note(Step(now, work.running))
        elif work.obstacle and (wait is None or wait.blocker is Blocker.MEMBERS):
            work.note(Step(now, 0, "PodsRefused", work.obstacle))
        else:
            work.note(Step(now, 0, wait.blocker.value, wait.message) if wait else Step(now, 0))
