"""The image, as far as it can be tested with no container engine."""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from maar.api.crds import definitions
from maar.local.cluster import COMPONENTS
from tests.support.chart import CONF, pod_of, render
from tests.support.dockerfile import INSTALL_STEP, instruction, steps_under
from tests.support.installs import copy_image_context, run
from tests.support.paths import ROOT


def test_make_builds_the_image_that_the_chart_asks_for(cluster):
    image = pod_of(render(cluster.kube, image={"repository": "a.example/maar"}), "operator")
    planned = run("make", "--silent", "--dry-run", "image", "IMAGE=a.example/maar", cwd=ROOT)
    assert planned == f"docker build --tag {image['containers'][0]['image']} .\n"


@pytest.mark.extended
def test_the_dockerfiles_steps_install_a_program_that_takes_the_charts_commands(cluster, tmp_path):
    """pip and the dependencies are borrowed from this environment, to save a minute."""
    copy_image_context(tmp_path / "source")
    borrowed = {"PYTHONPATH": ":".join(each for each in sys.path if each.endswith("site-packages"))}
    # pip reads the last of these the wrong way round.
    offline = {"NO_INDEX": "1", "NO_DEPS": "1", "IGNORE_INSTALLED": "1", "NO_BUILD_ISOLATION": "0"}
    building = os.environ | borrowed | {f"PIP_{name}": value for name, value in offline.items()}
    building["PATH"] = f"{Path(sys.executable).parent}:{os.defpath}"
    steps = steps_under(tmp_path, INSTALL_STEP).replace("-m venv", "-m venv --without-pip")
    run("sh", "-c", steps.replace("bin/pip", "bin/python -m pip"), env=building, cwd=tmp_path)
    (tmp_path / "source").rename(tmp_path / "not-in-the-image")

    path = (
        steps_under(tmp_path, instruction("ENV")).removeprefix("PATH=").replace("$PATH", os.defpath)
    )
    running = {"env": borrowed | {"PATH": path}, "cwd": tmp_path}
    entry_point = json.loads(instruction("ENTRYPOINT"))
    assert list(yaml.safe_load_all(run(*entry_point, "crds", **running))) == list(definitions())
    rendered = render(cluster.kube, applyCrds=False, scheduler={"config": CONF, "preemption": True})
    for component in COMPONENTS:
        [container] = pod_of(rendered, component)["containers"]
        assert container["command"] == entry_point
        # An unknown flag fails before --help is answered.
        assert component in run(*entry_point, *container["args"], "--help", **running)
