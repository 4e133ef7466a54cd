"""Runs `maar simulate` in this process."""

import json

from typer.testing import CliRunner

from maar.api import keys, kinds
from maar.cli.main import app
from tests.support import objects


def maar(*arguments, stdin=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def simulate(*bodies, options=()):
    """The report, with its jobs by their bare names."""
    result = maar("simulate", "-", "-o", "json", *options, stdin=json.dumps(bodies))
    assert result.exit_code == 0, result.stderr
    (report,) = json.loads(result.stdout)["runs"]
    return report | {"jobs": {job["name"].rpartition("/")[2]: job for job in report["jobs"]}}


def typed(kind, body):
    return {"apiVersion": kind.api_version, "kind": kind.name, **body}


def node(name="a", **options):
    return typed(kinds.NODE, objects.node(name, **options))


def job(name, size=1, *, at=0, spec=None, **template):
    """By default its pods take a whole node for 100 seconds."""
    template = objects.template(**{"cpu": 4, "run_time": "100s"} | template)
    body = objects.job(name, tasks=[objects.task("w", size, template)], **spec or {})
    body["metadata"]["annotations"] = {keys.SIMULATED_ARRIVAL: f"{at}s"}
    return typed(kinds.JOB, body)


def priority_class(name, value):
    return typed(kinds.PRIORITY_CLASS, {"metadata": {"name": name}, "value": value})
