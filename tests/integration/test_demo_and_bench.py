"""What `make demo` and `make bench` run."""

import re
import sys

import pytest

from tests.support.installs import User
from tests.support.paths import ROOT


def test_the_demo_shows_a_gang_waiting_whole_and_cleans_up(tools, tmp_path):
    with User(tmp_path, tools) as user:
        output = user.run(sys.executable, "-m", "examples.demo", cwd=ROOT)
        assert user.processes() == []
        assert list(user.temporary.iterdir()) == []
    story = [
        r"pretrain +Running +3/3",
        r"finetune +Pending +0/4 pods placed +\S[^\n]*nvidia.com/gpu",
        r"\ndefault +5 ",
        r"finetune +Running +4/4",
        r"\nfinetune +Completed.*\npretrain +Completed.*\nreport +Completed",
    ]
    assert re.search(".*".join(story), output, re.DOTALL), output
    assert "\x1b" not in output


@pytest.mark.extended
def test_the_burst_prints_the_comparison(tools, tmp_path):
    with User(tmp_path, tools) as user:
        command = [sys.executable, "-m", "tests.benchmarks", "burst", "--scale=0.01"]
        output = user.run(*command, cwd=ROOT)
        assert user.processes() == []
    rows = re.findall(r"^  (\S.*?)(?: +[\d.]+){6}$", output, re.MULTILINE)
    others = ["kube-scheduler", "kube-scheduler at 1%", "necessary requests", "binds only"]
    assert rows == ["Maar", *others], output
    assert re.search(r"Maar runs at [\d.]+ times the speed of kube-scheduler", output)
