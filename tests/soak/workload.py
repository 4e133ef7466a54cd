"""Jobs that behave like distributed training: no member ends unless all are running."""

import random
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from maar.api import keys, kinds
from maar.api.times import parse_time
from maar.jobs.attempts import FAILED
from maar.kube.errors import ApiError, ConflictError
from maar.operator.job.planning.record import Record
from tests.support import devices, objects
from tests.support.claims import RESOURCE

# Together they ask for about twice the cluster's CPUs, so that gangs always compete.
_JOBS_AT_ONCE = 6
_RUN_SECONDS = 3
_RESTART = [{"event": "PodFailed", "action": "RestartJob"}]
_LOST, _STUCK = "Evicted", "ErrImagePull"
_MISHAPS = (None, None, None, _LOST, None, None, _STUCK)
"""Jobs get these in turn."""
_TIME_LIMIT_SECONDS = 15
_OVERRUNS_EVERY = 7
_DEVICES_PER_NODE = 2
_CLAIMS = (None, "template", "extended")


@dataclass
class _Job:
    name: str
    size: int
    cpus: int
    retries: int
    """One member fails in each attempt but the last."""
    mishap: str | None = None
    """One member is lost once all run, or cannot start until the others have been released."""
    claims: str | None = None
    """How each member asks for a device."""
    overruns: bool = False
    """It never ends by itself, and has a time limit."""
    has_run: bool = False
    """Some members have run beside the one that cannot start."""
    is_mishap_over: bool = False
    submitted: bool = False
    completed: bool = False
    whole_since: dict[str, float] = field(default_factory=dict)
    failed_on: dict[str, str] = field(default_factory=dict)
    """By attempt, the node of the member that was made to fail."""


class Workload:
    """While any gang is split nothing ends, so no luck with freed room can mend it.

    It also gives their steps to the `others`, which have Jobs of their own.
    """

    def __init__(self, kube, namespace, referee, others, *, nodes, seed, has_claims):
        self.faults = []
        self.open = {}
        self.completed = 0
        self.accepting = True
        self._kube, self._namespace, self._referee = kube, namespace, referee
        self._others = others
        self._random = random.Random(seed)
        self._numbers = count()
        self._has_claims = has_claims
        if has_claims:
            kube.apply(kinds.DEVICE_CLASS, devices.device_class(extendedResourceName=RESOURCE))
            for node in nodes:
                kube.apply(kinds.RESOURCE_SLICE, devices.resource_slice(node, _DEVICES_PER_NODE))
            template = devices.claim_template("gpu", namespace=namespace)
            kube.create(kinds.RESOURCE_CLAIM_TEMPLATE, template)

    @contextmanager
    def running(self):
        stop = threading.Event()

        def run():
            while not stop.wait(0.5):
                try:
                    self._step()
                except ApiError:
                    continue
                except Exception as error:
                    self.faults.append(f"the workload itself failed: {error!r}")
                    raise

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _step(self):
        self._referee.judge_idle_claims()
        judge = self._referee.judge_split
        splits = [judge(job.name, job.size) for job in self.open.values() if not job.completed]
        for job in self.open.values():
            pods = self._referee.members_of(job.name)
            members = [each for each in pods if each.holds_its_place]
            stuck = [each for each in pods if each.stuck and each.node and not each.leaving]
            self._free(job, stuck, members)
            self._run(job, members, may_end=not any(splits))
        self._collect()
        while self.accepting and len(self.open) < _JOBS_AT_ONCE:
            number, choice = next(self._numbers), self._random.choice
            mishap = _MISHAPS[number % len(_MISHAPS)]
            size, cpus, retries = choice((2, 3, 4, 6)), choice((8, 12, 16)), choice((0, 0, 1))
            claims = _CLAIMS[number % len(_CLAIMS)] if self._has_claims else None
            name = f"{claims or 'job'}-{number}"
            self.open[name] = _Job(name, size, cpus, 0 if mishap else retries, mishap, claims)
            self.open[name].overruns = number % _OVERRUNS_EVERY == 1
        for job in self.open.values():
            self._submit(job)
        for other in self._others:
            other.step(accepting=self.accepting)

    def _run(self, job, members, *, may_end):
        if len(members) < job.size or any(each.phase == "Pending" for each in members):
            return
        attempts = {each.attempt for each in members}
        if len(attempts) > 1:
            self.faults.append(f"split: {job.name} runs pods of the attempts {attempts}")
        attempt = attempts.pop()
        since = job.whole_since.setdefault(attempt, time.monotonic())
        if may_end and not job.overruns and time.monotonic() - since > _RUN_SECONDS:
            if job.mishap == _LOST and not job.is_mishap_over:
                self._annotate(members[0], _LOST)
                job.is_mishap_over = True
            elif int(attempt) < job.retries:
                first = min(members, key=lambda each: each.key)
                job.failed_on[attempt] = first.node
                end(self._kube, first, "Failed")
            else:
                for member in members:
                    end(self._kube, member, "Succeeded")

    def _free(self, job, stuck, others):
        job.has_run |= bool(stuck and others)
        job.is_mishap_over |= job.has_run and not others
        for member in stuck if job.is_mishap_over else ():
            self._annotate(member, None)

    def _annotate(self, member, failure):
        metadata = {"uid": member.uid, "annotations": {keys.SIMULATED_FAILURE: failure}}
        self._kube.patch(kinds.POD, member.key, {"metadata": metadata})

    def _collect(self):
        listed = self._kube.list(kinds.JOB, self._namespace)
        bodies = {body["metadata"]["name"]: body for body in listed}
        for name, job in list(self.open.items()):
            status = bodies.get(name, {}).get("status", {})
            phase = status.get("state", {}).get("phase")
            if name not in bodies and job.submitted:
                del self.open[name]
                if job.completed:
                    self.completed += 1
                else:
                    self.faults.append(f"lost: {name} is gone")
            elif phase in ("Completed", "Failed", "Aborted", "Terminated"):
                outcome = (phase, status.get("succeeded"), status.get("retryCount", 0))
                if job.overruns:
                    self._judge_overrun(job, bodies[name])
                elif outcome != ("Completed", job.size, job.retries):
                    self.faults.append(f"lost: {job} ended as {status}")
                self._judge_failed_nodes(job, status)
                job.completed = True
                self._kube.delete(kinds.JOB, f"{self._namespace}/{name}")

    def _judge_failed_nodes(self, job, status):
        failures = Record.parse(status.get("controlledResources", {})).failures
        recorded = [each.node for each in failures if each.cause == FAILED]
        # A pod that fails after a peer was released blames no node.
        is_excused = not recorded and self._referee.released
        if recorded != list(job.failed_on.values()) and not is_excused:
            self.faults.append(f"misblamed: {job} has the failures {failures}")

    def _judge_overrun(self, job, body):
        state = body["status"]["state"]
        ended, deadline = state["lastTransitionTime"], self._referee.deadlines.get(job.name, "")
        lived = parse_time(ended) - parse_time(body["metadata"]["creationTimestamp"])
        if state.get("reason") != "TimeLimit" or ended < deadline or lived < _TIME_LIMIT_SECONDS:
            self.faults.append(f"lost: {job}, with the deadline {deadline}, ended as {state}")

    def _submit(self, job):
        if not job.submitted:
            stuck = int(job.mishap == _STUCK)
            tasks = [objects.task("worker", job.size - stuck, _template(job))]
            if stuck:
                pod = _template(job, annotations={keys.SIMULATED_FAILURE: _STUCK})
                tasks.append(objects.task("late", 1, pod))
            policies = [] if job.mishap == _LOST else _RESTART
            body = objects.job(job.name, self._namespace, tasks=tasks, policies=policies)
            if job.overruns:
                body["metadata"]["annotations"] = {keys.TIME_LIMIT: f"{_TIME_LIMIT_SECONDS}s"}
            with suppress(ConflictError):
                self._kube.create(kinds.JOB, body)
            job.submitted = True


def end(kube, member, phase):
    if member.phase == "Running":
        patch = {"metadata": {"uid": member.uid}, "status": {"phase": phase}}
        kube.patch(kinds.POD, member.key, patch, subresource="status")


def _template(job, **options):
    options |= devices.from_template("gpu") if job.claims == "template" else {}
    template = objects.template(cpu=job.cpus, **options)
    if job.claims == "extended":
        template["spec"]["containers"][0]["resources"]["limits"][RESOURCE] = "1"
    return template
