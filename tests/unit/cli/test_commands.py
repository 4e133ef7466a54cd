import subprocess
import sys
import time

import pytest
import typer
import yaml
from typer.testing import CliRunner

from maar.api import kinds
from maar.api.times import format_time
from maar.cli import output
from maar.cli.changes import key_for
from maar.cli.main import app
from maar.frontend import job_rows, job_text, text
from maar.frontend.queue_tree import frame
from tests.support import objects
from tests.support.objects import GPU
from tests.support.paths import ROOT

SLOW_IMPORTS = {"aiohttp", "asyncio", "kopf", "kubernetes", "numpy", "pydantic", "rich", "yaml"}
SLOW_IMPORTS |= {"alembic", "sqlalchemy"}
HOSTILE = "[red]no\x1b[2J\x9b\u202e\nroom[/]"


def test_help_imports_nothing_slow():
    program = """
import sys
from maar.cli.main import app
for words in ([], ["job"], ["job", "list"], ["queue", "close"], ["top"]):
    app([*words, "--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.count("Usage:") == 5, result.stderr
    imported = SLOW_IMPORTS.intersection(result.stderr.split())
    assert imported == set()


@pytest.mark.parametrize("words", ["", "job", "job list", "config check", "operator"])
def test_the_quick_help_is_the_same_as_the_parsers(words):
    quick, parsed = (CliRunner().invoke(app, f"{words}{' --help' * times}") for times in (1, 2))
    assert (quick.exit_code, quick.output) == (0, parsed.output)


@pytest.mark.parametrize(
    "words",
    [
        "job list --kubeconfig {}",
        "job --kubeconfig {} list",
        "--kubeconfig={} -n lab job list",
        "--kubeconfig other --context c queue list --kubeconfig {}",
        "--kubeconfig {} top",
        "--kubeconfig {} doctor",
    ],
)
def test_global_flags_go_anywhere_and_the_last_one_wins(words, tmp_path):
    absent = tmp_path / "absent"
    result = CliRunner().invoke(app, [each.format(absent) for each in words.split()])
    problem = f"error: cannot use {absent}: there is no such file. Check --kubeconfig.\n"
    assert (result.exit_code, result.stdout, result.stderr) == (1, "", problem)


@pytest.mark.parametrize("name", ["j", "job/j", "vj/j", "vcjob/j", "jobs.batch.volcano.sh/j"])
def test_a_job_is_named_as_kubectl_would_name_it(name):
    assert key_for(kinds.JOB, "lab", name) == "lab/j"


@pytest.mark.parametrize("name", ["", "job/", "job.batch/j", "pod/j", "lab/j"])
def test_what_names_nothing_or_another_kind_is_refused(name, capsys):
    with pytest.raises(typer.Exit):
        key_for(kinds.JOB, "lab", name)
    assert "is not the name of a job" in capsys.readouterr().err


def test_a_tenants_text_cannot_steer_the_terminal(capsys):
    job = objects.job("j") | {"status": {"state": {"message": HOSTILE}}}
    event = {"lastTimestamp": format_time(0), "reason": HOSTILE, "message": HOSTILE}
    lines = text.table([job_rows.row(job, namespace=True, wide=True)])
    lines += job_text.description(job, [event])
    assert sum("[red]no [2J   room[/]" in line for line in lines) == 3
    for form in ("json", "yaml"):
        output.print_object(job, form)
        printed = capsys.readouterr().out
        assert yaml.safe_load(printed) == job
        lines += printed.split("\n")
    assert all(line.isprintable() for line in lines)


def test_a_job_with_no_spec_is_shown():
    job = {"metadata": {"name": "j", "namespace": "lab"}}
    cells = job_rows.row(job, namespace=False, wide=False)
    assert list(cells.values()) == [
        "j",
        "default",
        "Pending",
        "0/0",
        "<none>",
        "0",
        *["<none>"] * 3,
        "",
    ]
    assert "Tasks: <none>" in job_text.description(job, [])


@pytest.mark.parametrize("text", ["y", "N", "1e3", "0o17", "09", "on", "1.5"])
def test_yaml_quotes_what_kubectl_would_not_read_as_text(text, capsys):
    output.print_object({"metadata": {"name": text, "generation": 2}}, "yaml")
    assert capsys.readouterr().out == f"metadata:\n  generation: 2\n  name: '{text}'\n"


@pytest.mark.parametrize(("seconds", "age"), [(-900, "0s"), (310, "5m"), (170_000, "47h")])
def test_an_age_is_brief(seconds, age):
    assert text.age(format_time(time.time() - seconds)) == age


def queue(name, used=None, running=0, pending=0, **spec):
    status = {"allocated": used or {}, "running": running, "pending": pending}
    return objects.queue(name, **spec) | {"status": status}


def test_top_draws_the_tree_of_the_manual():
    used = {"cpu": "48", "memory": "192Gi", GPU: "8", "pods": "6"}
    queues = [
        queue("vision", used, 3, 2, parent="research", capability={GPU: 8}),
        queue("speech", parent="research", deserved={GPU: 4}),
        queue("research", used, 3, 2, capability={"cpu": "64", GPU: "12"}),
        queue("default"),
        queue("root", used, 3, 2),
    ]
    cluster = {"cpu": 128_000, "memory": 512 << 30, GPU: 16}
    drawn = "\n".join(frame(queues, cluster, under="", wide=False))
    assert f"$ maar top\n{drawn}\n```" in (ROOT / "docs/reference/commands.md").read_text(), drawn


@pytest.mark.parametrize(
    ("parents", "under", "expected"),
    [
        pytest.param({"root": "", "b": "gone", "a": "b"}, "", "root|  b|    a", id="orphan"),
        pytest.param({"root": "a", "a": "b", "b": "a"}, "", "root|  a|    b", id="cycle"),
        pytest.param({"a": "", "b": "b"}, "", "a|b", id="no root"),
        pytest.param({"root": "", "a": "", "b": "a", "c": ""}, "a", "a|  b", id="subtree"),
    ],
)
def test_top_shows_each_queue_once(parents, under, expected):
    queues = [queue(name, parent=parent) for name, parent in parents.items()]
    lines = frame(queues, {}, under=under, wide=False)[1:]
    assert "|".join(line.partition("Open")[0].rstrip() for line in lines) == expected


@pytest.mark.parametrize(
    ("resource", "used", "cap", "cell"),
    [
        ("cpu", "1m", "100", "[#.......] 1m/100"),
        ("cpu", "100001m", "101", "[#######.] 100.0/101"),
        ("cpu", "8", "4", "[########] 8/4"),
        ("cpu", "0", "0", "[........] 0/0"),
        ("cpu", "1", "0", "[########] 1/0"),
        ("memory", "1610612737", "3Gi", "[####....] 1.5Gi/3Gi"),
        ("example.com/seat", "1234567", "2469134", "[####....] 1234567/2469134"),
    ],
)
def test_top_shows_use_against_the_cap(resource, used, cap, cell):
    queues = [queue("root", {resource: used}, capability={resource: cap})]
    assert cell in frame(queues, {}, under="", wide=False)[1]
