import pytest
from hypothesis import HealthCheck, settings

from tests.support.paths import ROOT

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def upstream():
    """Other projects' own files, read where they lie. They are no part of this repository."""
    folder = ROOT.parent / "shared" / "upstream"
    if not folder.is_dir():
        pytest.skip("the upstream projects' files are not beside this checkout")
    return folder
