import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from maar.local.errors import LocalClusterError
from maar.local.tools import install_tools
from tests.support.paths import ROOT

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# Memory for speed: in Kubernetes' programs, which inherit this, and in the tests themselves.
os.environ.setdefault("GOGC", "400")
gc.set_threshold(50_000, 20, 20)
# Or each process that imports NumPy starts threads that spin, and are never used.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_SHARED_FIXTURES = ("cluster", "control_plane")
_LANES = 2
"""How many workers start each shared fixture. Its files are dealt out among them."""
_LONGEST_FIRST = (
    "cluster",
    "operator_process",
    "control_plane",
    "test_up_and_down",
    "test_availability",
    "test_properties",
    "test_restart",
)


def pytest_configure():
    """A version that cannot be had ends the run with one message, and not one for each test."""
    if os.environ.get("MAAR_KUBERNETES_VERSION"):
        try:
            install_tools()
        except LocalClusterError as error:
            raise pytest.UsageError(error) from None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Makes the groups that xdist hands to its workers, and puts the longest first."""
    lanes = {fixture: {} for fixture in _SHARED_FIXTURES}
    ranks = {}
    for item in items:
        # The files of a package share its fixtures, so one worker takes them all.
        package = item.getparent(pytest.Package)
        path = package.path if package else item.path
        group, rank = path.relative_to(ROOT).with_suffix("").as_posix(), path.stem
        if fixture := next((each for each in lanes if each in item.fixturenames), None):
            files = lanes[fixture]
            group, rank = f"{fixture}-{files.setdefault(item.path, len(files) % _LANES)}", fixture
        item.add_marker(pytest.mark.xdist_group(group))
        place = _LONGEST_FIRST.index(rank) if rank in _LONGEST_FIRST else len(_LONGEST_FIRST)
        # Unit tests come last, and let the workers end together.
        ranks[item] = (item.path.is_relative_to(ROOT / "tests" / "unit"), place, group)
    result = yield
    items.sort(key=ranks.get)
    return result


@pytest.fixture(scope="session")
def upstream():
    """Other projects' own files, read where they lie. They are no part of this repository."""
    folder = ROOT.parent / "shared" / "upstream"
    if not folder.is_dir():
        pytest.skip("the upstream projects' files are not beside this checkout")
    return folder
