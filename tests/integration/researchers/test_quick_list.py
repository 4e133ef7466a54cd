"""The `maar job list` that imports little."""

import json
import os
import subprocess
import sys
from base64 import b64decode

import yaml

from maar.cli import quick_list
from tests.support.cli import printed, rows_in
from tests.support.forward_proxy import forward_proxy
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


def list_with_login(config, status, folder, **environment):
    """Returns the result, and how often the login command ran."""
    version, runs, path = "client.authentication.k8s.io/v1", folder / "runs", folder / "kubeconfig"
    reply = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    script = ["-c", 'echo ran >> "$0"; printf %s "$1"', str(runs), reply]
    config["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "sh", "args": script}}
    path.write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "maar.cli", "job", "list", f"--kubeconfig={path}"]
    others = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
    result = subprocess.run(command, env=others | environment, capture_output=True, text=True)
    return result, len(runs.read_text().split())


def test_a_login_command_that_gives_a_certificate_runs_once(cluster, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    user = config["users"][0]["user"]
    status = {
        f"client{part.title()}Data": b64decode(user[f"client-{part}-data"]).decode()
        for part in ("certificate", "key")
    }
    result, runs = list_with_login(config, status, tmp_path)
    assert (result.returncode, runs) == (0, 1), result.stderr


def test_a_login_command_runs_once_behind_a_proxy(cluster, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    # Loopback is never proxied. The certificate lacks this name, so the call ends at the handshake.
    config["clusters"][0]["cluster"]["server"] = "https://api.invalid:6443"
    with forward_proxy(cluster, "http") as proxy:
        _, runs = list_with_login(config, {"token": "hush"}, tmp_path, HTTPS_PROXY=proxy.url())
    assert (set(proxy.asked), runs) == ({"api.invalid:6443"}, 1)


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
