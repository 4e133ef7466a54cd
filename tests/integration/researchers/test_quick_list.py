"""The `maar job list` that imports little."""

import json
import subprocess
import sys

import yaml

from maar.cli import quick_list
from tests.support.cli import printed, rows_in
from tests.support.objects import GPU
from tests.support.waiting import wait_until


def test_the_quick_list_prints_the_same_table_or_nothing(cluster, namespace, me, capsys, tmp_path):
    def steady(text):
        return [
            {k: v for k, v in row.items() if k not in ("AGE", "DURATION")} for row in rows_in(text)
        ]

    printed(me, "job run a --image a --label team=x")
    printed(cluster.kubeconfig, f"job run b --image a --gpus 9 -n {namespace}")
    wait_until(lambda: "Running" in (text := printed(me, "job list")) and GPU in text)
    for flags in ("", "--mine", "-o wide", "-l team=x --queue=default"):

        def agrees(flags=flags):
            assert quick_list.list_jobs(f"--kubeconfig {me} job list {flags}".split())
            return steady(capsys.readouterr().out) == steady(printed(me, f"job list {flags}"))

        wait_until(agrees)
    for flags in ("-A", "-w", "-o json", "-n a/b", "--context absent", "-l ==", "--help", "extra"):
        assert not quick_list.list_jobs(f"job list --kubeconfig={me} {flags}".split())
        assert capsys.readouterr() == ("", "")

    config = yaml.safe_load(
        cluster.service_account_kubeconfig("maar-system", "maar-operator").read_text()
    )
    reply = json.dumps({"status": config["users"][0]["user"]})
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [reply]}
    for user, is_quick in (({"exec": plugin}, True), ({"exec": plugin, "as": "ann"}, False)):
        config["users"][0]["user"] = user
        (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        assert quick_list.list_jobs(["job", "list", "-A", f"--kubeconfig={path}"]) == is_quick


def test_a_plain_list_imports_nothing_slow(me):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "maar.cli",
        "job",
        "list",
        f"--kubeconfig={me}",
    ]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert lines[-1].startswith("No jobs found")
    assert not {line.split()[-1] for line in lines} & {
        "aiohttp",
        "asyncio",
        "kubernetes",
        "pydantic",
        "typer",
    }
