"""What a release's wheel holds."""

import zipfile

import pytest

from maar.local.cluster import CHART
from tests.support.installs import build_wheel
from tests.support.paths import ROOT


def files_under(folder, *, installed_as):
    return {
        f"{installed_as}/{path.relative_to(folder).as_posix()}"
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part[0] in "._" for part in path.relative_to(folder).parts[:-1])
    }


@pytest.mark.extended
def test_it_has_every_file_of_the_package_and_of_the_chart(tmp_path):
    wanted = files_under(CHART, installed_as="maar/local/chart")
    for portion in ROOT.glob("*/maar"):
        if portion != CHART:
            wanted |= files_under(portion, installed_as="maar")
    assert {"maar/ui/static/index.html", "maar/history/migrations/env.py"} <= wanted
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("maar/")} == wanted
