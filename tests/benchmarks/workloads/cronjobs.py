"""CronJobs that are all due in the same minute, with one leader and across a change of leader."""

import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil

from maar.api import kinds
from maar.local.cluster import LocalCluster
from tests.soak.stage import staged
from tests.support.waiting import stays, wait_until
from tests.support.workflows import cron_job

_IDLE_SECONDS = 10
_LONGEST_SECONDS = 900
# Each CronJob passes admission, with a dry run of its pod, before any is due.
_SECONDS_TO_CREATE_ONE = 0.06


@dataclass(frozen=True)
class Burst:
    """In the place of a Race: the rival is the same operator without CronJobs."""

    title: str
    count: int

    def run(self, tools, directory, *, only=None, runs=1):
        for run in range(runs):
            for is_killed in (False, True):
                # With no nodes the Jobs wait, and only the controllers are measured.
                folder = directory / f"{run}-{is_killed}"
                with LocalCluster(folder, tools, nodes=0) as cluster, staged(cluster) as stage:
                    figures = _fire(stage, self.count, is_killed=is_killed)
                print("  The leader is killed in the burst" if is_killed else "  One leader")
                for heading, figure in figures.items():
                    print(f"    {heading:48}{figure:9,.2f}", flush=True)


def race(scale):
    count = ceil(1000 * scale)
    return Burst(f"{count:,} CronJobs that are due in the same minute", count)


def _fire(stage, count, *, is_killed):
    kube, leader = stage.kube, stage.wait_for_leader("operator")
    stage.wait_for_standbys()
    figures = {"idle CPU of the operator without them, %": _idle(leader.process("operator"))}
    due = ceil((time.time() + count * _SECONDS_TO_CREATE_ONE + 2 * _IDLE_SECONDS) / 60) * 60
    at = datetime.fromtimestamp(due, UTC)
    names = [f"cron-{index:04}" for index in range(count)]
    kube.create_all(kinds.CRON_JOB, (cron_job(n, f"{at.minute} {at.hour} * * *") for n in names))
    time.sleep(max(due - time.time() - _IDLE_SECONDS - 1, 0))
    figures["  with them, %"] = _idle(leader.process("operator"))
    assert time.time() < due, "the CronJobs took too long to create"

    operator = leader.process("operator")
    cpu_before = sum(operator.cpu_times()[:2])

    def made():
        # A list of them all, many times a second, would slow what is measured.
        return kube.get(kinds.JOB, f"default/{names[count // 3]}-{due // 60}")

    if is_killed:
        wait_until(made, timeout=_LONGEST_SECONDS)
        leader.process("operator").kill()
        figures["Jobs when it was killed"] = len(kube.list(kinds.JOB))
    else:
        time.sleep(max(due - time.time(), 0))

    def are_all_recorded():
        time.sleep(1)
        return all(each.get("status", {}).get("active") for each in kube.list(kinds.CRON_JOB))

    wait_until(are_all_recorded, timeout=_LONGEST_SECONDS)
    figures["from the minute until each has its Job, s"] = time.time() - due
    if not is_killed:
        cpu = sum(operator.cpu_times()[:2]) - cpu_before
        figures["CPU of the operator for each, with its Job, ms"] = cpu / count * 1000

    def jobs_by_owner():
        return Counter(j["metadata"]["ownerReferences"][0]["name"] for j in kube.list(kinds.JOB))

    stays(lambda: jobs_by_owner() == Counter(names), seconds=3)
    figures["Jobs for each CronJob"] = jobs_by_owner().total() / count
    return figures


def _idle(process):
    before = sum(process.cpu_times()[:2])
    time.sleep(_IDLE_SECONDS)
    return (sum(process.cpu_times()[:2]) - before) / _IDLE_SECONDS * 100
