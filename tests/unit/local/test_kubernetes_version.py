"""$MAAR_KUBERNETES_VERSION, as `maar up` reads it."""

import os
import subprocess
import sys

import pytest
import yaml

from maar.local.tools import OLDEST_MINOR
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    ("version", "said"),
    [
        ("1.31", "is '1.31': write a whole Kubernetes version"),
        ("../latest", "is '../latest': write a whole Kubernetes version"),
        ("v1.29.4", "is 1.29.4, but Maar needs Kubernetes 1.30 or later"),
        ("1.99.0", "Check that it has kubernetes-server 1.99.0"),
    ],
)
def test_a_version_that_cannot_be_had_is_a_clear_error(version, said, tmp_path):
    for platform in ("noarch", "linux-64", "linux-aarch64"):
        (tmp_path / platform).mkdir()
        (tmp_path / platform / "repodata.json").write_text('{"packages": {}}')
    settings = {
        "MAAR_KUBERNETES_VERSION": version,
        "MAAR_CONDA_CHANNEL": tmp_path.as_uri(),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    command = [sys.executable, "-m", "maar.cli", "up", "--dir", tmp_path / "cluster"]
    ended = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 1
    assert said in ended.stderr
    assert "$MAAR_KUBERNETES_VERSION" in ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_claimable_gpus_need_a_version_that_serves_claims(flags, tmp_path):
    command = [sys.executable, "-m", "maar.cli", "up", "--gpu-mode=dra", "--dir", tmp_path, *flags]
    environment = os.environ | {"MAAR_KUBERNETES_VERSION": "1.30.3"}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert ended.returncode == 1
    assert ended.stderr.startswith("Error: --gpu-mode dra needs Kubernetes 1.34 or later")


def test_the_oldest_version_is_the_charts():
    chart = yaml.safe_load((ROOT / "charts/maar/Chart.yaml").read_text())
    assert chart["kubeVersion"] == f">=1.{OLDEST_MINOR}.0-0"
