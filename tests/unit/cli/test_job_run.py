import random
import re
import shlex
import time
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from maar.api import keys
from maar.api.job import Job
from maar.api.times import format_time
from maar.cli.job_follow import _Narrator
from maar.cli.job_manifest import literal
from maar.cli.main import app
from maar.frontend import job_rows
from maar.frontend.job_attempts import attempt_rows
from maar.frontend.job_copy import copy_of, retry_name
from maar.frontend.job_text import description
from maar.frontend.log_cursor import Cursor
from maar.frontend.text import log_lines
from maar.jobs.plugins import plugin_faults
from maar.jobs.pods import PodBuilder
from tests.support import objects
from tests.support.objects import GPU


def invoke(words, *command):
    return CliRunner().invoke(app, [*shlex.split(words), *command], catch_exceptions=False)


def dry_run(flags, *command):
    result = invoke(f"job run j --image a --dry-run -o yaml {flags} --", *command)
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout)


def containers(manifest):
    return {t["name"]: t["template"]["spec"]["containers"][0] for t in manifest["spec"]["tasks"]}


def expanded(text):
    """As the kubelet does it, where every variable is set."""
    return re.sub(r"\$\$|\$\([^)]*\)", lambda match: "$" if match[0] == "$$" else "VALUE", text)


def test_any_text_survives_the_kubelets_expansion():
    chance = random.Random(1)
    for _ in range(3000):
        text = "".join(chance.choices("$$()a ", k=chance.randrange(9)))
        assert expanded(literal(text)) == text


def test_arguments_and_variables_arrive_as_typed(monkeypatch):
    monkeypatch.setenv("MINE", "$$")
    command = ["sh", "-c", "echo $(date) $$ $HOME", "", "--", "--help", "-n", "é\n", "no", "1e3"]
    main = containers(dry_run("-e 'A=$(B)=,' -e MINE", *command))["worker"]
    assert list(map(expanded, main["command"])) == command
    assert {e["name"]: expanded(e["value"]) for e in main["env"]} == {"A": "$(B)=,", "MINE": "$$"}


@pytest.mark.parametrize(
    ("framework", "replicas", "tasks"),
    [
        ("", 3, {"worker": (3, "2")}),
        ("pytorch", 1, {"master": (1, "2")}),
        ("pytorch", 3, {"master": (1, "2"), "worker": (2, "2")}),
        ("tensorflow", 3, {"worker": (3, "2")}),
        ("mpi", 3, {"launcher": (1, None), "worker": (3, "2")}),
        ("ray", 3, {"driver": (1, None), "head": (1, "2"), "worker": (2, "2")}),
    ],
)
def test_replicas_are_the_pods_that_get_gpus(framework, replicas, tasks):
    flags = f"--replicas {replicas} --gpus 2 -n lab {framework and '--framework'} {framework}"
    manifest = dry_run(flags, "train")
    job, gpus = Job.model_validate(manifest), {}
    for task in job.spec.tasks:
        main = PodBuilder(job, group_name="g").build(task, 0)["spec"]["containers"][0]
        gpus[task.name] = task.replicas, main.get("resources", {}).get("limits", {}).get(GPU)
    assert (gpus, plugin_faults(job)) == (tasks, [])
    assert next(iter(containers(manifest).values()))["command"] == ["train"]
    assert job_rows.gpus_of(manifest) == str(2 * replicas)


def test_each_flag_reaches_its_field():
    manifest = dry_run(
        "-q q --priority high --time-limit 2h --retries 2 --cpu 4 --memory 8Gi -v d:/d:ro"
    )
    spec, main = manifest["spec"], containers(manifest)["worker"]
    assert (spec["queue"], spec["priorityClassName"], spec["maxRetry"]) == ("q", "high", 3)
    assert manifest["metadata"] == {"name": "j", "annotations": {keys.TIME_LIMIT: "2h"}}
    assert main["resources"] == {
        "requests": {"cpu": "4", "memory": "8Gi"},
        "limits": {"memory": "8Gi"},
    }
    assert main["volumeMounts"][0] == {"name": "volume-0", "mountPath": "/d", "readOnly": True}
    assert spec["tasks"][0]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"] == {
        "claimName": "d"
    }


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("python train.py -n 4", "put -- before the command"),
        ("--memory 16", "give a unit"),
        ("--memory 512m", "give a unit"),
        ("--memory 16GB", "not a quantity"),
        ("--cpu -1", "negative"),
        ("--time-limit 2y", "write it like 90s"),
        ("--time-limit 99999w", "too long"),
        ("--time-limit 0", "1s or more"),
        ("--replicas 0", "--replicas"),
        ("-v /data", "CLAIM:/PATH"),
        ("-e SURELY_NOT_SET", "is not set"),
        ("--resource fpga", "NAME=VALUE"),
        ("--framework mpi", "needs a command"),
        ("--follow", "neither --dry-run"),
        ("-- \udcff", "UTF-8"),
    ],
)
def test_a_bad_flag_is_refused_with_its_fix(flags, fix):
    result = invoke(f"job run j --image a --dry-run {flags}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert fix in result.stderr


@pytest.mark.parametrize(
    ("typed", "stored"), [("2d", "48h"), ("1w", "168h"), ("1d30m", "24h30m0s"), ("90m", "90m")]
)
def test_days_become_the_hours_that_a_manifest_takes(typed, stored):
    job = dry_run(f"--time-limit {typed} --estimate {typed}")
    assert job["metadata"]["annotations"][keys.TIME_LIMIT] == stored
    assert job["spec"]["runningEstimate"] == stored


def test_the_version_is_shown():
    assert re.fullmatch(r"maar \d+\.\d+\S*\n", invoke("--version").stdout)


@pytest.mark.parametrize(
    ("name", "taken", "new"),
    [
        ("a", ["a", "ab-retry-4"], "a-retry-1"),
        ("a", ["a-retry-1", "a-retry-10"], "a-retry-11"),
        ("a-retry-2", [], "a-retry-3"),
        ("a-7", ["a-7"], "a-7-retry-1"),
    ],
)
def test_retries_are_numbered(name, taken, new):
    assert retry_name(name, taken) == new


def test_the_retries_of_a_long_name_leave_room_for_their_pods():
    tasks, names = [{"name": "worker", "replicas": 100}], ["a" * 43 + "-" + "b" * 9]
    for _ in range(11):
        names.append(retry_name(names[-1], names, tasks))
    assert names[1:] == [f"{'a' * 43}-retry-{number}" for number in range(1, 12)]
    assert retry_name(names[0], names, tasks).endswith("-retry-12")


def test_a_copy_keeps_the_claims_and_talks_to_its_own_pods():
    job = objects.job("a", volumes=[{"mountPath": "/d", "volumeClaim": {}, "volumeClaimName": "c"}])
    job["metadata"] |= {"uid": "1", "annotations": {keys.SUBMITTER: "ann", keys.TIME_LIMIT: "1h"}}
    containers(job)["worker"]["args"] = [
        "--at=a-worker-0.a:1",
        "ray://a-head-svc",
        "/a",
        "ba-worker-0.a",
    ]
    copy = copy_of(job, "b")
    assert copy["metadata"] == {
        "name": "b",
        "namespace": "default",
        "annotations": {keys.TIME_LIMIT: "1h"},
    }
    assert copy["spec"]["volumes"] == [{"mountPath": "/d", "volumeClaimName": "c"}]
    assert containers(copy)["worker"]["args"] == [
        "--at=b-worker-0.b:1",
        "ray://b-head-svc",
        "/a",
        "ba-worker-0.a",
    ]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("\x1b[1;31mred\x1b[0m\ttab é", ["red\ttab é"]),
        ("\r10%\r20%\r", ["10%", "20%"]),
        ("\x1b]52;c;aGk=\x07a\x1bPb\x9b2J\x08\u202e", ["a Pb 2J  "]),
        ("", [""]),
    ],
)
def test_a_log_cannot_steer_the_terminal(text, lines):
    assert log_lines(text) == lines


def test_a_log_that_breaks_anywhere_resumes_with_no_line_lost_or_repeated():
    texts = [f"línea {n}" for n in range(6)]
    lines = [
        f"2030-01-01T00:00:0{n // 3}.{n:09}Z {text}\n".encode() for n, text in enumerate(texts)
    ]
    whole = b"".join(lines)
    for cut in range(1, len(whole)):
        cursor = Cursor()
        seen = list(cursor.lines(whole[:cut]))
        cursor.rewind()
        again = b"".join(line for line in lines if line[:19].decode() >= cursor.stamp[:19])
        for chunk in (again[:7], again[7:-1], b""):
            seen += cursor.lines(chunk)
        assert [text for _, text in seen] == texts


NOW = 1_900_000_000


def job_with(phase, *conditions, **status):
    entered = [{"status": s, "lastTransitionTime": format_time(NOW - ago)} for s, ago in conditions]
    return objects.job("j", maxRetry=3) | {
        "status": {"state": {"phase": phase}, "conditions": entered, **status}
    }


@pytest.mark.parametrize(
    ("job", "duration"),
    [
        (job_with("Pending", ("Pending", 900)), "<none>"),
        (job_with("Running", ("Pending", 9000), ("Running", 7830)), "2h10m"),
        (job_with("Running", ("Restarting", 9000), ("Pending", 8000), ("Running", 7830)), "2h10m"),
        (job_with("Completed", ("Running", 900), ("Completing", 600), ("Completed", 5)), "5m"),
    ],
)
def test_the_duration_is_that_of_the_latest_run(job, duration, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    assert job_rows.duration_of(job) == duration


@pytest.mark.parametrize(
    ("phase", "retries", "results"),
    [
        ("Pending", 0, ["Pending"]),
        ("Completed", 2, ["Restarted", "Restarted", "Completed"]),
        ("Failed", 3, ["Restarted", "Restarted", "Failed"]),
    ],
)
def test_attempts_without_a_failed_pod_are_listed_too(phase, retries, results):
    job = job_with(phase, retryCount=retries)
    assert [row["RESULT"] for row in attempt_rows(job)] == results
    assert f"Retries: {len(results) - 1} " in " ".join(" ".join(description(job, [])).split())


@pytest.mark.parametrize(("retries", "is_told"), [(2, True), (3, False)])
def test_no_restart_is_announced_that_will_not_come(retries, is_told, capsys):
    _Narrator(SimpleNamespace(job=job_with("Restarting", retryCount=retries), group=None))()
    assert ("Restarting" in capsys.readouterr().err) == is_told
