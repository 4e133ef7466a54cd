"""The `packing` benchmark, on a small cluster."""

import pytest

from tests.benchmarks import mixes
from tests.benchmarks.workloads.packing import percentage


@pytest.mark.extended
@pytest.mark.parametrize("title", ["small fractions", "short of CPU"])
def test_maar_allocates_more_than_the_published_policies(title, tmp_path):
    mix = mixes.synthetic()[title]
    draw = mix.draw(seed=0, scale=0.25)
    ours, *others = (percentage(each, mix, draw, tmp_path) for each in ("Maar", "FGD", "best fit"))
    assert max(others) < ours <= 100
