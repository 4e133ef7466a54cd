"""CronJobs and JobFlows in `maar simulate`, and in a snapshot."""

import json

import pytest

from maar.api import keys, kinds
from maar.simulate.export import manifests_of
from tests.support import workflows
from tests.support.simulating import NOW, maar, node, simulate, snapshot_of, typed
from tests.support.workflows import job_spec, step


def cron_job(schedule, run_time="10m", **spec):
    body = workflows.cron_job("c", schedule, job=job_spec(run_time=run_time), **spec)
    return typed(kinds.CRON_JOB, body)


def templates(names, **options):
    options = {"run_time": "100s"} | options
    return [typed(kinds.JOB_TEMPLATE, workflows.template(each, **options)) for each in names]


def flow(*steps):
    return typed(kinds.JOB_FLOW, workflows.flow("f", *steps))


def runs(report):
    return [(job["started"], job["ended"], job["state"]) for job in report["jobs"].values()]


def test_steps_follow_their_targets_from_the_flows_arrival():
    wide = {"tasks": [{"name": "w", "replicas": 4}]}
    body = flow(step("a"), step("b", "a", patch=wide), step("c", "a"), step("d", "b", "c"))
    body["metadata"]["annotations"] = {keys.SIMULATED_ARRIVAL: "50s"}
    report = simulate(node(), body, *templates("abcd"))
    started = {name: job["started"] for name, job in report["jobs"].items()}
    assert started == {"f-a": 50, "f-b": 150, "f-c": 250, "f-d": 350}
    assert (report["states"], report["notes"]) == ({"Completed": 4}, [])


@pytest.mark.parametrize(
    ("first", "words"),
    [
        (templates("a", exit_code=1), "Job f-a failed"),
        (templates("a", queue="none"), 'queue "none" does not exist'),
        ([], "JobTemplate a does not exist"),
    ],
)
def test_a_flow_that_stops_says_why(first, words):
    report = simulate(node(), flow(step("a"), step("b", "a")), *first, *templates("b"))
    (note,) = report["notes"]
    assert note.startswith("JobFlow default/f: ") and words in note
    assert "f-b" not in report["jobs"]


def test_a_schedule_runs_for_a_day_or_as_long_as_asked():
    report = simulate(node(), cron_job("0 */6 * * *"))
    assert runs(report) == [(h * 3600, h * 3600 + 600, "Completed") for h in (6, 12, 18, 24)]
    assert report["notes"] == ["CronJobs ran for 24h0m0s (--until)."]
    assert len(simulate(node(), cron_job("@daily"), options=["--until=100h"])["jobs"]) == 4


@pytest.mark.parametrize(
    ("policy", "wanted"),
    [
        ("Allow", [(60, 150, "Completed"), (120, None, "Running")]),
        ("Forbid", [(60, 150, "Completed"), (150, None, "Running")]),
        ("Replace", [(60, 120, "Deleted"), (120, None, "Running")]),
    ],
)
def test_concurrency(policy, wanted):
    cron = cron_job("* * * * *", "90s", concurrencyPolicy=policy)
    assert runs(simulate(node(), cron, options=["--until=170s"])) == wanted


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (cron_job("61 * * * *"), "spec.schedule: the minute"),
        (cron_job("@daily", timezone="UTC"), "spec.timezone: unknown field"),
        (cron_job("@daily", "soon"), "spec.jobTemplate.spec.tasks[0].template.metadata"),
        (flow(step("a", "a")), "cycle"),
        (*templates("a", minAvailable=9), "spec.minAvailable"),
    ],
)
def test_a_fault_names_its_field(body, words):
    result = maar("simulate", "-", stdin=json.dumps([node(), body]))
    assert (result.exit_code, words in result.stderr) == (1, True), result.stderr


def test_a_snapshot_goes_on_from_the_steps_that_have_run_and_keeps_no_secret():
    secret = job_spec(run_time="100s", plugins={"ssh": ["--ssh-private-key=hush"]})
    container = secret["tasks"][0]["template"]["spec"]["containers"][0]
    container["env"] = [{"name": "TOKEN", "value": "hush"}]
    done = {"jobStatusList": [{"name": "f-a", "state": "Completed"}], "state": {"message": "hush"}}
    cluster = snapshot_of(
        node(),
        (kinds.JOB_FLOW, flow(step("a"), step("b", "a", patch=secret)) | {"status": done}),
        (kinds.CRON_JOB, workflows.cron_job("c", "@every 20h", job=secret)),
        *((kinds.JOB_TEMPLATE, each | {"spec": secret}) for each in templates("ab")),
    )
    saved = list(manifests_of(cluster, now=NOW))
    assert "hush" not in json.dumps(saved)
    started = [job["started"] for job in simulate(*saved)["jobs"].values()]
    assert started == [0, 20 * 3600 - 60]
