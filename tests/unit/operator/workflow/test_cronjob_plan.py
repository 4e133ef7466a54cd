"""What a CronJob needs next."""

import random
from collections import Counter

import pytest

from maar.api import keys
from maar.api.cronjob import CronJob
from maar.api.times import format_time
from maar.operator.workflow.planning import cronjob
from maar.operator.workflow.planning.writes import Observed, Refusal
from tests.support.workflows import cron_job, in_phase, stored_job

START = 1_800_000_000
HOUR = 3600


class World:
    def __init__(self, schedule="@hourly", **spec):
        body = cron_job("c", schedule, **spec)
        body["metadata"] |= {"uid": "c", "creationTimestamp": format_time(START)}
        self.cron, self.jobs, self.refusals = CronJob.model_validate(body), {}, {}

    def plan(self, after):
        return cronjob.plan(self.cron, Observed(self.jobs, self.refusals), START + after)

    def writes(self, after):
        """Makes one pass, and pauses after each write."""
        plan = self.plan(after)
        self.cron = self.cron.model_copy(update={"status": plan.status or self.cron.status})
        yield
        for job in plan.delete_jobs + plan.replace_jobs:
            del self.jobs[job.metadata.name]
            yield
        for body in plan.create_jobs.values():
            self.jobs[body["metadata"]["name"]] = stored_job(body, START + after)
            yield

    def at(self, after):
        """Returns the hours whose Jobs exist."""
        for _ in range(2):
            list(self.writes(after))
        return [(int(name[2:]) * 60 - START) // HOUR for name in sorted(self.jobs)]

    def end(self, phase, after):
        name = max(self.jobs)
        self.jobs[name] = in_phase(self.jobs[name], phase, START + after)


def test_it_sleeps_until_it_is_due():
    plan = World().plan(HOUR - 1)
    assert (plan.acts, plan.status, plan.wake_at) == (False, None, START + HOUR)


def test_its_job_is_named_and_marked_as_volcanos():
    world = World(timeZone="Asia/Tokyo")
    world.cron.spec.job_template.metadata.labels = {"team": "a"}
    (job,) = world.plan(HOUR).create_jobs.values()
    assert job["metadata"] == {
        "name": "c-30000060",
        "namespace": "default",
        "labels": {"team": "a"},
        "annotations": {keys.SCHEDULED_TIME: "2027-01-15T18:00:00+09:00"},
        "ownerReferences": [world.cron.as_controller()],
    }


@pytest.mark.parametrize(
    ("policy", "phase", "hours", "reason"),
    [
        ("Allow", "Running", [1, 2], ""),
        ("Replace", "Running", [2], ""),
        ("Replace", "Completed", [1, 2], ""),
        ("Forbid", "Running", [1], "JobAlreadyActive"),
        ("Forbid", "Failed", [1, 2], ""),
        ("Forbid", "Aborted", [1, 2], ""),
    ],
)
def test_concurrency(policy, phase, hours, reason):
    world = World(concurrencyPolicy=policy)
    world.at(HOUR)
    world.end(phase, HOUR + 1)
    assert (world.at(2 * HOUR), world.cron.status.reason) == (hours, reason)


@pytest.mark.parametrize(("deadline", "hours"), [(None, [1, 2]), (600, [1, 2]), (599, [1])])
def test_a_forbidden_run_starts_late_within_its_deadline(deadline, hours):
    world = World(concurrencyPolicy="Forbid", startingDeadlineSeconds=deadline)
    world.at(HOUR)
    world.end("Completed", 2 * HOUR + 600)
    assert world.at(2 * HOUR + 600) == hours
    assert world.cron.status.reason == ("" if 2 in hours else "MissSchedule")
    assert world.cron.status.last_successful_time == format_time(START + 2 * HOUR + 600)


@pytest.mark.parametrize(("missed", "notices"), [(100, []), (100_000, ["TooManyMissedTimes"])])
def test_of_the_missed_times_only_the_latest_runs(missed, notices):
    world = World()
    assert [each.reason for each in world.plan(missed * HOUR + 5).notices] == notices
    assert world.at(missed * HOUR + 5) == [missed]


def test_history_is_kept_by_outcome_also_while_suspended():
    world = World(successfulJobsHistoryLimit=9, failedJobsHistoryLimit=9)
    for hour, phase in enumerate("Completed Terminated Completed Failed Running".split(), 1):
        world.at(hour * HOUR)
        world.end(phase, hour * HOUR)
    spec = world.cron.spec
    spec.suspend, spec.successful_jobs_history_limit, spec.failed_jobs_history_limit = True, 1, 1
    assert world.at(9 * HOUR) == [3, 4, 5]
    assert [each.name for each in world.cron.status.active] == [max(world.jobs)]
    assert world.plan(9 * HOUR).wake_at is None


def test_a_refused_job_is_tried_again_after_a_pause_or_an_edit():
    world = World()
    (job,) = world.plan(HOUR).create_jobs.values()
    world.refusals[""] = Refusal.of(job, "the queue is closed", None, START + HOUR)
    plan = world.plan(HOUR + 1)
    assert (plan.acts, plan.status.reason, plan.wake_at) == (
        False,
        "FailedCreate",
        START + HOUR + 2,
    )
    assert world.plan(HOUR + 2).create_jobs
    world.cron.spec.job_template.spec.queue = "other"
    assert world.plan(HOUR + 1).create_jobs


def test_a_stored_schedule_that_is_wrong_says_so():
    plan = World("soon").plan(HOUR)
    assert (plan.acts, plan.status.reason) == (False, "InvalidSchedule")


@pytest.mark.parametrize("seed", range(30))
def test_each_time_runs_one_job_whatever_is_deleted_or_cut_short(seed):
    dice, runs = random.Random(seed), Counter()
    world = World(successfulJobsHistoryLimit=dice.choice([0, 3]))

    def start_jobs(after):
        for name, job in world.jobs.items():
            if not job.status.state.phase and cronjob.has_recorded_start(world.cron, job):
                world.jobs[name] = in_phase(job, dice.choice(["Running", "Completed"]), after)
                runs[name] += 1

    for hour in range(1, 7):
        for after in sorted(dice.sample(range(hour * HOUR, (hour + 1) * HOUR - 1), 8)):
            list(zip(range(dice.randrange(4)), world.writes(after), strict=False))
            start_jobs(START + after)
            if world.jobs and dice.random() < 0.4:
                del world.jobs[dice.choice(sorted(world.jobs))]
        world.at(after)
        start_jobs(START + after)
    assert set(runs.values()) == {1}
    assert world.cron.status.last_schedule_time == format_time(START + 6 * HOUR)
    assert sorted(runs) == [f"c-{(START + hour * HOUR) // 60}" for hour in range(1, 7)]
