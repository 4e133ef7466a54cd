"""Jobs that behave like distributed training: no member ends unless all are running."""

import random
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from maar.api import kinds
from maar.runtime.errors import ApiError, ConflictError
from tests.support import objects

# Together they ask for about twice the cluster's CPUs, so that gangs always compete.
_JOBS_AT_ONCE = 6
_RUN_SECONDS = 3
_SPLIT_SECONDS = 180
_RESTART = [{"event": "PodFailed", "action": "RestartJob"}]


@dataclass
class _Job:
    name: str
    size: int
    cpus: int
    retries: int
    """One member fails in each attempt but the last."""
    submitted: bool = False
    completed: bool = False
    whole_since: dict[str, float] = field(default_factory=dict)
    split_since: float | None = None


class Workload:
    """While any gang is split nothing ends, so no luck with freed room can mend it."""

    def __init__(self, kube, namespace, referee, *, seed):
        self.faults = []
        self.open = {}
        self.completed = 0
        self.longest_split_seconds = 0
        self.accepting = True
        self._kube, self._namespace, self._referee = kube, namespace, referee
        self._random = random.Random(seed)
        self._numbers = count()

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
        members = defaultdict(list)
        for member in self._referee.members.values():
            if member.node and not member.leaving:
                members[member.job].append(member)
        splits = [self._is_split(job, members[name]) for name, job in self.open.items()]
        for job in self.open.values():
            self._run(job, members[job.name], may_end=not any(splits))
        self._collect()
        while self.accepting and len(self.open) < _JOBS_AT_ONCE:
            name, choice = f"job-{next(self._numbers)}", self._random.choice
            self.open[name] = _Job(
                name, choice((2, 3, 4, 6)), choice((8, 12, 16)), choice((0, 0, 1))
            )
        for job in self.open.values():
            self._submit(job)

    def _is_split(self, job, members):
        if job.completed or len(members) in (0, job.size):
            job.split_since = None
            return False
        job.split_since = job.split_since or time.monotonic()
        seconds = time.monotonic() - job.split_since
        self.longest_split_seconds = max(self.longest_split_seconds, seconds)
        if seconds > _SPLIT_SECONDS:
            self.faults.append(f"split: {job.name} holds {len(members)} of {job.size} places")
        return True

    def _run(self, job, members, *, may_end):
        if len(members) < job.size or any(each.phase == "Pending" for each in members):
            return
        attempts = {each.attempt for each in members}
        if len(attempts) > 1:
            self.faults.append(f"split: {job.name} runs pods of the attempts {attempts}")
        attempt = attempts.pop()
        since = job.whole_since.setdefault(attempt, time.monotonic())
        if may_end and time.monotonic() - since > _RUN_SECONDS:
            if int(attempt) < job.retries:
                self._end(min(members, key=lambda each: each.key), "Failed")
            else:
                for member in members:
                    self._end(member, "Succeeded")

    def _end(self, member, phase):
        if member.phase == "Running":
            patch = {"metadata": {"uid": member.uid}, "status": {"phase": phase}}
            self._kube.patch(kinds.POD, member.key, patch, subresource="status")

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
                if outcome != ("Completed", job.size, job.retries):
                    self.faults.append(f"lost: {job} ended as {status}")
                job.completed = True
                self._kube.delete(kinds.JOB, f"{self._namespace}/{name}")

    def _submit(self, job):
        if not job.submitted:
            tasks = [objects.task(replicas=job.size, pod_template=objects.template(cpu=job.cpus))]
            body = objects.job(job.name, self._namespace, tasks=tasks, policies=_RESTART)
            with suppress(ConflictError):
                self._kube.create(kinds.JOB, body)
            job.submitted = True
