"""Maar 0.1.0, from the repository's history, and a cluster that can run it or this checkout."""

import json
import re
import subprocess
import sys
import urllib.request
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from maar.api import kinds
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import CHART, EXPLAINER, NAMESPACE, RELEASE, LocalCluster
from maar.local.kube import Kube
from tests.support.installs import install, run
from tests.support.paths import ROOT
from tests.support.waiting import await_crds

COMMIT = "853aa77b319630227e9f62fbd17eab4e276b37e6"

_LEASES = [f"{NAMESPACE}/maar-{each}" for each in ("operator", "scheduler")]


@dataclass(frozen=True)
class Version:
    source: Path
    python: Path

    def command(self, *arguments):
        return [self.python, "-P", "-m", "maar.cli", *arguments]

    def maar(self, *arguments):
        return run(*self.command(*arguments))


CURRENT = Version(ROOT, Path(sys.executable))


def install_first_release(folder):
    """Its own code, on today's dependencies."""
    archive, source = folder / "source.tar", folder / "source"
    git = ["git", "-C", ROOT, "archive", f"--output={archive}", COMMIT]
    if subprocess.run(git, capture_output=True).returncode:
        pytest.skip("0.1.0 is not in this checkout's history: run `git fetch --unshallow`")
    source.mkdir()
    run("tar", "--extract", f"--file={archive}", f"--directory={source}")
    return Version(source, install(source, folder / "venv").with_name("python"))


class UpgradableCluster(LocalCluster):
    """It starts with the first release's chart, CRDs and processes, and none of today's.

    `upgrade` and `roll_back` run Helm. `roll_out` then does what the Deployments would.
    """

    def __init__(self, directory, tools, first, *, applies_crds, helm_tools):
        super().__init__(directory, tools, nodes=4, values={EXPLAINER: {"enabled": False}})
        self.first = self.version = first
        self.applies_crds = applies_crds
        self._helm_tools = helm_tools

    def maar(self, *arguments):
        return self.version.maar(f"--kubeconfig={self.kubeconfig}", *arguments)

    def problems(self, version):
        """What that version's `maar doctor` finds."""
        command = version.command("doctor", f"--kubeconfig={self.kubeconfig}")
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.stdout, result.stderr
        return re.findall(r"^PROBLEM +(.*)", result.stdout, re.MULTILINE)

    def upgrade(self):
        self.version = CURRENT
        self._install_crds()
        self._helm("upgrade", CHART, "--reset-then-reuse-values", "--set=explainer.replicas=0")

    def roll_back(self):
        self.version = self.first
        self._helm("rollback", "1")
        self.children.pop(EXPLAINER).stop()

    def roll_out(self):
        # The two webhooks would need the same port.
        self.children["webhook"].stop()
        self.run_deployment("webhook", f"--bind-address={LOOPBACK}")
        self.children.wait_for("the webhook", self._accepts_jobs)

        holders = self._holders()
        leader = self.children["outgoing operator"] = self.children["operator"]
        self.run_deployment("operator")
        self.children.wait_for("the standby", lambda: _is_ready(self.children["operator"]))
        leader.stop()
        self.children.wait_for("new leaders", lambda: not self._holders() & {"", *holders})
        if self.version is CURRENT:
            self.run_deployment(EXPLAINER)

    def _holders(self):
        leases = (self.kube.get(kinds.LEASE, key) for key in _LEASES)
        return {lease["spec"].get("holderIdentity") or "" for lease in leases}

    def _install_crds(self):
        if not self.applies_crds:
            self.kube.kubectl("apply", "--filename=-", stdin=self.version.maar("crds"))
            await_crds(self.kube)

    def _install_chart(self):
        port = reserve_port()
        values = {
            "applyCrds": self.applies_crds,
            "operator": {"replicas": 0},
            "webhook": {"replicas": 0, "port": port, "url": f"https://{LOOPBACK}:{port}"},
        }
        chart = self.first.source / "charts/maar"
        self._helm("install", chart, "--create-namespace", "--values=-", stdin=json.dumps(values))

    def _helm(self, verb, *arguments, stdin=""):
        with closing(Kube(self.kubeconfig, self._helm_tools, cache=self.state)) as kube:
            kube.helm(verb, RELEASE, *arguments, f"--namespace={NAMESPACE}", stdin=stdin)

    def _run_module(self, name, module, arguments, environment=None):
        """The simulated nodes are no part of an install, so they are always today's."""
        python = self.version.python if module == "maar.cli" else CURRENT.python
        self.children.start(
            name,
            [python, "-m", module, *arguments],
            directory=self.directory,
            environment={"DEBUG_SOCKET_DIR": self.sockets.name},
        )


def _is_ready(child):
    *_, flag = (each for each in child.command if str(each).startswith("--healthz-address="))
    try:
        with urllib.request.urlopen(f"http://{flag.partition('=')[2]}/readyz", timeout=5):
            return True
    except OSError:
        return False
