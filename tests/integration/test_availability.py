"""Two replicas under faults. The four nodes each have room for one LARGE pod."""

from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest

from maar.api import kinds
from maar.kube.errors import ConflictError
from maar.local.children import LOOPBACK
from maar.local.cluster import NAMESPACE
from maar.local.ownership import is_alive
from tests.soak import faults, moments
from tests.soak.run import run
from tests.soak.stage import staged
from tests.support.actions import create_namespace, refusing_bindings, remove_work
from tests.support.jobs import SubmittedJob
from tests.support.objects import job, queue, task, template
from tests.support.waiting import stays, wait_until

LARGE = template(cpu=20)
BINDS = ("post", "pods/binding")
FRAGILE = {"maxRetry": 1, "policies": [{"event": "PodEvicted", "action": "RestartJob"}]}
# The operator, taking 3 s of silence for a stalled watch or a stuck scheduler.
IMPATIENT = """
from maar.cli.main import app
from maar.operator import supervisor, watching
watching.WATCH_SECONDS, watching._STALL_GRACE_SECONDS = 1, 2
supervisor._UNHEALTHY_SILENCE_SECONDS = 3
app()
"""


@pytest.fixture(scope="module")
def stage(private_cluster):
    with staged(private_cluster, program=("-c", IMPATIENT)) as stage:
        yield stage


@pytest.fixture
def namespace(stage):
    name = create_namespace(stage.kube)
    yield name
    stage.revive()
    remove_work(stage.kube, name)
    assert stage.crashes() == []


def bound(job):
    """The UIDs of the pods that hold a place."""
    return {
        pod["metadata"]["uid"]
        for pod in job.pods().values()
        if pod["spec"].get("nodeName") and "deletionTimestamp" not in pod["metadata"]
    }


def probe(replica):
    with closing(HTTPConnection(LOOPBACK, replica.healthz_port, timeout=30)) as connection:
        connection.request("GET", "/healthz")
        response = connection.getresponse()
        return response.status, response.read().decode().strip()


def crash_after_two_binds(stage, namespace):
    """Returns a Job of four pods, and the two that are bound."""
    leader = stage.wait_for_leader("scheduler")
    with leader.proxy.passing_only(2, *BINDS):
        gang = SubmittedJob(stage.kube, namespace, task(replicas=4, pod_template=LARGE), **FRAGILE)
        wait_until(lambda: len(bound(gang)) == 2)
        leader.process("scheduler").kill()
    return gang, bound(gang)


def hasten_the_takeover(stage):
    """Only the dead scheduler's Lease: a successor that has it by now is left alone."""
    key = f"{NAMESPACE}/maar-scheduler"
    lease = stage.kube.get(kinds.LEASE, key)
    lease["spec"]["leaseDurationSeconds"] = 2
    if not stage.leader("scheduler"):
        with suppress(ConflictError):
            stage.kube.replace(kinds.LEASE, lease)


def test_after_a_crash_between_two_binds_the_gang_is_finished_before_new_work(stage, namespace):
    stage.kube.apply(kinds.PRIORITY_CLASS, {"metadata": {"name": "urgent"}, "value": 1000})
    gang, kept = crash_after_two_binds(stage, namespace)
    urgent = {"name": "urgent", "priorityClassName": "urgent"}
    rival = SubmittedJob(stage.kube, namespace, task(replicas=2, pod_template=LARGE), **urgent)
    wait_until(rival.group)
    hasten_the_takeover(stage)
    gang.wait_for("Running", running=4, retryCount=0)
    assert kept < bound(gang)
    assert bound(rival) == set()


def test_after_a_crash_between_two_binds_a_gang_that_no_longer_fits_is_undone(stage, namespace):
    with stage.repairing_for("1s"):
        gang, _ = crash_after_two_binds(stage, namespace)
        taken = {pod["spec"].get("nodeName") for pod in gang.pods().values()}
        free = min({*map(kinds.key_of, stage.kube.list(kinds.NODE))} - taken)
        stage.kube.patch(kinds.NODE, free, {"spec": {"unschedulable": True}})
        try:
            hasten_the_takeover(stage)
            wait_until(lambda: not bound(gang))
        finally:
            stage.kube.patch(kinds.NODE, free, {"spec": {"unschedulable": False}})
    gang.wait_for("Running", running=4, retryCount=0)


def test_a_refused_member_releases_the_others_and_spends_no_retry(stage, namespace):
    with refusing_bindings(stage.kube, f"{namespace}/j-worker-2"):
        gang = SubmittedJob(stage.kube, namespace, task(replicas=3, pod_template=LARGE), **FRAGILE)
        first = wait_until(lambda: bound(gang))
        wait_until(lambda: first.isdisjoint(gang.pod_uids().values()))
    gang.wait_for("Running", running=3, retryCount=0)


def test_a_leader_frozen_past_its_lease_is_unhealthy_and_binds_nothing_on_waking(stage, namespace):
    """It is frozen while its binds wait for their retry, past every check of its own."""
    leader = stage.wait_for_leader("scheduler")
    scheduler = leader.process("scheduler")
    wait_until(lambda: probe(leader) == (200, "ok"))
    with ExitStack() as freeze:
        with leader.proxy.answering(429, *BINDS, headers={"Retry-After": "5"}) as rule:
            gang = SubmittedJob(stage.kube, namespace, task(replicas=4, pod_template=LARGE))
            wait_until(lambda: rule.struck >= 4)
            freeze.enter_context(faults.frozen(scheduler))
        gang.wait_for("Running", running=4)
        status, why = probe(leader)
        assert (status, "the scheduler has been stuck" in why) == (503, True)
        sent = len(leader.proxy.seen(*BINDS))
    wait_until(lambda: not is_alive(scheduler))
    assert len(leader.proxy.seen(*BINDS)) == sent


def test_nothing_is_decided_before_every_cache_is_loaded(stage, namespace):
    kube = stage.kube
    cpus = {"cpu": 8}
    kube.create(kinds.QUEUE, queue("promised", guarantee={"resource": cpus}, deserved=cpus))
    with ExitStack() as holds:
        for replica in stage.replicas:
            holds.enter_context(replica.proxy.holding("list", "nodes"))
            stage.wait_until(lambda each=replica: each.process("scheduler")).terminate()
        wait_until(lambda: all(each.proxy.is_open("list", "nodes") for each in stage.replicas))
        tasks = [task(pod_template=template(cpu="400m"))]
        jobs = (job(f"j{n}", namespace, tasks=tasks, queue="promised") for n in range(25))
        kube.create_all(kinds.JOB, jobs)
        wait_until(lambda: kube.list(kinds.POD_GROUP, namespace))
        stays(lambda: not stage.leader("scheduler") and not kube.list(kinds.POD, namespace))
    running = {"fieldSelector": "status.phase=Running"}
    stage.wait_until(lambda: len(kube.list(kinds.POD, namespace, **running)) == 25)


def test_an_api_server_that_forbids_all_as_it_starts_costs_no_settings(stage):
    replica = stage.replicas[0]
    logged = len(replica.child.log())
    with (
        replica.proxy.answering(403, "list", "queues") as queues,
        replica.proxy.answering(403, "list", "schedulerconfigs"),
    ):
        stage.wait_until(lambda: replica.process("scheduler")).terminate()
        wait_until(lambda: queues.struck)
        stays(lambda: "Starting without" not in replica.child.log()[logged:], seconds=3)
    stage.wait_until(lambda: "Configured the policy" in replica.child.log()[logged:])


def test_a_job_is_handled_though_the_watch_of_jobs_went_silent(stage, namespace):
    proxy = stage.wait_for_leader("operator").proxy
    with proxy.holding("watch", "jobs"):
        late = SubmittedJob(stage.kube, namespace, task())
        wait_until(lambda: proxy.is_open("watch", "jobs"))
        proxy.stall("watch", "jobs")
    late.wait_for("Running", running=1)


@pytest.mark.extended
def test_a_short_run_of_faults_splits_overfills_duplicates_and_loses_nothing(stage):
    chosen = [
        faults.Aimed(faults.lose_request, moments.BETWEEN_EVICTIONS),
        faults.throttle,
        faults.lose_replies,
        faults.expire_a_watch,
        faults.kill_after_a_pod_is_made,
        faults.expire_tokens,
        faults.fail_requests,
        faults.restart_api_server,
    ]
    outcome = run(stage, chosen, seed=1, seconds=0)
    assert outcome.problems + outcome.untested() == []
    assert outcome.jobs_done >= 6
    assert outcome.struck.total() > len(chosen) / 2
