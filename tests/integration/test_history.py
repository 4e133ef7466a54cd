"""The history component in a cluster, as its commands show it."""

import csv
import io
import json
import time

import psutil
import pytest
from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.api.times import format_time, parse_time
from maar.cli.main import app
from maar.kube.errors import ApiError, ForbiddenError
from maar.local.cluster import CHART, HISTORY, NAMESPACE, RELEASE, LocalCluster
from tests.support import objects
from tests.support.actions import create_namespace, end_pod, remove_work
from tests.support.jobs import SubmittedJob
from tests.support.objects import GPU
from tests.support.postgresql import PASSWORD
from tests.support.waiting import once_accepted, wait_for_value, wait_until


@pytest.fixture(scope="module")
def recording(tools, tmp_path_factory):
    values = {HISTORY: {"enabled": True}, "verbosity": 5, "scheduler": {"preemption": True}}
    with LocalCluster(tmp_path_factory.mktemp(HISTORY), tools, nodes=2, values=values) as cluster:
        yield cluster


@pytest.fixture
def lab(recording):
    name = create_namespace(recording.kube)
    yield name
    recording.children[HISTORY].start()
    remove_work(recording.kube, name)


def maar(user, words):
    arguments = [*words.split(), f"--kubeconfig={user.kubeconfig}"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def asked(user, words):
    result = maar(user, f"{words} -o json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def wait_for_history(cluster, namespace, *expected):
    """Each is a name and an outcome. Returns the attempts in that order."""
    found = []

    def read():
        attempts = asked(cluster, f"job history -n {namespace}")
        found[:] = sorted(attempts, key=lambda each: (each["name"], each["attempt"]))
        return tuple(f"{each['name']} {each['outcome']}" for each in found)

    wait_for_value(read, expected)
    return found


def submit(cluster, namespace, name, *, pods=1, gpu=1, run_time=None, **spec):
    task = objects.task("w", pods, objects.template(gpu=gpu, run_time=run_time))
    return SubmittedJob(cluster.kube, namespace, task, name=name, **spec)


def seconds_of(attempt):
    return parse_time(attempt["ended"]) - parse_time(attempt["started"])


def gpu_seconds(user, flags):
    rows = asked(user, f"usage --by namespace {flags}")
    return {row["namespace"]: round(row["resourceHours"].get(GPU, 0) * 3600) for row in rows}


def test_every_attempt_outlives_its_job(recording, lab):
    policies = [{"event": "PodFailed", "action": "RestartJob"}]
    job = submit(recording, lab, "train", pods=2, gpu=4, policies=policies)
    job.wait_for("Running", running=2)
    job.end("w-1", exit_code=3)
    job.wait_for("Running", running=2, retryCount=1)
    submit(recording, lab, "waits", gpu=5)
    wait_until(lambda: gpu_seconds(recording, f"-n {lab}")[lab] >= 16)
    job.end("w-0")
    job.end("w-1")
    job.wait_for("Completed")
    submitter = job.get()["metadata"].get("annotations", {}).get(keys.SUBMITTER, "")
    remove_work(recording.kube, lab)

    expected = "train Failed", "train Completed", "waits Deleted"
    failed, completed, waited = wait_for_history(recording, lab, *expected)
    assert (failed["exitCode"], failed["user"], failed["queue"]) == (3, submitter, "default")
    assert failed["message"].startswith("Pod train-w-1 failed on node-")
    assert (completed["resources"], completed["nodes"]) == ({GPU: "8"}, ["node-0", "node-1"])
    assert failed["ended"] <= completed["queued"] <= completed["started"]
    assert (waited["started"], waited["resourceHours"]) == (None, {})
    hours = sum(each["resourceHours"].get(GPU, 0) for each in (failed, completed))
    assert hours * 3600 > 15.9
    assert asked(recording, f"usage --by queue --since 7d -n {lab}") == [
        {"queue": "default", "resourceHours": {GPU: pytest.approx(hours)}}
    ]
    table = maar(recording, f"job history train -n {lab} --outcome failed -o wide").stdout
    assert len(table.splitlines()) == 2 and "exit 3" in table
    rows = csv.DictReader(io.StringIO(maar(recording, f"job history -n {lab} -o csv").stdout))
    assert sorted(row["outcome"] for row in rows) == ["Completed", "Deleted", "Failed"]


def test_other_gangs_count_and_stay_charged_where_they_were_bound(recording, lab):
    kube = recording.kube
    kube.create(kinds.QUEUE, objects.queue(lab))
    wait_until(lambda: kube.get(kinds.QUEUE, lab)["status"]["state"] == "Open")
    kube.create(kinds.POD_GROUP, objects.pod_group("bare", lab, queue=lab))
    recording.children[HISTORY].stop()
    kube.create(kinds.POD, objects.pod("member", lab, group="bare", gpu=2))
    template = objects.template(
        gpu=1, schedulerName="volcano", restartPolicy="Never", run_time="1s"
    )
    metadata = {"name": "batch", "namespace": lab}
    kube.create(kinds.BATCH_JOB, {"metadata": metadata, "spec": {"template": template}})
    wait_until(lambda: kube.get(kinds.POD, f"{lab}/member")["spec"]["nodeName"])
    moved = {keys.GROUP_NAME: "other", keys.QUEUE_NAME: "default", keys.SUBMITTER: "someone"}
    kube.patch(kinds.POD, f"{lab}/member", {"metadata": {"annotations": moved}})
    recording.children[HISTORY].start()

    bare, batch = wait_for_history(recording, lab, "bare Running", "batch Completed")
    assert (bare["kind"], bare["queue"], bare["resources"]) == ("PodGroup", lab, {GPU: "2"})
    assert bare["user"] != "someone"
    assert (batch["kind"], batch["queue"]) == ("Job.batch", "default")
    end_pod(kube, f"{lab}/member", 1)
    wait_for_history(recording, lab, "bare Failed", "batch Completed")


def test_a_preempted_attempt_says_so_and_a_replay_runs_the_period_again(recording, lab, tmp_path):
    since = format_time(time.time() + 1)
    wait_until(lambda: time.time() > parse_time(since))
    recording.kube.create(kinds.PRIORITY_CLASS, {"metadata": {"name": lab}, "value": 1000})
    low = submit(recording, lab, "low", pods=2, gpu=4)
    low.wait_for("Running", running=2)
    submit(recording, lab, "urgent", pods=2, gpu=4, run_time="3s", priorityClassName=lab)
    preempted, _, urgent = wait_for_history(
        recording, lab, "low Preempted", "low Running", "urgent Completed"
    )
    assert preempted["message"] and urgent["priorityClass"] == lab
    recording.kube.delete(kinds.PRIORITY_CLASS, lab)

    small = {"apiVersion": "v1", "kind": "Node", **objects.node("node-1", gpu=1)}
    (tmp_path / "small.json").write_text(json.dumps(small))
    found = asked(recording, f"simulate --history {since} --compare {tmp_path}/small.json")
    baseline, changed = found["runs"]
    assert baseline["states"] == {"Completed": 2}
    assert "Completed" not in changed["states"]


def test_a_restart_repeats_nothing_and_what_ended_meanwhile_is_recorded(recording, lab):
    submit(recording, lab, "before", run_time="1s")
    jobs = {name: submit(recording, lab, name) for name in ("ends", "goes", "stays")}
    running = (f"{name} Running" for name in jobs)
    before, *_ = wait_for_history(recording, lab, "before Completed", *running)
    since = format_time(time.time())
    recording.children[HISTORY].kill()
    jobs["ends"].end("w-0")
    recording.kube.delete(kinds.JOB, jobs["goes"].key)
    submit(recording, lab, "unseen", run_time="2s").wait_for("Completed")
    aborted = submit(recording, lab, "unseen-aborted")
    aborted.wait_for("Running")
    aborted.command("AbortJob")
    aborted.wait_for("Aborted")
    wait_until(lambda: not jobs["goes"].pods() and not aborted.pods())
    recording.children[HISTORY].start()

    found = wait_for_history(
        *(recording, lab, "before Completed", "ends Completed", "goes Unknown", "stays Running"),
        *("unseen Completed", "unseen-aborted Aborted"),
    )
    assert found[0] == before
    assert [each["name"] for each in found if each["estimated"]] == ["goes", "unseen-aborted"]
    assert seconds_of(found[4]) >= 2
    for command in ("job history", "usage -o csv"):
        assert "gap in the history" in maar(recording, f"{command} --since {since}").stderr
    jobs["stays"].end("w-0")
    wait_until(lambda: not asked(recording, f"job history -n {lab} --outcome Running"))
    total = sum(map(seconds_of, asked(recording, f"job history -n {lab}")))
    assert gpu_seconds(recording, f"-n {lab}") == {lab: total}


def test_a_tenant_sees_its_own_namespace_only(recording, lab):
    kube, other = recording.kube, create_namespace(recording.kube)
    for namespace in (lab, other):
        submit(recording, namespace, "j", run_time="2s")
    for namespace in (lab, other):
        wait_for_history(recording, namespace, "j Completed")
    kube.kubectl(*f"create rolebinding v -n {lab} --clusterrole maar-view --user {lab}".split())
    tenant = recording.as_user(lab)
    tenant.kubectl("config", "set-context", "--current", f"--namespace={lab}")

    wait_until(lambda: gpu_seconds(tenant, "").keys() == {lab})
    assert [each["namespace"] for each in asked(tenant, "job history")] == [lab]
    assert gpu_seconds(recording, "").keys() >= {lab, other}
    for words in ("usage -A", f"usage -n {other}", "job history -A", f"job history -n {other}"):
        result = maar(tenant, words)
        assert (result.exit_code, result.stdout) == (1, "") and "forbidden" in result.stderr
    assert kube.list(kinds.HISTORY_QUERY) == []
    query = tenant.create(kinds.HISTORY_QUERY, {"metadata": {"name": "q", "namespace": lab}})
    with pytest.raises(ForbiddenError):
        tenant.replace(kinds.HISTORY_QUERY, query, subresource="status")


@pytest.mark.extended
def test_doctor_checks_it(recording, monkeypatch):
    assert "ok       history" in maar(recording, "doctor").stdout
    monkeypatch.setattr("maar.doctor.history._ANSWER_SECONDS", 0.5)
    recording.children[HISTORY].stop()
    try:
        assert "PROBLEM  history: no answer" in maar(recording, "doctor").stdout
    finally:
        recording.children[HISTORY].start()


@pytest.mark.extended
def test_a_watch_that_cannot_be_resumed_is_a_gap_too(recording, lab):
    job = submit(recording, lab, "goes")
    wait_for_history(recording, lab, "goes Running")
    since, history = format_time(time.time()), psutil.Process(recording.children[HISTORY].pid)
    server = recording.children["kube-apiserver"]
    history.suspend()
    try:
        # Once to end its watch, and once to forget the deletion.
        for _ in range(2):
            server.kill()
            server.start()
            once_accepted(lambda: recording.kube.delete(kinds.JOB, job.key), ApiError)
            once_accepted(lambda: remove_work(recording.kube, lab), ApiError)
    finally:
        history.resume()
    wait_until(lambda: "gap in the history" in maar(recording, f"usage --since {since}").stderr)
    (attempt,) = asked(recording, f"job history -n {lab}")
    assert attempt["estimated"] and attempt["ended"] <= format_time(parse_time(since) + 1)
    # Its Lease may have run out meanwhile.
    recording.children["operator"].stop()
    recording.children["operator"].start()


def upgrade(cluster, *settings):
    cluster.children[HISTORY].stop()
    flags = (f"--set={each}" for each in settings)
    cluster.kube.helm("upgrade", RELEASE, CHART, "-n", NAMESPACE, "--reuse-values", *flags)
    cluster.run_deployment(HISTORY)


def test_on_postgresql_it_outlasts_the_databases_outage(recording, lab, postgresql):
    secret = {"metadata": {"name": "db", "namespace": NAMESPACE}}
    recording.kube.create(kinds.SECRET, secret | {"stringData": {"url": postgresql.new_database()}})
    upgrade(recording, "history.database.existingSecret=db")
    history = recording.children[HISTORY]
    submit(recording, lab, "first", run_time="1s")
    wait_for_history(recording, lab, "first Completed")

    postgresql.stop()
    try:
        job = submit(recording, lab, "second", run_time="1s")
        job.wait_for("Completed")
        remove_work(recording.kube, lab)
        wait_until(lambda: "Cannot write history" in history.log())
        assert "database is unavailable" in maar(recording, "usage").stderr
    finally:
        postgresql.start()
    found = wait_for_history(recording, lab, "first Completed", "second Completed")
    assert not any(each["estimated"] for each in found)
    assert 'database="postgresql"' in history.log()
    assert PASSWORD.partition("@")[0] not in history.log() + str(history.command)


@pytest.mark.extended
def test_the_claim_outlives_the_release(recording):
    recording.kube.helm("uninstall", RELEASE, "-n", NAMESPACE)
    recording.kube.helm("install", RELEASE, CHART, "-n", NAMESPACE, "--set=history.enabled=true")
    recording.kube.helm("uninstall", RELEASE, "-n", NAMESPACE)
    claim = recording.kube.get(kinds.VOLUME_CLAIM, f"{NAMESPACE}/{RELEASE}-history")
    assert "deletionTimestamp" not in claim["metadata"]
