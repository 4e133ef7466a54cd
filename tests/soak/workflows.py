"""A CronJob, and one JobFlow after another, whose Jobs expire as soon as they end."""

import time
from collections import defaultdict
from contextlib import suppress

from maar.api import kinds
from maar.api.times import parse_time
from maar.kube.errors import ConflictError
from tests.soak.referee import follow
from tests.support import objects
from tests.support.waiting import wait_until
from tests.support.workflows import cron_job, flow, step, template

_TARGETS = {"a": (), "b": ("a",), "c": ("a",), "d": ("b", "c")}


class Workflows:
    """It has a namespace to itself, and its pods take no room from the gangs."""

    def __init__(self, kube, namespace):
        self.faults = []
        self.flows_done = 0
        self.is_busy = False
        self._kube, self._namespace = kube, namespace
        self._runs = defaultdict(set)
        """By name, the UIDs of the Jobs that were seen to have started."""
        tasks = [objects.task("w", 1, objects.template(run_time="1s"))]
        spec = {"tasks": tasks, "ttlSecondsAfterFinished": 0}
        for name in _TARGETS:
            kube.create(kinds.JOB_TEMPLATE, template(name, namespace, **spec))
        kube.create(kinds.CRON_JOB, cron_job("cron", "* * * * *", namespace, job=spec))

    @property
    def scheduled_runs(self):
        return sum(name.startswith("cron-") for name in list(self._runs))

    async def follow(self, client):
        def listed(jobs):
            for job in jobs:
                self.changed(job)

        await follow(client, kinds.JOB, self._namespace, listed, self.changed)

    def changed(self, job, *, deleted=False):
        if job.get("status", {}).get("state", {}).get("phase"):
            runs = self._runs[name := job["metadata"]["name"]]
            runs.add(job["metadata"]["uid"])
            if len(runs) > 1:
                self.faults.append(f"duplicated: Job {name} ran again")

    def step(self, *, accepting):
        name = f"flow-{self.flows_done}"
        key = f"{self._namespace}/{name}"
        found = self._kube.get(kinds.JOB_FLOW, key)
        state = (found or {}).get("status", {}).get("state", {})
        if state.get("phase") == "Failed":
            self.faults.append(f"lost: JobFlow {name} failed: {state}")
        elif state.get("phase") == "Succeed":
            self.flows_done, self.is_busy = self.flows_done + 1, False
            self._kube.delete(kinds.JOB_FLOW, key)
        elif not found and (accepting or self.is_busy):
            self.is_busy = True
            steps = (step(each, *targets) for each, targets in _TARGETS.items())
            with suppress(ConflictError):
                self._kube.create(kinds.JOB_FLOW, flow(name, *steps, namespace=self._namespace))

    def finish(self, has_failed, *, timeout):
        try:
            wait_until(
                lambda: has_failed() or (not self.is_busy and self._is_on_schedule()),
                timeout=timeout,
            )
        except AssertionError:
            self.faults.append("lost: a JobFlow never finished, or the CronJob has stopped")
        self._kube.delete(kinds.CRON_JOB, f"{self._namespace}/cron")

    def _is_on_schedule(self):
        """Whether the CronJob has made the Job of this minute, if it was there at its start."""
        cron = self._kube.get(kinds.CRON_JOB, f"{self._namespace}/cron")
        last = cron.get("status", {}).get("lastScheduleTime", cron["metadata"]["creationTimestamp"])
        return parse_time(last) // 60 == time.time() // 60
